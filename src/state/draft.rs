//! Streamed text: shown at once, stored within a second, and replaced by an entry in the end.

use std::collections::BTreeMap;

use super::keys;
use crate::model::Usage;
use crate::storage::{Storage, Write};
use crate::{Block, Id, Result, json};

/// A little under the second that is promised, to leave time for the write.
const STORE_AFTER_MS: u64 = 950;
/// The last row is rewritten until it is this long, which keeps a stream's cost linear in its length.
const ROW_BYTES: usize = 16 * 1024;

#[derive(Default)]
pub struct Draft {
    /// What the rows before the last one hold.
    sealed: Vec<Block>,
    sealed_rows: usize,
    tail: Vec<Block>,
    /// How many rows are stored, the tail's included.
    rows: usize,
    pub bytes: usize,
    store_by: Option<u64>,
    /// The model of the request in flight and what it has used so far. A crash loses this.
    pub spent: Option<(String, Usage)>,
}

pub type Drafts = BTreeMap<Id, Draft>;

pub fn load(storage: &dyn Storage) -> Result<Drafts> {
    let mut drafts = Drafts::new();
    for (task, bytes) in super::family(storage, keys::DRAFTS)? {
        let draft = drafts.entry(task).or_default();
        draft.rows += 1;
        draft.sealed_rows += 1;
        draft.bytes += bytes.len();
        // Losing a damaged piece of unfinished text is better than not waking.
        merge_all(&mut draft.sealed, &json::decode::<Vec<Block>>("a draft", bytes).unwrap_or_default());
    }
    Ok(drafts)
}

impl Draft {
    /// Returns whether this set a new deadline.
    pub fn push(&mut self, thinking: bool, text: &str, now: u64) -> bool {
        merge(&mut self.tail, thinking, text);
        self.bytes += text.len();
        let was_stored = self.store_by.is_none();
        self.store_by.get_or_insert(now + STORE_AFTER_MS);
        was_stored
    }

    pub fn content(&self) -> Vec<Block> {
        let mut content = self.sealed.clone();
        merge_all(&mut content, &self.tail);
        content
    }

    pub fn store_by(&self) -> Option<u64> {
        self.store_by
    }

    pub fn store(&mut self, task: Id, storage: &dyn Storage) -> Result<()> {
        self.store_by = None;
        let value = json::encode(&self.tail)?;
        let is_full = value.len() >= ROW_BYTES;
        storage.write(vec![Write::Put { key: keys::draft(task, self.sealed_rows), value }])?;
        self.rows = self.sealed_rows + 1;
        if is_full {
            merge_all(&mut self.sealed, &std::mem::take(&mut self.tail));
            self.sealed_rows += 1;
        }
        Ok(())
    }

    pub fn keys(&self, task: Id) -> impl Iterator<Item = String> {
        (0..self.rows).map(move |row| keys::draft(task, row))
    }
}

fn merge(blocks: &mut Vec<Block>, thinking: bool, more: &str) {
    match (blocks.last_mut(), thinking) {
        (Some(Block::Thinking { text, .. }), true) | (Some(Block::Text { text, .. }), false) => {
            text.push_str(more)
        }
        (_, true) => blocks.push(Block::Thinking { text: more.to_owned(), replay: None }),
        (_, false) => blocks.push(Block::text(more)),
    }
}

fn merge_all(blocks: &mut Vec<Block>, more: &[Block]) {
    for block in more {
        if let Block::Text { text, .. } | Block::Thinking { text, .. } = block {
            merge(blocks, matches!(block, Block::Thinking { .. }), text);
        }
    }
}
