//! The entries that the model sees. They are found by walking back from the newest, so the cost does not
//! depend on how long the history is.

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::core::Core;
use crate::entry::{BYTES_PER_CALL, Size};
use crate::model::Prompt;
use crate::state::keys;
use crate::storage::Scan;
use crate::{Block, ConversationId, Entry, EntryKind, Permit, Result, json, limits};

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
    /// The entries hidden by the rewinds that the model has not been told of.
    pub hidden: Vec<Range<u64>>,
}

impl Context {
    /// Whether `entry` could be added without walking the history again.
    pub fn extend(&mut self, entry: &Rc<Entry>) -> bool {
        let is_next = entry.seq == self.through + 1 && !entry.reshapes_context();
        self.through = entry.seq;
        if follows_explanation(entry) {
            self.hidden.clear();
        }
        if is_part_of_context(entry) {
            self.size.add(entry.size());
            self.entries.push(Rc::clone(entry));
        }
        is_next && images_fit(self.size) && text_fits(self.size)
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.size.bytes()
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
            if super::refusal::is_refusal(entry) {
                uncounted.text += super::refusal::note_bytes(&self.entries);
            }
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
    !entry.is_record() && entry.kind != EntryKind::Rewind
}

/// Whether the model has been told, by this entry at the latest, what earlier rewinds hid.
fn follows_explanation(entry: &Entry) -> bool {
    matches!(entry.kind, EntryKind::Assistant | EntryKind::Custom(_)) && !entry.is_record()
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
    /// Those that the model has not been told of.
    rewinds: Vec<Entry>,
    is_explained: bool,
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
        self.is_explained |= follows_explanation(&entry);
        if !is_part_of_context(&entry) {
            self.rewinds.extend((entry.kind == EntryKind::Rewind && !self.is_explained).then_some(entry));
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

/// Why a walk stopped short: it needs this much memory, and has let go of all that it had.
struct NeedsRoom(usize);

impl Core {
    /// The context, to be used before the next await.
    pub async fn context(&self, of: ConversationId) -> Result<Rc<Context>> {
        match self.cached_context(of)? {
            Some(cached) => Ok(cached),
            None => self.held_context(of).await.map(|(context, _)| context),
        }
    }

    /// The context, and a permit to keep it.
    pub async fn held_context(&self, of: ConversationId) -> Result<(Rc<Context>, Permit)> {
        let (permit, mut held) = (self.config.memory.permit(), 0);
        loop {
            let found = match self.cached_context(of)? {
                Some(cached) => Ok(cached),
                None => self.load_context(of, &permit, held).await?,
            };
            held = match found {
                Ok(context) if permit.try_hold(context.memory(), self.host.now()) => {
                    return Ok((context, permit));
                }
                Ok(context) => context.memory(),
                Err(NeedsRoom(bytes)) => bytes,
            };
            // Two that each waited with a part of what they need could wait for one another.
            permit.release();
            permit.hold(held, Duration::MAX, self).await?;
        }
    }

    fn cached_context(&self, of: ConversationId) -> Result<Option<Rc<Context>>> {
        let (through, _) = self.bounds(of)?;
        Ok(self.config.cache.get((self.instance, of)).filter(|cached| cached.through == through))
    }

    /// `permit` holds `held` bytes, and is made to hold more as the context turns out to need it.
    async fn load_context(
        &self,
        of: ConversationId,
        permit: &Permit,
        held: usize,
    ) -> Result<Result<Rc<Context>, NeedsRoom>> {
        let fit = |walk: &Walk| {
            let bytes = held.max(size_of::<Context>() + walk.size.bytes());
            permit.try_hold(bytes, self.host.now()).then_some(()).ok_or(NeedsRoom(bytes))
        };

        let (through, forked_at) = self.bounds(of)?;
        let head = self.state()?.head(self.storage(), of)?.clone();
        let mut walk = Walk::from(through);
        while !walk.is_done() && walk.next > forked_at {
            let records = head.records.iter().rfind(|records| records.start <= walk.next);
            if let Some(records) = records.filter(|records| records.contains(&walk.next)) {
                walk.next = records.start.saturating_sub(1);
                continue;
            }
            // The entry at the epoch says how much before it is needed.
            let epoch = if head.epoch <= walk.next { head.epoch } else { 0 };
            let first =
                walk.floor.max(forked_at + 1).max(epoch).max(records.map_or(0, |records| records.end));
            let page = self.own_entries(of, first..walk.next + 1, PAGE)?;
            if page.is_empty() {
                walk.next = first - 1;
            }
            walk.feed(page);
            if let Err(needs) = fit(&walk) {
                return Ok(Err(needs));
            }
        }
        if !walk.is_done()
            && let Err(needs) = self.inherit(&mut walk, &fit).await?
        {
            return Ok(Err(needs));
        }
        let hidden =
            walk.rewinds.iter().map(|rewind| rewind.to.unwrap_or(0).saturating_add(1)..rewind.seq).collect();
        let entries = walk.summary.into_iter().chain(walk.kept.into_iter().rev()).map(Rc::new).collect();
        let context = Rc::new(Context { entries, through, size: walk.size, hidden });

        // While ancestors were asked, a reset or a rewind may have made it the wrong one. Other entries can wait.
        if self.state()?.head(self.storage(), of)?.epoch != head.epoch {
            return Ok(Err(NeedsRoom(context.memory())));
        }
        self.config.cache.put((self.instance, of), Rc::clone(&context));
        Ok(Ok(context))
    }

    /// Takes a fork's walk on through the entries of its ancestors.
    async fn inherit(
        &self,
        walk: &mut Walk,
        fit: &dyn Fn(&Walk) -> Result<(), NeedsRoom>,
    ) -> Result<Result<(), NeedsRoom>> {
        let stored = self.storage().record(keys::INHERITANCE)?;
        self.config.memory.make_room(stored.as_ref().map_or(0, |bytes| 2 * bytes.len()));
        let stored = stored.and_then(|bytes| json::decode::<Inheritance>("the inheritance", bytes).ok());
        if let Some(inheritance) = stored.filter(|stored| stored.at == walk.next) {
            walk.feed(inheritance.newest_first);
            return Ok(fit(walk));
        }
        // The copy is walked apart, since the fork's own entries may hide less of it another time.
        let (at, mut copy) = (walk.next, Some(Walk::from(walk.next)));
        while let Some(ahead) = copy.as_ref().or(Some(walk)).filter(|ahead| !ahead.is_done()) {
            let page = self.read(ConversationId::ROOT, ahead.floor..ahead.next + 1, PAGE).await?;
            if page.is_empty() {
                break;
            }
            let bytes: usize = page.iter().map(|entry| entry.size().bytes()).sum();
            copy = copy.filter(|_| bytes <= 2 * PAGE.bytes);
            copy.iter_mut().for_each(|copy| copy.feed(page.iter().cloned()));
            copy = copy.filter(|copy| copy.size.bytes() <= limits::INHERITED_COPY);
            walk.feed(page);
            if let Err(needs) = fit(walk) {
                return Ok(Err(needs));
            }
        }
        if let Some(Walk { kept, summary, rewinds, .. }) = copy {
            let mut newest_first: Vec<Entry> = kept.into_iter().chain(summary).chain(rewinds).collect();
            newest_first.sort_by_key(|entry| std::cmp::Reverse(entry.seq));
            self.commit(|tx| {
                tx.state.live_root()?;
                tx.put(keys::INHERITANCE.to_owned(), &Inheritance { at, newest_first })
            })?;
        }
        Ok(Ok(()))
    }
}
