//! The core's [`Host`], on a Durable Object.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use everturn::http::Http;
use everturn::{Conversation, Error, Event, Host, LogLevel, Peer, Result, Wake};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};
use worker::Env;
use worker::wasm_bindgen_futures::spawn_local;
use worker::web_sys::console;

use super::alarm::Alarm;
use super::listing::Listing;
use super::pacing::Pacer;
use super::sockets::Sockets;
use crate::access::Caller;
use crate::operation::Operation;
use crate::shared::{Message, budget_object};
use crate::{platform, stub};

/// How often an object with work to do looks whether a deploy has mended its configuration.
const BAD_CONFIG_RETRY_MS: u64 = 60_000;

pub struct ObjectHost {
    pub env: Env,
    pub alarm: Rc<Alarm>,
    pub sockets: Rc<Sockets>,
    pub pacer: Rc<Pacer>,
    pub listing: Listing,
    /// With a bad configuration, running would only use up retries and fail runs.
    pub may_run: Cell<bool>,
    pub has_driven: Cell<bool>,
    /// Weak, because the conversation holds its host.
    pub conversation: OnceCell<Weak<Conversation>>,
    pub driving: Rc<RefCell<Option<Shared<LocalBoxFuture<'static, ()>>>>>,
}

impl ObjectHost {
    pub fn pacer(host: Weak<Self>) -> Rc<Pacer> {
        Pacer::new(move |event| {
            let Some(host) = host.upgrade() else { return };
            host.sockets.broadcast(event, |id| host.conversation()?.submission(id).ok());
        })
    }

    fn conversation(&self) -> Option<Rc<Conversation>> {
        self.conversation.get()?.upgrade()
    }

    pub fn allowed(&self, wake: Wake) -> Wake {
        if wake == Wake::Now && !self.may_run.get() {
            Wake::At(platform::now() + BAD_CONFIG_RETRY_MS)
        } else {
            wake
        }
    }

    /// Work belongs to no request, so a client that leaves changes nothing.
    pub fn start_driving(&self) {
        let Some(conversation) = self.conversation().filter(|_| self.driving.borrow().is_none()) else {
            return;
        };
        let (slot, alarm) = (Rc::clone(&self.driving), Rc::clone(&self.alarm));
        self.has_driven.set(true);
        let driving = async move {
            loop {
                super::panic::drive(&conversation, &alarm.storage).await;
                if conversation.wake() != Wake::Now {
                    break;
                }
            }
            slot.take();
        };
        let driving = driving.boxed_local().shared();
        self.driving.replace(Some(driving.clone()));
        spawn_local(driving);
    }

    pub async fn work_ended(&self) {
        loop {
            let Some(driving) = self.driving.borrow().clone() else { return };
            driving.await;
        }
    }
}

impl Host for ObjectHost {
    fn now(&self) -> u64 {
        platform::now()
    }

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()> {
        platform::sleep(duration)
    }

    fn random(&self) -> u64 {
        platform::random()
    }

    fn http(&self) -> Rc<dyn Http> {
        Rc::new(platform::Fetch)
    }

    fn call(&self, peer: Peer<'_>, message: Vec<u8>) -> LocalBoxFuture<'static, Result<Vec<u8>>> {
        let env = self.env.clone();
        let (is_budget, name) = match peer {
            Peer::Conversation(id) => (false, id.to_owned()),
            Peer::Budget(name) => (true, budget_object(name)),
        };
        async move {
            let response = if is_budget {
                Message::Report.send(&env, &name, &message).await?
            } else {
                Operation::Peer.send(&env, &Caller::Owner, &name, &message).await.map_err(Error::failed)?
            };
            stub::read(response).await.map_err(Error::failed)
        }
        .boxed_local()
    }

    fn wake(&self, wake: Wake) {
        let wake = self.allowed(wake);
        self.alarm.follow(wake);
        if wake == Wake::Now {
            self.start_driving();
        }
    }

    /// As JSON text, whose fields Workers Logs indexes. An object would cost more, and print on many lines.
    fn log(&self, level: LogLevel, line: &str) {
        let write = match level {
            LogLevel::Error => console::error_1,
            LogLevel::Warn => console::warn_1,
            _ => console::log_1,
        };
        write(&line.into());
    }

    fn emit(&self, event: &Event<'_>) {
        if self.listing.note(event) {
            self.alarm.follow(Wake::Now);
        }
        self.pacer.offer(event);
    }
}
