//! MCP on Workers: the endpoint `/mcp`, the client's keepers, and what both ask of the objects.

mod client;
mod endpoint;
mod operation;
mod sessions;
mod shared;

pub use client::{Servers, extension, keeper};
pub use operation::with_choices_of;
pub use sessions::OWNERS_LIST;
pub use shared::{McpMessage, open_sessions};
use worker::{Env, Request};

use crate::access::Caller;
use crate::reply::Reply;

pub enum McpRoute {
    Endpoint,
    Servers,
    Refresh(String),
}

pub async fn serve(route: McpRoute, request: &Request, env: &Env, caller: Caller) -> Reply {
    if !matches!(route, McpRoute::Endpoint) {
        caller.require_owner()?;
    }
    match route {
        McpRoute::Endpoint => endpoint::serve(request, env, caller).await,
        McpRoute::Servers => client::statuses(env).await,
        McpRoute::Refresh(name) => client::refresh(env, name).await,
    }
}
