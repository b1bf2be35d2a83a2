use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::context::Context;
use crate::{ConversationId, Entry};

/// One opening of a storage, and a conversation in it.
type Key = (u64, ConversationId);

/// Keeps conversations' contexts in memory between turns, within one bound. Clones share it.
///
/// A host may be late to drop an evicted conversation, or never do it, so the cache owns the memory.
#[derive(Clone)]
pub struct ContextCache(Rc<RefCell<Cache>>);

struct Cache {
    capacity: usize,
    /// What the memory budget can spare.
    room: usize,
    used: usize,
    /// Counts uses, and hands out instance numbers.
    clock: u64,
    contexts: BTreeMap<Key, (u64, Rc<Context>)>,
    by_age: BTreeMap<u64, Key>,
}

impl Default for ContextCache {
    fn default() -> Self {
        Self::new(24 * 1024 * 1024)
    }
}

impl ContextCache {
    /// A cache of about this many bytes. The default is 24 MiB.
    pub fn new(capacity: usize) -> Self {
        let cache = Cache {
            capacity,
            room: capacity,
            used: 0,
            clock: 0,
            contexts: BTreeMap::new(),
            by_age: BTreeMap::new(),
        };
        Self(Rc::new(RefCell::new(cache)))
    }

    pub(crate) fn new_instance(&self) -> u64 {
        self.0.borrow_mut().tick()
    }

    pub(crate) fn get(&self, key: Key) -> Option<Rc<Context>> {
        self.0.borrow().contexts.get(&key).map(|(_, context)| Rc::clone(context))
    }

    pub(crate) fn put(&self, key: Key, context: Rc<Context>) {
        let mut cache = self.0.borrow_mut();
        cache.take(key);
        let now = cache.tick();
        cache.used += context.memory();
        cache.contexts.insert(key, (now, context));
        cache.by_age.insert(now, key);
        let most = cache.capacity.min(cache.room);
        cache.shrink_to(most);
    }

    pub(crate) fn set_room(&self, bytes: usize) {
        self.0.borrow_mut().room = bytes;
        self.shrink_to(bytes);
    }

    pub(crate) fn shrink_to(&self, bytes: usize) {
        self.0.borrow_mut().shrink_to(bytes);
    }

    pub(crate) fn append(&self, key: Key, entry: &Rc<Entry>) {
        let Some(mut context) = self.0.borrow_mut().take(key) else { return };
        if Rc::make_mut(&mut context).extend(entry) {
            self.put(key, context);
        }
    }

    pub(crate) fn forget(&self, instance: u64) {
        let mut cache = self.0.borrow_mut();
        let all = (instance, ConversationId::ROOT)..=(instance, ConversationId(u32::MAX));
        for key in cache.contexts.range(all).map(|(key, _)| *key).collect::<Vec<_>>() {
            cache.take(key);
        }
    }
}

impl Cache {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.used > bytes
            && let Some((_, oldest)) = self.by_age.pop_first()
        {
            self.take(oldest);
        }
    }

    fn take(&mut self, key: Key) -> Option<Rc<Context>> {
        let (used_at, context) = self.contexts.remove(&key)?;
        self.by_age.remove(&used_at);
        self.used -= context.memory();
        Some(context)
    }
}
