//! Fetching the list of a server's tools.

use std::collections::BTreeSet;

use everturn::Secrets;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::config::Tools;
use super::connection::{Connection, Transport};
use super::definition::Definition;
use super::fault::Fault;
use crate::protocol::{METHOD_NOT_FOUND, at};

const MOST_PAGES: usize = 200;
/// Every isolate holds each catalogue in memory.
const MOST_BYTES: usize = 2 * 1024 * 1024;
const MOST_TOOLS: usize = 5000;
const MOST_SKIPPED: usize = 20;

#[derive(Serialize, Deserialize)]
pub struct Catalogue {
    pub transport: Transport,
    pub protocol_version: Option<String>,
    pub tools: Vec<Definition>,
    /// Which tools cannot be used, and why.
    pub skipped: BTreeSet<String>,
}

impl Catalogue {
    /// The tools that need approval. A name that is misspelt, or that the server has changed, must not leave
    /// its tool unguarded, so then all do.
    pub fn guarded(&self, approval: &Tools) -> Tools {
        if approval.names().iter().any(|name| self.lacks(name)) { Tools::All(true) } else { approval.clone() }
    }

    fn lacks(&self, name: &str) -> bool {
        self.tools.iter().all(|tool| tool.name != name)
    }

    pub fn warnings<'a>(&self, configured: impl Iterator<Item = &'a String>) -> Vec<String> {
        let missing = configured.filter(|name| self.lacks(name));
        let missing = missing.map(|name| format!("the configuration names {name:?}, which it does not have"));
        self.skipped.iter().map(|why| format!("left out {why}")).chain(missing).collect()
    }
}

/// Also returns for how many milliseconds the server says that it holds.
pub async fn fetch(
    connection: &mut Connection,
    secrets: &[String],
) -> Result<(Catalogue, Option<u64>), Fault> {
    connection.detect().await?;
    list(connection, secrets).await
}

/// The same, on a connection that is open.
pub async fn list(
    connection: &mut Connection,
    secrets: &[String],
) -> Result<(Catalogue, Option<u64>), Fault> {
    let secrets = Secrets::new(secrets);
    let (transport, protocol_version) = (connection.session.transport, connection.session.version.clone());
    let mut catalogue =
        Catalogue { transport, protocol_version, tools: Vec::new(), skipped: BTreeSet::new() };
    let (mut names, mut bytes) = (BTreeSet::new(), 0);
    let (mut cursor, mut ttl_ms): (Option<String>, Option<u64>) = (None, None);
    for _ in 0..MOST_PAGES {
        let params = Map::from_iter(cursor.clone().map(|cursor| ("cursor".to_owned(), cursor.into())));
        let code = |fault: &Fault| fault.rpc().map(|error| error.code);
        let mut page = match connection.request("tools/list", params, &|_| {}).await {
            Err(fault) if code(&fault) == Some(METHOD_NOT_FOUND) => json!({ "tools": [] }),
            // An empty cursor is a cursor, but some servers mean the end by it. Those refuse it, or start again.
            Err(fault) if code(&fault).is_some() && cursor.as_deref() == Some("") => json!({ "tools": [] }),
            page => page?,
        };
        let known = names.len();
        let tools = page.get_mut("tools").and_then(Value::as_array_mut);
        for tool in tools.ok_or_else(|| Fault::Odd("its tools/list has no tools".into()))? {
            secrets.mask_json(tool);
            match Definition::read(tool, transport) {
                Ok(tool) if names.insert(tool.name.clone()) => {
                    bytes += tool.size;
                    catalogue.tools.push(tool);
                }
                Err(why) if catalogue.skipped.len() < MOST_SKIPPED => {
                    catalogue
                        .skipped
                        .insert(everturn::clip(&format!("{}: {why}", at(tool, "/name")), 300).into());
                }
                _ => {}
            }
        }
        if bytes > MOST_BYTES || names.len() > MOST_TOOLS {
            break;
        }
        ttl_ms = ttl_ms.into_iter().chain(at(&page, "/ttlMs").as_u64()).min();
        let has_started_again = cursor.as_deref() == Some("") && names.len() == known;
        cursor = at(&page, "/nextCursor").as_str().map(str::to_owned);
        if cursor.is_none() || has_started_again {
            // Some servers list them in a new order each time, which would look like a change.
            catalogue.tools.sort_unstable_by(|a, b| a.name.cmp(&b.name));
            return Ok((catalogue, ttl_ms));
        }
    }
    Err(Fault::Odd(format!(
        "its catalogue is over {MOST_TOOLS} tools, {MOST_PAGES} pages or {MOST_BYTES} bytes"
    )))
}
