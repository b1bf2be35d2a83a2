//! Fetching the list of a server's tools.

use std::collections::BTreeSet;

use everturn::{Secrets, clip, json_items, limits};
use serde::{Deserialize, Serialize};
use serde_json::Map;
use serde_json::value::RawValue;

use super::config::Tools;
use super::connection::{Connection, Transport};
use super::definition::Definition;
use super::fault::Fault;
use super::inbound::tree;
use super::keeper::digest;
use crate::protocol::{METHOD_NOT_FOUND, at};

const MOST_PAGES: usize = 200;
/// Every isolate holds each catalogue in memory.
const MOST_BYTES: usize = 2 * 1024 * 1024;
const MOST_VALUES: usize = 100_000;
const MOST_TOOLS: usize = 5000;
const MOST_SKIPPED: usize = 20;

#[derive(Serialize, Deserialize)]
pub struct Catalogue {
    pub transport: Transport,
    pub protocol_version: Option<String>,
    pub tools: Vec<Definition>,
    /// Which tools cannot be used, and why.
    pub skipped: BTreeSet<String>,
    /// Why the list was not read to its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unfinished: Option<String>,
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
        let unfinished = self.unfinished.iter().map(|why| format!("{why}, so tools may be missing"));
        self.skipped.iter().map(|why| format!("left out {why}")).chain(unfinished).chain(missing).collect()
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
    let mut catalogue = Catalogue {
        transport,
        protocol_version,
        tools: Vec::new(),
        skipped: BTreeSet::new(),
        unfinished: None,
    };
    let (mut names, mut cursors, mut bytes, mut values) = (BTreeSet::new(), BTreeSet::new(), 0, 0);
    let (mut cursor, mut ttl_ms): (Option<String>, Option<u64>) = (None, None);
    let too_large = || {
        Fault::Odd(format!(
            "its catalogue is over {MOST_TOOLS} tools, {MOST_BYTES} bytes or {MOST_VALUES} JSON values"
        ))
    };
    loop {
        let params = Map::from_iter(cursor.clone().map(|cursor| ("cursor".to_owned(), cursor.into())));
        let code = |fault: &Fault| fault.rpc().map(|error| error.code);
        let page = match connection.request("tools/list", params, &|_, _| {}).await {
            Err(fault) if code(&fault) == Some(METHOD_NOT_FOUND) => break,
            // An empty cursor is a cursor, but some servers mean the end by it. Those refuse it, or start again.
            Err(fault) if code(&fault).is_some() && cursor.as_deref() == Some("") => break,
            page => page?,
        };
        let page: Page<'_> =
            serde_json::from_str(page.get()).map_err(|_| Fault::Odd("its tools/list has no tools".into()))?;
        let known = names.len();
        let listed = json_items(page.tools.get(), MOST_TOOLS);
        for tool in listed.map_err(|error| Fault::Odd(format!("its tools/list cannot be used: {error}")))? {
            match read(tool.get(), &secrets, transport) {
                Ok(tool) if names.insert(tool.name.clone()) => {
                    bytes += tool.size;
                    values += limits::json_nodes(tool.parameters.to_string().as_bytes());
                    catalogue.tools.push(tool);
                }
                Err(why) if catalogue.skipped.len() < MOST_SKIPPED => {
                    catalogue.skipped.insert(clip(&why, 300).into());
                }
                _ => {}
            }
            if bytes > MOST_BYTES || values > MOST_VALUES || names.len() > MOST_TOOLS {
                return Err(too_large());
            }
        }
        ttl_ms = ttl_ms.into_iter().chain(page.ttl_ms.and_then(|ttl| ttl.get().parse().ok())).min();
        let has_started_again = cursor.as_deref() == Some("") && names.len() == known;
        cursor = page.next_cursor.and_then(|next| serde_json::from_str(next.get()).ok());
        let Some(next) = cursor.as_ref().filter(|_| !has_started_again) else { break };
        catalogue.unfinished = match cursors.insert(digest(next.as_bytes())) {
            false => Some("its tools/list repeats a cursor".to_owned()),
            true => {
                (cursors.len() >= MOST_PAGES).then(|| format!("its tools/list has over {MOST_PAGES} pages"))
            }
        };
        if catalogue.unfinished.is_some() {
            break;
        }
    }
    // Some servers list them in a new order each time, which would look like a change.
    catalogue.tools.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok((catalogue, ttl_ms))
}

/// A page may hold more JSON than can be parsed at once.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<'a> {
    #[serde(borrow)]
    tools: &'a RawValue,
    next_cursor: Option<&'a RawValue>,
    ttl_ms: Option<&'a RawValue>,
}

/// The error names the tool, and says why it cannot be used.
fn read(json: &str, secrets: &Secrets, transport: Transport) -> Result<Definition, String> {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }

    let mut tool = tree(json).map_err(|fault| {
        let name = serde_json::from_str(json).map(|Named { name }| name).unwrap_or_default();
        format!("{:?}: {fault}", secrets.mask(&name))
    })?;
    secrets.mask_json(&mut tool);
    Definition::read(&tool, transport).map_err(|why| format!("{}: {why}", at(&tool, "/name")))
}
