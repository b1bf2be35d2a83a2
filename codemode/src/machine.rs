//! A script in memory: its instance, and what follows from the turns that it has taken.

use everturn::prelude::*;
use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::journal::{Opening, Turn};
use crate::prelude::PRELUDE;
use crate::report::End;
use crate::{Engine, Instance};

/// Every result is stored, and is read again when the script is brought back.
const MOST_INPUT_BYTES: usize = 64 * 1024 * 1024;
/// The prelude stops sooner, unless the script has tampered with it.
const MOST_LOG_BYTES: usize = 32 * 1024;

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Message<'a> {
    Start {
        code: &'a str,
        tools: &'a [String],
    },
    Settle {
        id: u32,
        value: Option<&'a Value>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a String>,
    },
    Take(usize),
}

/// What a script did in one turn.
#[derive(Deserialize)]
pub struct Yield {
    pub requests: Vec<(u32, String)>,
    log: String,
    pub end: Option<End>,
}

pub struct Machine {
    instance: Box<dyn Instance>,
    pub opening: Opening,
    /// See [`Turn::trace`]. `None` before the first turn.
    pub trace: Option<u64>,
    pub log: String,
    input_bytes: usize,
}

impl Machine {
    pub async fn start(cx: &Cx, engine: &dyn Engine, opening: Opening) -> Result<Self> {
        let seed = xxh3_64(cx.idempotency_key().as_bytes()) as u32;
        let instance = engine.start(PRELUDE, seed, opening.steps).await?;
        Ok(Self { instance, opening, trace: None, log: String::new(), input_bytes: 0 })
    }

    /// Takes a turn again. The script must do as it did.
    pub fn replay(&mut self, cx: &Cx, turn: &Turn) -> Result<()> {
        match self.take(cx, turn) {
            Err(error) if error.is_transient() => Err(error),
            Ok(_) if self.trace == Some(turn.trace) => Ok(()),
            _ => Err(Error::failed("it took another path when it was run again to resume it")),
        }
    }

    pub fn take(&mut self, cx: &Cx, turn: &Turn) -> Result<Yield> {
        if self.trace.is_none() {
            let Opening { code, tools, .. } = &self.opening;
            self.send(&serde_json::to_string(&Message::Start { code, tools })?, turn.at)?;
        }
        for call in &turn.ended {
            let (id, answer) = call.answer(cx)?;
            let message = Message::Settle { id, value: answer.as_ref().ok(), error: answer.as_ref().err() };
            self.send(&serde_json::to_string(&message)?, turn.at)?;
        }
        let reply = self.send(&serde_json::to_string(&Message::Take(turn.room))?, turn.at)?;

        let given = serde_json::to_vec(&(self.trace, turn.at, &turn.ended))?;
        self.trace = Some(xxh3_64_with_seed(reply.as_bytes(), xxh3_64(&given)));
        let done: Yield = serde_json::from_str(&reply)
            .map_err(|error| Error::failed(format!("its output cannot be read: {error}")))?;
        if done.requests.len() > turn.room || self.log.len() + done.log.len() > MOST_LOG_BYTES {
            return Err(Error::failed("it changed built-in functions that it is run with"));
        }
        self.log += &done.log;
        Ok(done)
    }

    pub fn bytes(&self) -> usize {
        self.instance.bytes()
    }

    pub fn steps_taken(&self) -> u32 {
        self.opening.steps.saturating_sub(self.instance.steps_left())
    }

    fn send(&mut self, message: &str, now: u64) -> Result<String> {
        self.input_bytes += message.len();
        if self.input_bytes > MOST_INPUT_BYTES {
            return Err(Error::failed(format!(
                "its calls returned more than {MOST_INPUT_BYTES} bytes in all"
            )));
        }
        self.instance.call(message, now)
    }
}
