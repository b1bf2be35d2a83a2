//! The object's hibernating sockets, and what each is sent.

use std::cell::{LazyCell, OnceCell, RefCell, RefMut};
use std::rc::Rc;

use everturn::{Event, Progress, Submission};
use js_sys::JsString;
use serde::{Deserialize, Serialize};
use wasm_bindgen::JsValue;
use worker::{Response, ResponseBuilder, State, WebSocket};

use super::unsent::Unsent;
use crate::access::{Caller, redacted_event};
use crate::operation::{DISPLACED, MOST_WAITS, Watcher};
use crate::platform;
use crate::reply::{Refusal, Reply};

/// Open sockets and event streams of one conversation.
const MOST_WATCHERS: usize = 4096;
const TOKEN_EXPIRED: u16 = 4401;
/// Who is at the other end. It is stored with the socket, and so survives hibernation.
#[derive(Serialize, Deserialize)]
pub struct Subscriber {
    pub watcher: Watcher,
    pub caller: Caller,
    pub since: u64,
}

impl Subscriber {
    fn of(socket: &WebSocket) -> Option<Self> {
        serde_json::from_str(&socket.deserialize_attachment::<String>().ok()??).ok()
    }
}

pub struct Sockets {
    state: Rc<State>,
    /// Read from the runtime at first use, since they outlive hibernation.
    open: RefCell<Option<Vec<(WebSocket, Subscriber)>>>,
    /// Made at first use, since many objects never have a socket.
    unsent: LazyCell<Rc<Unsent>>,
}

impl Sockets {
    pub fn new(state: Rc<State>) -> Self {
        Self { state, open: RefCell::new(None), unsent: LazyCell::new(Unsent::new) }
    }

