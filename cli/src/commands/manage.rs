//! `everturn fork`, `pause`, `unpause`, `stop` and `delete`.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::Session;
use crate::exit::Exit;
use crate::output::{say, say_json};
use crate::server::conversation;
use crate::settings::{Settings, given, new_id};
use crate::wire::View;

#[derive(clap::Args)]
pub struct ForkOptions {
    /// The conversation to fork
    id: String,
    /// The fork's id [default: a new one]
    new_id: Option<String>,
    /// The last entry that it inherits [default: the newest]
    #[arg(long, value_name = "SEQ")]
    at: Option<u64>,
    #[command(flatten)]
    settings: Settings,
}

/// Prints only the id, for `$(...)`.
pub fn fork(Session { server, json }: &Session, options: ForkOptions) -> Result<()> {
    let id = options.new_id.map_or_else(|| new_id(server), Ok)?;
    let mut fields = given(&options.settings)?;
    fields.extend(given(&json!({ "id": id, "at": options.at }))?);
    let view = server.post(&conversation(&options.id, "/fork"), &fields.into())?;
    if *json { say_json(&view) } else { say(&id) }
}

/// `action` is a route that answers with the view.
pub fn change(Session { server, json }: &Session, id: &str, action: &str) -> Result<()> {
    let view: Value = server.post(&conversation(id, action), &json!({}))?;
    if *json {
        return say_json(&view);
    }
    say(&format!("{id} is {}", serde_json::from_value::<View>(view)?.status.name()))
}

pub fn delete(Session { server, json }: &Session, ids: &[String]) -> Result<()> {
    let mut missing = Vec::new();
    for id in ids {
        // Any other fault is no reason to keep it. A half-made import is not found either, and goes all the same.
        let seen = server.get::<Value>(&conversation(id, ""));
        server.delete(&conversation(id, "")).with_context(|| format!("cannot delete {id}"))?;
        match seen {
            Err(error) if Exit::of(&error) == Exit::NotFound => missing.push(id.as_str()),
            _ if *json => say_json(&json!({ "deleted": id }))?,
            _ => say(&format!("Deleted {id}"))?,
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    Err(Exit::NotFound.because(format!("there is no conversation {}", missing.join(", "))))
}
