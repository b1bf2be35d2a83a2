//! When to try again, and when to give up.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use everturn::{Cx, Error, ErrorCode};
use serde::{Deserialize, Serialize};

use crate::Fault;

/// Crashes that a task outlasts. They are rarely its own.
pub const RESTART_LIMIT: u32 = 100;
/// Long enough for an outage to end, or for someone to replace a token.
const PATIENCE_MS: u64 = 24 * 3600 * 1000;
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const LONGEST_SPREAD: Duration = Duration::from_secs(30);

#[derive(Default, Serialize, Deserialize)]
pub struct Retry {
    pub failures: u32,
    since: Option<u64>,
}

impl Retry {
    /// How long to wait, or why to give up.
    pub fn after(&mut self, cx: &Cx, fault: Fault) -> Result<Duration, String> {
        self.failures = self.failures.saturating_add(1);
        let growing = Duration::from_millis(500 << self.failures.min(16));
        let (wait, why) = match fault {
            Fault::Refused(why) => return Err(why),
            Fault::Limited(wait) => (wait, "the rate limit never let it through".to_owned()),
            Fault::Unsure(why) => (growing.min(LONGEST_BACKOFF), why),
        };
        if cx.now().saturating_sub(*self.since.get_or_insert(cx.now())) > PATIENCE_MS {
            return Err(why);
        }
        // Threads share a rate limit, and must not all come back at once.
        let mut hasher = DefaultHasher::new();
        (cx.task_id(), self.failures).hash(&mut hasher);
        Ok(wait.saturating_add(growing.min(LONGEST_SPREAD) / 1000 * (hasher.finish() % 1000) as u32))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        if error.is_transient() || matches!(error.code, ErrorCode::QueueFull | ErrorCode::Busy) {
            Self::Unsure(error.message)
        } else {
            Self::Refused(error.message)
        }
    }
}
