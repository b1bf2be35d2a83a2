//! The Worker in front of the objects. It finds out who is calling, and routes the request.

mod auth;
mod listing;
mod origin;
mod route;
mod users;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde::Deserialize;
use worker::{Env, Request, Response};

use self::route::Route;
use crate::access::Caller;
use crate::input::{SMALL_BODY, check_id, declared_length, read_body, read_json};
use crate::operation::{Operation, Upkeep, Watcher};
use crate::reply::{Refusal, Reply};
use crate::stub::Payload;
use crate::{attach, chat, json, mcp, operate, projects, slack, watch};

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

/// Whether the Worker has its token. Until it does, it should serve nothing but the explanation that
/// [`serve`](crate::serve) gives.
pub fn is_configured(env: &Env) -> bool {
    auth::owner_token(env).is_ok()
}

/// A cold start compiles each function whole when it is first called. So all but the way of a message is
/// boxed, which keeps it out of this one.
async fn dispatch(request: &Request, target: &str, env: &Env, by: Admission<'_>) -> Reply {
    if let Some(route) = slack::Route::of(target) {
        return slack::receive(route, request, env).boxed_local().await;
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
        Route::List(list) => listing::list(env, &caller, list).boxed_local().await,
        Route::Chat(route) => chat::serve(request, env, &caller, route).boxed_local().await,
        Route::Mcp(route) => mcp::serve(route, request, env, caller).boxed_local().await,
        Route::Machines => {
            caller.require_owner()?;
            attach::connect(env).boxed_local().await
        }
        Route::Project(name, request) => {
            caller.require_owner()?;
            projects::serve(env, &name, request).boxed_local().await
        }
        Route::Doctor => {
            caller.require_owner()?;
            operate::check_config(request, env).boxed_local().await
        }
        Route::Gc => {
            caller.require_owner()?;
            operate::gc(env, &read_json(request, SMALL_BODY).await?.bytes).boxed_local().await
        }
        Route::Me => users::me(&caller),
        Route::MintToken => {
            caller.require_owner()?;
            users::mint(env, json::parse(&read_json(request, SMALL_BODY).await?.bytes)?)
        }
        Route::User(user) => {
            caller.require_owner()?;
            users::usage(env, &user).boxed_local().await
        }
        Route::DeleteUser(user) => {
            caller.require_owner()?;
            users::delete(env, &user).boxed_local().await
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
    let limit = operation.body_limit(caller);
    // A body of unknown length may be refused halfway, which the runtime logs as an error if it is being passed on.
    let is_passed_on = declared_length(request, limit)?.is_some_and(|length| length > SMALL_BODY);
    let body = if let Operation::ForkFrom(_) = operation {
        #[derive(Deserialize)]
        struct Target {
            id: String,
        }
        let body = read_json(request, limit).await?;
        id = check_id(json::parse::<Target>(&body.bytes)?.id)?;
        caller.authorize(&operation, &id)?;
        Some(body)
    } else if is_passed_on {
        None
    } else {
        Some(read_body(request, limit).await?)
    };
    if let (Operation::Submission(submission), true) = (&operation, wait) {
        return watch::settled(env, caller, &id, submission).await;
    }
    if operation == Operation::Upkeep(Upkeep::Export) {
        return operate::export(env, id).boxed_local().await;
    }
    // A large body is not copied here, but streams through to the object.
    let payload = body.as_ref().map_or(Payload::BodyOf(request), |body| Payload::Counted(&body.bytes));
    let response = operation.send_with(env, caller, &id, payload).await?;
    drop(body);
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
