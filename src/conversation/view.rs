//! What clients are shown. All of it is derived from stored work.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{TaskStatus, TaskView};
use crate::agent::run::Run;

use crate::agent::submission::describe_open;
use crate::core::Core;
use crate::model::Usage;
use crate::state::{Queued, State, document, keys};
use crate::storage::SEQ_END;
use crate::{Approval, ConversationId, Document, Error, Id, Result, Settings, Submission, Task, json};

/// What a conversation is doing. Background tasks do not count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Nothing.
    Idle,
    /// A model, a tool or a task is at work, or about to be retried.
    Running,
    /// It waits for a person, a signal or a timer, or is blocked.
    Waiting,
    /// It is paused.
    Paused,
}

/// A conversation's state, without its history.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct View {
    /// The id that its caller chose.
    pub id: String,
    /// What it is doing.
    pub status: Status,
    /// With the defaults filled in.
    #[serde(flatten)]
    pub settings: Settings,
    /// All that it and its sub-agents have used. A fork starts from nothing.
    pub usage: Usage,
    /// The same, by real model.
    pub usage_by_model: BTreeMap<String, Usage>,
    /// What waits for a person, sub-agents' calls included.
    pub approvals: Vec<Approval>,
    /// The submissions that have not settled: the run's, then the queue.
    pub submissions: Vec<Submission>,
    /// Each document that has been written.
    pub documents: BTreeMap<String, Value>,
    /// The tasks that this build cannot run.
    pub blocked: Vec<TaskView>,
    /// The last failure, until the model next answers.
    pub last_error: Option<Error>,
    /// The newest entry.
    pub last_seq: u64,
    /// For a fork, where it branched off.
    pub parent: Option<Parent>,
    /// In milliseconds since 1970.
    pub created_at: u64,
    /// When the newest entry was stored.
    pub updated_at: u64,
}

/// Where a fork branched off.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parent {
    /// The conversation.
    pub id: String,
    /// The last inherited entry.
    pub at: u64,
}

impl State {
    pub fn status(&self, of: ConversationId) -> Status {
        let (is_busy, is_active) = if of == ConversationId::ROOT {
            (!self.tasks.foreground.is_empty(), !self.tasks.active.is_empty())
        } else {
            let own = || self.tasks.iter().filter(|(_, task)| task.conversation == of);
            (self.tasks.named(of, Run::NAME).is_some(), own().any(|(_, task)| task.is_active()))
        };
        match (self.is_paused(), is_busy, is_active) {
            (true, ..) => Status::Paused,
            (_, false, _) => Status::Idle,
            (_, _, true) => Status::Running,
            _ => Status::Waiting,
        }
    }
}

impl Core {
    fn queued(&self, place: Option<Id>) -> Result<Option<Queued>> {
        let stored = place.map(|id| self.storage().record(&keys::of(keys::INBOX, id))).transpose()?.flatten();
        stored.map(|bytes| json::decode("the queued input", bytes)).transpose()
    }

    pub fn view(&self, of: ConversationId, with_content: bool) -> Result<View> {
        let mut blocked = self.task_views()?;
        blocked.retain(|task| task.status == TaskStatus::Blocked);
        let mut settings = Settings::clone(&*self.settings(of)?);
        settings.max_turns = Some(settings.turn_limit());
        let mut state = self.state()?;
        if with_content {
            self.config.memory.make_room(state.inbox.values().map(|queued| 2 * queued.bytes()).sum());
        }
        let head = state.head(self.storage(), of)?.clone();
        let root = state.live_root()?;
        let names = head.documents.keys().filter(|name| *name != Settings::NAME);
        let documents =
            names.map(|name| Ok((name.clone(), document::stored(self.storage(), of, name, SEQ_END)?)));
        Ok(View {
            id: self.id.clone(),
            status: state.status(of),
            settings,
            usage: head.total(),
            approvals: state.approvals(),
            submissions: state
                .open_submissions(of)
                .map(|(ticket, progress, place)| {
                    Ok(describe_open(&ticket.id, progress, self.queued(place.filter(|_| with_content))?))
                })
                .collect::<Result<_>>()?,
            documents: documents.collect::<Result<_>>()?,
            blocked,
            parent: root
                .parent
                .clone()
                .filter(|_| of == ConversationId::ROOT)
                .map(|id| Parent { id, at: root.forked_at() }),
            created_at: root.created_at,
            updated_at: head.updated_at.max(root.created_at),
            last_seq: head.last_seq,
            last_error: self.driver.fullness.borrow().clone().or(head.last_error),
            usage_by_model: head.usage,
        })
    }
}
