//! The Durable Objects: thin shells over the core.

mod alarm;
mod bodies;
mod host;
mod operations;
mod sockets;

use std::cell::{Cell, OnceCell};
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use everturn::{Config, Conversation, Host, Wake};
use everturn_durable_object::DurableStorage;
use futures::future::select;
use worker::{Env, Request, Response, State, WebSocket, WebSocketIncomingMessage};

use self::alarm::Alarm;
use self::host::ObjectHost;
use self::sockets::Sockets;
use crate::operation::Operation;
use crate::reply::{Refusal, Reply};
use crate::{Setup, config, platform};

/// One invocation has limits on time, CPU and subrequests, so long work passes from alarm to alarm.
const HANDLER_TIME: Duration = Duration::from_secs(30);

/// The object that holds one conversation.
pub struct ConversationObject {
    conversation: Rc<Conversation>,
    host: Rc<ObjectHost>,
    /// With a bad configuration a conversation can still be read and deleted.
    configured: Reply<()>,
}

impl ConversationObject {
    /// Reads no storage and sets no alarm.
    pub fn new(state: State, env: Env, setup: Setup) -> Self {
        let (config, configured) = match config::load(&env, setup) {
            Ok(config) => (config, Ok(())),
            Err(error) => (Config::default(), Err(bad_config(error))),
        };
        let (id, alarm) = (state.id().name().unwrap_or_default(), Rc::new(Alarm::new(&state)));
        let erased = Rc::clone(&alarm);
        let storage = everturn_durable_object::open_watched(state.storage(), move || erased.erased());
        let host = Rc::new(ObjectHost {
            env,
            alarm,
            sockets: Sockets::new(Rc::new(state)),
            may_run: Cell::new(false),
            conversation: OnceCell::new(),
            driving: Rc::default(),
        });
        let conversation = Rc::new(Conversation::open(id, storage, Rc::clone(&host) as Rc<dyn Host>, config));
        let _ = host.conversation.set(Rc::downgrade(&conversation));
        let configured = configured.and_then(|()| conversation.check_config().map_err(bad_config));
        host.may_run.set(configured.is_ok());
        Self { conversation, host, configured }
    }

    /// Applies an operation from the Worker.
    pub async fn fetch(&self, mut request: Request) -> worker::Result<Response> {
        let reply = async {
            let operation = Operation::of(&request)?;
            let body = if request.inner().body().is_some() { request.bytes().await? } else { Vec::new() };
            // Deleting must work on a conversation whose work cannot start.
            if operation != Operation::Delete {
                self.resume();
            }
            self.apply(operation, &body).await
        };
        reply.await.or_else(Refusal::into_response)
    }

    /// Runs what is due, and stays open while it does, which keeps the object alive.
    pub async fn alarm(&self) -> worker::Result<Response> {
        let stays_open = self.host.alarm.fired();
        self.resume();
        let is_cut_short = stays_open && {
            let (ended, limit) = (pin!(self.host.work_ended()), platform::sleep(HANDLER_TIME));
            matches!(select(ended, limit).await, futures::future::Either::Right(_))
        };
        let wake = if is_cut_short { Wake::Now } else { self.conversation.wake() };
        self.host.alarm.handler_returns(self.host.allowed(wake));
        Response::empty()
    }

    /// Handles a frame from a client.
    pub async fn message(&self, socket: &WebSocket, message: WebSocketIncomingMessage) {
        if self.host.sockets.is_client(socket) {
            self.resume();
            let bytes = match message {
                WebSocketIncomingMessage::String(text) => text.into_bytes(),
                WebSocketIncomingMessage::Binary(bytes) => bytes,
            };
            self.apply_frame(socket, &bytes).await;
        }
    }

    /// Forgets a socket. Work goes on.
    pub fn disconnect(&self, socket: &WebSocket) {
        self.host.sockets.close(socket);
    }

    /// Any event may be the first after a crash, and may come before the alarm does.
    fn resume(&self) {
        if self.conversation.wake() == Wake::Now && self.host.may_run.get() {
            self.host.wake(Wake::Now);
        }
    }
}

fn bad_config(error: everturn::Error) -> Refusal {
    Refusal::new(500, "bad_config", format!("the configuration is wrong: {error}"))
}

/// The object that holds one daily budget.
pub struct SharedObject(DurableStorage);

impl SharedObject {
    /// Reads no storage.
    pub fn new(state: &State) -> Self {
        Self(everturn_durable_object::open(state.storage()))
    }

    /// Takes a conversation's report.
    pub async fn fetch(&self, mut request: Request) -> worker::Result<Response> {
        Response::from_bytes(everturn::serve_budget(&self.0, &request.bytes().await?).await)
    }
}
