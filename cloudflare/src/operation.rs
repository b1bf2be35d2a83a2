//! What the Worker asks of a conversation's object. Only code with the binding can ask, so the object
//! trusts it.

use everturn::{ConversationId, Id};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use worker::{Env, Headers, Method, Request, RequestInit, Response};

use crate::reply::{Refusal, Reply};

pub const CONVERSATIONS: &str = "CONVERSATIONS";
pub const SHARED: &str = "SHARED";
const BASE_URL: &str = "https://object/?";

/// A client's body travels beside it, unparsed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    View(ConversationId),
    Configure,
    Delete,
    Submit,
    Submission(String),
    Entries {
        of: ConversationId,
        after: Option<u64>,
        before: Option<u64>,
        limit: Option<usize>,
    },
    Watch {
        watcher: Watcher,
        after: Option<u64>,
        subprotocol: bool,
    },
    Abort,
    SetPaused(bool),
    Reset,
    Rewind,
    Compact,
    /// Sent to the fork, with its parent's id.
    ForkFrom(String),
    Decide(Id),
    Tasks,
    AbortTask(Id),
    Signal {
        task: Id,
        name: String,
        idempotency_key: Option<String>,
    },
    SetSchedule(String),
    CancelSchedule(String),
    /// A message from another conversation.
    Peer,
}

/// Who is at the other end of a socket. It is stored with the socket, and so survives hibernation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Watcher {
    /// A client, which gets every event and may send.
    Client,
    /// The Worker, which passes every event on as it is.
    EventStream,
    /// The Worker, which gets one frame: this submission, once it has settled or needs an approval.
    Submission(String),
}

impl Operation {
    /// In the URL, because an upgrade can have no body.
    pub fn of(request: &Request) -> Reply<Self> {
        let url = request.inner().url();
        let json = percent_decode_str(url.strip_prefix(BASE_URL).unwrap_or_default()).collect::<Vec<u8>>();
        serde_json::from_slice(&json)
            .map_err(|_| Refusal::new(503, "unavailable", "try again: a deploy is in progress"))
    }

    pub async fn send(&self, env: &Env, binding: &str, name: &str, body: &[u8]) -> worker::Result<Response> {
        let mut init = RequestInit::new();
        if matches!(self, Self::Watch { .. }) {
            init.with_headers(Headers::from_iter([("upgrade", "websocket")]));
        } else if !body.is_empty() {
            init.with_method(Method::Post).with_body(Some(js_sys::Uint8Array::from(body).into()));
        }
        let url =
            format!("{BASE_URL}{}", utf8_percent_encode(&serde_json::to_string(self)?, NON_ALPHANUMERIC));
        env.durable_object(binding)?
            .get_by_name(name)?
            .fetch_with_request(Request::new_with_init(&url, &init)?)
            .await
    }
}
