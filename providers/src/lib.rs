//! Model providers for Everturn: wire formats and error classification, over the core's HTTP trait.
//!
//! ```
//! # use std::rc::Rc;
//! use everturn_providers::{Api, Client, Endpoint, ModelOverrides};
//!
//! # fn local(http: Rc<dyn everturn::http::Http>) -> Client {
//! let endpoint = Endpoint::new(Api::OpenaiChat, "http://127.0.0.1:8000/v1");
//! let small = ModelOverrides { context_window: Some(8192), ..ModelOverrides::default() };
//! Client::new("local", endpoint, http).with_model("small", small)
//! # }
//! ```

mod anthropic;
mod catalogue;
mod chat;
mod client;
mod content;
mod demo;
mod draft;
mod endpoint;
pub mod error_page;
mod exchange;
mod failure;
pub mod frames;
mod jobs;
mod json;
mod optional;
mod overflow;
mod plan;
mod repeat;
mod responses;
mod root;
mod schema;
mod text;

pub use catalogue::ModelOverrides;
pub use client::Client;
pub use demo::{Demo, Sleep};
pub use endpoint::{Api, Endpoint, PRESETS, Preset, WORKERS_AI_DEFAULT_MODEL};
