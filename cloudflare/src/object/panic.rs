//! A panic ends the isolate, with every conversation in it. If a task caused it, that is stored first, so that the
//! restart counts against that task alone.

use std::cell::Cell;
use std::future::poll_fn;
use std::panic;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Once;

use everturn::Conversation;
use js_sys::Promise;
use wasm_bindgen::prelude::*;
use worker::worker_sys::DurableObjectStorage;

// The build has each call into the dead instance run `everturnOnDeadCall`. So the isolate still ends if the object
// that was to end it has gone.
#[wasm_bindgen(inline_js = "
let abort;
import('cloudflare:workers').then((runtime) => { abort = runtime.abortIsolate; }, () => {});
export function abortAfter(stored, reason) {
  const [end, deadline] = [() => abort?.(reason), Date.now() + 1000];
  stored.then(end, end);
  globalThis.everturnOnDeadCall = () => Date.now() > deadline && end();
}
")]
extern "C" {
    #[wasm_bindgen(js_name = abortAfter)]
    fn abort_after(stored: &Promise, reason: &str);
}

type Suspect = Rc<(Rc<Conversation>, DurableObjectStorage)>;

thread_local! {
    /// The conversation whose tasks are being polled. A panic leaves it set.
    static POLLED: Cell<Option<Suspect>> = const { Cell::new(None) };
}

pub fn install_hook() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        // It logs the message and the stack, and ends the isolate at once.
        let runtime_hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let noted = POLLED.take().filter(|suspect| suspect.0.note_panic());
            match noted.and_then(|suspect| suspect.1.sync().ok()) {
                Some(stored) => {
                    console_error_panic_hook::hook(info);
                    abort_after(&stored, "a task panicked");
                    wasm_bindgen::handler::set_on_abort(|| {});
                }
                None => runtime_hook(info),
            }
        }));
    });
}

/// Runs a conversation's tasks in a way that lets the hook find them.
pub async fn drive(conversation: &Rc<Conversation>, storage: &DurableObjectStorage) {
    let suspect = Rc::new((Rc::clone(conversation), JsValue::clone(storage).unchecked_into()));
    let mut driving = pin!(conversation.drive());
    poll_fn(|context| {
        POLLED.set(Some(Rc::clone(&suspect)));
        let polled = driving.as_mut().poll(context);
        POLLED.set(None);
        polled
    })
    .await;
}
