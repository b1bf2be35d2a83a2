//! The conversation's Durable Object: a thin shell over the core.

mod alarm;
mod bodies;
mod changes;
mod files;
mod host;
mod listing;
mod machine;
mod operations;
mod pacing;
mod panic;
mod sockets;
mod unsent;
mod upkeep;
mod users;
mod write;

use std::cell::{Cell, OnceCell};
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use everturn::{Conversation, Host, Wake};
use futures::FutureExt;
use futures::future::{join, select};
use futures::lock::Mutex;
use wasm_bindgen::JsValue;
use worker::{Env, Request, Response, State, WebSocket};

use self::alarm::Alarm;
use self::host::ObjectHost;
use self::listing::Listing;
use self::sockets::{Sockets, Subscriber};
use crate::access::Caller;
use crate::config::HostConfig;
use crate::input::{self, Received};
use crate::operation::{Operation, Watcher};
use crate::reply::{Refusal, Reply};
use crate::{Setup, backlog, config, memory, platform, stub};

/// One invocation has limits on time, CPU and subrequests, so long work passes from alarm to alarm.
const HANDLER_TIME: Duration = Duration::from_secs(30);
const LISTING_RETRY_MS: u64 = 30_000;

/// The object that holds one conversation.
pub struct ConversationObject {
    id: String,
    conversation: Rc<Conversation>,
    host: Rc<ObjectHost>,
    /// With a bad configuration a conversation can still be read and deleted.
    config: Reply<HostConfig>,
    /// Held while an end user's write is admitted, which is a call out, so that writes keep their order.
    admitting: Mutex<()>,
    /// When the id was last deleted, once that is known. 0 is never.
    deleted_at: Rc<Cell<Option<u64>>>,
    setup: Setup,
}

impl ConversationObject {
    /// Reads no storage and sets no alarm.
    pub fn new(state: State, env: Env, setup: Setup) -> Self {
        panic::install_hook();
        let (mut core_config, config) = match config::load(&env, setup) {
            Ok((core_config, config)) => (core_config, Ok(config)),
            Err(error) => (config::fallback(&env), Err(error)),
        };
        let (id, alarm) = (state.id().name().unwrap_or_default(), Rc::new(Alarm::new(&state)));
        let slack = config.as_ref().ok().and_then(|config| config.slack.as_ref());
        core_config.extensions.extend(slack.and_then(|bot| bot.extension(&id)));
        // Even with a bad configuration, deleting must remove the conversation's summary.
        let memory = config.as_ref().map(|config| config.memory.clone()).unwrap_or_default();
        core_config.extensions.insert(0, crate::projects::extension(memory, &id, &env));
        let erased = Rc::clone(&alarm);
        let storage = everturn_durable_object::open_watched(state.storage(), move || erased.erased());
        let sockets = Rc::new(Sockets::new(Rc::new(state)));
        core_config.extensions.push(everturn_attach::extension(sockets.clone()));
        let host = Rc::new_cyclic(|host| ObjectHost {
            env,
            alarm,
            sockets,
            pacer: ObjectHost::pacer(host.clone()),
            listing: Listing::default(),
            may_run: Cell::new(false),
            has_driven: Cell::new(false),
            conversation: OnceCell::new(),
            driving: Rc::default(),
        });
        let conversation =
            Rc::new(Conversation::open(&id, storage, Rc::clone(&host) as Rc<dyn Host>, core_config));
        let _ = host.conversation.set(Rc::downgrade(&conversation));
        let config = config
            .and_then(|config| config.check(&conversation).map(|()| config))
            .map_err(Refusal::bad_config);
        host.may_run.set(config.is_ok());
        Self { id, conversation, host, config, admitting: Mutex::default(), deleted_at: Rc::default(), setup }
    }

    /// Applies an operation from the Worker.
    pub async fn fetch(&self, request: Request) -> worker::Result<Response> {
        self.answer(request).await.or_else(Refusal::into_response)
    }

