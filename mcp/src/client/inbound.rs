//! The messages in a response's body, whether that is JSON or an event stream.

use std::collections::VecDeque;

use everturn::http::Response;
use everturn::{Error, ErrorCode, Result, json_items, limits};
use everturn_providers::frames::{Frame, Frames};
use futures::StreamExt;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::fault::Fault;
use crate::protocol::RpcError;

/// In one message. The largest image that a model takes fits.
const MOST_BYTES: usize = 6 << 20;
const LONGEST_BATCH: usize = 1024;

pub struct Inbound {
    pub response: Response,
    pub frames: Frames,
    ready: VecDeque<Vec<u8>>,
    has_ended: bool,
}

impl Inbound {
    pub fn new(response: Response) -> Self {
        Self { response, frames: Frames::with_limit(MOST_BYTES), ready: VecDeque::new(), has_ended: false }
    }

    /// The next event's data, or the whole body.
    pub async fn data(&mut self) -> Result<Option<Vec<u8>>> {
        while self.ready.is_empty() && !self.has_ended {
            let piece = self.response.body.next().await.transpose()?;
            self.has_ended = piece.is_none();
            let ready = &mut self.ready;
            let sink = &mut |(Frame::Event(data) | Frame::Error(data) | Frame::Whole(data)): Frame<'_>| {
                ready.push_back(data.to_vec());
                Ok(())
            };
            let read = match piece {
                Some(piece) => self.frames.push(&piece, sink),
                None => self.frames.finish(sink),
            };
            read.map_err(|_| Error::new(ErrorCode::TooLarge, "it sent a message of over 6 MiB"))?;
        }
        Ok(self.ready.pop_front())
    }

    /// Skips what is not JSON, and takes apart the batches that 2025-03-26 allows.
    pub async fn message(&mut self) -> Result<Option<Message>> {
        while let Some(data) = self.data().await? {
            if data.starts_with(b"[") {
                let batch = str::from_utf8(&data).ok().and_then(|list| json_items(list, LONGEST_BATCH).ok());
                let objects = batch.into_iter().flatten().map(RawValue::get).filter(|it| it.starts_with('{'));
                objects.rev().for_each(|message| self.ready.push_front(message.into()));
            } else if let Ok(message) = Message::read(&data) {
                return Ok(Some(message));
            }
        }
        Ok(None)
    }
}

/// A request, a notification or a response.
pub struct Message {
    pub id: Value,
    pub method: Option<String>,
    pub params: Value,
    pub error: Option<RpcError>,
    /// Left as text, since a large one is read in parts.
    pub result: Option<Box<RawValue>>,
}

impl Message {
    pub fn read(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Wire<'a> {
            #[serde(borrow)]
            id: Option<&'a RawValue>,
            method: Option<String>,
            params: Option<&'a RawValue>,
            error: Option<&'a RawValue>,
            result: Option<Box<RawValue>>,
        }

        let Wire { id, method, params, error, result } =
            serde_json::from_slice(json).map_err(Error::invalid)?;
        let small = |part: Option<&RawValue>| part.and_then(|part| tree(part.get()).ok()).unwrap_or_default();
        let error = error.map(|error| {
            serde_json::from_value(small(Some(error))).unwrap_or_else(|_| RpcError::new(0, error.get()))
        });
        Ok(Self { id: small(id), method, params: small(params), error, result })
    }
}

/// Parses a server's JSON, unless that would take too much memory.
pub fn tree(json: &str) -> Result<Value, Fault> {
    limits::check_json("its answer", json.as_bytes()).map_err(|error| Fault::Odd(error.message))?;
    serde_json::from_str(json).map_err(|error| Fault::Odd(format!("its answer cannot be read: {error}")))
}
