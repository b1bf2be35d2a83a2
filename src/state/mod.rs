//! The working set: what is held in memory, exactly as it is stored.

mod account;
mod delta;
pub mod document;
pub mod draft;
mod head;
mod inbox;
pub mod keys;

pub mod record;
mod root;
mod tasks;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry as Slot;
use std::rc::Rc;

pub use account::Account;
pub use head::Head;
pub use inbox::{Queued, Ticket};

pub use root::{FORMAT, Imported, Life, Root, Segment};
pub use tasks::Tasks;

use crate::storage::{SEQ_END, Scan, Storage};
use crate::{ConversationId, Document, Entry, Error, ErrorCode, Id, Result, Settings, json};

#[derive(Default)]
pub struct State {
    pub root: Option<Root>,
    /// Loaded when first needed, since there can be many finished sub-agents.
    pub heads: BTreeMap<ConversationId, Head>,
    /// With the defaults filled in.
    pub settings: BTreeMap<ConversationId, Rc<Settings>>,
    pub tasks: Tasks,
    pub inbox: BTreeMap<Id, Queued>,
    /// Task and inbox records that this code cannot read. They are shown, and left as they are.
    pub unreadable: BTreeMap<Id, Error>,
    pub last_id: Id,
}

impl State {
    pub fn load(storage: &dyn Storage) -> Result<Self> {
        let mut state = Self { root: Root::load(storage)?, ..Self::default() };
        if state.root.is_none() {
            return Ok(state);
        }
        for (id, bytes) in family(storage, keys::TASKS)? {
            match json::decode("the task", bytes) {
                Ok(task) => state.tasks.insert(id, task),
                Err(error) => drop(state.unreadable.insert(id, error)),
            }
            state.last_id = state.last_id.max(id);
        }
        for (id, bytes) in family(storage, keys::INBOX)? {
            match json::decode::<Queued>("the queued input", bytes) {
                Ok(mut queued) => {
                    queued.unload();
                    state.inbox.insert(id, queued);
                }
                Err(error) => drop(state.unreadable.insert(id, error)),
            }
            state.last_id = state.last_id.max(id);
        }
        Ok(state)
    }

    /// The root of a conversation that clients may use.
    pub fn live_root(&self) -> Result<&Root> {
        let root = self.root.as_ref().ok_or_else(no_conversation)?;
        root.check_live().map(|()| root)
    }

    pub fn is_paused(&self) -> bool {
        self.root.as_ref().is_some_and(|root| root.paused)
    }

    pub fn head(&mut self, storage: &dyn Storage, of: ConversationId) -> Result<&mut Head> {
        Ok(match self.heads.entry(of) {
            Slot::Occupied(slot) => slot.into_mut(),
            Slot::Vacant(slot) => slot.insert(Head::load(storage, of)?),
        })
    }

    /// A conversation, then the one that owns it, and so on to the root.
    pub fn lineage(&mut self, storage: &dyn Storage, of: ConversationId) -> Result<Vec<ConversationId>> {
        let mut lineage = vec![of];
        let mut current = of;
        while let Some(owner) = self.head(storage, current)?.owner.filter(|owner| *owner < current) {
            lineage.push(owner);
            current = owner;
        }
        Ok(lineage)
    }

    pub fn settings(
        &mut self,
        storage: &dyn Storage,
        of: ConversationId,
        defaults: &Settings,
    ) -> Result<Rc<Settings>> {
        Ok(Rc::clone(match self.settings.entry(of) {
            Slot::Occupied(slot) => slot.into_mut(),
            Slot::Vacant(slot) => {
                let own: Settings = document::typed(document::stored(storage, of, Settings::NAME, SEQ_END)?)?;
                slot.insert(Rc::new(own.or(defaults)))
            }
        }))
    }
}

pub fn no_conversation() -> Error {
    Error::new(ErrorCode::NotFound, "there is no such conversation")
}

/// The records under a prefix, by the id that follows it.
pub fn family(storage: &dyn Storage, prefix: &str) -> Result<Vec<(Id, Vec<u8>)>> {
    let range = keys::under(prefix);
    let records = storage.records(&range.start..&range.end, Scan::ALL)?;
    Ok(records.into_iter().filter_map(|(key, bytes)| Some((keys::id_in(prefix, &key)?, bytes))).collect())
}

/// A damaged entry reads as an `error` entry, so that it cannot take the rest of the history with it.
pub fn read_entry(seq: u64, bytes: &[u8]) -> Entry {
    let mut entry = json::decode("this entry", bytes).unwrap_or_else(|error| Entry::failure(error, None));
    entry.content.shrink_to_fit();
    Entry { seq, ..entry }
}
