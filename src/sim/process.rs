//! One life of an object in memory: the host that its conversation sees.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::clock::Bell;
use super::disk::{Batch, Disk};
use super::faults::Fault;
use super::object::Object;
use super::{World, fail};
use crate::host::millis;
use crate::http::Http;
use crate::{Conversation, Event, Host, Peer, Result, Wake};

const EVICT_AFTER_MS: u64 = 10_000;

struct Crash {
    /// The code under test caused it, and not the plan.
    is_panic: bool,
}

/// Ends the process that calls it, as a panic would. Call it from a tool, a hook
/// or a task.
pub fn crash() -> ! {
    resume_unwind(Box::new(Crash { is_panic: true }))
}

pub fn cut_power() -> ! {
    resume_unwind(Box::new(Crash { is_panic: false }))
}

pub struct Process {
    pub world: World,
    pub object: Rc<Object>,
    pub batch: RefCell<Option<Batch>>,
    /// Each timer and each model stream holds a clone.
    pub busy: Rc<()>,
    conversation: RefCell<Option<Conversation>>,
    /// The last that the conversation asked for, flushed or not.
    wake: Cell<Wake>,
    is_driving: Cell<bool>,
    is_dead: Cell<bool>,
    death: Bell,
    /// How many calls have begun, and how many of them have ended.
    calls: Cell<(u64, u64)>,
}

impl Process {
    pub fn start(object: &Rc<Object>) -> Rc<Self> {
        let process = Rc::new(Self {
            world: object.world.clone(),
            object: Rc::clone(object),
            batch: RefCell::new(None),
            busy: Rc::new(()),
            conversation: RefCell::new(None),
            wake: Cell::new(object.wake.get()),
            is_driving: Cell::new(false),
            is_dead: Cell::new(false),
            death: Bell::default(),
            calls: Cell::new((0, 0)),
        });
        object.process.replace(Some(Rc::clone(&process)));
        if !object.is_ledger {
            let (disk, host) = (Disk(Rc::clone(&process)), Rc::new(Platform(Rc::clone(&process))));
            let conversation = Conversation::open(&object.name, disk, host, object.world.config());
            process.conversation.replace(Some(conversation));
            process.drive();
        }
        process
    }

    pub fn conversation(&self) -> Option<Conversation> {
        self.conversation.borrow().clone()
    }

    pub fn is_dead(&self) -> bool {
        self.is_dead.get()
    }

    /// Runs `work` in this process, and holds its result until all that it wrote is flushed. `None` if the
    /// process died first.
    pub async fn enter<T>(self: &Rc<Self>, work: impl Future<Output = T>) -> Option<T> {
        self.calls.update(|(begun, ended)| (begun + 1, ended));
        let mut death = self.death.next();
        let mut work = pin!(async {
            let value = work.await;
            self.gate().await;
            value
        });
        let value = poll_fn(|context| {
            if self.is_dead() || death.poll_unpin(context).is_ready() {
                return Poll::Ready(None);
            }
            self.world.0.current.replace(Some(Rc::clone(self)));
            let polled = catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(context)));
            self.world.0.current.take();
            match polled {
                Ok(polled) => polled.map(Some),
                Err(panic) if panic.is::<Crash>() => {
                    let is_panic = panic.downcast_ref::<Crash>().is_some_and(|crash| crash.is_panic);
                    let note =
                        self.conversation().filter(|_| is_panic).and_then(|it| it.0.driver.crash_note());
                    self.kill();
                    self.object.store(note.into_iter().collect());
                    Poll::Ready(None)
                }
                Err(panic) => resume_unwind(panic),
            }
        });
        let value = value.await;
        self.calls.update(|(begun, ended)| (begun, ended + 1));
        self.evict_when_idle();
        value
    }

    pub fn drive(self: &Rc<Self>) {
        let Some(conversation) = self.conversation().filter(|_| !self.is_driving.replace(true)) else {
            return;
        };
        self.after(self.world.vary(0..=4000), |process| {
            if process.is_driving.get() && process.world.strikes(Fault::CrashAtAnyTime, &process.object.name)
            {
                process.kill();
            }
        });
        let process = Rc::clone(self);
        self.world.0.clock.spawn(async move {
            if process.enter(conversation.drive()).await.is_some() {
                process.is_driving.set(false);
                if process.wake.get() == Wake::Now { process.drive() } else { process.object.arm() }
            }
        });
    }

    fn evict_when_idle(self: &Rc<Self>) {
        let (begun, ended) = self.calls.get();
        if begun > ended || self.is_dead() {
            return;
        }
        let is_early = self.world.strikes(Fault::Eviction, &self.object.name);
        self.after(if is_early { 1 } else { EVICT_AFTER_MS }, move |process| {
            if process.calls.get().0 == begun && process.batch.borrow().is_none() {
                if Rc::strong_count(&process.busy) > 1 {
                    fail(format!("{} is idle, but holds a timer or a stream", process.object.name));
                }
                process.end();
            }
        });
    }

    /// Does something later, unless the process has ended by then.
    pub fn after(self: &Rc<Self>, delay: u64, action: impl FnOnce(&Rc<Self>) + 'static) {
        let (process, clock) = (Rc::clone(self), &self.world.0.clock);
        clock.spawn(clock.sleep(delay).map(move |()| {
            if !process.is_dead() {
                action(&process);
            }
        }));
    }

    pub fn kill(&self) {
        self.end();
        self.object.check_crash();
    }

    pub fn end(&self) {
        self.is_dead.set(true);
        self.death.ring();
        self.batch.take();
        self.conversation.take();
        self.object.working.crash();
        self.object.process.take();
        self.object.arm();
    }
}

struct Platform(Rc<Process>);

impl Host for Platform {
    fn now(&self) -> u64 {
        self.0.world.now()
    }

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()> {
        let busy = Rc::clone(&self.0.busy);
        self.0.world.0.clock.sleep(millis(duration)).map(move |()| drop(busy)).boxed_local()
    }

    fn random(&self) -> u64 {
        self.0.world.0.clock.random.borrow_mut().u64(..)
    }

    fn http(&self) -> Rc<dyn Http> {
        Rc::new(self.0.world.clone())
    }

    fn call(&self, peer: Peer<'_>, message: Vec<u8>) -> LocalBoxFuture<'static, Result<Vec<u8>>> {
        self.0.world.object(peer).send(message).boxed_local()
    }

    fn wake(&self, wake: Wake) {
        if self.0.wake.replace(wake) != wake {
            self.0.add_to_batch(|batch| batch.wake = Some(wake));
        }
        if wake == Wake::Now {
            self.0.drive();
        }
    }

    fn emit(&self, event: &Event<'_>) {
        let event = serde_json::to_value(event).unwrap_or_else(|error| fail(error));
        match &mut *self.0.batch.borrow_mut() {
            Some(batch) => batch.events.push(event),
            None => self.0.object.show(event),
        }
    }
}
