//! The entries that the model sees. They are found by walking back from the newest, so the cost does not
//! depend on how long the history is.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::core::Core;
use crate::entry::{BYTES_PER_CALL, Size};
use crate::model::Prompt;
use crate::state::{keys, read_entry};
use crate::storage::Scan;
use crate::{Block, ConversationId, Entry, EntryKind, Result, json, limits};

const PAGE: Scan = Scan { backward: true, rows: 256, bytes: 1024 * 1024 };
/// Old images are read only to be dropped, so reading has a bound of its own.
const MOST_READ: usize = 128 * 1024 * 1024;

#[derive(Debug, Clone, Default)]
pub struct Context {
    /// In the order that the model sees them: a summary comes before the entries that it kept.
    pub entries: Vec<Rc<Entry>>,
    /// The newest entry of the history that this reflects.
    pub through: u64,
    pub size: Size,
}

impl Context {
    /// Whether `entry` could be added without walking the history again.
    pub fn extend(&mut self, entry: &Rc<Entry>) -> bool {
        let is_next = entry.seq == self.through + 1 && !entry.reshapes_context();
        self.through = entry.seq;
        if is_part_of_context(entry) {
            self.size.add(entry.size());
            self.entries.push(Rc::clone(entry));
        }
        is_next && images_fit(self.size) && text_fits(self.size)
    }

    pub fn prompt(&self) -> Option<&Prompt> {
        self.entries.iter().rev().find_map(|entry| entry.prompt.as_ref())
    }

    /// The provider's last count, plus an estimate for what has come since.
    pub fn tokens(&self) -> u64 {
        let compacted_at = self
            .entries
            .first()
            .filter(|first| first.kind == EntryKind::Compaction)
            .map_or(0, |first| first.seq);
        let mut uncounted = Size::default();
        for entry in self.entries.iter().rev().filter(|entry| !entry.aborted || entry.stopped) {
            // A count from before a compaction includes what the summary replaced.
            if let Some(usage) = entry.usage.filter(|_| entry.seq > compacted_at && !entry.aborted) {
                uncounted.text += entry.calls().count() * BYTES_PER_CALL;
                return usage.tokens().saturating_add(uncounted.tokens());
            }
            uncounted.add(entry.size());
        }
        uncounted.tokens()
    }
}

fn is_part_of_context(entry: &Entry) -> bool {
    !matches!(entry.kind, EntryKind::Custom(_) | EntryKind::Rewind)
}

fn images_fit(size: Size) -> bool {
    size.images <= limits::CONTEXT_IMAGES && size.image_bytes <= limits::CONTEXT_IMAGE_BYTES
}

fn text_fits(size: Size) -> bool {
    size.text + size.replay <= limits::CONTEXT_TEXT
}

/// Is fed entries, newest first, and keeps those that the model sees.
#[derive(Default)]
struct Walk {
    /// The newest entry still to be looked at.
    next: u64,
    /// Entries before this one are out of the context.
    floor: u64,
    summary: Option<Entry>,
    kept: Vec<Entry>,
    size: Size,
    seen: Size,
}

impl Walk {
    fn from(newest: u64) -> Self {
        Self { next: newest, floor: 1, ..Self::default() }
    }

    fn is_done(&self) -> bool {
        self.next < self.floor
    }

    fn feed(&mut self, newest_first: impl IntoIterator<Item = Entry>) {
        for entry in newest_first {
            if (self.floor..=self.next).contains(&entry.seq) {
                self.visit(entry);
            }
        }
    }

    fn visit(&mut self, mut entry: Entry) {
        self.next = entry.seq.saturating_sub(1);
        match entry.kind {
            EntryKind::Rewind => self.next = self.next.min(entry.to.unwrap_or(0)),
            EntryKind::Reset => self.floor = entry.seq,
            EntryKind::Compaction if self.summary.is_some() => return,
            EntryKind::Compaction => self.floor = entry.keep_from.unwrap_or(entry.seq).max(1),
            _ => {}
        }
        if !is_part_of_context(&entry) {
            return;
        }
        self.seen.add(entry.size());
        if !images_fit(self.seen) {
            for block in entry.content.iter_mut().filter(|block| matches!(block, Block::Image(_))) {
                *block = Block::text("[An image was here. It is left out, to make room for newer ones.]");
            }
        }
        if !self.kept.is_empty() && (!text_fits(self.seen) || self.seen.bytes() > MOST_READ) {
            self.floor = u64::MAX;
            return;
        }
        self.size.add(entry.size());
        if entry.kind == EntryKind::Compaction { self.summary = Some(entry) } else { self.kept.push(entry) }
    }
}

/// What the model saw at an inherited entry. A fork keeps it, so that waking needs no other object.
#[derive(Serialize, Deserialize)]
struct Inheritance {
    at: u64,
    newest_first: Vec<Entry>,
}

impl Core {
    pub async fn context(&self, of: ConversationId) -> Result<Rc<Context>> {
        let mut fetched = None;
        loop {
            let (through, forked_at) = self.bounds(of)?;
            if let Some(cached) =
                self.config.cache.get((self.instance, of)).filter(|cached| cached.through == through)
            {
                return Ok(cached);
            }
            let (mut walk, epoch) = (Walk::from(through), self.state()?.head(self.storage(), of)?.epoch);
            while !walk.is_done() && walk.next > forked_at {
                // The entry at the epoch says how much before it is needed.
                let first = walk.floor.max(forked_at + 1).max(if epoch <= walk.next { epoch } else { 0 });
                let page = self.storage().entries(of.0, first..walk.next + 1, PAGE)?;
                if page.is_empty() {
                    walk.next = forked_at;
                }
                walk.feed(page.into_iter().map(|(seq, bytes)| read_entry(seq, &bytes)));
            }
            if !walk.is_done() {
                let known =
                    fetched.take().map_or_else(|| self.stored_inheritance(), |fetched| Ok(Some(fetched)))?;
                match known.filter(|known| known.at == walk.next) {
                    Some(inheritance) => walk.feed(inheritance.newest_first),
                    None => {
                        // Entries may be appended meanwhile, so the walk starts over.
                        fetched = Some(self.fetch_inheritance(walk.next).await?);
                        continue;
                    }
                }
            }
            let entries = walk.summary.into_iter().chain(walk.kept.into_iter().rev()).map(Rc::new).collect();
            let context = Rc::new(Context { entries, through, size: walk.size });
            self.config.cache.put((self.instance, of), Rc::clone(&context));
            return Ok(context);
        }
    }

    fn stored_inheritance(&self) -> Result<Option<Inheritance>> {
        Ok(self
            .storage()
            .record(keys::INHERITANCE)?
            .and_then(|bytes| json::decode("the inheritance", bytes).ok()))
    }

    async fn fetch_inheritance(&self, at: u64) -> Result<Inheritance> {
        let mut walk = Walk::from(at);
        while !walk.is_done() {
            let page = self.read(ConversationId::ROOT, walk.floor..walk.next + 1, PAGE).await?;
            if page.is_empty() {
                break;
            }
            walk.feed(page);
        }
        let mut newest_first: Vec<Entry> = walk.kept.into_iter().chain(walk.summary).collect();
        newest_first.sort_by_key(|entry| std::cmp::Reverse(entry.seq));
        let inheritance = Inheritance { at, newest_first };
        self.commit(|tx| {
            tx.state.live_root()?;
            tx.put(keys::INHERITANCE.to_owned(), &inheritance)
        })?;
        Ok(inheritance)
    }
}
