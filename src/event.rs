use serde::Serialize;

use crate::model::Usage;
use crate::{Approval, ConversationId, Entry, Id, Settings, Status, Submission};

/// A change, for clients. All but the three kinds of streamed text follow a commit.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the variants describe their fields")]
pub enum Event<'a> {
    /// More of the answer. The next `assistant` entry replaces all text in flight.
    Delta { text: &'a str },
    /// More of the model's reasoning.
    Thinking { text: &'a str },
    /// More output from a running tool. The call's `tool_result` entry replaces it.
    ToolOutput { call_id: &'a str, text: &'a str },
    /// An entry was appended.
    Entry { entry: &'a Entry },
    /// A submission was queued.
    Queued { submission: &'a Submission },
    /// A submission is `done` or `unanswered`.
    Settled { submission: &'a Submission },
    /// The status changed, or the oldest open approvals did. With `more_approvals` there are others, which were
    /// left out for their size.
    Status {
        status: Status,
        approvals: &'a [Approval],
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        more_approvals: bool,
        usage: Usage,
    },
    /// Something has begun to wait for a person.
    ApprovalRequested { approval: &'a Approval },
    /// An approval was answered, has lapsed or was withdrawn.
    ApprovalClosed { id: Id },
    /// The settings changed.
    Settings { settings: &'a Settings },
    /// A document changed by this JSON Patch. One that was never written starts as `null`.
    Document { name: &'a str, patch: &'a json_patch::Patch },
    /// Something happened in a sub-agent's conversation.
    Child { conversation: ConversationId, event: &'a Event<'a> },
    /// The conversation was deleted. Nothing follows.
    Deleted,
}
