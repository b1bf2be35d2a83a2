//! The one place that sets the alarm.
//!
//! While work runs, either an alarm is at most [`SOON_MS`] ahead or its handler is open. The platform reruns
//! a handler that was cut off, so recovery needs no heartbeat. Touching the alarm would cancel that rerun.

use std::cell::Cell;

use everturn::Wake;
use wasm_bindgen::{JsCast, JsValue};
use worker::State;
use worker::worker_sys::DurableObjectStorage;

use crate::platform::now;

const SOON_MS: u64 = 1000;
/// An alarm this long overdue may have been dropped.
const OVERDUE_MS: u64 = 30_000;
/// A date past this cannot be represented. Waking early is harmless.
const FARTHEST_MS: u64 = 365 * 24 * 3600 * 1000;

pub struct Alarm {
    storage: DurableObjectStorage,
    state: Cell<Known>,
}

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
        }
    }

    pub fn follow(&self, wake: Wake) {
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

    pub fn handler_returns(&self, wake: Wake) {
        if self.state.get() == Known::HandlerOpen {
            self.state.set(Known::Unset);
        }
        self.follow(wake);
    }

    /// Erasing storage removes the alarm, and with it the rerun of an open handler.
    pub fn erased(&self) {
        self.state.set(Known::Unset);
    }

    fn set(&self, at: u64) {
        let now = now();
        let at = at.clamp(now + 1, now + FARTHEST_MS);
        let date = js_sys::Date::new(&JsValue::from_f64(at as f64));
        // Should the write fail, the object is reset, and the commit that it went with is not acknowledged.
        if self.storage.set_alarm(date, JsValue::UNDEFINED.into()).is_ok() {
            self.state.set(Known::Set(at));
        }
    }
}

fn wake_is_after(wake: Wake, at: u64) -> bool {
    !matches!(wake, Wake::At(wanted) if wanted < at)
}
