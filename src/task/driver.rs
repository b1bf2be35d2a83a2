//! Runs the phases that commits have started, and keeps time while they run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures::future::{AbortHandle, AbortRegistration, Abortable, LocalBoxFuture};
use futures::stream::FuturesUnordered;
use futures::task::AtomicWaker;
use futures::{FutureExt, StreamExt};

use super::Cx;
use crate::core::Core;
use crate::host::millis;
use crate::state::keys;
use crate::storage::Write;
use crate::{Error, ErrorCode, Id, Result, Wake};

const MINUTE_MS: u64 = 60_000;
const HOUR: Duration = Duration::from_secs(3600);

/// The in-memory side of the tasks that are stored as running.
#[derive(Default)]
pub struct Driver {
    /// Each start of a phase has a number, which fences off one that was cancelled.
    live: RefCell<BTreeMap<Id, (u64, AbortHandle)>>,
    starting: RefCell<Vec<(Id, u64, AbortRegistration)>>,
    starts: Cell<u64>,
    is_driving: Cell<bool>,
    /// Set when a task may need recovering or may no longer be blocked.
    needs_review: Cell<bool>,
    /// While storage is failing: how often it has, and when to try again.
    outage: Cell<Option<(u32, u64)>>,
    /// Why work is held up, if that is for want of room. It cannot be stored, so the view takes it from here.
    pub fullness: RefCell<Option<Error>>,
    /// The task whose code is running. A panic leaves it set.
    polled: Cell<Option<Id>>,
    waker: AtomicWaker,
}

impl Driver {
    pub fn update(&self, cancelled: Vec<Id>, started: Vec<Id>) {
        let mut live = self.live.borrow_mut();
        for id in cancelled {
            live.remove(&id).inspect(|(_, handle)| handle.abort());
        }
        for id in started {
            let (handle, registration) = AbortHandle::new_pair();
            self.starts.set(self.starts.get() + 1);
            live.insert(id, (self.starts.get(), handle));
            self.starting.borrow_mut().push((id, self.starts.get(), registration));
        }
        self.waker.wake();
    }

    pub fn cancel_all(&self) {
        self.live.take().values().for_each(|(_, handle)| handle.abort());
        self.starting.take();
        self.outage.take();
        self.fullness.take();
        self.review();
    }

    pub fn is_live(&self, id: Id) -> bool {
        self.live.borrow().contains_key(&id)
    }

    pub fn is_current(&self, id: Id, start: u64) -> bool {
        self.live.borrow().get(&id).is_some_and(|(current, _)| *current == start)
    }

    pub fn has_work(&self) -> bool {
        !self.live.borrow().is_empty()
    }

    /// What to store if the process is ending in a panic.
    pub fn crash_note(&self) -> Option<Write> {
        Some(Write::Put { key: keys::CRASHED.to_owned(), value: self.polled.get()?.to_string().into() })
    }

    pub fn review(&self) {
        self.needs_review.set(true);
        self.waker.wake();
    }

    fn note_if_full(&self, error: &Error) {
        if error.code == ErrorCode::StorageFull {
            self.fullness.replace(Some(error.clone()));
        }
    }

    pub fn reset_timer(&self) {
        self.waker.wake();
    }
}

/// Dropping the driving future cuts its phases off, as a crash would.
struct Driving<'a>(&'a Core);

impl Drop for Driving<'_> {
    fn drop(&mut self) {
        self.0.driver.is_driving.set(false);
        self.0.driver.live.take();
        self.0.driver.starting.take();
        self.0.notify();
    }
}

impl Core {
    pub fn wake(&self) -> Wake {
        if self.driver.has_work() || self.leases.next_report(true).is_some() {
            return Wake::Now;
        }
        if let Some((_, retry_at)) = self.driver.outage.get() {
            return Wake::At(retry_at);
        }
        // If the state cannot be loaded, driving will find that out and back off.
        let Ok(state) = self.state() else { return Wake::Now };
        let (now, paused) = (self.host.now(), state.is_paused());
        let ready = state.tasks.ready.iter().filter_map(|id| state.tasks.get(*id));
        let retries = ready.filter(|task| !(paused && task.obeys_pause())).map(|task| {
            if self.registry.check(task).is_ok() { now } else { next_look_at_blocked(task.since, now) }
        });
        match retries.chain(state.tasks.next_deadline(paused)).min() {
            _ if !state.tasks.running.is_empty() => Wake::Now,
            Some(at) if at <= now => Wake::Now,
            Some(at) => Wake::At(at),
            None => Wake::Never,
        }
    }

