//! One job's thread, and what the conversation is told of it.

use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use everturn::CallResult;
use everturn_attach::protocol::{INTERRUPTED, News, Order, Work};
use serde_json::Value;

use super::line::TICK;
use super::transcript::Transcript;
use super::{Attached, Stop, lock};
use crate::output;

const SHORTEST_PATIENCE: Duration = Duration::from_millis(2);
const FIRST_OUTPUT_AFTER: Duration = Duration::from_secs(1);

/// What a job's thread is given.
#[derive(Default)]
pub struct Running {
    pub stop: Stop,
    pub transcript: Arc<Mutex<Transcript>>,
    result: OnceLock<CallResult>,
}

/// Dropping it stops the work.
pub struct Job {
    running: Arc<Running>,
    started: Instant,
    told: Instant,
    /// The open question: how much output the conversation has seen.
    asked: Option<u64>,
}

impl Job {
    pub fn start(attached: &Arc<Attached>, order: Order, meta: Value) -> Self {
        let running = Arc::<Running>::default();
        let (attached, own) = (Arc::clone(attached), Arc::clone(&running));
        let work = move || own.result.set(attached.hands.perform(order, meta, &own)).is_ok();
        if let Err(error) = thread::Builder::new().spawn(work) {
            let _ = running.result.set(CallResult::error(format!("The call was not run: {error}")));
        }
        Self { running, started: Instant::now(), told: Instant::now(), asked: None }
    }

    pub fn ask(&mut self, seen: u64) {
        self.asked = Some(seen);
    }

    /// How soon to look for an answer again.
    pub fn patience(&self) -> Option<Duration> {
        self.asked.map(|_| (self.started.elapsed() / 10).clamp(SHORTEST_PATIENCE, TICK))
    }

    pub fn answer(&mut self) -> Option<News> {
        let seen = self.asked?;
        // Each answer costs the Worker a few rows, so they grow rarer as the job grows older.
        let is_due = self.told.elapsed() >= FIRST_OUTPUT_AFTER.max(self.started.elapsed() / 10);
        let news = match self.running.result.get() {
            Some(result) => News::Done(result.clone()),
            None if is_due => lock(&self.running.transcript).since(seen)?,
            None => return None,
        };
        (self.asked, self.told) = (None, Instant::now());
        Some(news)
    }

    pub fn cut_short(self) -> CallResult {
        let so_far =
            || CallResult::error(format!("{}\n{INTERRUPTED}", lock(&self.running.transcript).text()));
        self.running.result.get().cloned().unwrap_or_else(so_far)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.running.stop.ask();
    }
}

/// One line, for the log.
pub fn summary(work: &Work) -> String {
    let text = match work {
        Work::File(call) => call.to_string(),
        Work::Command { command, .. } => format!("$ {command}"),
        Work::Mcp { server, tool, .. } => format!("{server}: {tool}"),
    };
    output::brief(&text, 200)
}
