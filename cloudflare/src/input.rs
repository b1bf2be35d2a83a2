//! Reading what clients send, by any route, within its limit and the memory budget.

use std::cell::RefCell;
use std::rc::Rc;

use everturn::{Permit, limits};
use futures::StreamExt;
use js_sys::{JsString, Uint8Array};
use wasm_bindgen::{JsCast, JsValue};
use worker::Request;

use crate::memory;
use crate::platform::{self, Body};
use crate::reply::{Refusal, Reply};

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;
/// Bytes in a body or a WebSocket frame that holds a message.
pub const LARGEST_BODY: usize = 16 * MIB;
/// Bytes in the body of a route that takes a few short fields.
pub const SMALL_BODY: usize = 64 * KIB;
/// A value in parsed JSON takes about this much memory.
const NODE_BYTES: usize = 128;
/// An upload that falls behind this pace makes way if its room is needed.
const SLOWEST_BYTES_PER_MS: u64 = 256;
const HEAD_START_MS: u64 = 3000;

/// A body, and the permit to keep it or what is made of it.
pub struct Received {
    pub bytes: Vec<u8>,
    /// `None` if there is nothing to count, or the sender counts it.
    pub permit: Option<Permit>,
}

impl Received {
    /// Refuses JSON that would take too much memory once parsed, and counts what it will take.
    pub fn checked_json(self) -> Reply<Self> {
        if self.bytes.len() > KIB {
            limits::check_json("the body", &self.bytes)?;
            let parsed = self.bytes.len() + limits::json_nodes(&self.bytes) * NODE_BYTES;
            if self.permit.as_ref().is_some_and(|permit| !permit.try_hold(parsed, platform::now())) {
                return Err(Permit::refusal().into());
            }
            memory::budget().make_room(2 * self.bytes.len());
        }
        Ok(self)
    }
}

/// The length that a request declares, which must be within `limit`.
pub fn declared_length(request: &Request, limit: usize) -> Reply<Option<usize>> {
    let length = request.headers().get("content-length")?.and_then(|length| length.parse::<u64>().ok());
    let length = length.map(|length| usize::try_from(length).unwrap_or(usize::MAX));
    check_size(length.unwrap_or(0), limit).map(|()| length)
}

pub async fn read_json(request: &Request, limit: usize) -> Reply<Received> {
    read_body(request, limit).await?.checked_json()
}

pub async fn read_body(request: &Request, limit: usize) -> Reply<Received> {
    let declared = declared_length(request, limit)?;
    let Some(stream) = request.inner().body().filter(|_| declared != Some(0)) else {
        return Ok(Received { bytes: Vec::new(), permit: None });
    };
    // The pieces wait outside wasm memory, where they would be in the way of other large blocks. The budget can
    // drop them, since the runtime may abandon a request without dropping it.
    let pieces = Rc::new(RefCell::new(Some(Vec::new())));
    let lapsed = Rc::downgrade(&pieces);
    let permit =
        memory::budget().permit().on_lapse(move || drop(lapsed.upgrade().map(|pieces| pieces.take())));
    let (mut body, mut room, mut began) = (Body::new(Some(stream), None)?, 0, 0);
    let (mut wanted, mut read, mut newest) = (declared.unwrap_or(SMALL_BODY.min(limit)), 0, Vec::new());
    loop {
        if wanted > room {
            memory::hold(&permit, wanted).await?;
            (room, began) = (wanted, platform::now());
        }
        if newest.len() > SMALL_BODY {
            let piece = Uint8Array::from(&*std::mem::take(&mut newest));
            pieces.borrow_mut().as_mut().ok_or_else(Permit::refusal)?.push(piece);
        }
        permit.lapse_at(began + HEAD_START_MS + read as u64 / SLOWEST_BYTES_PER_MS);
        let Some(next) = body.next().await.transpose()? else { break };
        read += next.len();
        check_size(read, limit)?;
        newest.extend(next);
        // With no length declared, a body that turns out not to be small may be as large as the limit.
        wanted = if read > room { limit } else { room };
    }
    let pieces = pieces.take().ok_or_else(Permit::refusal)?;
    permit.force(read, platform::now());
    let mut bytes = Vec::with_capacity(read);
    pieces.iter().for_each(|piece| bytes.extend(piece.to_vec()));
    bytes.extend(newest);
    Ok(Received { bytes, permit: Some(permit) })
}

/// A WebSocket frame, which is refused before it is copied if it is too large.
pub fn frame_bytes(frame: &JsValue) -> Reply<Vec<u8>> {
    let bytes = match frame.dyn_ref::<JsString>() {
        Some(text) if text.length() as usize <= SMALL_BODY => return Ok(String::from(text).into_bytes()),
        Some(text) => check_size(text.length() as usize, LARGEST_BODY).map(|()| platform::utf8(text))?,
        None => Uint8Array::new(frame),
    };
    check_size(bytes.length() as usize, LARGEST_BODY)?;
    memory::budget().make_room(3 * bytes.length() as usize);
    Ok(bytes.to_vec())
}

/// Counts a frame. It has arrived already, so it cannot wait for room.
pub fn hold_frame(bytes: Vec<u8>) -> Reply<Received> {
    let permit = memory::budget().permit();
    if !permit.try_hold(bytes.len() + KIB, platform::now()) {
        return Err(Permit::refusal().into());
    }
    Received { bytes, permit: Some(permit) }.checked_json()
}

pub fn check_size(bytes: usize, limit: usize) -> Reply<()> {
    if bytes > limit {
        return Err(Refusal::new(413, "too_large", format!("the body is over the limit of {limit} bytes")));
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
