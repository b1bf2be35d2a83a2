//! Calls to Durable Objects. A message rides in the URL, because an upgrade can have no body.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use worker::{Env, Method, Request, RequestInit, Response};

use crate::input::{self, Received, SMALL_BODY};
use crate::reply::{Refusal, Reply};
use crate::{memory, platform};

const BASE_URL: &str = "https://object/?";
/// Names the isolate in which the sender has a permit for the body.
const COUNTED_IN: &str = "everturn-counted-in";
const RETRIES: u32 = 3;

/// What goes with a message.
#[derive(Clone, Copy)]
pub enum Payload<'a> {
    Bytes(&'a [u8]),
    /// The sender holds a permit for it. If it waited for a second one in the same isolate, none might come.
    Counted(&'a [u8]),
    /// The body of a client's request, passed on unread.
    BodyOf(&'a Request),
    Upgrade,
}

/// The runtime itself retries a call that never arrived. One that may have is sent again only if `is_repeatable`,
/// and never to an object that is overloaded.
pub async fn send(
    env: &Env,
    binding: &str,
    name: &str,
    message: &impl Serialize,
    payload: Payload<'_>,
    is_repeatable: &dyn Fn() -> bool,
) -> worker::Result<Response> {
    let url =
        format!("{BASE_URL}{}", utf8_percent_encode(&serde_json::to_string(message)?, NON_ALPHANUMERIC));
    let mut retries = 0;
    loop {
        // A stub that has thrown may be broken, so each attempt has a new one.
        let stub = env.durable_object(binding)?.get_by_name(name)?;
        match stub.fetch_with_request(request(&url, payload)?).await {
            Err(error) if retries < RETRIES && platform::is_retryable(&error) && is_repeatable() => {
                let pause = 100 << retries;
                platform::sleep(Duration::from_millis(pause + platform::random() % pause)).await;
                retries += 1;
            }
            result => return result,
        }
    }
}

fn request(url: &str, payload: Payload<'_>) -> worker::Result<Request> {
    let mut init = RequestInit::new();
    let body = match payload {
        Payload::Upgrade => init.headers.set("upgrade", "websocket").map(|()| None)?,
        Payload::Bytes([]) | Payload::Counted([]) => None,
        Payload::Counted(body) if body.len() > SMALL_BODY => {
            init.headers.set(COUNTED_IN, &memory::isolate())?;
            Some(js_sys::Uint8Array::from(body).into())
        }
        Payload::Bytes(body) | Payload::Counted(body) => Some(js_sys::Uint8Array::from(body).into()),
        Payload::BodyOf(request) => request.inner().body().map(Into::into),
    };
    if body.is_some() {
        init.with_method(Method::Post).with_body(body);
    }
    Request::new_with_init(url, &init)
}

pub fn message<M: DeserializeOwned>(request: &Request) -> Reply<M> {
    let url = request.inner().url();
    let json: Vec<u8> = percent_decode_str(url.strip_prefix(BASE_URL).unwrap_or_default()).collect();
    // Old and new code overlap for some minutes after a deploy.
    serde_json::from_slice(&json).map_err(|_| Refusal::unavailable("a deploy is in progress"))
}

/// The body that came with a message.
pub async fn body(request: &mut Request, limit: usize) -> Reply<Received> {
    let is_small = match request.inner().body() {
        None => return Ok(Received { bytes: Vec::new(), permit: None }),
        Some(_) => input::declared_length(request, limit)?.is_some_and(|length| length <= SMALL_BODY),
    };
    if !is_small && request.headers().get(COUNTED_IN)? != Some(memory::isolate()) {
        return input::read_body(request, limit).await;
    }
    // The sender has all of it already, so one read will do.
    let (bytes, permit) = (request.bytes().await?, memory::budget().permit());
    if !is_small {
        return Ok(Received { bytes, permit: None });
    }
    permit.force(bytes.len(), platform::now());
    Ok(Received { bytes, permit: Some(permit) })
}

/// The body of a success, or the refusal that came instead.
pub async fn read(mut response: Response) -> Reply<Vec<u8>> {
    let (status, body) = (response.status_code(), response.bytes().await?);
    if status < 300 { Ok(body) } else { Err(Refusal::from_response(status, &body)) }
}

pub async fn read_json<T: DeserializeOwned>(response: Response) -> Reply<T> {
    Ok(serde_json::from_slice(&read(response).await?).map_err(everturn::Error::from)?)
}
