use std::rc::Rc;
use std::str::FromStr;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use serde::Serialize;

use crate::http::Http;
use crate::{Error, Event, Result};

/// Everything outside that a conversation depends on, apart from its storage.
pub trait Host {
    /// Milliseconds since 1970.
    fn now(&self) -> u64;

    /// A timer. It is asked for only while work is running.
    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()>;

    /// Random bits, for ids and jitter.
    fn random(&self) -> u64;

    /// The client that tools are given.
    fn http(&self) -> Rc<dyn Http>;

    /// Hands `message` to the peer's [`Conversation::serve_peer`](crate::Conversation::serve_peer) or
    /// [`serve_budget`](crate::serve_budget), and returns the reply. Every message is safe to deliver twice.
    fn call(&self, peer: Peer<'_>, message: Vec<u8>) -> LocalBoxFuture<'static, Result<Vec<u8>>>;

    /// Says when [`Conversation::drive`](crate::Conversation::drive) must next be called. It follows every
    /// commit with no await in between, so a host can store its wake-up in the same batch.
    fn wake(&self, wake: Wake);

    /// Passes a change on to whoever is watching.
    fn emit(&self, event: &Event<'_>);

    /// Writes a line of the log, which is one JSON object, if [`Config::log_level`](crate::Config::log_level)
    /// asks for it.
    fn log(&self, _level: LogLevel, _line: &str) {}
}

/// Another object that a conversation talks to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Peer<'a> {
    /// The conversation with this id.
    Conversation(&'a str),
    /// The ledger of the daily budget with this name.
    Budget(&'a str),
}

/// When a conversation next has something to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wake {
    /// Work is running, or is ready to.
    Now,
    /// Nothing runs before this time, in milliseconds since 1970.
    At(u64),
    /// Nothing runs until someone calls.
    Never,
}

/// How much is logged. Each level includes those before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LogLevel {
    /// Nothing.
    #[default]
    Off,
    /// Runs that fail.
    Error,
    /// Model requests and tool calls that fail, and recoveries.
    Warn,
    /// Every run, model request and tool call.
    Info,
}

impl FromStr for LogLevel {
    type Err = Error;

    /// It also takes the names that other software gives `LOG_LEVEL`, in any case.
    fn from_str(name: &str) -> Result<Self, Error> {
        match &*name.to_ascii_lowercase() {
            "off" | "none" | "silent" => Ok(Self::Off),
            "error" | "fatal" => Ok(Self::Error),
            "warn" | "warning" => Ok(Self::Warn),
            "info" | "log" | "debug" | "trace" => Ok(Self::Info),
            _ => Err(Error::invalid(format!("expected off, error, warn or info, not {name:?}"))),
        }
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
