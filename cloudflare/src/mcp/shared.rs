//! What MCP keeps in shared objects.

use std::collections::BTreeMap;
use std::ops::Range;

use everturn::storage::{Scan, Storage, Write};
use everturn_mcp::client::Keeper;
use serde::{Deserialize, Serialize};
use worker::Response;

use crate::attach::Registry;
use crate::json;
use crate::reply::{self, Refusal, Reply};

/// Ids begin with the time, so their order is their age.
const SESSIONS: Range<&str> = "s/".."s0";
/// Listing asks each session's object, and one request has a limited number of subrequests.
const MOST_SESSIONS: usize = 500;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum McpMessage {
    /// To a caller's list of open sessions, with its directory as the body. Answers whether a machine serves it.
    AddSession(String),
    RemoveSession(String),
    Sessions,
    /// To a server's keeper, with the inquiry as the body.
    Inquire,
}

impl McpMessage {
    pub async fn answer(
        self,
        storage: &dyn Storage,
        keeper: &Keeper,
        registry: &Registry,
        body: &[u8],
    ) -> Reply {
        let key = |id: &str| format!("{}{id}", SESSIONS.start);
        match self {
            Self::Inquire => Ok(Response::from_bytes(keeper.answer(json::parse(body)?).await?)?),
            Self::AddSession(_) if open_sessions(storage)?.len() >= MOST_SESSIONS => Err(Refusal::new(
                429,
                "queue_full",
                format!("{MOST_SESSIONS} sessions are open: close some first"),
            )),
            Self::AddSession(id) => {
                storage.write(vec![Write::Put { key: key(&id), value: body.to_vec() }])?;
                reply::json(200, &registry.opened(&id, &String::from_utf8_lossy(body)))
            }
            Self::RemoveSession(id) => {
                registry.closed(&id);
                let key = key(&id);
                if storage.record(&key)?.is_some() {
                    storage.write(vec![Write::Delete { key }])?;
                }
                reply::json(200, &())
            }
            Self::Sessions => reply::json(200, &open_sessions(storage)?.keys().collect::<Vec<_>>()),
        }
    }
}

/// Their ids and directories.
pub fn open_sessions(storage: &dyn Storage) -> everturn::Result<BTreeMap<String, String>> {
    let read = |(key, cwd): (String, Vec<u8>)| {
        Some((key.strip_prefix(SESSIONS.start)?.to_owned(), String::from_utf8(cwd).ok()?))
    };
    Ok(storage.records(SESSIONS, Scan::ALL)?.into_iter().filter_map(read).collect())
}
