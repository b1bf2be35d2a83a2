//! The Worker in front of the objects. It holds what stays open, so that an object can hibernate.

mod auth;
mod frames;
mod listing;
mod origin;
mod route;
mod users;
mod watch;

use futures::StreamExt;
use futures::future::LocalBoxFuture;
use serde::Deserialize;
use worker::{Env, Request, Response};

pub use self::frames::Frames;
use self::route::Route;
pub use self::route::{SUBPROTOCOL, check_id};
pub use self::watch::{MOST_FAILED_CONNECTS, server_sent_events, settled};
use crate::access::Caller;
use crate::operate::{self, Upkeep};
use crate::operation::{Operation, Watcher};
use crate::platform::Body;
use crate::reply::{Refusal, Reply};
use crate::{Routes, json, slack};

/// Bytes in a request's body or a WebSocket message.
pub const BODY_LIMIT: usize = 16 * 1024 * 1024;

/// Answers a request to the HTTP API. Every route needs the owner's token, which is the secret
/// `EVERTURN_TOKEN`, or an end user's token minted with it. Slack's routes need its signature instead.
pub async fn serve(request: Request, env: &Env) -> worker::Result<Response> {
    Routes::under("").serve(request, env).await
}

/// How a caller is known.
pub enum Admission<'a> {
    Token,
    /// By the Worker's own code.
    Own(LocalBoxFuture<'a, Reply<Caller>>),
}

/// `target` is the path and query, after any prefix and its slash.
pub async fn answer(
    request: &Request,
    target: &str,
    env: &Env,
    by: Admission<'_>,
) -> worker::Result<Response> {
    let origin = match by {
        Admission::Token => auth::owner_token(env).and_then(|_| origin::check(request, env, true)),
        // It may rest on a cookie, which a browser sends for any page.
        Admission::Own(_) => origin::check(request, env, false),
    };
    let origin = match origin {
        Ok(origin) => origin,
        Err(refusal) => return refusal.into_response(),
    };
    let is_preflight = origin.is_some() && request.inner().method() == "OPTIONS";
    let reply =
        if is_preflight { origin::preflight(request) } else { dispatch(request, target, env, by).await };
    let response = reply.or_else(Refusal::into_response)?;
    match origin {
        Some(origin) => origin::share(response, &origin),
        None => Ok(response),
    }
}

/// Whether the Worker has its token. Until it does, it should serve nothing but [`serve`]'s explanation.
pub fn is_configured(env: &Env) -> bool {
    auth::owner_token(env).is_ok()
}

async fn dispatch(request: &Request, target: &str, env: &Env, by: Admission<'_>) -> Reply {
    if let Some(route) = slack::Route::of(target) {
        return slack::receive(route, request, env).await;
    }
    let caller = match by {
        Admission::Token => auth::authenticate(request, env)?,
        Admission::Own(caller) => caller.await?,
    };
    operate::retention::start(env).await;
    match Route::of(request, target)? {
        Route::Conversation { id, operation, wait } => {
            forward(request, env, &caller, id, operation, wait).await
        }
        Route::List(list) => listing::list(env, &caller, list).await,
        Route::Chat(route) => crate::chat::serve(env, &caller, route, read_body(request).await?).await,
        Route::Mcp(route) => crate::mcp::serve(route, request, env, caller, &read_body(request).await?).await,
        Route::Machines => {
            caller.require_owner()?;
            crate::attach::connect(env).await
        }
        Route::Project(name, request) => {
            caller.require_owner()?;
            crate::projects::serve(env, &name, request).await
        }
        Route::Doctor => {
            caller.require_owner()?;
            operate::check_config(env).await
        }
        Route::Gc => {
            caller.require_owner()?;
            operate::gc(env, &read_body(request).await?).await
        }
        Route::Me => users::me(&caller),
        Route::MintToken => {
            caller.require_owner()?;
            users::mint(env, json::parse(&read_body(request).await?)?)
        }
        Route::User(user) => {
            caller.require_owner()?;
            users::usage(env, &user).await
        }
        Route::DeleteUser(user) => {
            caller.require_owner()?;
            users::delete(env, &user).await
        }
    }
}

async fn forward(
    request: &Request,
    env: &Env,
    caller: &Caller,
    mut id: String,
    operation: Operation,
    wait: bool,
) -> Reply {
    caller.authorize(&operation, &id)?;
    let body = read_body(request).await?;
    if let Operation::ForkFrom(_) = operation {
        #[derive(Deserialize)]
        struct Target {
            id: String,
        }
        id = route::check_id(json::parse::<Target>(&body)?.id)?;
        caller.authorize(&operation, &id)?;
    }
    if let (Operation::Submission(submission), true) = (&operation, wait) {
        return watch::settled(env, caller, &id, submission).await;
    }
    if operation == Operation::Upkeep(Upkeep::Export) {
        return operate::export(env, id).await;
    }
    let response = operation.send(env, caller, &id, &body).await?;
    match operation {
        Operation::Submit if wait && response.status_code() == 202 => {
            watch::submitted(env, caller, &id, response).await
        }
        Operation::Watch { watcher: Watcher::EventStream, .. } if response.status_code() == 101 => {
            watch::event_stream(response)
        }
        _ => Ok(response),
    }
}

pub async fn read_body(request: &Request) -> Reply<Vec<u8>> {
    let declared = request.headers().get("content-length")?.and_then(|length| length.parse::<u64>().ok());
    check_size(declared.map_or(0, |length| usize::try_from(length).unwrap_or(usize::MAX)))?;
    let (mut body, mut bytes) = (Body::new(request.inner().body(), None)?, Vec::new());
    while let Some(piece) = body.next().await {
        bytes.extend(piece?);
        check_size(bytes.len())?;
    }
    Ok(bytes)
}

pub fn check_size(bytes: usize) -> Reply<()> {
    if bytes > BODY_LIMIT {
        return Err(Refusal::new(
            413,
            "too_large",
            format!("the body is over the limit of {BODY_LIMIT} bytes"),
        ));
    }
    Ok(())
}
