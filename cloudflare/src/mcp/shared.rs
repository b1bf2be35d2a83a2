//! What MCP keeps in shared objects.

use std::ops::Range;

use everturn::storage::{Scan, Storage, Write};
use everturn_mcp::client::Keeper;
use serde::{Deserialize, Serialize};
use worker::Response;

use crate::json;
use crate::reply::{self, Refusal, Reply};

/// Ids begin with the time, so their order is their age.
const SESSIONS: Range<&str> = "s/".."s0";
/// Listing asks each session's object, and one request has a limited number of subrequests.
const MOST_SESSIONS: usize = 500;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum McpMessage {
    /// To a caller's list of open sessions.
    AddSession(String),
    RemoveSession(String),
    Sessions,
    /// To a server's keeper, with the inquiry as the body.
    Inquire,
}

impl McpMessage {
    pub async fn answer(self, storage: &dyn Storage, keeper: &Keeper, body: &[u8]) -> Reply {
        let key = |id| format!("{}{id}", SESSIONS.start);
        let listed = || storage.records(SESSIONS, Scan::ALL);
        match self {
            Self::Inquire => Ok(Response::from_bytes(keeper.answer(json::parse(body)?).await?)?),
            Self::AddSession(_) if listed()?.len() >= MOST_SESSIONS => Err(Refusal::new(
                429,
                "queue_full",
                format!("{MOST_SESSIONS} sessions are open: close some first"),
            )),
            Self::AddSession(id) => {
                reply::json(200, &storage.write(vec![Write::Put { key: key(id), value: Vec::new() }])?)
            }
            Self::RemoveSession(id) => {
                let key = key(id);
                if storage.record(&key)?.is_some() {
                    storage.write(vec![Write::Delete { key }])?;
                }
                reply::json(200, &())
            }
            Self::Sessions => {
                let listed = listed()?;
                let ids: Vec<_> =
                    listed.iter().filter_map(|(key, _)| key.strip_prefix(SESSIONS.start)).collect();
                reply::json(200, &ids)
            }
        }
    }
}
