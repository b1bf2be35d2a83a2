//! State that conversations share. One class serves it all, each part in objects of its own, so a new kind
//! of state needs no new binding.

pub mod deletions;
pub mod directory;
pub mod user;

use std::num::NonZeroU32;

use everturn::storage::Storage;
use everturn_durable_object::DurableStorage;
use everturn_extensions::memory;
use futures::FutureExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasm_bindgen::JsValue;
use worker::{Env, Request, Response, State, WebSocket};

use self::directory::{Directory, Query};
use self::user::{User, Write};
use crate::attach::{Registry, RegistryMessage};
use crate::input::{LARGEST_BODY, Received};
use crate::operate::retention;
use crate::reply::{self, Refusal, Reply};
use crate::stub::{self, Payload};
use crate::{json, platform};

const BINDING: &str = "SHARED";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// To a budget, with the core's report as the body.
    Report,
    /// To a budget.
    Spent,
    /// To a directory shard, with the summary as the body.
    List,
    Unlist(String),
    Deleting(String, u64),
    DeletedAt(String),
    Find(Query),
    Total(Query),
    /// To a user.
    Admit(Write),
    Correct(user::Correction),
    /// With their limit for a minute.
    Miss(NonZeroU32),
    Visits,
    Mcp(crate::mcp::McpMessage),
    Registry(RegistryMessage),
    /// To a project, with the request as the body.
    Memory,
    StartRetention,
    /// To any of them.
    Erase,
}

impl Message {
    pub async fn send(&self, env: &Env, object: &str, body: &[u8]) -> worker::Result<Response> {
        let is_upgrade = matches!(self, Self::Registry(RegistryMessage::Connect));
        let payload = if is_upgrade { Payload::Upgrade } else { Payload::Bytes(body) };
        // Counting a request twice costs a user little, but a refund must not be given twice.
        stub::send(env, BINDING, object, self, payload, &|| !matches!(self, Self::Correct(_))).await
    }

    pub async fn ask<T: DeserializeOwned>(&self, env: &Env, object: &str, body: &[u8]) -> Reply<T> {
        stub::read_json(self.send(env, object, body).await?).await
    }
}

pub fn budget_object(name: &str) -> String {
    format!("budget/{name}")
}

/// One daily budget, one shard of the directory, one end user, one project's memory, or one MCP server's keeper.
pub struct SharedObject {
    storage: DurableStorage,
    directory: Directory,
    user: User,
    keeper: everturn_mcp::client::Keeper,
    registry: Registry,
    env: Env,
    alarm: worker::Storage,
}

impl SharedObject {
    /// Reads no storage.
    pub fn new(state: State, env: Env) -> Self {
        let (storage, directory) =
            (everturn_durable_object::open(state.storage()), Directory::new(state.storage().sql()));
        Self {
            storage,
            directory,
            user: User::default(),
            keeper: crate::mcp::keeper(&state),
            env,
            alarm: state.storage(),
            registry: Registry::new(state),
        }
    }

    /// Answers a message.
    pub async fn fetch(&self, request: Request) -> worker::Result<Response> {
        self.answer(request).await.or_else(Refusal::into_response)
    }

    /// Only the object for retention sets one.
    pub async fn alarm(&self) -> worker::Result<Response> {
        retention::on_alarm(&self.env, &self.alarm, &self.storage).await?;
        Response::empty()
    }

    /// Handles a frame from an attached machine.
    pub async fn message(&self, socket: &WebSocket, frame: JsValue) {
        self.registry.receive(&self.storage, socket, &frame);
    }

    /// Forgets a socket.
    pub fn disconnect(&self, socket: &WebSocket) {
        platform::close_socket(socket);
    }

    async fn answer(&self, mut request: Request) -> Reply {
        let message = stub::message(&request)?;
        let Received { bytes: body, permit: _permit } = stub::body(&mut request, LARGEST_BODY).await?;
        match message {
            Message::Report => Ok(Response::from_bytes(everturn::serve_budget(&self.storage, &body).await)?),
            Message::Spent => reply::json(200, &everturn::budget_spent(&self.storage, platform::now())?),
            Message::List => {
                self.directory.list(&json::parse(&body)?)?;
                reply::json(200, &retention::start(&self.env).await)
            }
            Message::Unlist(id) => reply::json(200, &self.directory.unlist(&id)?),
            Message::Deleting(id, at) => reply::json(200, &deletions::record(&self.storage, &id, at)?),
            Message::DeletedAt(id) => {
                reply::json(200, &deletions::find(&self.storage, &id, platform::now())?)
            }
            Message::Find(query) => reply::json(200, &self.directory.find(&query)?),
            Message::Total(query) => reply::json(200, &self.directory.total(&query)?),
            Message::Admit(write) => reply::json(200, &self.user.admit(&self.storage, &write)?),
            Message::Correct(correction) => reply::json(200, &self.user.correct(&self.storage, &correction)?),
            Message::Miss(per_minute) => reply::json(200, &self.user.miss(&self.storage, per_minute)?),
            Message::Visits => reply::json(200, &user::visits(&self.storage)?),
            Message::Mcp(message) => {
                message.answer(&self.storage, &self.keeper, &self.registry, &body).boxed_local().await
            }
            Message::Registry(message) => self.registry.answer(&self.storage, message),
            Message::Memory => Ok(Response::from_bytes(
                memory::serve(&self.storage, json::parse(&body)?, platform::now()).boxed_local().await?,
            )?),
            Message::StartRetention => {
                reply::json(200, &retention::plan(&self.env, &self.alarm).boxed_local().await?)
            }
            Message::Erase => {
                self.user.forget();
                reply::json(200, &self.storage.erase()?)
            }
        }
    }
}
