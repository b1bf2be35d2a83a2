//! `everturn mcp`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Session;
use crate::exit::Exit;
use crate::output::{brief, remark, say, say_json, table};
use crate::server::{Server, conversation, escaped};
use crate::words::from_now;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the servers, with their state
    List {
        /// Also show what this conversation has chosen
        id: Option<String>,
        /// Fetch each server's tools now
        #[arg(long)]
        refresh: bool,
    },
    /// Let a conversation use a server
    Use {
        /// The conversation
        id: String,
        server: String,
        /// Only the tools that the server marks as read-only
        #[arg(long)]
        read_only: bool,
        /// Only these tools, with commas between them
        #[arg(long, value_delimiter = ',')]
        tools: Option<Vec<String>>,
    },
    /// Take a server's tools away from a conversation
    Off {
        /// The conversation
        id: String,
        server: String,
    },
    /// Show a server's warnings and latest errors, and an attached one's stderr
    Logs { server: String },
}

#[derive(Deserialize)]
pub struct Servers<T> {
    pub servers: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct State {
    pub name: String,
    pub state: String,
    tools: Vec<String>,
    pub warnings: Vec<String>,
    /// Newest first.
    pub errors: Vec<Fault>,
    /// The attached machine that runs it.
    pub host: Option<String>,
    stderr: Vec<Fault>,
}

#[derive(Deserialize)]
pub struct Fault {
    at: u64,
    pub message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    enabled: Option<bool>,
    read_only: bool,
    tools: Option<Vec<String>>,
}

pub fn run(session: &Session, command: Command) -> Result<()> {
    match command {
        Command::List { id, refresh } => list(session, id.as_deref(), refresh),
        Command::Use { id, server, read_only, tools } => {
            choose(session, &id, &server, json!({ "enabled": true, "read_only": read_only, "tools": tools }))
        }
        Command::Off { id, server } => choose(session, &id, &server, json!({ "enabled": false })),
        Command::Logs { server } => logs(session, &server),
    }
}

pub fn states(server: &Server, refresh: bool) -> Result<Vec<Value>> {
    let Servers::<Vec<Value>> { servers } = server.get("/v1/mcp")?;
    let refreshed = |state: Value| {
        // A machine keeps its own servers fresh.
        let State { name, host: None, .. } = State::deserialize(&state)? else { return Ok(state) };
        server.post(&format!("/v1/mcp/{}/refresh", escaped(&name)), &json!({}))
    };
    if refresh { servers.into_iter().map(refreshed).collect() } else { Ok(servers) }
}

fn list(Session { server, json }: &Session, id: Option<&str>, refresh: bool) -> Result<()> {
    let states = states(server, refresh)?;
    let chosen = id.map(|id| server.get::<Servers<Value>>(&conversation(id, "/mcp"))).transpose()?;
    let chosen = chosen.map_or(json!({}), |chosen| chosen.servers);
    if *json {
        return say_json(&json!({ "servers": states, "choices": chosen }));
    }
    if states.is_empty() {
        remark("No MCP server is configured.");
        return Ok(());
    }
    let mut chosen = BTreeMap::<String, Choice>::deserialize(chosen)?;
    let rows = Vec::<State>::deserialize(Value::from(states))?.into_iter().map(|state| {
        let note = match id {
            Some(_) => chosen.remove(&state.name).unwrap_or_default().to_string(),
            None => state.errors.first().map(|fault| brief(&fault.message, 70)).unwrap_or_default(),
        };
        let place = state.host.map(|host| format!(" on {host}")).unwrap_or_default();
        [state.name, state.state + &place, state.tools.len().to_string(), note]
    });
    say(&table(["SERVER", "STATE", "TOOLS", if id.is_some() { "CHOICE" } else { "LAST ERROR" }], rows))
}

fn choose(Session { server, json }: &Session, id: &str, name: &str, choice: Value) -> Result<()> {
    // Choosing would create a conversation whose id was mistyped.
    server.get::<Value>(&conversation(id, "/mcp"))?;
    let choices = server.put(&conversation(id, &format!("/mcp/{}", escaped(name))), &choice)?;
    if *json { say_json(&choices) } else { say(&format!("{name} in {id}: {}", Choice::deserialize(choice)?)) }
}

fn logs(Session { server, json }: &Session, name: &str) -> Result<()> {
    let found =
        states(server, false)?.into_iter().find(|state| state.get("name").is_some_and(|own| own == name));
    let state =
        found.ok_or_else(|| Exit::NotFound.because(format!("no MCP server {name:?} is configured")))?;
    if *json {
        return say_json(&state);
    }
    let State { state, warnings, errors, stderr, .. } = State::deserialize(state)?;
    let mut lines: Vec<Fault> = stderr.into_iter().chain(errors.into_iter().rev()).collect();
    lines.sort_by_key(|line| line.at);
    say(&format!("{name} is {state}"))?;
    warnings.iter().try_for_each(|warning| say(&format!("warning: {warning}")))?;
    lines.iter().try_for_each(|fault| say(&format!("{}: {}", from_now(fault.at), fault.message)))
}

impl std::fmt::Display for Choice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.enabled.map_or("as configured", |enabled| if enabled { "on" } else { "off" }))?;
        f.write_str(if self.read_only { ", read-only" } else { "" })?;
        self.tools.iter().try_for_each(|tools| write!(f, ", only {}", tools.join(", ")))
    }
}
