//! Starting tasks.

use std::collections::BTreeMap;

use super::{Handle, Task};
use crate::state::record::{Stage, TaskRecord, Wait};
use crate::{ConversationId, Id, Result, Tx, json, limits};

impl Tx<'_> {
    /// Starts a task. If a task is committing, it owns the new one: aborting it aborts the new one first.
    pub fn spawn<T: Task>(&mut self, task: T) -> Result<Handle<T>> {
        self.spawn_with(&task, |_| {})
    }

    /// Starts a task that nothing owns and Stop does not reach. It replaces, by aborting, any live task of
    /// this conversation that has the same name.
    pub fn spawn_background<T: Task>(&mut self, name: &str, task: T) -> Result<Handle<T>> {
        limits::check_name("a task's name", name)?;
        if let Some(replaced) = self.task_named(name) {
            self.change_task(replaced, |task| task.name = None);
            self.abort(replaced);
        }
        self.spawn_with(&task, |task| {
            (task.name, task.owner, task.background) = (Some(name.to_owned()), None, true);
        })
    }

    /// The live background task of this conversation that has this name.
    pub fn task_named(&self, name: &str) -> Option<Id> {
        self.state.tasks.named(self.conversation, name)
    }

    pub(crate) fn spawn_with<T: Task>(
        &mut self,
        task: &T,
        adjust: impl FnOnce(&mut TaskRecord),
    ) -> Result<Handle<T>> {
        self.core.registry.kind(T::NAME)?;
        limits::check("the number of live tasks", self.state.tasks.len() + 1, limits::TASKS)?;
        let owner = self.task.and_then(|owner| self.state.tasks.get(owner));
        let mut record = TaskRecord {
            kind: T::NAME.to_owned(),
            version: T::VERSION,
            state: json::raw(task)?,
            stage: Stage::Ready,
            since: self.now,
            conversation: self.conversation,
            owner: owner.and(self.task),
            name: None,
            call_id: None,
            background: owner.is_some_and(|owner| owner.background),
            housekeeping: false,
            is_held: false,
            origin: self.origin.clone(),
            watchers: Vec::new(),
            phase: 0,
            interruptions: 0,
            failures: 0,
            crashes: 0,
            deployment: 0,
            has_outcomes: false,
            was_cut_off: false,
            cause: None,
            steps: BTreeMap::new(),
            memos: BTreeMap::new(),
            signals: BTreeMap::new(),
            received: None,
            requests: BTreeMap::new(),
            deliveries: Vec::new(),
        };
        adjust(&mut record);
        let id = self.new_id();
        self.insert_task(id, record);
        Ok(Handle::new(id))
    }

    /// Starts a background task that a pause does not hold back, at `at` if that is later than now.
    /// It replaces any other of its kind.
    pub(crate) fn spawn_housekeeping<T: Task>(&mut self, task: &T, at: u64) -> Result<Handle<T>> {
        if let Some(replaced) = self.state.tasks.named(ConversationId::ROOT, T::NAME) {
            self.discard(replaced);
        }
        self.spawn_with(task, |task| {
            (task.name, task.owner, task.conversation) =
                (Some(T::NAME.to_owned()), None, ConversationId::ROOT);
            (task.background, task.housekeeping) = (true, true);
            task.stage = Stage::Waiting(Wait { until: Some(at), ..Wait::default() });
        })
    }
}
