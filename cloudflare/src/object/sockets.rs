//! The object's hibernating sockets, and what each is sent.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;

use everturn::{Event, Progress, Snapshot, Submission};
use serde::Serialize;
use wasm_bindgen::prelude::*;
use worker::{Response, ResponseBuilder, State, WebSocket, WebSocketPair};

use crate::operation::Watcher;
use crate::reply::{Refusal, Reply};

/// Open sockets, event streams and waits of one conversation.
const MOST_SOCKETS: usize = 4096;
const NORMAL_CLOSURE: u16 = 1000;

// Takes a JavaScript string, so that a frame is converted once however many get it.
#[wasm_bindgen]
extern "C" {
    type Outlet;
    #[wasm_bindgen(method, catch)]
    fn send(this: &Outlet, frame: &JsValue) -> Result<(), JsValue>;
}

pub struct Sockets {
    state: Rc<State>,
    /// Read from the runtime at first use, since they outlive hibernation.
    open: RefCell<Option<Vec<(WebSocket, Watcher)>>>,
}

impl Sockets {
    pub fn new(state: Rc<State>) -> Self {
        Self { state, open: RefCell::new(None) }
    }

    fn open(&self) -> RefMut<'_, Vec<(WebSocket, Watcher)>> {
        RefMut::map(self.open.borrow_mut(), |open| {
            open.get_or_insert_with(|| {
                let with_watcher = |socket: WebSocket| Some((socket.deserialize_attachment().ok()??, socket));
                self.state
                    .get_websockets()
                    .into_iter()
                    .filter_map(with_watcher)
                    .map(|(watcher, socket)| (socket, watcher))
                    .collect()
            })
        })
    }

    pub fn accept(
        &self,
        watcher: Watcher,
        snapshot: Option<&Snapshot>,
        subprotocol: Option<&str>,
    ) -> Reply<Response> {
        if self.open().len() >= MOST_SOCKETS {
            return Err(Refusal::new(
                429,
                "too_many_sockets",
                format!("a conversation takes at most {MOST_SOCKETS} watchers"),
            ));
        }
        let WebSocketPair { client, server } = WebSocketPair::new()?;
        self.state.as_raw().accept_websocket(server.as_ref()).map_err(worker::Error::from)?;
        server.serialize_attachment(&watcher)?;
        if let Some(snapshot) = snapshot {
            let json = serde_json::to_string(snapshot).map_err(everturn::Error::from)?;
            let is_stream = watcher == Watcher::EventStream;
            server.send_with_str(if is_stream {
                server_sent(&json, Some(snapshot.view.last_seq))
            } else {
                json
            })?;
        }
        self.open().push((server, watcher));
        let response = ResponseBuilder::new().with_status(101).with_websocket(client);
        Ok(match subprotocol {
            Some(subprotocol) => response.with_header("sec-websocket-protocol", subprotocol)?.empty(),
            None => response.empty(),
        })
    }

    pub fn is_client(&self, socket: &WebSocket) -> bool {
        matches!(socket.deserialize_attachment(), Ok(Some(Watcher::Client)))
    }

    pub fn close(&self, socket: &WebSocket) {
        self.open().retain(|(other, _)| other != socket);
        let _ = socket.close(Some(NORMAL_CLOSURE), None::<&str>);
    }

    /// `look_up` finds a submission that someone waits for.
    pub fn broadcast(&self, event: &Event<'_>, look_up: impl Fn(&str) -> Option<Submission>) {
        let mut open = self.open();
        if open.is_empty() {
            return;
        }
        let json = std::cell::LazyCell::new(|| serde_json::to_string(event).unwrap_or_default());
        let for_clients = std::cell::LazyCell::new(|| JsValue::from_str(&json));
        let seq = if let Event::Entry { entry } = event { Some(entry.seq) } else { None };
        let for_streams = std::cell::LazyCell::new(|| JsValue::from_str(&server_sent(&json, seq)));
        open.retain(|(socket, watcher)| {
            let outlet = socket.as_ref().unchecked_ref::<Outlet>();
            let stays = match (watcher, event) {
                (Watcher::Client, _) => outlet.send(&for_clients).is_ok(),
                (Watcher::EventStream, _) => outlet.send(&for_streams).is_ok(),
                (Watcher::Submission(id), Event::Settled { submission }) if submission.id == *id => {
                    !send(socket, submission)
                }
                (Watcher::Submission(id), Event::Status { approvals: [_, ..], .. }) => !look_up(id)
                    .is_some_and(|submission| {
                        submission.status == Progress::Waiting && send(socket, &submission)
                    }),
                (Watcher::Submission(_), _) => true,
            };
            let stays = stays && !matches!(event, Event::Deleted);
            if !stays {
                let _ = socket.close(Some(NORMAL_CLOSURE), None::<&str>);
            }
            stays
        });
    }
}

/// Returns whether the socket took it.
pub fn send(socket: &WebSocket, frame: &impl Serialize) -> bool {
    socket.send(frame).is_ok()
}

/// The id is what an `EventSource` sends back when it reconnects.
fn server_sent(json: &str, seq: Option<u64>) -> String {
    match seq {
        Some(seq) => format!("id: {seq}\ndata: {json}\n\n"),
        None => format!("data: {json}\n\n"),
    }
}
