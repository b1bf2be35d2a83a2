//! One thread and a virtual clock, which jumps to the next timer when nothing else can run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use super::fail;

/// Monday 4 January 2027, 09:00 UTC.
pub const START: u64 = 1_799_053_200_000;
const MOST_READINGS_AT_ONE_TIME: u32 = 1_000_000;
const MOST_TIMERS: u32 = 2_000_000;

pub struct Clock {
    now: Cell<u64>,
    readings: Cell<u32>,
    /// The second number is random, so a seed also decides the order of timers that are due together.
    timers: RefCell<BTreeMap<(u64, u64), oneshot::Sender<()>>>,
    spawned: RefCell<Vec<LocalBoxFuture<'static, ()>>>,
    pub random: RefCell<fastrand::Rng>,
}

impl Clock {
    pub fn new(seed: u64) -> Self {
        Self {
            now: Cell::new(START),
            readings: Cell::new(0),
            timers: RefCell::default(),
            spawned: RefCell::default(),
            random: RefCell::new(fastrand::Rng::with_seed(seed)),
        }
    }

    pub fn now(&self) -> u64 {
        if self.readings.replace(self.readings.get() + 1) == MOST_READINGS_AT_ONE_TIME {
            fail("something spins without waiting");
        }
        self.now.get()
    }

    pub fn sleep(&self, millis: u64) -> LocalBoxFuture<'static, ()> {
        let (sender, receiver) = oneshot::channel();
        let key = (self.now().saturating_add(millis), self.random.borrow_mut().u64(..));
        self.timers.borrow_mut().insert(key, sender);
        receiver.map(drop).boxed_local()
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.spawned.borrow_mut().push(task.boxed_local());
    }

    /// Runs `main`, and all that is spawned, until `main` ends.
    pub fn run(&self, main: impl Future<Output = ()>) {
        let is_done = Cell::new(false);
        let mut tasks = FuturesUnordered::new();
        tasks.push(main.map(|()| is_done.set(true)).boxed_local());
        let woken = Arc::new(Woken::default());
        let waker = Waker::from(Arc::clone(&woken));
        let mut timers = 0;
        while !is_done.get() {
            self.spawned.take().into_iter().for_each(|task| tasks.push(task));
            let has_ended = matches!(tasks.poll_next_unpin(&mut Context::from_waker(&waker)), Poll::Ready(_));
            if has_ended || woken.0.swap(false, Ordering::Relaxed) || !self.spawned.borrow().is_empty() {
                continue;
            }
            timers += 1;
            if timers > MOST_TIMERS {
                fail("the scenario does not end");
            }
            if !self.advance() {
                fail("the scenario waits for something, but nothing runs and no wake-up is stored");
            }
        }
    }

    fn advance(&self) -> bool {
        while let Some(((at, _), timer)) = self.timers.borrow_mut().pop_first() {
            if timer.send(()).is_ok() {
                if self.now.replace(at) < at {
                    self.readings.set(0);
                }
                return true;
            }
        }
        false
    }

    pub fn dismantle(&self) {
        self.spawned.take();
    }
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Wakes everyone who waits for the next occurrence of something.
#[derive(Default)]
pub struct Bell(RefCell<Vec<oneshot::Sender<()>>>);

impl Bell {
    pub fn next(&self) -> LocalBoxFuture<'static, ()> {
        let (sender, receiver) = oneshot::channel();
        self.0.borrow_mut().push(sender);
        receiver.map(drop).boxed_local()
    }

    pub fn ring(&self) {
        self.0.take();
    }
}
