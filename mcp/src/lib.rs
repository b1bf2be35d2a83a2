//! The Model Context Protocol, in both directions. Like the core, this crate does no I/O of its own.
//!
//! [`client`] gives conversations the tools of MCP servers, and [`server`] lets any MCP client hand work
//! to a conversation.

pub mod client;
mod protocol;
pub mod server;
