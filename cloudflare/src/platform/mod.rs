//! The runtime's timers, streams and `fetch`, as the core's traits want them.

mod body;
mod fetch;
mod socket;
mod timer;
mod workers_ai;

use std::cell::RefCell;
use std::time::Duration;

pub use body::Body;
use everturn::{Error, ErrorCode};
pub use fetch::Fetch;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use js_sys::{JsString, Uint8Array};
pub use socket::{accept_socket, answer_pings, close_socket};
pub use timer::Timer;
use wasm_bindgen::prelude::*;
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

pub fn random() -> u64 {
    thread_local! {
        /// Asking the runtime costs as much for one number as for many.
        static UNUSED: RefCell<Vec<[u8; 8]>> = RefCell::default();
    }
    UNUSED.with_borrow_mut(|unused| {
        if unused.is_empty() {
            unused.resize(32, [0; 8]);
            // It fails only outside a request, where no id is made. Going on would repeat ids.
            getrandom::fill(unused.as_flattened_mut()).unwrap_or_else(|_| std::process::abort());
        }
        u64::from_le_bytes(unused.pop().unwrap_or_default())
    })
}

#[wasm_bindgen]
extern "C" {
    type TextEncoder;
    #[wasm_bindgen(constructor)]
    fn new() -> TextEncoder;
    #[wasm_bindgen(method)]
    fn encode(this: &TextEncoder, text: &JsString) -> Uint8Array;
}

/// Passing a long string to wasm would first allocate three bytes there for each character.
pub fn utf8(text: &JsString) -> Uint8Array {
    TextEncoder::new().encode(text)
}

/// Whether a call to an object failed in a way that another try may get past.
pub fn is_retryable(error: &worker::Error) -> bool {
    has_flag(error, "retryable") && !is_overloaded(error)
}

pub fn is_overloaded(error: &worker::Error) -> bool {
    has_flag(error, "overloaded")
}

fn has_flag(error: &worker::Error, name: &str) -> bool {
    let worker::Error::UnknownJsError { original, .. } = error else { return false };
    js_sys::Reflect::get(original, &name.into()).is_ok_and(|flag| flag.is_truthy())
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
