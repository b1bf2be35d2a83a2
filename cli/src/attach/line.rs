//! A connection that is dialled again for as long as it takes.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{Attached, Stop};
use crate::exit::Exit;
use crate::refusal::Refusal;
use crate::server::Socket;

/// How long a thread may take to see that it should stop.
pub const TICK: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Line(Socket);

impl Line {
    pub fn send(&mut self, message: &impl Serialize) -> Result<()> {
        self.0.send(&serde_json::to_string(message)?)
    }

    pub fn receive<T: DeserializeOwned>(&mut self, patience: Duration) -> Result<Option<T>> {
        let message = self.0.receive(patience)?.map(|text| serde_json::from_str(&text));
        message.transpose().context("this command and the Worker are of different versions")
    }
}

/// Gives `talk` one connection after another, until it returns or fails for a reason that will not pass.
///
/// Not reaching the Worker the very first time is such a reason, as the address is then likely to be wrong.
pub fn keep(
    attached: &Attached,
    path: &str,
    stop: &Stop,
    mut talk: impl FnMut(Line) -> Result<()>,
) -> Result<()> {
    let mut socket = crate::server::persistently(|| attached.server.socket(path));
    if socket.is_err() {
        return socket.map(drop);
    }
    let mut pause = TICK;
    loop {
        let (since, was_open) = (Instant::now(), socket.is_ok());
        let Err(error) = socket.map(Line).and_then(&mut talk) else { return Ok(()) };
        // A bad configuration lasts only until the next deploy.
        let may_pass = error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.status >= 429);
        if Exit::of(&error) != Exit::Unreachable && !may_pass {
            return Err(error);
        }
        if was_open {
            let message = format!("{error:#}");
            attached.tell(
                "disconnected",
                json!({ "message": message }),
                &format!("Connecting again: {message}"),
            );
        }
        pause =
            if was_open && since.elapsed() > LONGEST_PAUSE { TICK } else { LONGEST_PAUSE.min(pause * 3 / 2) };
        if !wait(pause, stop) {
            return Ok(());
        }
        socket = attached.server.socket(path);
    }
}

/// Returns `false` if it was stopped.
pub fn wait(pause: Duration, stop: &Stop) -> bool {
    let since = Instant::now();
    while !stop.is_asked() && since.elapsed() < pause {
        thread::sleep(TICK.min(pause.saturating_sub(since.elapsed())));
    }
    !stop.is_asked()
}
