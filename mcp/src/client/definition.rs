//! A server's tool, as it is stored: already in a form that every model accepts.

use std::collections::BTreeMap;

use everturn::{clip, schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::arguments::{self, safe_name};
use super::connection::Transport;
use super::mirror::Mirror;
use crate::protocol::at;

const LONGEST_NAME: usize = 64;
const LONGEST_DESCRIPTION: usize = 8 * 1024;
const LARGEST_SCHEMA: usize = 64 * 1024;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// The server's name for it.
    pub name: String,
    pub description: String,
    pub parameters: Value,
    /// The server's names for arguments, by the model's.
    pub renamed: BTreeMap<String, String>,
    pub mirrors: Vec<Mirror>,
    pub is_read_only: bool,
    pub is_idempotent: bool,
    /// What it adds to a request, in bytes.
    pub size: usize,
}

impl Definition {
    /// The error says why it cannot be used.
    pub fn read(tool: &Value, transport: Transport) -> Result<Self, String> {
        let name = at(tool, "/name").as_str().filter(|name| !name.is_empty()).ok_or("it has no name")?;
        if at(tool, "/execution/taskSupport") == "required" {
            return Err("it runs only as a task, which this client does not offer".into());
        }
        if at(tool, "/_meta/ui/visibility").as_array().is_some_and(|to| !to.contains(&json!("model"))) {
            return Err("the server says that it is not for models".into());
        }
        let original = at(tool, "/inputSchema");
        let mirrors = if transport == Transport::Stateless { Mirror::all_in(original)? } else { Vec::new() };
        let size_of = |schema: &Value| match schema.to_string().len() {
            size if size > LARGEST_SCHEMA => Err(format!("its schema is over {LARGEST_SCHEMA} bytes")),
            size => Ok(size),
        };
        let mut parameters = if original.is_object() { schema::for_model(original) } else { json!({}) };
        let mut schema_size = size_of(&parameters)?;
        let renamed = arguments::rename(&mut parameters);
        if !renamed.is_empty() {
            schema_size = size_of(&parameters)?;
        }
        let description =
            at(tool, "/description").as_str().or(at(tool, "/title").as_str()).unwrap_or_default();
        let description = clip(description, LONGEST_DESCRIPTION).into_owned();
        Ok(Self {
            size: name.len() + description.len() + schema_size,
            name: name.to_owned(),
            description,
            parameters,
            renamed,
            mirrors,
            is_read_only: at(tool, "/annotations/readOnlyHint") == true,
            is_idempotent: at(tool, "/annotations/idempotentHint") == true,
        })
    }

    /// The model's arguments, under the server's names.
    pub fn own_arguments(&self, arguments: Map<String, Value>) -> Value {
        let original = |name: String| self.renamed.get(&name).cloned().unwrap_or(name);
        arguments.into_iter().map(|(name, value)| (original(name), value)).collect()
    }

    /// The model's name for it. It depends on no other tool, so a new catalogue cannot give it to another.
    pub fn offered_name(&self, server: &str) -> String {
        safe_name(
            &format!("{server}__{}", self.name),
            |c| c.is_ascii_alphanumeric() || "_-".contains(c),
            LONGEST_NAME,
        )
    }
}
