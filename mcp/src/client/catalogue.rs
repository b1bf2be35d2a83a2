//! Fetching the list of a server's tools.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::connection::{Connection, Transport};
use super::definition::Definition;
use super::fault::{Fault, mask};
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
    pub skipped: Vec<String>,
}

/// Also returns for how many milliseconds the server says that it holds.
pub async fn fetch(
    connection: &mut Connection,
    secrets: &[String],
) -> Result<(Catalogue, Option<u64>), Fault> {
    connection.detect().await?;
    let (transport, protocol_version) = (connection.session.transport, connection.session.version.clone());
    let mut catalogue = Catalogue { transport, protocol_version, tools: Vec::new(), skipped: Vec::new() };
    let (mut params, mut names, mut bytes) = (Map::new(), BTreeSet::new(), 0);
    for _ in 0..MOST_PAGES {
        let mut page = match connection.request("tools/list", params, &|_| {}).await {
            Err(Fault::Rpc(error)) if error.code == METHOD_NOT_FOUND => return Ok((catalogue, None)),
            page => page?,
        };
        let tools = page.get_mut("tools").and_then(Value::as_array_mut);
        for tool in tools.ok_or_else(|| Fault::Odd("its tools/list has no tools".into()))? {
            mask_texts(tool, secrets);
            match Definition::read(tool, transport) {
                Ok(tool) if names.insert(tool.name.clone()) => {
                    bytes += tool.size;
                    catalogue.tools.push(tool);
                }
                Err(why) if catalogue.skipped.len() < MOST_SKIPPED => {
                    catalogue
                        .skipped
                        .push(everturn::clip(&format!("{}: {why}", at(tool, "/name")), 300).into());
                }
                _ => {}
            }
        }
        if bytes > MOST_BYTES || names.len() > MOST_TOOLS {
            break;
        }
        let Some(cursor) = at(&page, "/nextCursor").as_str().filter(|cursor| !cursor.is_empty()) else {
            // Some servers list them in a new order each time, which would look like a change.
            catalogue.tools.sort_unstable_by(|a, b| a.name.cmp(&b.name));
            return Ok((catalogue, at(&page, "/ttlMs").as_u64()));
        };
        params = Map::from_iter([("cursor".to_owned(), cursor.into())]);
    }
    Err(Fault::Odd(format!(
        "its catalogue is over {MOST_TOOLS} tools, {MOST_PAGES} pages or {MOST_BYTES} bytes"
    )))
}

/// The JSON parser bounds the depth.
fn mask_texts(value: &mut Value, secrets: &[String]) {
    match value {
        Value::String(text) => *text = mask(std::mem::take(text), secrets),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_texts(item, secrets)),
        Value::Object(fields) => fields.values_mut().for_each(|field| mask_texts(field, secrets)),
        _ => {}
    }
}
