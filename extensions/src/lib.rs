//! Ready-made extensions. They use only the core's public API, so each is also an example of it.

pub mod client_tool;
pub mod fallback;
pub mod history;
mod http_result;
pub mod http_tool;
pub mod memory;
pub mod schedule;
pub mod subagent;
pub mod time;
pub mod todos;
pub mod tool_search;
pub mod workspace;