    async fn answer(&self, mut request: Request) -> Reply {
        let (operation, caller): (Operation, Caller) = stub::message(&request)?;
        // These must work on a conversation whose work cannot start, or crashes when it does.
        if !matches!(operation, Operation::Delete | Operation::Upkeep(_)) {
            self.resume();
        }
        let is_absent = || self.conversation.exists().is_ok_and(|exists| !exists);
        let looks_for_id = caller.grant().filter(|grant| grant.conversation.is_none() && is_absent());
        let reply = async {
            let body = stub::body(&mut request, operation.body_limit(&caller)).await?;
            let Received { bytes, permit: _permit } =
                if operation.takes_json() { body.checked_json()? } else { body };
            if let Some(grant) = caller.grant() {
                self.check_token_is_current(grant).boxed_local().await?;
            }
            self.apply_with_room(operation, &caller, bytes).await
        };
        let reply = reply.await;
        if let Some(grant) = looks_for_id.filter(|_| is_absent()) {
            self.count_miss(grant).boxed_local().await?;
        }
        reply
    }

    /// A large answer to a read is not kept while it waits for room, but is made again.
    async fn apply_with_room(&self, operation: Operation, caller: &Caller, mut body: Vec<u8>) -> Reply {
        let (room, only_reads) = (memory::budget().backlog(), operation.only_reads());
        loop {
            let body = if only_reads { body.clone() } else { std::mem::take(&mut body) };
            let response = self.apply(operation.clone(), caller, body).await?;
            match backlog::large_size(&response) {
                Some(size) if only_reads && !room.try_hold(size, platform::now()) => {
                    drop(response);
                    memory::hold(&room, size).await?;
                }
                _ => return backlog::paced(response),
            }
        }
    }

    /// Runs what is due, and stays open while it does, which keeps the object alive.
    pub async fn alarm(&self) -> worker::Result<Response> {
        let stays_open = self.host.alarm.fired();
        // The last instance may have ended with something still to report.
        if !self.host.has_driven.get()
            && self.host.may_run.get()
            && self.conversation.exists().unwrap_or(false)
        {
            self.host.start_driving();
        }
        self.resume();
        let work = async {
            if stays_open && self.conversation.wake() == Wake::Now {
                select(pin!(self.host.work_ended()), platform::sleep(HANDLER_TIME)).await;
            }
        };
        // A new instance cannot know what the last one left unsent.
        let listed =
            async { if !stays_open || self.host.listing.is_stale() { self.list().await } else { Ok(()) } };
        let (_, mut listed) = join(work, listed).await;
        if listed.is_ok() && self.host.listing.is_stale() {
            listed = self.list().await;
        }
        let wake = match (self.host.allowed(self.conversation.wake()), listed) {
            (Wake::Now, _) => Wake::Now,
            (Wake::At(at), Err(_)) => Wake::At(at.min(platform::now() + LISTING_RETRY_MS)),
            (Wake::Never, Err(_)) => Wake::At(platform::now() + LISTING_RETRY_MS),
            (_, Ok(())) if self.host.listing.is_stale() => Wake::Now,
            (wake, Ok(())) => wake,
        };
        self.host.alarm.handler_returns(wake);
        // The platform runs a handler that fails again.
        self.host.alarm.confirm().await.map_err(|refusal| refusal.to_string())?;
        Response::empty()
    }

    /// Handles a frame from a client.
    pub async fn message(&self, socket: &WebSocket, frame: JsValue) {
        let Some(Subscriber { watcher, caller, .. }) = self.host.sockets.sender(socket) else { return };
        self.resume();
        let bytes = input::frame_bytes(&frame);
        drop(frame);
        match watcher {
            Watcher::Client => self.apply_frame(socket, &caller, bytes).await,
            Watcher::Machine(process) => self.hear_machine(socket, &process, bytes).boxed_local().await,
            Watcher::EventStream | Watcher::Submission(_) => {}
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

    async fn list(&self) -> Reply<()> {
        self.host.listing.send(&self.id, &self.conversation, &self.host.env).await
    }
}
