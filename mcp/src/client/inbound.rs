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
    has_ended: bool,
}

impl Inbound {
    pub fn new(response: Response) -> Self {
        Self { response, frames: Frames::default(), ready: VecDeque::new(), has_ended: false }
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

    /// Skips what is not JSON.
    pub async fn message(&mut self) -> Result<Option<Value>> {
        while let Some(data) = self.data().await? {
            if let Ok(message) = serde_json::from_slice(&data) {
                return Ok(Some(message));
            }
        }
        Ok(None)
    }
}
