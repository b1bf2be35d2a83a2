//! What one conversation uses of the configured servers.

use std::collections::BTreeMap;
use std::pin::pin;
use std::task::Poll;

use everturn::{Conversation, Document, Result};
use futures::future::poll_fn;
use serde::{Deserialize, Serialize};

/// A conversation's choices, by server. Its sub-agents follow them too.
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

impl Choices {
    /// Runs `attach`, which makes `fork` a fork, and gives it these choices: its parent's current ones.
    /// Otherwise a fork at an old entry would get back what was taken away since.
    pub async fn bequeath(self, fork: &Conversation, attach: impl Future<Output = Result<()>>) -> Result<()> {
        if fork.exists()? {
            return attach.await;
        }
        // Stops short of the fork's own flush, so that one flush stores both and nothing runs in between.
        let mut attach = pin!(attach);
        poll_fn(|context| match attach.as_mut().poll(context) {
            Poll::Pending if fork.exists().unwrap_or(false) => Poll::Ready(Ok(())),
            progress => progress,
        })
        .await?;
        fork.commit(|tx| tx.update(|choices: &mut Self| *choices = self)).await
    }
}
