use std::collections::{BTreeMap, BTreeSet};

use super::record::{Stage, TaskRecord};
use crate::{ConversationId, Id};

/// The live tasks, indexed so that no commit has to look at all of them.
#[derive(Default)]
pub struct Tasks {
    records: BTreeMap<Id, TaskRecord>,
    owned: BTreeSet<(Id, Id)>,
    named: BTreeMap<(ConversationId, String), Id>,
    /// Keyed first by whether a pause holds the task back.
    deadlines: BTreeSet<(bool, u64, Id)>,
    pub ready: BTreeSet<Id>,
    pub running: BTreeSet<Id>,
    pub foreground: BTreeSet<Id>,
    /// The foreground tasks that are not waiting for anything outside.
    pub active: BTreeSet<Id>,
    pub awaiting_approval: BTreeSet<Id>,
}

impl Tasks {
    pub fn get(&self, id: Id) -> Option<&TaskRecord> {
        self.records.get(&id)
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &TaskRecord)> {
        self.records.iter().map(|(id, task)| (*id, task))
    }

    pub fn insert(&mut self, id: Id, task: TaskRecord) {
        self.index(id, &task, true);
        self.records.insert(id, task);
    }

    pub fn remove(&mut self, id: Id) -> Option<TaskRecord> {
        let task = self.records.remove(&id)?;
        self.index(id, &task, false);
        Some(task)
    }

    pub fn children(&self, owner: Id) -> impl Iterator<Item = Id> {
        self.owned.range((owner, Id::MIN)..=(owner, Id::MAX)).map(|(_, child)| *child)
    }

    /// A task, then its owner, and so on.
    pub fn owners(&self, id: Id) -> impl Iterator<Item = Id> {
        std::iter::successors(Some(id), |id| self.get(*id)?.owner.filter(|owner| owner < id))
    }

    /// The tool call that a task works for.
    pub fn call_id(&self, id: Id) -> Option<String> {
        self.owners(id).find_map(|owner| self.get(owner)?.call_id.clone())
    }

    pub fn named(&self, of: ConversationId, name: &str) -> Option<Id> {
        self.named.get(&(of, name.to_owned())).copied()
    }

    /// The sleeping tasks whose time is `by` or earlier, with those times.
    pub fn due(&self, by: u64, paused: bool) -> impl Iterator<Item = (u64, Id)> {
        [false, true].into_iter().filter(move |held| !(paused && *held)).flat_map(move |held| {
            self.deadlines.range((held, 0, Id::MIN)..=(held, by, Id::MAX)).map(|(_, at, id)| (*at, *id))
        })
    }

    pub fn next_deadline(&self, paused: bool) -> Option<u64> {
        let first = |held| self.deadlines.range((held, 0, Id::MIN)..=(held, u64::MAX, Id::MAX)).next();
        first(false).into_iter().chain(first(true).filter(|_| !paused)).map(|(_, at, _)| *at).min()
    }

    fn index(&mut self, id: Id, task: &TaskRecord, present: bool) {
        fn set<T: Ord>(index: &mut BTreeSet<T>, key: T, present: bool) {
            if present {
                index.insert(key)
            } else {
                index.remove(&key)
            };
        }
        if let Some(owner) = task.owner {
            set(&mut self.owned, (owner, id), present);
        }
        if let Some(name) = &task.name {
            let key = (task.conversation, name.clone());
            if present {
                self.named.insert(key, id)
            } else {
                self.named.remove(&key)
            };
        }
        if !task.background {
            set(&mut self.foreground, id, present);
            if task.is_active() {
                set(&mut self.active, id, present);
            }
        }
        match &task.stage {
            Stage::Ready => set(&mut self.ready, id, present),
            Stage::Running => set(&mut self.running, id, present),
            Stage::Waiting(wait) => {
                if let Some(until) = wait.until {
                    set(&mut self.deadlines, (task.obeys_pause(), until, id), present);
                }
                if wait.approval.is_some() {
                    set(&mut self.awaiting_approval, id, present);
                }
            }
            Stage::Stopping | Stage::Closing(_) => {}
        }
    }
}
