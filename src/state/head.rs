use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::keys;
use crate::json::{self, is_default};
use crate::model::Usage;
use crate::storage::{SEQ_END, Scan, Storage};
use crate::{ConversationId, Entry, EntryKind, Error, ErrorCode, Result};

/// Waking reads at most about this much to bring a stored head up to date.
const MAX_UNSAVED_ENTRIES: usize = 32;
const MAX_UNSAVED_BYTES: usize = 256 * 1024;
const SHORTEST_STRETCH: u64 = 32;
const MOST_STRETCHES: usize = 128;

/// The running totals of one conversation.
///
/// They follow from its entries, so the record is only a checkpoint. Most turns do not write it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    /// For a sub-agent, the conversation that created it.
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Option<ConversationId>,
    pub last_seq: u64,
    pub updated_at: u64,
    /// The last entry that reshaped the context. A summary begun before it is out of date.
    pub epoch: u64,
    /// By real model, sub-agents included.
    pub usage: BTreeMap<String, Usage>,
    #[serde(skip_serializing_if = "is_default")]
    pub last_error: Option<Error>,
    /// Each document ever written, and whether forks inherit it.
    #[serde(skip_serializing_if = "is_default")]
    pub documents: BTreeMap<String, bool>,
    /// The latest long stretches of extensions' own entries, such as uploads leave. A context is found without
    /// reading them.
    #[serde(skip_serializing_if = "is_default")]
    pub records: Vec<Range<u64>>,
    /// How many of the newest entries are such.
    #[serde(skip_serializing_if = "is_default")]
    newest_records: u64,
    #[serde(skip)]
    unsaved: (usize, usize),
}

impl Head {
    pub fn load(storage: &dyn Storage, of: ConversationId) -> Result<Self> {
        let mut head: Self = match storage.record(&keys::head(of))? {
            Some(bytes) => json::decode("the conversation's totals", bytes)?,
            None if of == ConversationId::ROOT => Self::default(),
            None => return Err(Error::new(ErrorCode::NotFound, format!("there is no sub-agent {}", of.0))),
        };
        for (seq, bytes) in storage.entries(of.0, head.last_seq + 1..SEQ_END, Scan::ALL)? {
            head.count(&super::read_entry(seq, &bytes), bytes.len());
        }
        Ok(head)
    }

    pub fn count(&mut self, entry: &Entry, bytes: usize) {
        self.last_seq = entry.seq;
        self.updated_at = entry.at;
        self.unsaved = (self.unsaved.0 + 1, self.unsaved.1 + bytes);
        self.newest_records = if entry.is_record() { self.newest_records.saturating_add(1) } else { 0 };
        if self.newest_records >= SHORTEST_STRETCH {
            let stretch = (entry.seq + 1).saturating_sub(self.newest_records)..entry.seq + 1;
            self.records.pop_if(|last| last.end >= stretch.start);
            self.records.drain(..self.records.len().saturating_sub(MOST_STRETCHES - 1));
            self.records.push(stretch);
        }
        if entry.reshapes_context() {
            self.epoch = entry.seq;
        }
        if let (Some(model), Some(usage)) = (&entry.model, entry.usage) {
            self.spend(model, usage);
        }
        if entry.kind == EntryKind::Error || (entry.kind == EntryKind::Assistant && !entry.aborted) {
            self.last_error.clone_from(&entry.error);
        }
    }

    pub fn spend(&mut self, model: &str, usage: Usage) {
        *self.usage.entry(model.to_owned()).or_default() += usage;
    }

    pub fn total(&self) -> Usage {
        let mut total = Usage::default();
        self.usage.values().for_each(|usage| total += *usage);
        total
    }

    pub fn checkpoint_is_due(&self) -> bool {
        self.unsaved.0 >= MAX_UNSAVED_ENTRIES || self.unsaved.1 >= MAX_UNSAVED_BYTES
    }

    /// Whether a stored checkpoint is further behind this entry than commits ever leave one.
    pub fn is_overdue(&self, last_seq: u64) -> bool {
        last_seq.saturating_sub(self.last_seq) > MAX_UNSAVED_ENTRIES as u64
    }

    pub fn checkpoint(&mut self) -> Result<Vec<u8>> {
        self.unsaved = (0, 0);
        json::encode(self)
    }
}
