//! Input that waits for a run to end, as it is stored.

use serde::{Deserialize, Serialize};

use super::record::Origin;
use crate::json::is_default;
use crate::{ConversationId, Entry, Id};

/// Entries on their way into the history.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Queued {
    pub conversation: ConversationId,
    pub entries: Vec<Entry>,
    pub ticket: Option<Ticket>,
    pub wants_answer: bool,
    /// It lands at the next turn boundary, not only between runs.
    pub steers: bool,
    pub origin: Origin,
    /// The task that will own its run.
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Option<Id>,
    /// A task sent it, so nobody would send it again if Stop withdrew it.
    #[serde(skip_serializing_if = "is_default")]
    pub is_from_task: bool,
    /// It is dropped if the context has been reshaped since this epoch.
    #[serde(skip_serializing_if = "is_default")]
    pub epoch: Option<u64>,
    /// The size of the entries, once they are only in storage.
    #[serde(skip)]
    pub unloaded_bytes: usize,
}

impl Queued {
    pub fn bytes(&self) -> usize {
        self.unloaded_bytes + self.entries.iter().map(|entry| entry.size().bytes()).sum::<usize>()
    }

    /// It may wait for days, and many conversations share the memory.
    pub fn unload(&mut self) {
        self.unloaded_bytes = self.bytes();
        self.entries = Vec::new();
    }
}

/// Stands for a submission that has not settled.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub id: String,
    pub digest: String,
    /// The task to signal when it settles.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notify: Option<Id>,
}
