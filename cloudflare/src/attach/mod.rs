//! `everturn attach` on Workers. A machine has one socket to each conversation that it serves, and one to the
//! [`Registry`] if it serves MCP sessions or has MCP servers.

mod registry;

use std::time::Duration;

use everturn::{ConversationId, Document, Error, ErrorCode};
use everturn_attach::protocol::{Attachment, Machine};
pub use registry::Registry;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use worker::{Env, Response};

use crate::access::Caller;
use crate::mcp::OWNERS_LIST;
use crate::operation::Operation;
use crate::reply::Reply;
use crate::shared::Message;
use crate::{json, platform, stub};

/// About eight seconds in all, in few enough requests for the free plan.
const PAUSES_MS: [u64; 10] = [20, 40, 80, 150, 300, 500, 1000, 2000, 2000, 2000];

/// What the Worker asks of the registry.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RegistryMessage {
    Connect,
    Servers,
}

/// `GET /v1/attach`.
pub async fn connect(env: &Env) -> Reply<Response> {
    Ok(Message::Registry(RegistryMessage::Connect).send(env, OWNERS_LIST, &[]).await?)
}

/// The machines' MCP servers, as `GET /v1/mcp` shows them.
pub async fn servers(env: &Env) -> Reply<Vec<Map<String, Value>>> {
    Message::Registry(RegistryMessage::Servers).ask(env, OWNERS_LIST, &[]).await
}

/// Waits for the machine that has been told of a new session.
pub async fn arrival(env: &Env, session: &str) -> Reply<Machine> {
    for pause in PAUSES_MS {
        platform::sleep(Duration::from_millis(pause)).await;
        let view = Operation::View(ConversationId::ROOT).send(env, &Caller::Owner, session, &[]).await?;
        let mut view: Value = stub::read_json(view).await?;
        if let Some(machine) = view.pointer_mut(&format!("/documents/{}/machine", Attachment::NAME)) {
            return Ok(json::convert(machine.take())?);
        }
    }
    Err(Error::new(ErrorCode::Unavailable, "the machine that serves this directory does not answer").into())
}
