//! What upkeep asks of a conversation's object.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Upkeep {
    /// With any cursor as the body. The answer is the next cursor, or nothing, on a line before the page.
    Export,
    /// With a piece of the file as the body.
    Import {
        cursor: Option<String>,
        more: bool,
    },
    Check,
    CheckConfig,
    /// Answered with why it is in use, or `null`.
    Collect {
        since: u64,
        dry_run: bool,
    },
}
