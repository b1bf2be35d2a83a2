//! What a deployer says about a server.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use everturn::{Error, Result};
use serde::{Deserialize, Serialize};

/// Leaves most of a tool's 64 characters for the tool.
const LONGEST_NAME: usize = 32;

/// A server that conversations may use. It holds secrets, so it is never stored.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// Its endpoint. The transport is detected.
    pub url: String,
    /// Sent with each request.
    pub headers: BTreeMap<String, String>,
    /// Whether a conversation that has made no choice uses it.
    pub enabled: bool,
    /// Use only the tools that it marks with `readOnlyHint`.
    pub read_only: bool,
    /// Use only these tools.
    pub tools: Option<Vec<String>>,
    /// The tools whose calls a person must approve.
    pub approval: Tools,
    /// The tools whose calls are sent again if a restart cuts them off.
    pub replay_safe: Tools,
    /// Also take as replay-safe the tools that it marks with `readOnlyHint` or `idempotentHint`.
    pub trust_annotations: bool,
    /// How the model comes by its tools.
    pub exposure: Offer,
    /// How long a call may take.
    pub timeout_seconds: NonZeroU32,
    /// How long after its last call began a 2025 session is closed. It outlasts the call's deadline in any case.
    // A keeper has no use for it, and one of an earlier release would refuse it.
    #[serde(skip_serializing)]
    pub session_seconds: NonZeroU32,
    /// The age at which its catalogue is fetched again.
    pub refresh_seconds: NonZeroU32,
    /// How soon it is tried again after a failure.
    pub reconnect_seconds: NonZeroU32,
    /// How long after the very first attempt chats wait for its catalogue.
    pub startup_seconds: u32,
}

impl Default for Server {
    fn default() -> Self {
        let seconds = |seconds| NonZeroU32::new(seconds).unwrap_or(NonZeroU32::MIN);
        Self {
            url: String::new(),
            headers: BTreeMap::new(),
            enabled: true,
            read_only: false,
            tools: None,
            approval: Tools::All(false),
            replay_safe: Tools::All(false),
            trust_annotations: false,
            exposure: Offer::Auto,
            timeout_seconds: seconds(60),
            session_seconds: seconds(600),
            refresh_seconds: seconds(300),
            reconnect_seconds: seconds(15),
            startup_seconds: 3,
        }
    }
}

impl Server {
    pub(super) fn check(&self, name: &str) -> Result<()> {
        check_name(name)?;
        if !self.url.starts_with("https://") && !self.url.starts_with("http://") {
            return Err(Error::invalid(format!(
                "mcp.{name}.url: expected a URL that starts with https:// or http://"
            )));
        }
        Ok(())
    }
}

/// A server's name begins its tools' names, where `__` ends it.
pub fn check_name(name: &str) -> Result<()> {
    let is_valid = name.len() <= LONGEST_NAME
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name
            .split('_')
            .all(|part| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
    if !is_valid {
        return Err(Error::invalid(format!(
            "mcp.{name}: a server's name is a letter and then letters, digits, `-` and single inner `_`, \
                 {LONGEST_NAME} at most"
        )));
    }
    Ok(())
}

/// Some of a server's tools, by the server's own names for them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, false or a list of tools' names")]
pub enum Tools {
    /// All of them, or none.
    All(bool),
    /// These.
    Named(Vec<String>),
}

impl Tools {
    pub(super) fn contains(&self, tool: &str) -> bool {
        match self {
            Self::All(all) => *all,
            Self::Named(names) => names.iter().any(|name| name == tool),
        }
    }

    pub(super) fn names(&self) -> &[String] {
        if let Self::Named(names) = self { names } else { &[] }
    }
}

/// How the model comes by a server's tools.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Offer {
    /// Directly while such servers' tools together are few and small, and otherwise deferred.
    Auto,
    /// They are in every request.
    Direct,
    /// It finds them with `tool_search`.
    Deferred,
    /// Only its scripts can call them.
    ScriptsOnly,
}

pub fn millis(seconds: impl Into<u32>) -> u64 {
    u64::from(seconds.into()) * 1000
}
