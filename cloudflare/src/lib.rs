//! Hosts Everturn on Cloudflare Workers.
//!
//! A request passes one way: [`serve`] authenticates and parses it in the Worker, then sends an operation
//! to the conversation's Durable Object, which applies it to an [`everturn::Conversation`].
//!
//! ```no_run
//! use worker::{Context, Env, Request, Response, event};
//!
//! everturn_cloudflare::export_objects!(|config, _env| Ok(config));
//!
//! #[event(fetch)]
//! async fn fetch(request: Request, env: Env, _context: Context) -> worker::Result<Response> {
//!     everturn_cloudflare::serve(request, &env).await
//! }
//! # fn main() {}
//! ```
//!
//! A Worker with routes of its own mounts [`Routes`], submits through [`Chat`], and gives its tools their
//! bindings with [`WorkerEnv`].

mod access;
mod attach;
mod backlog;
mod chat;
mod codemode;
mod config;
mod front;
mod input;
mod json;
mod library;
mod mcp;
mod memory;
mod object;
mod operate;
mod operation;
mod platform;
mod projects;
mod reply;
mod shared;
mod slack;
mod stub;
mod watch;

pub use access::Right;
pub use front::is_configured;
pub use library::{Chat, Identity, Routes, WorkerEnv, serve};
#[doc(hidden)]
pub use object::ConversationObject;
#[doc(hidden)]
pub use shared::SharedObject;

/// Adds an author's extensions and providers to what the `EVERTURN` variable configured. It runs each time
/// an object wakes, from an alarm too.
pub type Setup = fn(everturn::Config, &worker::Env) -> everturn::Result<everturn::Config>;

/// Defines the Durable Object classes `Conversation` and `Shared`, given a [`Setup`]. Bind them as
/// `CONVERSATIONS` and `SHARED`.
#[macro_export]
macro_rules! export_objects {
    ($setup:expr) => {
        const EVERTURN_SETUP: $crate::Setup = $setup;

        mod everturn_objects {
            use ::worker::wasm_bindgen::prelude::*;
            use ::worker::{DurableObject, Env, Request, Response, Result, State, web_sys};

            $crate::export_class!(Conversation, ConversationObject, super::EVERTURN_SETUP);
            $crate::export_class!(Shared, SharedObject);
        }
    };
}

/// One class of [`export_objects`].
#[doc(hidden)]
#[macro_export]
macro_rules! export_class {
    ($class:ident, $object:ident $(, $setup:expr)?) => {
        #[::worker::durable_object(alarm)]
        pub struct $class($crate::$object);

        impl DurableObject for $class {
            fn new(state: State, env: Env) -> Self {
                Self($crate::$object::new(state, env $(, $setup)?))
            }

            async fn fetch(&self, request: Request) -> Result<Response> {
                self.0.fetch(request).await
            }

            async fn alarm(&self) -> Result<Response> {
                self.0.alarm().await
            }

            }

        // The usual bindings copy a frame into wasm memory before anything can refuse it.
        #[wasm_bindgen(
            wasm_bindgen = ::worker::wasm_bindgen,
            wasm_bindgen_futures = ::worker::wasm_bindgen_futures,
            js_sys = ::worker::js_sys
        )]
        impl $class {
            #[wasm_bindgen(js_name = webSocketMessage)]
            pub async fn on_message(&self, socket: web_sys::WebSocket, frame: JsValue) {
                self.0.message(&socket.into(), frame).await;
            }

            #[wasm_bindgen(js_name = webSocketClose)]
            pub fn on_close(&self, socket: web_sys::WebSocket) {
                self.0.disconnect(&socket.into());
            }

            #[wasm_bindgen(js_name = webSocketError)]
            pub fn on_error(&self, socket: web_sys::WebSocket) {
                self.0.disconnect(&socket.into());
            }
        }
    };
}
