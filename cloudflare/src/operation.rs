//! What the Worker asks of a conversation's object. Only code with the binding can ask, so the object
//! trusts it.

use everturn::{ConversationId, Id};
use serde::{Deserialize, Serialize};
use worker::{Env, Response};

use crate::access::{Caller, Right};
use crate::reply::Reply;
use crate::stub::{self, Payload};

const BINDING: &str = "CONVERSATIONS";
/// The WebSocket subprotocol that a browser offers beside its token.
pub const SUBPROTOCOL: &str = "everturn";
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
    Mcp(McpOperation),
    Upkeep(Upkeep),
    /// A message from another conversation.
    Peer,
    /// A message from the Slack bot, in the Worker or in another conversation.
    Slack,
}

/// What MCP asks of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum McpOperation {
    /// With the tool's arguments as the body.
    Open,
    /// With the tool's arguments as the body.
    Begin,
    Collect(String),
    Describe,
    Close,
    Choices,
    /// For this server, with the choice as the body.
    Choose(String),
}

/// What the owner's upkeep asks of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Upkeep {
    /// With any cursor as the body. The answer is the next cursor, or nothing, on a line before the page.
    Export,
    /// With a piece of the file as the body.
    Import {
        cursor: Option<String>,
        more: bool,
    },
    Check,
    CheckConfig,
    /// Answered with why it is in use, or `null`.
    Collect {
        since: u64,
        dry_run: bool,
    },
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

impl McpOperation {
    /// What an end user needs for it. `None` is for the owner only.
    fn right(&self) -> Option<Right> {
        match self {
            Self::Describe => Some(Right::Read),
            Self::Open | Self::Begin | Self::Collect(_) | Self::Close => Some(Right::Write),
            Self::Choices | Self::Choose(_) => None,
        }
    }
}

impl Caller {
    /// Every operation is listed, so a new one cannot be open by mistake.
    pub fn authorize(&self, operation: &Operation, conversation: &str) -> Reply<()> {
        use Operation as Op;
        match operation {
            Op::Watch { watcher: Watcher::Machine(_), .. } => self.require_owner(),
            Op::View(_) | Op::Submission(_) | Op::Entries { .. } | Op::Watch { .. } | Op::Tasks => {
                self.require(Right::Read, conversation)
            }
            Op::Configure | Op::Submit | Op::Abort | Op::Reset | Op::Rewind => {
                self.require(Right::Write, conversation)
            }
            Op::ListFiles(_) | Op::Download(_) => self.require(Right::Read, conversation),
            Op::Upload(_) | Op::RemoveFile(_) => self.require(Right::Write, conversation),
            Op::ChatCurrent | Op::ChatStanding(_) | Op::ChatMessages { .. } => {
                self.require(Right::Read, conversation)
            }
            Op::ChatSend | Op::SubmitInput => self.require(Right::Write, conversation),
            Op::ForkFrom(parent) => {
                self.require(Right::Read, parent).and_then(|()| self.require(Right::Write, conversation))
            }
            // Deleting and starting again would shed the settings that the owner gave that conversation.
            Op::Delete if self.grant().is_some_and(|grant| grant.conversation.is_some()) => {
                self.require_owner()
            }
            Op::Delete => self.require(Right::Write, conversation),
            Op::Mcp(mcp) => {
                mcp.right().map_or_else(|| self.require_owner(), |right| self.require(right, conversation))
            }
            Op::Decide(_) => self.require(Right::Approve, conversation),
            Op::Signal { .. } => self.require(Right::Signal, conversation),
            Op::SetPaused(_)
            | Op::Compact
            | Op::AbortTask(_)
            | Op::SetSchedule(_)
            | Op::CancelSchedule(_)
            | Op::Upkeep(_)
            | Op::Slack
            | Op::Peer => self.require_owner(),
        }
    }
}
