//! The one place that sets the alarm.
//!
//! While work runs, either an alarm is at most [`SOON_MS`] ahead or its handler is open. The platform reruns
//! a handler that was cut off, so recovery needs no heartbeat. Touching the alarm would cancel that rerun.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use everturn::Wake;
use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};
use wasm_bindgen::{JsCast, JsValue};
use worker::State;
use worker::wasm_bindgen_futures::{JsFuture, spawn_local};
use worker::worker_sys::DurableObjectStorage;

use crate::platform::{now, sleep};
use crate::reply::{Refusal, Reply};

const SOON_MS: u64 = 1000;
/// An alarm this long overdue may have been dropped.
const OVERDUE_MS: u64 = 30_000;
/// A date past this cannot be represented. Waking early is harmless.
const FARTHEST_MS: u64 = 365 * 24 * 3600 * 1000;

pub struct Alarm {
    pub storage: DurableObjectStorage,
    state: Cell<Known>,

    /// The latest attempt to set it, until that is known to have worked.
    setting: RefCell<Option<Attempt>>,
    refusals: Cell<u32>,
}

type Attempt = Shared<LocalBoxFuture<'static, bool>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Known {
    /// This instance has not set one, and an earlier instance may have.
    Nothing,
    Unset,
    Set(u64),
    HandlerOpen,
}

impl Alarm {
    pub fn new(state: &State) -> Self {
        Self {
            storage: JsValue::clone(state.storage().as_raw()).unchecked_into(),
            state: Cell::new(Known::Nothing),

            setting: RefCell::default(),
            refusals: Cell::new(0),
        }
    }

    pub fn follow(self: &Rc<Self>, wake: Wake) {
        let now = now();
        match (self.state.get(), wake) {
            (Known::HandlerOpen, _) | (Known::Nothing | Known::Unset, Wake::Never) => {}
            // Its handler will store the next deadline, and the next turn may come first and reuse it.
            (Known::Set(at), _)
                if at <= now + SOON_MS && now < at + OVERDUE_MS && wake_is_after(wake, at) => {}
            (Known::Set(at), Wake::At(wanted)) if at == wanted => {}
            (Known::Set(_), Wake::Never) => {
                let _ = self.storage.delete_alarm(JsValue::UNDEFINED.into());
                self.state.set(Known::Unset);
            }
            (_, Wake::Now) => self.set(now + SOON_MS),
            (_, Wake::At(at)) => self.set(at),
        }
    }

    /// Returns whether the handler should stay open while work runs.
    ///
    /// In a new instance this firing may be one of the platform's six reruns. A new alarm starts that count
    /// afresh, which leaves the task's own restart limit to end a crash loop.
    pub fn fired(&self) -> bool {
        let is_ours = self.state.get() != Known::Nothing;
        self.state.set(if is_ours { Known::HandlerOpen } else { Known::Unset });
        is_ours
    }

    pub fn handler_returns(self: &Rc<Self>, wake: Wake) {
        if self.state.get() == Known::HandlerOpen {
            self.state.set(Known::Unset);
        }
        self.follow(wake);
    }

    /// Erasing storage removes the alarm, and with it the rerun of an open handler.
    pub fn erased(&self) {
        self.state.set(Known::Unset);
    }

    /// Fails if the runtime has refused the alarm that the conversation needs.
    pub async fn confirm(&self) -> Reply<()> {
        let Some(attempt) = self.setting.borrow().clone() else { return Ok(()) };
        if attempt.await {
            return Ok(());
        }
        Err(Refusal::unavailable("the conversation's alarm could not be set"))
    }

    fn set(self: &Rc<Self>, at: u64) {
        let now = now();
        let at = at.clamp(now + 1, now + FARTHEST_MS);
        let date = js_sys::Date::new(&JsValue::from_f64(at as f64));
        let promise = self.storage.set_alarm(date, JsValue::UNDEFINED.into()).map(JsFuture::from);
        let attempt = async move { promise?.await }.map(|result| result.is_ok()).boxed_local().shared();
        self.state.set(Known::Set(at));
        self.setting.replace(Some(attempt.clone()));
        let alarm = Rc::clone(self);
        spawn_local(async move {
            let is_set = attempt.await;
            if alarm.state.get() != Known::Set(at) {
                return;
            }
            if is_set {
                alarm.setting.take();
                alarm.refusals.set(0);
            } else {
                alarm.retry().boxed_local().await;
            }
        });
    }

    /// The timer keeps the object in memory, since nothing else would bring it back.
    async fn retry(self: Rc<Self>) {
        let refusals = self.refusals.replace(self.refusals.get() + 1);
        worker::console_error!(r#"{{"level":"error","message":"the alarm could not be set"}}"#);
        self.state.set(Known::Unset);
        sleep(Duration::from_millis(250 << refusals.min(7))).await;
        if self.state.get() == Known::Unset {
            // Whatever was due, a handler will find it and store the next deadline.
            self.set(now() + 1);
        }
    }
}

fn wake_is_after(wake: Wake, at: u64) -> bool {
    !matches!(wake, Wake::At(wanted) if wanted < at)
}
