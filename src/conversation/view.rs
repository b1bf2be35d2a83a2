//! What clients are shown. All of it is derived from stored work.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agent::run::Run;
use crate::agent::submission::describe_open;
use crate::core::Core;
use crate::json::is_default;
use crate::model::Usage;
use crate::state::State;
use crate::storage::{SEQ_END, Scan};
use crate::task::record::{Stage, TaskRecord};
use crate::{
    Approval, Block, ConversationId, Document, Entry, Error, Id, Result, Settings, Submission, Task,
    document, limits,
};

const SNAPSHOT_LENGTH: usize = 50;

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

/// What a new watcher starts from.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename = "snapshot")]
#[non_exhaustive]
pub struct Snapshot {
    /// The state.
    pub view: View,
    /// The newest entries, oldest first.
    pub entries: Vec<Entry>,
    /// If entries were left out: the `before` that reads them.
    pub next: Option<u64>,
    /// The answer so far.
    pub text: String,
    /// The reasoning so far.
    pub thinking: String,
    /// What running tools and sub-agents have written so far.
    pub in_flight: Vec<InFlight>,
}

/// Unfinished output other than the conversation's own answer.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct InFlight {
    /// Whose it is.
    pub conversation: ConversationId,
    /// The tool call, unless it is a sub-agent's answer.
    pub call_id: Option<String>,
    /// The text.
    pub text: String,
}

/// A live task.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TaskView {
    /// Signals and aborts are addressed to this.
    pub id: Id,
    /// Its [`Task::NAME`].
    pub kind: String,
    /// What it is doing.
    pub status: TaskStatus,
    /// The conversation it acts on.
    pub conversation: ConversationId,
    /// Whether Stop leaves it alone.
    pub background: bool,
    /// The task that owns it.
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Option<Id>,
    /// The name it was started under.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The tool call that it is.
    #[serde(skip_serializing_if = "is_default")]
    pub call_id: Option<String>,
    /// When its wait ends at the latest.
    #[serde(skip_serializing_if = "is_default")]
    pub until: Option<u64>,
    /// The signal it waits for.
    #[serde(skip_serializing_if = "is_default")]
    pub signal: Option<String>,
    /// The tasks it waits for.
    #[serde(skip_serializing_if = "is_default")]
    pub waits_for: Vec<Id>,
    /// How often it has been cut off since it last made progress.
    #[serde(skip_serializing_if = "is_default")]
    pub interruptions: u32,
    /// Why it is blocked or stopping.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<String>,
}

/// What a task is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    /// A phase is running.
    Running,
    /// It waits for a time, a signal or other tasks.
    Waiting,
    /// It would run, but for a pause.
    Paused,
    /// It is ending, and waits for its children or cleans up.
    Stopping,
    /// This build cannot read it. Its data is kept.
    Blocked,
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
    pub fn view(&self, of: ConversationId) -> Result<View> {
        let mut blocked = self.task_views()?;
        blocked.retain(|task| task.status == TaskStatus::Blocked);
        let mut settings = Settings::clone(&*self.settings(of)?);
        settings.max_turns = Some(settings.turn_limit());
        let mut state = self.state()?;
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
                .map(|(ticket, progress, entries)| describe_open(&ticket.id, progress, entries))
                .collect(),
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

    pub async fn snapshot(&self, after: Option<u64>) -> Result<Snapshot> {
        let root = ConversationId::ROOT;
        self.state()?.live_root()?;
        let first = after.unwrap_or(0).saturating_add(1);
        let rows = if after.is_some() { limits::PAGE_LENGTH } else { SNAPSHOT_LENGTH };
        let scan = Scan { backward: true, rows, bytes: limits::PAGE_BYTES };
        // Inherited entries never change, so they are fetched first, and all else is read with no await.
        let (last_seq, forked_at) = self.bounds(root)?;
        let missing = rows.saturating_sub(usize::try_from(last_seq - forked_at).unwrap_or(usize::MAX));
        let inherited = match missing {
            0 => Vec::new(),
            rows => self.read(root, first..forked_at + 1, Scan { rows, ..scan }).await?,
        };
        let mut entries = self.own_entries(root, first.max(forked_at + 1)..SEQ_END, scan)?;
        if entries.last().is_none_or(|oldest| oldest.seq == forked_at + 1) {
            entries.extend(inherited);
        }
        entries.reverse();
        let next = entries.first().map(|oldest| oldest.seq).filter(|oldest| *oldest > first);
        let mut snapshot = Snapshot {
            view: self.view(root)?,
            entries,
            next,
            text: String::new(),
            thinking: String::new(),
            in_flight: Vec::new(),
        };

        let state = self.state()?;
        for (id, draft) in self.drafts.borrow().iter() {
            let Some(task) = state.tasks.get(*id) else { continue };
            let (mut text, mut thinking) = (String::new(), String::new());
            for block in draft.content() {
                match block {
                    Block::Text { text: more, .. } => text += &more,
                    Block::Thinking { text: more, .. } => thinking += &more,
                    _ => {}
                }
            }
            match (task.kind == Run::NAME, task.conversation) {
                (true, ConversationId::ROOT) => (snapshot.text, snapshot.thinking) = (text, thinking),
                (is_run, conversation) => {
                    let call_id = state.tasks.call_id(*id).filter(|_| !is_run);
                    snapshot.in_flight.push(InFlight { conversation, call_id, text });
                }
            }
        }
        Ok(snapshot)
    }

    pub fn task_views(&self) -> Result<Vec<TaskView>> {
        let state = self.state()?;
        state.live_root()?;
        let unreadable = state.unreadable.iter().map(|(id, error)| TaskView::blocked(*id, "unknown", error));
        Ok(state.tasks.iter().map(|(id, task)| self.task_view(id, task)).chain(unreadable).collect())
    }

    fn task_view(&self, id: Id, task: &TaskRecord) -> TaskView {
        let (status, reason) = match (self.registry.check(task).err(), &task.cause, &task.stage) {
            (Some(error), ..) => (TaskStatus::Blocked, Some(error.message)),
            (_, Some(cause), _) => (TaskStatus::Stopping, Some(cause.message.clone())),
            (.., Stage::Running) => (TaskStatus::Running, None),
            (.., Stage::Ready) => (TaskStatus::Paused, None),
            (.., Stage::Waiting(_)) => (TaskStatus::Waiting, None),
            (.., Stage::Stopping | Stage::Closing(_)) => (TaskStatus::Stopping, None),
        };
        let wait = task.wait().cloned().unwrap_or_default();
        TaskView {
            id,
            kind: task.kind.clone(),
            status,
            conversation: task.conversation,
            background: task.background,
            owner: task.owner,
            name: task.name.clone(),
            call_id: task.call_id.clone(),
            until: wait.until,
            signal: wait.signal,
            waits_for: wait.tasks.map(|(_, tasks)| tasks).unwrap_or_default(),
            interruptions: task.interruptions,
            reason,
        }
    }
}

impl TaskView {
    fn blocked(id: Id, kind: &str, error: &Error) -> Self {
        Self {
            id,
            kind: kind.to_owned(),
            status: TaskStatus::Blocked,
            conversation: ConversationId::ROOT,
            background: false,
            owner: None,
            name: None,
            call_id: None,
            until: None,
            signal: None,
            waits_for: Vec::new(),
            interruptions: 0,
            reason: Some(error.message.clone()),
        }
    }
}
