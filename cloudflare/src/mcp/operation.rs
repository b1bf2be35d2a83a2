//! What MCP asks of a conversation's object.

use everturn::{Conversation, Result};
use everturn_attach::protocol::Attachment;
use everturn_mcp::client::{Choice, Choices};
use everturn_mcp::server::session;
use serde::Deserialize;
use serde_json::{Value, json};
use worker::Env;

use super::client::server_named;
use crate::access::Caller;
use crate::json::parse;
use crate::operation::{McpOperation, Operation};
use crate::reply::Refusal;
use crate::stub;

/// What the owner's sessions have besides the default extensions. An end user gets only what is configured.
const SESSION_EXTENSIONS: [&str; 1] = [everturn_extensions::workspace::NAME];

impl McpOperation {
    /// Whether it needs a sound configuration and room in a user's rate limit. Like Stop, closing does not.
    pub fn is_write(&self) -> bool {
        matches!(self, Self::Open | Self::Begin | Self::Choose(_))
    }

    pub async fn apply(
        &self,
        conversation: &Conversation,
        env: &Env,
        caller: &Caller,
        body: &[u8],
    ) -> Result<Value> {
        Ok(match self {
            Self::Open => {
                let extensions: &[&str] = if caller.grant().is_none() { &SESSION_EXTENSIONS } else { &[] };
                json!(session::open(conversation, &parse(body)?, extensions).await?)
            }
            Self::Begin => {
                json!(session::begin(conversation, parse(body)?, |input| caller.sign(input)).await?)
            }
            Self::Collect(submission) => json!(session::collect(conversation, submission).await?),
            Self::Describe => json!(session::describe(conversation)?),
            Self::Close => json!(session::close(conversation).await?),
            Self::Choices => {
                conversation.overview()?;
                json!({ "servers": conversation.document::<Choices>()? })
            }
            Self::Choose(name) => {
                let Attachment { machine, .. } = conversation.document()?;
                if machine.is_none_or(|machine| !machine.servers.contains_key(name)) {
                    server_named(env, name).map_err(Refusal::into_error)?;
                }
                let choice: Choice = parse(body)?;
                let choose = |choices: &mut Choices| {
                    choices.0.insert(name.clone(), choice);
                    choices.0.retain(|_, choice| *choice != Choice::default());
                    json!({ "servers": choices })
                };
                conversation.commit(|tx| tx.update(choose)).await?
            }
        })
    }
}

/// A handle that gives a fork its parent's current choices of servers, in the commit that creates it. Otherwise a
/// fork at an old entry would get back what was taken away since.
pub async fn with_choices_of(parent: &str, fork: &Conversation, env: &Env) -> Result<Conversation> {
    #[derive(Deserialize)]
    struct Answer {
        servers: Choices,
    }
    let asked = async {
        stub::read_json(Operation::Mcp(McpOperation::Choices).send(env, &Caller::Owner, parent, &[]).await?)
            .await
    };
    let Answer { servers } = asked.await.map_err(Refusal::into_error)?;
    Ok(fork.with_each_change(move |tx| tx.update(|choices: &mut Choices| choices.0.clone_from(&servers.0))))
}
