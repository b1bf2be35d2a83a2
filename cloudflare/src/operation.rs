//! What the Worker asks of a conversation's object. Only code with the binding can ask, so the object
//! trusts it.

use everturn::{ConversationId, Id, limits};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use worker::Env;

use crate::access::{Caller, Right, misses};
use crate::input::{KIB, LARGEST_BODY, SMALL_BODY};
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
    /// Deletes it if this user created it. Answered with their [`Part`](crate::shared::user::Part) in it.
    Forget {
        user: String,
        visit: crate::shared::user::Visit,
    },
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
    pub async fn send(&self, env: &Env, caller: &Caller, conversation: &str, body: &[u8]) -> Reply {
        self.send_with(env, caller, conversation, Payload::Bytes(body)).await
    }

    pub async fn send_with(
        &self,
        env: &Env,
        caller: &Caller,
        conversation: &str,
        payload: Payload<'_>,
    ) -> Reply {
        let payload = if matches!(self, Self::Watch { .. }) { Payload::Upgrade } else { payload };
        if let Some(grant) = caller.grant() {
            misses::check(env, &grant.user, conversation).await?;
        }
        let is_repeatable = || self.is_repeatable(payload);
        let response =
            stub::send(env, BINDING, conversation, &(self, caller), payload, &is_repeatable).await?;
        caller.grant().inspect(|grant| misses::note(&grant.user, &response));
        Ok(response)
    }

    /// The most bytes in its body.
    pub fn body_limit(&self, caller: &Caller) -> usize {
        use McpOperation::{Begin, Choose, Open};
        match self {
            Self::Submit | Self::SubmitInput | Self::ChatSend | Self::Slack => LARGEST_BODY,
            Self::Upkeep(Upkeep::Import { .. }) => LARGEST_BODY,
            Self::Upload(_) => limits::FILE,
            // JSON takes more bytes than the text in it.
            Self::Reset | Self::Mcp(Begin) => 3 * limits::MESSAGE_TEXT,
            Self::Configure | Self::ForkFrom(_) if caller.grant().is_some() => SMALL_BODY,
            Self::Configure | Self::ForkFrom(_) | Self::Mcp(Open | Choose(_)) => 3 * limits::INSTRUCTIONS,
            Self::Signal { .. } | Self::SetSchedule(_) | Self::Upkeep(Upkeep::Check) => limits::SIGNAL + KIB,
            _ => SMALL_BODY,
        }
    }

    pub fn takes_json(&self) -> bool {
        !matches!(self, Self::Upload(_) | Self::Upkeep(Upkeep::Import { .. } | Upkeep::Export))
    }

    /// Whether it has no effect, or none that a second time would add to.
    pub fn only_reads(&self) -> bool {
        use Operation as Op;
        matches!(self, Op::View(_) | Op::Submission(_) | Op::Entries { .. } | Op::Watch { .. } | Op::Tasks)
            || matches!(self, Op::ListFiles(_) | Op::Download(_) | Op::Peer | Op::Upkeep(Upkeep::Export))
            || matches!(self, Op::ChatCurrent | Op::ChatStanding(_) | Op::ChatMessages { .. })
    }

    /// Whether it can be sent again when nobody knows if it arrived.
    fn is_repeatable(&self, payload: Payload<'_>) -> bool {
        #[derive(Deserialize)]
        struct Named {
            request_id: Option<IgnoredAny>,
        }
        match (self, payload) {
            (_, Payload::BodyOf(_)) => false,
            (
                Self::Submit | Self::SubmitInput | Self::Reset | Self::Rewind,
                Payload::Bytes(body) | Payload::Counted(body),
            ) => serde_json::from_slice(body).is_ok_and(|named: Named| named.request_id.is_some()),
            (Self::Signal { idempotency_key, .. }, _) => idempotency_key.is_some(),
            (Self::Configure | Self::SetPaused(_) | Self::ForkFrom(_) | Self::Decide(_), _) => true,
            (Self::Delete | Self::ChatSend | Self::Slack, _) => true,
            _ => self.only_reads(),
        }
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
