//! The providers against a scripted `Http`.

#![expect(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic, reason = "test helpers may panic")]

mod anthropic;
mod catalogue;
mod chat_requests;
mod chat_streams;
mod demo;
mod endpoints;
mod errors;
mod framing;
mod memory;
mod prefixes;
mod properties;
mod refused_content;
mod responses;
mod restarts;
mod schemas;
mod support;
mod thinking_in_content;
