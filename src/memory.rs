//! One bound on the memory that all conversations of a process hold while they wait for something.
//!
//! Only one piece of code runs at a time, so what is allocated and freed between two awaits never adds up.
//! The limits on single inputs bound that. Whatever is kept across an await needs a [`Permit`].

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::future::LocalBoxFuture;

use crate::core::Core;
use crate::{ContextCache, Error, ErrorCode, Result};

const MIB: usize = 1024 * 1024;
/// Parsing and encoding take up to twice as much again, between two awaits.
const LARGE_WORK: usize = 16 * MIB;
/// Cached contexts share this with large work.
const WORK_AND_CACHE: usize = 24 * MIB;
/// Ordinary messages and turns have this besides, so that large ones cannot hold them up.
const SMALL_WORK: usize = 8 * MIB;
const LARGEST_SMALL: usize = 256 * 1024;
const BACKLOGS: usize = 28 * MIB;
/// A host may abandon a future and never drop it, so a permit stops counting unless it is renewed.
const LIFETIME_MS: u64 = 60_000;
/// One conversation cannot wake another on every host, so those who wait look again.
const LOOK_AGAIN: Duration = Duration::from_millis(20);
/// A place in the queue is lost after this long without a look.
const PLACE_KEPT_MS: u64 = 2000;

/// A host's clock and timer.
pub trait Clock {
    /// Milliseconds since 1970.
    fn now(&self) -> u64;

    /// A timer.
    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()>;
}

/// The memory that requests, contexts and unread output may hold together. Clones share it.
#[derive(Clone)]
pub struct MemoryBudget(Rc<RefCell<Accounts>>);

/// A share of a [`MemoryBudget`], which goes back when this is dropped.
pub struct Permit {
    budget: MemoryBudget,
    number: u64,
    is_backlog: bool,
    on_lapse: Option<Rc<dyn Fn()>>,
}

struct Accounts {
    cache: ContextCache,
    permits: u64,
    holds: BTreeMap<u64, Hold>,
    /// The total of the holds of each [`Class`].
    held: [usize; 3],
    /// The permits that wait for large work, oldest first, and when each last looked.
    queue: BTreeMap<u64, u64>,
}

struct Hold {
    class: Class,
    bytes: usize,
    until: u64,
    on_lapse: Option<Rc<dyn Fn()>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Small,
    Large,
    Backlog,
}

impl MemoryBudget {
    /// The contexts in `cache` make way for whatever else needs their room.
    pub fn new(cache: ContextCache) -> Self {
        let (holds, queue) = Default::default();
        Self(Rc::new(RefCell::new(Accounts { cache, permits: 0, holds, held: [0; 3], queue })))
    }

    /// An empty permit for work, such as a request's body or a model's context.
    pub fn permit(&self) -> Permit {
        let mut accounts = self.0.borrow_mut();
        accounts.permits += 1;
        Permit { budget: self.clone(), number: accounts.permits, is_backlog: false, on_lapse: None }
    }

    /// An empty permit for output that a client has not read yet.
    pub fn backlog(&self) -> Permit {
        let mut permit = self.permit();
        permit.is_backlog = true;
        permit
    }

    /// Whether backlogs have taken under half of their room. The rest is for clients that keep up.
    pub fn has_room_for_slow_clients(&self) -> bool {
        self.0.borrow().total(Class::Backlog) < BACKLOGS / 2
    }

    /// Drops cached contexts ahead of an allocation that is freed before the next await.
    pub fn make_room(&self, bytes: usize) {
        if bytes > LARGEST_SMALL {
            let accounts = self.0.borrow();
            accounts.cache.shrink_to(accounts.room_for_cache().saturating_sub(bytes));
        }
    }
}

impl Permit {
    /// Has `free` called if the permit has lapsed and its room is needed. That may be in another conversation's
    /// turn, so it must only free memory.
    #[must_use]
    pub fn on_lapse(mut self, free: impl Fn() + 'static) -> Self {
        self.on_lapse = Some(Rc::new(free));
        self
    }

    /// Holds `bytes` in place of what it held, and renews it. If they do not fit, nothing changes.
    pub fn try_hold(&self, bytes: usize, now: u64) -> bool {
        let hold = self.hold_of(bytes, now);
        if !self.budget.0.borrow_mut().admits(self.number, &hold, now) {
            let lapsed = self.budget.0.borrow_mut().take_lapsed(self, now);
            lapsed.iter().for_each(|free| free());
            if !self.budget.0.borrow_mut().admits(self.number, &hold, now) {
                return false;
            }
        }
        self.budget.0.borrow_mut().set(self.number, Some(hold));
        true
    }