    pub async fn drive(self: &Rc<Self>) {
        if self.driver.is_driving.get() {
            while self.driver.is_driving.get() {
                self.changed().await;
            }
            return;
        }
        self.driver.is_driving.set(true);
        self.driver.needs_review.set(true);
        let driving = Driving(self);
        self.review_accounts();
        let mut reporting: Option<LocalBoxFuture<'_, ()>> = None;
        let mut phases = FuturesUnordered::new();
        let mut timer: Option<(u64, LocalBoxFuture<'static, ()>)> = None;
        poll_fn(|context| {
            self.driver.waker.register(context.waker());
            loop {
                if self.driver.needs_review.take() {
                    self.tick(self.host.now());
                }
                for (id, start, registration) in self.driver.starting.take() {
                    phases.push(Abortable::new(run_phase(Rc::clone(self), id, start), registration));
                }
                let polled = phases.poll_next_unpin(context);
                if matches!(polled, Poll::Ready(Some(_))) {
                    continue;
                }
                if reporting.is_none() && self.next_report().is_some_and(|at| at <= self.host.now()) {
                    reporting = Some(self.report_due().boxed_local());
                }
                if reporting.as_mut().is_some_and(|report| report.poll_unpin(context).is_ready()) {
                    reporting = None;
                    continue;
                }
                match polled {
                    Poll::Ready(_) if reporting.is_some() => {}
                    Poll::Ready(_) if self.wake() == Wake::Now => {
                        self.driver.needs_review.set(true);
                        continue;
                    }
                    Poll::Ready(_) => return Poll::Ready(()),
                    Poll::Pending => {}
                }
                // An early timer is harmless, so one is replaced only by an earlier one.
                let report_at = self.next_report().filter(|_| reporting.is_none());
                if let Some(at) = self
                    .next_timer()
                    .into_iter()
                    .chain(report_at)
                    .min()
                    .filter(|at| timer.as_ref().is_none_or(|(set, _)| at < set))
                {
                    timer = Some((
                        at,
                        self.host.sleep(Duration::from_millis(at.saturating_sub(self.host.now())).min(HOUR)),
                    ));
                }
                if timer.as_mut().is_none_or(|(_, sleep)| sleep.poll_unpin(context).is_pending()) {
                    return Poll::Pending;
                }
                timer = None;
                self.driver.needs_review.set(true);
            }
        })
        .await;
        drop(driving);
        self.host.wake(self.wake());
    }

    fn next_report(&self) -> Option<u64> {
        self.leases.next_report(!self.driver.has_work())
    }

    fn next_timer(&self) -> Option<u64> {
        let tasks = match self.driver.outage.get() {
            Some((_, retry_at)) => Some(retry_at),
            None => self.state().ok().and_then(|state| state.tasks.next_deadline(state.is_paused())),
        };
        self.drafts.borrow().values().filter_map(|draft| draft.store_by()).chain(tasks).min()
    }

    /// Stores drafts, counts phases that were cut off, and starts whatever is due.
    fn tick(&self, now: u64) {
        for (task, draft) in self.drafts.borrow_mut().iter_mut() {
            // A draft that fails to store is tried again with its next text, and its entry holds all of it.
            if draft.store_by().is_some_and(|by| by <= now) && draft.store(*task, self.storage()).is_ok() {
                self.start_flush();
            }
        }
        if self.driver.outage.get().is_some_and(|(_, retry_at)| now < retry_at) {
            return;
        }
        let outage = self.driver.outage.take();
        let result = self.commit(|tx| {
            let tasks = &tx.state.tasks;
            tx.unsettled.extend(tasks.due(now, tx.state.is_paused()).map(|(_, id)| id));
            tx.unsettled.extend(&tasks.ready);
            tx.recover()
        });
        if let Err(error) = result {
            self.back_off(outage.map_or(0, |(failures, _)| failures), &error);
        }
    }

    pub fn start_flush(&self) {
        drop(self.storage().flush());
    }

    fn back_off(&self, earlier_failures: u32, cause: &Error) {
        self.driver.note_if_full(cause);
        let failures = earlier_failures.saturating_add(1);
        // Only a redeploy cures unreadable data.
        let delay = if cause.code == ErrorCode::Unreadable { HOUR } else { self.backoff(failures, HOUR) };
        self.driver.outage.set(Some((failures, self.host.now() + millis(delay))));
    }
}

/// Nothing announces a redeploy, so a blocked task is looked at again: after a minute, then ever more
/// rarely, down to once a day.
fn next_look_at_blocked(since: u64, now: u64) -> u64 {
    const DAY: u64 = 24 * 60;
    let minutes = now.saturating_sub(since) / MINUTE_MS + 1;
    since
        + MINUTE_MS * if minutes < DAY { minutes.next_power_of_two() } else { minutes.next_multiple_of(DAY) }
}

async fn run_phase(core: Rc<Core>, id: Id, start: u64) {
    let mut phase = pin!(try_phase(&core, id, start));
    let phase = poll_fn(|context| {
        core.driver.polled.set(Some(id));
        let polled = phase.as_mut().poll(context);
        core.driver.polled.set(None);
        polled
    });
    let Err(error) = phase.await else { return };
    if !core.driver.is_current(id, start) {
        return;
    }
    core.driver.note_if_full(&error);
    let recorded = core.commit(|tx| {
        tx.fail(id, error);
        Ok(())
    });
    if let Err(error) = recorded {
        // The task is still stored as running, so it is recovered once storage works again.
        core.driver.update(vec![id], Vec::new());
        core.back_off(0, &error);
    }
}

async fn try_phase(core: &Rc<Core>, id: Id, start: u64) -> Result<()> {
    // The record that says "running" must outlive anything the phase does, even crashing the process.
    core.storage().flush().await?;
    let (cx, phase) = Cx::begin(core, id, start)?;
    let ending = phase.await?;
    cx.commit_unflushed(|tx| {
        cx.take_staged().into_iter().try_for_each(|change| change(tx))?;
        let transition = ending(tx)?;
        tx.finish_phase(id, transition)
    })?;
    core.driver.fullness.take();
    core.start_flush();
    Ok(())
}
