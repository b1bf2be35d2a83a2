//! What MCP asks of a conversation's object.

use everturn::{Conversation, Result};
use everturn_mcp::server::session;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::access::{Caller, Right};
use crate::json::parse;

/// What a session has besides the default extensions.
const SESSION_EXTENSIONS: [&str; 1] = ["workspace"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum McpOperation {
    /// With the tool's arguments as the body.
    Open,
    /// With the tool's arguments as the body.
    Begin,
    Collect(String),
    Describe,
    Close,
}

impl McpOperation {
    /// What an end user needs for it. `None` is for the owner only.
    pub fn right(&self) -> Option<Right> {
        match self {
            Self::Describe => Some(Right::Read),
            Self::Open | Self::Begin | Self::Collect(_) | Self::Close => Some(Right::Write),
        }
    }

    /// Whether it needs a sound configuration and room in a user's rate limit. Like Stop, closing does not.
    pub fn is_write(&self) -> bool {
        matches!(self, Self::Open | Self::Begin)
    }

    pub async fn apply(&self, conversation: &Conversation, caller: &Caller, body: &[u8]) -> Result<Value> {
        Ok(match self {
            Self::Open => json!(session::open(conversation, &parse(body)?, &SESSION_EXTENSIONS).await?),
            Self::Begin => {
                json!(session::begin(conversation, parse(body)?, |input| caller.sign(input)).await?)
            }
            Self::Collect(submission) => json!(session::collect(conversation, submission).await?),
            Self::Describe => json!(session::describe(conversation)?),
            Self::Close => json!(session::close(conversation).await?),
        })
    }
}
