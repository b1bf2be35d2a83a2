//! Responses that stay open: `?wait=true` and server-sent events. The Worker holds them, so that an object
//! can hibernate.

mod frames;

use std::time::Duration;

use everturn::Submission;
use futures::future::{Either, select};
use futures::{Stream, StreamExt, stream};
use worker::{Env, Response, ResponseBuilder};

pub use self::frames::Frames;
use crate::access::Caller;
use crate::operation::{DISPLACED, MOST_WAITS, Operation, Watcher};
use crate::platform::sleep;
use crate::reply::{self, Refusal, Reply};
use crate::{backlog, json};

pub const MOST_FAILED_CONNECTS: u32 = 8;
/// Keeps proxies from closing a quiet stream, and finds out when its client has gone.
const KEEP_ALIVE: Duration = Duration::from_secs(20);

pub async fn submitted(env: &Env, caller: &Caller, conversation: &str, mut accepted: Response) -> Reply {
    let mut submission: Submission = json::parse(&accepted.bytes().await?)?;
    if submission.is_settled() {
        return reply::json(200, &submission);
    }
    // The client has what it sent, which may be large, and the wait may be long.
    submission.content = Vec::new();
    // The input is stored, so an error here would wrongly tell the client that it is not.
    settled(env, caller, conversation, &submission.id).await.or_else(|_| reply::json(202, &submission))
}

/// Outlasts restarts of the object, which close the socket.
pub async fn settled(env: &Env, caller: &Caller, conversation: &str, id: &str) -> Reply {
    let watch =
        Operation::Watch { watcher: Watcher::Submission(id.to_owned()), after: None, subprotocol: false };
    let mut failures = 0;
    loop {
        match watch.send(env, caller, conversation, &[]).await {
            Ok(mut response) if response.status_code() >= 500 => {
                return Err(Refusal::from_response(response.status_code(), &response.bytes().await?));
            }
            Ok(response) if response.status_code() != 101 => return Ok(response),
            Ok(response) => {
                if let Some(frame) = Frames::accept(response)?.next().await {
                    if frame == DISPLACED.as_bytes() {
                        let message = format!("a conversation keeps only its newest {MOST_WAITS} waits");
                        return Err(Refusal::new(429, "too_many_sockets", message));
                    }
                    let submission: Submission = json::parse(&frame)?;
                    return backlog::paced(reply::json(
                        if submission.is_settled() { 200 } else { 202 },
                        &submission,
                    )?);
                }
                failures = 0;
            }
            Err(refusal) if failures == MOST_FAILED_CONNECTS || !refusal.is_transient() => {
                return Err(refusal);
            }
            Err(_) => failures += 1,
        }
        sleep(Duration::from_millis(100 << failures)).await;
    }
}

pub fn event_stream(upgraded: Response) -> Reply {
    let read = async |frames: Frames| frames.read().await.map(|bytes| (bytes, frames));
    server_sent_events(Box::pin(stream::unfold(Frames::accept(upgraded)?, read)))
}

/// An item may end inside an event, if the rest of that is ready.
pub fn server_sent_events(frames: impl Stream<Item: Into<Vec<u8>>> + Unpin + 'static) -> Reply {
    let events = stream::unfold((frames, sleep(KEEP_ALIVE)), async |(mut frames, mut timer)| {
        let bytes = match select(frames.next(), &mut timer).await {
            Either::Left((batch, _)) => batch?.into(),
            Either::Right(_) => {
                timer = sleep(KEEP_ALIVE);
                b":\n\n".to_vec()
            }
        };
        Some((Ok::<_, worker::Error>(bytes), (frames, timer)))
    });
    let response = ResponseBuilder::new().with_header("content-type", "text/event-stream")?;
    Ok(response.with_header("cache-control", "no-cache, no-transform")?.from_stream(events)?)
}