    /// Holds `bytes` that are allocated already, whether or not they fit.
    pub fn force(&self, bytes: usize, now: u64) {
        self.budget.0.borrow_mut().set(self.number, Some(self.hold_of(bytes, now)));
    }

    /// Waits its turn for room. After `patience` it fails with [`ErrorCode::Unavailable`].
    pub async fn hold(&self, bytes: usize, patience: Duration, clock: &dyn Clock) -> Result<()> {
        let end = clock.now().saturating_add(crate::host::millis(patience));
        while !self.try_hold(bytes, clock.now()) {
            if clock.now() >= end {
                self.budget.0.borrow_mut().queue.remove(&self.number);
                return Err(Self::refusal());
            }
            if self.hold_of(bytes, 0).class == Class::Large {
                self.budget.0.borrow_mut().queue.insert(self.number, clock.now());
            }
            clock.sleep(LOOK_AGAIN).await;
        }
        Ok(())
    }

    /// Sets when it lapses, in milliseconds since 1970. Each change of its size makes that a minute later.
    pub fn lapse_at(&self, until: u64) {
        if let Some(hold) = self.budget.0.borrow_mut().holds.get_mut(&self.number) {
            hold.until = until;
        }
    }

    /// Gives back all that it holds.
    pub fn release(&self) {
        // Its callback may own other permits, so it is dropped after the borrow has ended.
        let _released = self.budget.0.borrow_mut().set(self.number, None);
    }

    /// The error for what does not fit.
    pub fn refusal() -> Error {
        Error::new(ErrorCode::Unavailable, "try again: there is too little free memory for this now")
    }

    /// More than a class has room for counts as all of that room, and so goes alone.
    fn hold_of(&self, bytes: usize, now: u64) -> Hold {
        let (class, most) = match (self.is_backlog, bytes > LARGEST_SMALL) {
            (true, _) => (Class::Backlog, BACKLOGS),
            (false, true) => (Class::Large, LARGE_WORK),
            (false, false) => (Class::Small, SMALL_WORK),
        };
        let until = now.saturating_add(LIFETIME_MS);
        Hold { class, bytes: bytes.min(most), until, on_lapse: self.on_lapse.clone() }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.release();
    }
}

impl Accounts {
    fn total(&self, class: Class) -> usize {
        self.held.get(class as usize).copied().unwrap_or_default()
    }

    fn room_for_cache(&self) -> usize {
        WORK_AND_CACHE
            .saturating_sub(self.total(Class::Large) + self.total(Class::Small).saturating_sub(SMALL_WORK))
    }

    fn admits(&mut self, number: u64, wanted: &Hold, now: u64) -> bool {
        let own = self.holds.get(&number).filter(|own| own.class == wanted.class).map_or(0, |own| own.bytes);
        let total = self.total(wanted.class) - own + wanted.bytes;
        match wanted.class {
            _ if wanted.bytes <= own => true,
            Class::Backlog => total <= BACKLOGS,
            Class::Small => total + self.total(Class::Large) <= SMALL_WORK + LARGE_WORK,
            Class::Large => {
                self.queue.retain(|_, looked_at| now < *looked_at + PLACE_KEPT_MS);
                // One that holds some already goes first, since the queue may be waiting for it to finish.
                let is_next = own > 0 || self.queue.keys().next().is_none_or(|first| *first >= number);
                is_next && total + self.total(Class::Small).saturating_sub(SMALL_WORK) <= LARGE_WORK
            }
        }
    }

    fn set(&mut self, number: u64, hold: Option<Hold>) -> Option<Hold> {
        self.queue.remove(&number);
        let earlier = self.holds.remove(&number);
        if let Some(hold) = &earlier
            && let Some(total) = self.held.get_mut(hold.class as usize)
        {
            *total -= hold.bytes;
        }
        if let Some(hold) = hold
            && let Some(total) = self.held.get_mut(hold.class as usize)
        {
            *total += hold.bytes;
            self.holds.insert(number, hold);
        }
        self.cache.set_room(self.room_for_cache());
        earlier
    }

    /// Only those that compete with `asker` for room.
    fn take_lapsed(&mut self, asker: &Permit, now: u64) -> Vec<Rc<dyn Fn()>> {
        let lapsed = self.holds.iter().filter(|(number, hold)| {
            **number != asker.number
                && (hold.class == Class::Backlog) == asker.is_backlog
                && hold.until <= now
        });
        let lapsed: Vec<u64> = lapsed.map(|(number, _)| *number).collect();
        lapsed.into_iter().filter_map(|number| self.set(number, None)?.on_lapse).collect()
    }
}

impl Clock for Core {
    fn now(&self) -> u64 {
        self.host.now()
    }

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()> {
        self.host.sleep(duration)
    }
}
