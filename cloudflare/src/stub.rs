//! Calls to Durable Objects. A message rides in the URL, because an upgrade can have no body.

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use worker::{Env, Headers, Method, Request, RequestInit, Response};

use crate::reply::{Refusal, Reply};

const BASE_URL: &str = "https://object/?";

/// What goes with a message.
#[derive(Clone, Copy)]
pub enum Payload<'a> {
    Bytes(&'a [u8]),
    Upgrade,
}

pub async fn send(
    env: &Env,
    binding: &str,
    name: &str,
    message: &impl Serialize,
    payload: Payload<'_>,
) -> worker::Result<Response> {
    let mut init = RequestInit::new();
    match payload {
        Payload::Upgrade => init.with_headers(Headers::from_iter([("upgrade", "websocket")])),
        Payload::Bytes([]) => &mut init,
        Payload::Bytes(body) => {
            init.with_method(Method::Post).with_body(Some(js_sys::Uint8Array::from(body).into()))
        }
    };
    let url =
        format!("{BASE_URL}{}", utf8_percent_encode(&serde_json::to_string(message)?, NON_ALPHANUMERIC));
    env.durable_object(binding)?
        .get_by_name(name)?
        .fetch_with_request(Request::new_with_init(&url, &init)?)
        .await
}

pub async fn receive<M: DeserializeOwned>(mut request: Request) -> Reply<(M, Vec<u8>)> {
    let body = if request.inner().body().is_some() { request.bytes().await? } else { Vec::new() };
    let url = request.inner().url();
    let json: Vec<u8> = percent_decode_str(url.strip_prefix(BASE_URL).unwrap_or_default()).collect();
    // Old and new code overlap for some minutes after a deploy.
    let message = serde_json::from_slice(&json)
        .map_err(|_| Refusal::new(503, "unavailable", "try again: a deploy is in progress"))?;
    Ok((message, body))
}

/// The body of a success, or the refusal that came instead.
pub async fn read(mut response: Response) -> Reply<Vec<u8>> {
    let (status, body) = (response.status_code(), response.bytes().await?);
    if status < 300 { Ok(body) } else { Err(Refusal::from_response(status, &body)) }
}

pub async fn read_json<T: DeserializeOwned>(response: Response) -> Reply<T> {
    Ok(serde_json::from_slice(&read(response).await?).map_err(everturn::Error::from)?)
}
