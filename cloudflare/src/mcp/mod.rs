//! MCP on Workers: the endpoint `/mcp`, and what it asks of the objects.

mod endpoint;
mod operation;
mod sessions;
mod shared;

pub use endpoint::serve;
pub use operation::McpOperation;
pub use shared::McpMessage;