    fn open(&self) -> RefMut<'_, Vec<(WebSocket, Subscriber)>> {
        let subscribed = |socket| Subscriber::of(&socket).map(|subscriber| (socket, subscriber));
        // One that was closed is listed until its peer has answered, which a stuck one never does.
        let is_open = |socket: &WebSocket| socket.as_ref().ready_state() == worker::web_sys::WebSocket::OPEN;
        let all = || self.state.get_websockets().into_iter().filter(is_open).filter_map(subscribed).collect();
        RefMut::map(self.open.borrow_mut(), |open| open.get_or_insert_with(all))
    }

    pub fn accept(
        &self,
        subscriber: Subscriber,
        snapshot: Option<&Encoded>,
        subprotocol: Option<&str>,
    ) -> Reply<Response> {
        self.make_room(&subscriber.watcher)?;
        // An earlier connection of the same process is dead, though nothing may have said so.
        if let Watcher::Machine(process) = &subscriber.watcher {
            self.of_machine(process).inspect(|earlier| self.close(earlier));
        }
        let (client, server) = platform::accept_socket(&self.state)?;
        server.serialize_attachment(serde_json::to_string(&subscriber).map_err(everturn::Error::from)?)?;
        if matches!(subscriber.watcher, Watcher::Client | Watcher::Machine(_)) {
            platform::answer_pings(&self.state)?;
        }
        if let Some(snapshot) = snapshot {
            self.unsent.send_regardless(&server, snapshot.for_watcher(&subscriber.watcher), snapshot.size);
        }
        self.open().push((server, subscriber));
        let response = ResponseBuilder::new().with_status(101).with_websocket(client);
        Ok(match subprotocol {
            Some(subprotocol) => response.with_header("sec-websocket-protocol", subprotocol)?.empty(),
            None => response.empty(),
        })
    }

    /// Nothing tells that a wait's client has hung up. So waits are counted apart, and the oldest makes way.
    fn make_room(&self, watcher: &Watcher) -> Reply<()> {
        let mut open = self.open();
        let is_wait = |watcher: &Watcher| matches!(watcher, Watcher::Submission(_));
        let waits = open.iter().enumerate().filter(|(_, (_, other))| is_wait(&other.watcher));
        let count = waits.clone().count();
        if !is_wait(watcher) && open.len() - count >= MOST_WATCHERS {
            let message = format!("a conversation takes at most {MOST_WATCHERS} watchers");
            return Err(Refusal::new(429, "too_many_sockets", message));
        }
        if is_wait(watcher)
            && count >= MOST_WAITS
            && let Some((oldest, _)) = waits.min_by_key(|(_, (_, other))| other.since)
        {
            let (socket, _) = open.remove(oldest);
            self.unsent.send(&socket, &DISPLACED.into(), DISPLACED.len());
            platform::close_socket(&socket);
        }
        Ok(())
    }

    /// Who sent a frame, if they may still be listened to.
    pub fn sender(&self, socket: &WebSocket) -> Option<Subscriber> {
        Subscriber::of(socket)
            .filter(|it| !self.close_if_expired(socket, &it.watcher, &it.caller, platform::now))
    }

    pub fn of_machine(&self, process: &str) -> Option<WebSocket> {
        let is_wanted = |watcher: &Watcher| matches!(watcher, Watcher::Machine(other) if other == process);
        self.open().iter().find(|(_, it)| is_wanted(&it.watcher)).map(|(socket, _)| socket.clone())
    }

    pub fn close(&self, socket: &WebSocket) {
        self.open().retain(|(other, _)| other != socket);
        platform::close_socket(socket);
    }

    /// `look_up` finds a submission that someone waits for.
    pub fn broadcast(&self, event: &Event<'_>, look_up: impl Fn(&str) -> Option<Submission>) {
        let mut open = self.open();
        if open.is_empty() {
            return;
        }
        let seq = if let Event::Entry { entry } = event { Some(entry.seq) } else { None };
        let whole = LazyCell::new(|| Encoded::of(event, seq));
        let redacted = LazyCell::new(|| redacted_event(event).map(|json| Encoded::new(&json, seq)));
        self.unsent.measure();
        let now = LazyCell::new(platform::now);
        open.retain(|(socket, Subscriber { watcher, caller, .. })| {
            if self.close_if_expired(socket, watcher, caller, || *now) {
                return false;
            }
            let stays = match (watcher, event) {
                (Watcher::Client | Watcher::EventStream, _) => {
                    let encoded = caller.grant().and_then(|_| redacted.as_ref()).unwrap_or_else(|| &whole);
                    self.unsent.send(socket, encoded.for_watcher(watcher), encoded.size)
                }
                (Watcher::Submission(id), Event::Settled { submission }) if submission.id == *id => {
                    !self.send(socket, submission)
                }
                (Watcher::Submission(id), Event::ApprovalRequested { .. }) => {
                    !look_up(id).is_some_and(|submission| {
                        submission.status == Progress::Waiting && self.send(socket, &submission)
                    })
                }
                (Watcher::Submission(_) | Watcher::Machine(_), _) => true,
            };
            let stays = stays && !matches!(event, Event::Deleted);
            if !stays {
                platform::close_socket(socket);
            }
            stays
        });
    }

    /// Returns whether the socket took it.
    pub fn send(&self, socket: &WebSocket, frame: &impl Serialize) -> bool {
        let Encoded { json, size, .. } = Encoded::of(frame, None);
        self.unsent.send(socket, &json, size)
    }

    /// Checked when there is something to send or to do, so that no timer keeps the object awake.
    fn close_if_expired(
        &self,
        socket: &WebSocket,
        watcher: &Watcher,
        caller: &Caller,
        now: impl FnOnce() -> u64,
    ) -> bool {
        let has_expired = caller.grant().is_some() && caller.has_expired(now());
        if has_expired {
            // A socket's close can be slow to complete, so a client is told first.
            if *watcher == Watcher::Client {
                self.send(socket, &serde_json::json!({ "type": "error", "error": Refusal::token_expired() }));
            }
            let _ = socket.close(Some(TOKEN_EXPIRED), Some("the token has expired"));
        }
        has_expired
    }
}

/// One frame, outside wasm memory, and converted at most once for each kind of watcher.
pub struct Encoded {
    json: JsString,
    pub size: usize,
    seq: Option<u64>,
    server_sent: OnceCell<JsString>,
}

impl Encoded {
    pub fn of(frame: &impl Serialize, seq: Option<u64>) -> Self {
        let json = everturn::encode_json(frame).ok().and_then(|json| String::from_utf8(json).ok());
        Self::new(&json.unwrap_or_default(), seq)
    }

    fn new(json: &str, seq: Option<u64>) -> Self {
        Self { json: json.into(), size: json.len(), seq, server_sent: OnceCell::new() }
    }

    fn for_watcher(&self, watcher: &Watcher) -> &JsValue {
        // The id is what an `EventSource` sends back when it reconnects.
        let server_sent = || {
            let lead = self.seq.map_or_else(|| "data: ".to_owned(), |seq| format!("id: {seq}\ndata: "));
            JsString::from(lead).concat(&self.json).concat(&"\n\n".into())
        };
        match watcher {
            Watcher::EventStream => self.server_sent.get_or_init(server_sent),
            _ => &self.json,
        }
    }
}
