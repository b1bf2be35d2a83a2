//! The file that `--mcp-config` names, in the form that other MCP clients read.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use everturn_mcp::client::{Tools, stdio};
use serde::Deserialize;

use crate::exit::Exit;

#[derive(Deserialize)]
struct File {
    #[serde(rename = "mcpServers")]
    servers: BTreeMap<String, Config>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default, rename = "type")]
    _transport: Option<Transport>,
    pub command: String,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// From the attached directory.
    #[serde(default)]
    pub cwd: PathBuf,
    /// Unset, it is as for commands.
    pub approval: Option<Tools>,
    pub timeout_seconds: Option<NonZeroU32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Transport {
    Stdio,
}

pub fn read(path: &Path) -> Result<BTreeMap<String, Config>> {
    let servers = fs::read_to_string(path).map_err(Into::into).and_then(|text| parse(&text));
    servers.map_err(|error| Exit::Usage.because(format!("{}: {error:#}", path.display())))
}

fn parse(text: &str) -> Result<BTreeMap<String, Config>> {
    let File { mut servers } = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    for (name, server) in &mut servers {
        stdio::check_name(name).map_err(anyhow::Error::msg)?;
        for text in server.env.values_mut().chain(&mut server.args).chain([&mut server.command]) {
            *text = expand(text).with_context(|| name.clone())?;
        }
    }
    Ok(servers)
}

/// Replaces each `${NAME}` with that variable.
fn expand(mut text: &str) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, (name, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        expanded += before;
        expanded += &env::var(name).ok().with_context(|| format!("the variable {name} is not set"))?;
        text = after;
    }
    Ok(expanded + text)
}
