//! What the Worker asks of a conversation's object. Only code with the binding can ask, so the object
//! trusts it.

use everturn::{ConversationId, Id};
use serde::{Deserialize, Serialize};
use worker::{Env, Response};

use crate::access::Caller;
use crate::stub::{self, Payload};

const BINDING: &str = "CONVERSATIONS";
/// A watcher this far behind is cut off, and can resume from the last entry that it saw. It is more than the
/// largest message.
pub const MOST_UNREAD_BYTES: usize = 16 * 1024 * 1024;
/// Requests that wait for a submission of one conversation.
pub const MOST_WAITS: usize = 1024;
/// What the oldest of them is sent when one more comes.
pub const DISPLACED: &str = "displaced";

/// A client's body travels beside it, unparsed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    View(ConversationId),
    Configure,
    Delete,
    Submit,
    /// With a whole `Input`, from the Worker's own code.
    SubmitInput,
    Submission(String),
    Entries {
        of: ConversationId,
        after: Option<u64>,
        before: Option<u64>,
        limit: Option<usize>,
    },
    Watch {
        watcher: Watcher,
        after: Option<u64>,
        subprotocol: bool,
    },
    Abort,
    SetPaused(bool),
    Reset,
    Rewind,
    Compact,
    /// Sent to the fork, with its parent's id.
    ForkFrom(String),
    Decide(Id),
    Tasks,
    AbortTask(Id),
    Signal {
        task: Id,
        name: String,
        idempotency_key: Option<String>,
    },
    SetSchedule(String),
    CancelSchedule(String),
    ListFiles(String),
    Download(String),
    Upload(String),
    RemoveFile(String),
    /// What was taken from an AI SDK client's upload.
    ChatSend,
    ChatCurrent,
    ChatStanding(String),
    ChatMessages {
        before: Option<u64>,
        limit: Option<usize>,
    },
    Mcp(crate::mcp::McpOperation),
    Upkeep(crate::operate::Upkeep),
    /// A message from another conversation.
    Peer,
    /// A message from the Slack bot, in the Worker or in another conversation.
    Slack,
}

/// What the other end of a socket wants.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Watcher {
    /// A client, which gets every event and may send.
    Client,
    /// The Worker, which passes every event on as it is.
    EventStream,
    /// The Worker, which gets one frame: this submission, once it has settled or needs an approval.
    Submission(String),
    /// The process of `everturn attach` with this id, which gets no events.
    Machine(String),
}

impl Operation {
    /// The caller must have been authorized for it.
    pub async fn send(
        &self,
        env: &Env,
        caller: &Caller,
        conversation: &str,
        body: &[u8],
    ) -> worker::Result<Response> {
        let payload =
            if matches!(self, Self::Watch { .. }) { Payload::Upgrade } else { Payload::Bytes(body) };
        stub::send(env, BINDING, conversation, &(self, caller), payload).await
    }
}
