//! What outlives a process: an object's flushed data and its stored wake-up.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{self, AbortHandle, LocalBoxFuture};

use super::checks::Seen;
use super::process::Process;
use super::{World, passed};
use crate::http::Http;
use crate::state::record::TaskRecord;
use crate::state::{family, keys};
use crate::storage::{MemoryStorage, Storage, Write};
use crate::{Conversation, Error, Event, Host, Peer, Result, Wake, json};

/// A conversation or a budget's ledger.
pub struct Object {
    pub world: World,
    pub name: String,
    pub is_ledger: bool,
    /// What its process reads and writes.
    pub working: MemoryStorage,
    /// What a crash would leave.
    pub flushed: MemoryStorage,
    pub wake: Cell<Wake>,
    pub rows_read: Cell<u64>,
    pub seen: RefCell<Seen>,
    pub process: RefCell<Option<Rc<Process>>>,
    alarm: RefCell<Option<AbortHandle>>,
}

impl Object {
    pub fn new(world: World, name: &str, is_ledger: bool) -> Self {
        Self {
            world,
            name: name.to_owned(),
            is_ledger,
            working: MemoryStorage::default(),
            flushed: MemoryStorage::default(),
            wake: Cell::new(Wake::Never),
            rows_read: Cell::new(0),
            seen: RefCell::default(),
            process: RefCell::new(None),
            alarm: RefCell::new(None),
        }
    }

    pub fn running(&self) -> Option<Rc<Process>> {
        self.process.borrow().clone()
    }

    pub fn open(self: &Rc<Self>) -> Rc<Process> {
        self.running().unwrap_or_else(|| Process::start(self))
    }

    pub fn crash(&self) {
        self.running().inspect(|process| process.kill());
    }

    /// Writes to the storage of an object that has no process.
    pub fn store(&self, writes: Vec<Write>) {
        for storage in [&self.working, &self.flushed] {
            passed(storage.write(writes.clone()));
            drop(storage.flush());
        }
    }

    /// Sets the one timer that can start a process with no call.
    pub fn arm(self: &Rc<Self>) {
        self.alarm.take().inspect(AbortHandle::abort);
        let delay = match self.wake.get() {
            Wake::Now => self.world.vary(50..=1000),
            Wake::At(at) => at.saturating_sub(self.world.now()).max(1),
            Wake::Never => return,
        };
        let (object, due) = (Rc::clone(self), self.world.0.clock.sleep(delay));
        let (alarm, handle) = future::abortable(due.map(move |()| object.open().drive()));
        self.alarm.replace(Some(handle));
        self.world.0.clock.spawn(alarm.map(drop));
    }

    pub fn has_recovered(&self) -> bool {
        let tasks = family(&self.flushed, keys::TASKS).unwrap_or_default();
        let mut tasks = tasks.iter().filter_map(|(_, bytes)| json::decode::<TaskRecord>("", bytes).ok());
        tasks.all(|task| task.interruptions == 0)
    }

    /// The flushed data as a conversation that never runs, so that looking at it wakes nothing.
    pub fn still(&self) -> Conversation {
        let host = Rc::new(Onlooker(self.world.clone()));
        Conversation::open(&self.name, self.flushed.clone(), host, self.world.config())
    }
}

struct Onlooker(World);

impl Host for Onlooker {
    fn now(&self) -> u64 {
        self.0.now()
    }

    fn sleep(&self, _: Duration) -> LocalBoxFuture<'static, ()> {
        future::pending().boxed_local()
    }

    fn random(&self) -> u64 {
        0
    }

    fn http(&self) -> Rc<dyn Http> {
        Rc::new(self.0.clone())
    }

    fn call(&self, peer: Peer<'_>, message: Vec<u8>) -> LocalBoxFuture<'static, Result<Vec<u8>>> {
        let Peer::Conversation(id) = peer else {
            return future::err(Error::failed("looking must change nothing")).boxed_local();
        };
        let peer = self.0.object(Peer::Conversation(id)).still();
        async move { Ok(peer.serve_peer(&message).await) }.boxed_local()
    }

    fn wake(&self, _: Wake) {}

    fn emit(&self, _: &Event<'_>) {}
}
