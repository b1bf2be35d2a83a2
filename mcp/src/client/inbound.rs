//! The messages in a response's body, whether that is JSON or an event stream.

use std::collections::VecDeque;

use everturn::http::Response;
use everturn::{Error, ErrorCode, Result};
use everturn_providers::frames::{Frame, Frames};
use futures::StreamExt;
use serde_json::Value;

pub struct Inbound {
    pub response: Response,
    pub frames: Frames,
    ready: VecDeque<Vec<u8>>,
    batch: VecDeque<Value>,
    has_ended: bool,
}

impl Inbound {
    pub fn new(response: Response) -> Self {
        Self {
            response,
            frames: Frames::default(),
            ready: VecDeque::new(),
            batch: VecDeque::new(),
            has_ended: false,
        }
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
            read.map_err(|_| Error::new(ErrorCode::TooLarge, "it sent a message of over 8 MiB"))?;
        }
        Ok(self.ready.pop_front())
    }

    /// Skips what is not JSON, and takes apart the batches that 2025-03-26 allows.
    pub async fn message(&mut self) -> Result<Option<Value>> {
        while self.batch.is_empty()
            && let Some(data) = self.data().await?
        {
            self.batch = match serde_json::from_slice(&data) {
                Ok(Value::Array(batch)) => batch.into(),
                message => message.into_iter().collect(),
            };
        }
        Ok(self.batch.pop_front())
    }
}
