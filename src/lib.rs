//! Durable AI agents: conversations and tasks that survive crashes.
//!
//! This crate is the harness. It does no I/O and reads no clock: a [`Host`] and a
//! [`Storage`](storage::Storage) give it those, and [providers](model::Provider) give it models.
//!
//! - A [`Conversation`] is an append-only history of [`Entry`]s, with [`Document`]s and [`Task`]s that
//!   change in the same commits ([`Tx`]).
//! - An [`Input`] becomes a [`Submission`]. A run takes it to its answer, through model requests and
//!   [`Tool`] calls, which are themselves tasks.
//! - An [`Extension`] bundles tools, prompt sections, hooks and tasks under a name.

mod agent;
mod archive;
mod block;
mod budget;
mod checkup;
mod config;
mod conversation;
mod core;
mod document;
mod end_user;
mod entry;
mod error;
mod event;
mod extension;
mod fork;
mod host;
pub mod http;
mod id;
mod image;
mod json;
mod json_items;
pub mod limits;
mod log;
mod memory;
pub mod model;
mod note;
mod peer;
pub mod schema;
mod secrets;
mod settings;
#[cfg(feature = "testing")]
pub mod sim;
mod spend;
mod state;
pub mod storage;
mod task;
mod text;
mod tx;

pub use agent::approval::{Answer, Approval, Decision};
pub use agent::call::ToolCall;
pub use agent::context_cache::ContextCache;
pub use agent::input::{Input, WhenBusy};
pub use agent::nested::CallResult;
pub use agent::question::Question;
pub use agent::submission::{Progress, Submission};
pub use archive::{ExportPage, ImportProgress};
pub use block::{Block, Call, Image};
pub use budget::{Amount, Budget};
pub use checkup::{Checkup, Finding};
pub use config::Config;
pub use conversation::{Conversation, InFlight, InUse, Parent, Snapshot, Status, TaskStatus, TaskView, View};
pub use document::Document;
pub use entry::{Entry, EntryKind, Omitted};
pub use error::{Error, ErrorCode, Result};
pub use event::Event;
pub use extension::{Exposure, Extension, Failure, IntoOutput, Outgoing, Routing, Tool, ToolOutput, Verdict};
pub use fork::{FileInfo, Page, PageRequest, resolve_path};
pub use host::{Host, LogLevel, Peer, Wake};
pub use id::{ConversationId, Id};
pub use json::encode as encode_json;
pub use json_items::json_items;
pub use memory::{Clock, MemoryBudget, Permit};
pub use secrets::{MaskedStream, Secrets};
pub use settings::Settings;
pub use spend::{budget_spent, serve_budget};
pub use task::{Cx, Handle, Next, Signal, Task};
pub use text::{clip, quote_if_headed};
pub use tx::Tx;

/// What an extension's author needs. The derives also need `serde` and `schemars` as dependencies.
pub mod prelude {
    pub use std::time::Duration;

    pub use schemars::JsonSchema;
    pub use serde::{Deserialize, Serialize};

    pub use crate::{
        Block, Config, Conversation, ConversationId, Cx, Decision, Document, Error, Extension, Handle, Input,
        Next, Result, Settings, Signal, Task, Tool, ToolOutput, Verdict,
    };
}
