//! The runtime's timers, streams and `fetch`, as the core's traits want them.

mod body;
mod fetch;
mod socket;
mod timer;
mod workers_ai;

use std::time::Duration;

pub use body::Body;
use everturn::{Error, ErrorCode};
pub use fetch::Fetch;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
pub use socket::{accept_socket, answer_pings, close_socket, frame_bytes};
pub use timer::Timer;
use wasm_bindgen::JsValue;
pub use workers_ai::WorkersAi;

/// A longer delay would overflow `setTimeout` and fire at once.
const LONGEST_TIMER: Duration = Duration::from_millis(i32::MAX as u64);

pub fn now() -> u64 {
    js_sys::Date::now() as u64
}

pub fn sleep(duration: Duration) -> LocalBoxFuture<'static, ()> {
    // `Delay` wakes only the task that first polled it, and each read of a response's stream is a new task.
    worker::Delay::from(duration.min(LONGEST_TIMER)).shared().boxed_local()
}

/// Not for secrets.
pub fn random() -> u64 {
    let half = || (js_sys::Math::random() * 2f64.powi(32)) as u64;
    half() << 32 | half()
}

fn unavailable(error: JsValue) -> Error {
    Error::new(ErrorCode::Unavailable, worker::Error::from(error))
}

fn object(fields: &[(&str, &JsValue)]) -> JsValue {
    let object = js_sys::Object::new();
    for (name, value) in fields {
        let _ = js_sys::Reflect::set(&object, &JsValue::from_str(name), value);
    }
    object.into()
}
