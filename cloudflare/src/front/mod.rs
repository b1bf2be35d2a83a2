//! The Worker in front of the objects. It holds what stays open, so that an object can hibernate.

mod auth;
mod frames;
mod route;
mod watch;

use futures::StreamExt;
use serde::Deserialize;
use worker::{Env, Request, Response};

use self::route::Route;
pub use self::route::SUBPROTOCOL;
use crate::json;
use crate::operation::{CONVERSATIONS, Operation, Watcher};
use crate::platform::Body;
use crate::reply::{Refusal, Reply};

/// Bytes in a request's body or a WebSocket message.
pub const BODY_LIMIT: usize = 16 * 1024 * 1024;

/// Answers a request to the HTTP API. Every route needs the token in the secret `EVERTURN_TOKEN`.
pub async fn serve(request: Request, env: &Env) -> worker::Result<Response> {
    dispatch(&request, env).await.or_else(Refusal::into_response)
}

async fn dispatch(request: &Request, env: &Env) -> Reply {
    auth::check(request, env)?;
    let Route { mut conversation, operation, wait } = Route::of(request)?;
    let body = read_body(request).await?;
    if let Operation::ForkFrom(_) = operation {
        #[derive(Deserialize)]
        struct Target {
            id: String,
        }
        conversation = route::check_id(json::parse::<Target>(&body)?.id)?;
    }
    if let (Operation::Submission(id), true) = (&operation, wait) {
        return watch::settled(env, &conversation, id).await;
    }
    let response = operation.send(env, CONVERSATIONS, &conversation, &body).await?;
    match operation {
        Operation::Submit if wait && response.status_code() == 202 => {
            watch::submitted(env, &conversation, response).await
        }
        Operation::Watch { watcher: Watcher::EventStream, .. } if response.status_code() == 101 => {
            watch::event_stream(response)
        }
        _ => Ok(response),
    }
}

async fn read_body(request: &Request) -> Reply<Vec<u8>> {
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
