//! One HTTP exchange with a model, whatever the format.

use std::rc::Rc;

use everturn::http::{Http, Request, Response};
use everturn::limits;
use everturn::model::{Fault, ModelError, ModelEvent, ModelStream};
use futures::stream::{self, LocalBoxStream};
use futures::{FutureExt, StreamExt};
use serde::Deserialize;

use crate::draft::Draft;
use crate::endpoint::Host;
use crate::failure;
use crate::frames::{Frame, Frames};
use crate::text::Text;

const MAX_ERROR_BYTES: usize = 64 << 10;

/// An encoded request, and the reader of its response.
pub struct Outgoing {
    pub body: Vec<u8>,
    /// The Anthropic beta features that the body uses.
    pub betas: Vec<&'static str>,
    pub decoder: Box<dyn Decoder>,
}

/// Reads one format's response into a [`Draft`].
pub trait Decoder {
    /// Reads one event's data.
    fn event(&mut self, data: &[u8], draft: &mut Draft) -> Result<(), ModelError>;

    /// Reads a response that was not streamed.
    fn whole(&mut self, body: &[u8], draft: &mut Draft) -> Result<(), ModelError>;

    /// The body ended, or broke, before the format's last event.
    fn closed(&mut self, _draft: &mut Draft) -> Result<(), ModelError> {
        Ok(())
    }
}

pub fn exchange(http: Rc<dyn Http>, request: Request, host: Host, decoder: Box<dyn Decoder>) -> ModelStream {
    let opened = async move {
        match open(&*http, request, host).await {
            Ok(Response { body, .. }) => {
                let reader = Reader { body, decoder, frames: Frames::default(), draft: Draft::default() };
                stream::unfold(Step::Read(Box::new(reader)), Step::next).boxed_local()
            }
            Err(items) => stream::iter(items).boxed_local(),
        }
    };
    opened.flatten_stream().boxed_local()
}

type Item = Result<Vec<ModelEvent>, ModelError>;

/// If there is no response to read, it gives the items to end the stream with.
pub async fn open(http: &dyn Http, request: Request, host: Host) -> Result<Response, Vec<Item>> {
    let mut response = http.send(request).await.map_err(|error| {
        // The host may have taken the request before the connection broke. An item makes the harness count it.
        let sign_of_life = failure::may_have_been_taken(&error, host).then(|| Ok(Vec::new()));
        sign_of_life.into_iter().chain([Err(failure::of_transport(&error, host))]).collect::<Vec<_>>()
    })?;
    if response.is_success() {
        return Ok(response);
    }
    // The status is worth reporting even if the body breaks.
    let mut body = response.read(MAX_ERROR_BYTES).await.unwrap_or_default();
    body.truncate(MAX_ERROR_BYTES);
    Err(vec![Err(failure::of_response(&response, &body))])
}

enum Step {
    Read(Box<Reader>),
    Fail(ModelError),
    End,
}

impl Step {
    async fn next(self) -> Option<(Result<Vec<ModelEvent>, ModelError>, Self)> {
        let mut reader = match self {
            Self::Read(reader) => reader,
            Self::Fail(error) => return Some((Err(error), Self::End)),
            Self::End => return None,
        };
        let piece = reader.body.next().await;
        let outcome = reader.read(piece);
        let mut events = std::mem::take(&mut reader.draft.events);
        let next = match outcome {
            // What came before the error goes out first, since its tokens are billed.
            Err(error) => Self::Fail(error),
            Ok(()) if reader.draft.complete => {
                events.push(ModelEvent::Done(reader.draft.into_reply()));
                Self::End
            }
            Ok(()) => Self::Read(reader),
        };
        Some((Ok(events), next))
    }
}

struct Reader {
    body: LocalBoxStream<'static, everturn::Result<Vec<u8>>>,
    frames: Frames,
    decoder: Box<dyn Decoder>,
    draft: Draft,
}

impl Reader {
    fn read(&mut self, piece: Option<everturn::Result<Vec<u8>>>) -> Result<(), ModelError> {
        let Self { frames, decoder, draft, .. } = self;
        let mut sink = |frame: Frame<'_>| match frame {
            _ if draft.complete => Ok(()),
            Frame::Event(data) => decoder.event(data, draft),
            Frame::Error(body) | Frame::Whole(body @ [b'[', ..]) => Err(failure::of_event(body)),
            Frame::Whole(body) => decoder.whole(body, draft),
        };
        let cause = match piece {
            Some(Ok(piece)) => return frames.push(&piece, &mut sink),
            Some(Err(error)) => format!("the connection broke before the response was complete: {error}"),
            None => {
                frames.finish(&mut sink)?;
                "the stream ended before the response was complete".into()
            }
        };
        if !draft.complete {
            decoder.closed(draft)?;
        }
        if draft.complete { Ok(()) } else { Err(ModelError::new(Fault::Transient, cause)) }
    }
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, ModelError> {
    // Lists of types take many times their text too.
    limits::check_json("the model's response", json)
        .map_err(|error| ModelError::new(Fault::Denied, error.message))?;
    serde_json::from_slice(json).map_err(|error| unreadable(&error))
}

fn unreadable(error: &serde_json::Error) -> ModelError {
    ModelError::new(Fault::Transient, format!("the provider sent a response that cannot be read: {error}"))
}

/// Parses an event. One that cannot be read is skipped if it is no object or has a `type` that is not
/// `needed`. Otherwise it fails the response, since skipping it could lose part of the answer.
pub fn parse_event<'a, T: Deserialize<'a>>(
    data: &'a [u8],
    needed: fn(&[u8]) -> bool,
) -> Result<Option<T>, ModelError> {
    #[derive(Deserialize)]
    struct Typed<'a> {
        #[serde(rename = "type", borrow)]
        kind: Text<'a>,
    }

    if !data.starts_with(b"{") {
        return Ok(None);
    }
    parse(data).map(Some).or_else(|error| match serde_json::from_slice::<Typed<'_>>(data) {
        Ok(Typed { kind }) if !kind.is_empty() && !needed(&kind) => Ok(None),
        _ => Err(error),
    })
}
