//! The MCP client on Workers. Each server's keeper is a shared object.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use everturn::{Error, Extension, Result};
use everturn_mcp::client::{self, Courier, Inquiry, Keeper, Runtime, Server, Topic};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, try_join, try_join_all};
use serde_json::{Map, Value, json};
use worker::{Env, State};

use super::McpMessage;
use crate::reply::{self, Refusal, Reply};
use crate::shared::Message;
use crate::{config, json, platform, stub};

pub type Servers = BTreeMap<String, Server>;
/// The servers, and the secrets to mask.
type Configured = (Servers, Vec<String>);

thread_local! {
    /// Shared by all objects of the isolate, so that it holds each catalogue once and waking reads none.
    static EXTENSION: RefCell<Option<(Configured, Extension)>> = const { RefCell::new(None) };
}

struct Workers;

impl Runtime for Workers {
    fn now(&self) -> u64 {
        platform::now()
    }

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()> {
        platform::sleep(duration)
    }

    fn random(&self) -> u64 {
        platform::random()
    }

    fn spawn(&self, work: LocalBoxFuture<'static, ()>) {
        worker::wasm_bindgen_futures::spawn_local(work);
    }
}

/// With no server there is no extension, and so no cost.
pub fn extension(servers: Servers, secrets: &[String], env: &Env) -> Result<Option<Extension>> {
    if servers.is_empty() {
        return Ok(None);
    }
    let configured = (servers, secrets.to_vec());
    EXTENSION.with_borrow_mut(|cached| {
        if cached.as_ref().is_none_or(|(earlier, _)| *earlier != configured) {
            let (runtime, env): (Rc<dyn Runtime>, _) = (Rc::new(Workers), env.clone());
            let courier: Courier = Rc::new(move |keeper, inquiry| {
                let env = env.clone();
                async move { ask(&env, &keeper, &inquiry).await.map_err(Error::failed) }.boxed_local()
            });
            let extension = client::extension(configured.0.clone(), secrets, &runtime, &courier)?;
            *cached = Some((configured, extension));
        }
        Ok(cached.as_ref().map(|(_, extension)| extension.clone()))
    })
}

pub fn keeper(state: &State) -> Keeper {
    Keeper::new(
        Rc::new(everturn_durable_object::open(state.storage())),
        Rc::new(platform::Fetch),
        Rc::new(Workers),
    )
}

/// The inquiry holds secrets, so it goes in the body: URLs are logged.
async fn ask(env: &Env, keeper: &str, inquiry: &Inquiry) -> Reply<Vec<u8>> {
    let body = serde_json::to_vec(inquiry).map_err(Error::from)?;
    stub::read(Message::Mcp(McpMessage::Inquire).send(env, keeper, &body).await?).await
}

fn configured(env: &Env) -> Reply<Configured> {
    config::section_and_secrets(env, "mcp")
        .map(|(servers, secrets)| (Option::unwrap_or_default(servers), secrets))
}

pub fn server_named(env: &Env, name: &str) -> Reply<(Server, Vec<String>)> {
    let (mut servers, secrets) = configured(env)?;
    let unknown = || Refusal::new(404, "not_found", format!("no MCP server {name:?} is configured"));
    Ok((servers.remove(name).ok_or_else(unknown)?, secrets))
}

/// `GET /v1/mcp`.
pub async fn statuses(env: &Env) -> Reply {
    let (servers, secrets) = configured(env)?;
    let statuses = servers.into_iter().map(|(name, server)| {
        describe(env, name, Inquiry { server, secrets: secrets.clone(), topic: Topic::Status })
    });
    let (configured, attached) = try_join(try_join_all(statuses), crate::attach::servers(env)).await?;
    reply::json(200, &json!({ "servers": ([configured, attached].concat()) }))
}

/// `POST /v1/mcp/{name}/refresh`.
pub async fn refresh(env: &Env, name: String) -> Reply {
    let (server, secrets) = server_named(env, &name)?;
    reply::json(200, &describe(env, name, Inquiry { server, secrets, topic: Topic::Refresh }).await?)
}

async fn describe(env: &Env, name: String, inquiry: Inquiry) -> Reply<Map<String, Value>> {
    let status: Map<String, Value> = json::parse(&ask(env, &inquiry.keeper(&name), &inquiry).await?)?;
    Ok([("name".to_owned(), name.into())].into_iter().chain(status).collect())
}
