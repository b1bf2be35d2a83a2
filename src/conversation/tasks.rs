//! Live tasks, as clients are shown them.

use serde::Serialize;

use crate::core::Core;
use crate::json::is_default;
use crate::state::record::{Stage, TaskRecord};
use crate::{ConversationId, Error, Id, Result};

/// A live task.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TaskView {
    /// Signals and aborts are addressed to this.
    pub id: Id,
    /// Its [`Task::NAME`](crate::Task::NAME).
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

impl Core {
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
