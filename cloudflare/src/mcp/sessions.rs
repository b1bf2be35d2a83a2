//! The server's tools, carried out in the Worker, which does the waiting so that objects can hibernate.

use std::rc::Rc;

use everturn::{Permit, Submission};
use everturn_mcp::server::session::{self, Listed, Turn};
use everturn_mcp::server::{Call, NewSession, Prompt, ToolResult};
use futures::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use serde_json::json;
use worker::Env;

use super::McpMessage;
use crate::access::{self, Caller, Right, SEPARATOR};
use crate::input::check_id;
use crate::operation::{McpOperation, Operation};
use crate::reply::{Refusal, Reply};
use crate::shared::{Message, user};
use crate::stub::Payload;
use crate::watch::settled;
use crate::{json, platform, stub};

const ID_PREFIX: &str = "mcp-";
pub const OWNERS_LIST: &str = "mcp-sessions";
const READS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub struct Sessions {
    pub env: Env,
    pub caller: Caller,
    /// For the request's body, until a prompt has been handed over.
    pub permit: Option<Rc<Permit>>,
}

impl Sessions {
    /// `probe` runs just before an answer counts as collected, and should not finish if the client has gone.
    pub async fn call(&self, call: Call, probe: impl Future<Output = ()>) -> ToolResult {
        let result = match call {
            Call::New(new) => self.open(&new).await,
            Call::Prompt(prompt) => self.prompt(prompt, probe).await,
            Call::List => self.list().await,
            Call::Close(id) => self.close(&id).await,
        };
        result.unwrap_or_else(ToolResult::error)
    }

    async fn open(&self, new: &NewSession) -> Reply<ToolResult> {
        self.caller.check_settings(&json::convert(json!(new.settings()))?)?;
        let id = format!("{}{ID_PREFIX}{:011x}{:016x}", self.prefix(), platform::now(), platform::random());
        self.ask::<()>(McpOperation::Open, &id, json!(new).to_string().as_bytes()).await?;
        let added = Message::Mcp(McpMessage::AddSession(id.clone()));
        let machine = match added.ask(&self.env, &list_of(&id), new.cwd().as_bytes()).await {
            Ok(false) => return Ok(ToolResult::created(&id, new)),
            Ok(true) => crate::attach::arrival(&self.env, &id).await,
            Err(refusal) => Err(refusal),
        };
        if machine.is_err() {
            // Nobody has learned its id.
            let _ = Operation::Delete.send(&self.env, &self.caller, &id, &[]).await;
            let _ = self.tell::<()>(McpMessage::RemoveSession(id.clone()), &id).await;
        }
        Ok(ToolResult::created_on(&id, new, &machine?.host))
    }

    async fn prompt(&self, prompt: Prompt, probe: impl Future<Output = ()>) -> Reply<ToolResult> {
        let (id, body) = (&prompt.session_id.clone(), everturn::encode_json(&prompt)?);
        drop(prompt);
        if !could_be_session(id) {
            return Err(session::unknown(id).into());
        }
        let wait = async |submission: &str| {
            stub::read_json::<Submission>(settled(&self.env, &self.caller, id, submission).await?).await
        };
        loop {
            if self.caller.has_expired(platform::now()) {
                return Err(Refusal::token_expired());
            }
            match self.ask(McpOperation::Begin, id, &body).await? {
                Turn::Behind(earlier) => drop(wait(&earlier).await?),
                Turn::Taken(submission) => {
                    drop(body);
                    self.permit.iter().for_each(|permit| permit.release());
                    wait(&submission).await?;
                    probe.await;
                    return Ok(ToolResult::reported(
                        &self.ask(McpOperation::Collect(submission), id, &[]).await?,
                    ));
                }
            }
        }
    }

    async fn list(&self) -> Reply<ToolResult> {
        let ids: Vec<String> = match self.caller.grant().and_then(|grant| grant.conversation.clone()) {
            Some(only) => vec![only],
            None => {
                self.caller.require(Right::Read, &self.prefix())?;
                self.tell(McpMessage::Sessions, &self.prefix()).await?
            }
        };
        let describe = async |id: &String| {
            let listed: Option<Listed> = self.ask(McpOperation::Describe, id, &[]).await?;
            // It was deleted through the HTTP API, or its closing was cut off.
            if listed.is_none() && could_be_session(id) {
                self.tell::<()>(McpMessage::RemoveSession(id.clone()), id).await?;
            }
            Ok::<_, Refusal>(listed)
        };
        let listed: Vec<_> = stream::iter(&ids).map(describe).buffered(READS_AT_ONCE).try_collect().await?;
        Ok(ToolResult::listed(&listed.into_iter().flatten().collect::<Vec<_>>()))
    }

    async fn close(&self, id: &str) -> Reply<ToolResult> {
        if could_be_session(id) {
            self.ask::<()>(McpOperation::Close, id, &[]).await?;
            self.tell::<()>(McpMessage::RemoveSession(id.to_owned()), id).await?;
        }
        Ok(ToolResult::closed())
    }

    fn prefix(&self) -> String {
        self.caller.grant().map(|grant| access::prefix_of(&grant.user)).unwrap_or_default()
    }

    async fn ask<T: DeserializeOwned>(&self, operation: McpOperation, id: &str, body: &[u8]) -> Reply<T> {
        let operation = Operation::Mcp(operation);
        self.caller.authorize(&operation, id)?;
        stub::read_json(operation.send_with(&self.env, &self.caller, id, Payload::Counted(body)).await?).await
    }

    async fn tell<T: DeserializeOwned>(&self, message: McpMessage, id: &str) -> Reply<T> {
        Message::Mcp(message).ask(&self.env, &list_of(id), &[]).await
    }
}

/// The list that `id` belongs on. A user's is in their own object, and so is erased with them.
fn list_of(id: &str) -> String {
    id.split_once(SEPARATOR).map_or_else(|| OWNERS_LIST.to_owned(), |(name, _)| user::object(name))
}

fn could_be_session(id: &str) -> bool {
    id.split_once(SEPARATOR).map_or(id, |(_, own)| own).starts_with(ID_PREFIX)
        && check_id(id.to_owned()).is_ok()
}
