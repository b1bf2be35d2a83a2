//! Bounds on what clients send, by any route.

use everturn::limits;
use futures::StreamExt;
use worker::Request;

use crate::platform::Body;
use crate::reply::{Refusal, Reply};

/// Bytes in a request's body or a WebSocket message.
const BODY_LIMIT: usize = 16 * 1024 * 1024;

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

pub fn check_id(id: String) -> Reply<String> {
    // A URL cannot hold "." or ".." as a segment.
    if matches!(&*id, "" | "." | "..") || id.len() > limits::NAME || id.contains(char::is_control) {
        return Err(Refusal::invalid(format!(
            "a conversation's id must be one line of 1 to {} bytes",
            limits::NAME
        )));
    }
    Ok(id)
}
