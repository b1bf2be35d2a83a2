//! What one conversation uses of the configured servers.

use std::collections::BTreeMap;

use everturn::Document;
use serde::{Deserialize, Serialize};

/// A conversation's choices, by server. Its sub-agents follow them too.
///
/// Like any document it is inherited as it was at a fork's entry. A host that lets end users fork should give
/// the fork the current ones instead.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Choices(pub BTreeMap<String, Choice>);

impl Document for Choices {
    const NAME: &str = "mcp.servers";
}

/// A conversation's use of one server. It cannot reach a tool that the configuration leaves out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Choice {
    /// On or off. Unset, it follows the configuration.
    pub enabled: Option<bool>,
    /// Only the tools that the server marks with `readOnlyHint`.
    pub read_only: bool,
    /// Only these tools, by the server's own names for them.
    pub tools: Option<Vec<String>>,
}

impl Choice {
    pub(super) fn allows(&self, tool: &str, is_read_only: bool) -> bool {
        (is_read_only || !self.read_only)
            && self.tools.as_ref().is_none_or(|names| names.iter().any(|name| name == tool))
    }
}
