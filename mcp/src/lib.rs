//! The Model Context Protocol, in both directions. Like the core, this crate does no I/O of its own.
//!
//! [`server`] lets any MCP client hand work to a conversation.

mod protocol;
pub mod server;
