//! How the command ends: its exit codes, and Ctrl-C.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::SIGINT;
use signal_hook::flag;

use crate::refusal::Refusal;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Failed = 1,
    /// As for arguments that cannot be parsed.
    Usage = 2,
    /// Worth trying again.
    Unreachable = 3,
    Denied = 4,
    NotFound = 5,
    Unanswered = 6,
    /// For an approval, or for a pause to end.
    Waiting = 7,
    Interrupted = 130,
}

#[derive(Debug)]
struct Ending(Exit, String);

impl Exit {
    /// An error that ends the command with this code.
    pub fn because(self, message: impl Into<String>) -> anyhow::Error {
        Ending(self, message.into()).into()
    }

    pub fn of(error: &anyhow::Error) -> Self {
        match (error.downcast_ref(), error.downcast_ref::<Refusal>()) {
            (Some(Ending(exit, _)), _) => *exit,
            (_, Some(Refusal { status: 401 | 403, .. })) => Self::Denied,
            (_, Some(Refusal { status: 404 | 410, .. })) => Self::NotFound,
            (_, Some(Refusal { status: 503, code, .. })) if code != "not_configured" => Self::Unreachable,
            _ => Self::Failed,
        }
    }

    /// For an error that has no code of the Worker's.
    pub fn name(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Usage => "invalid",
            Self::Unreachable => "unreachable",
            Self::Denied => "unauthorized",
            Self::NotFound => "not_found",
            Self::Unanswered => "unanswered",
            Self::Waiting => "waiting",
            Self::Interrupted => "interrupted",
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for Ending {}

/// Ctrl-C, for a command that has something to stop before it ends. A second one ends it at once.
pub struct Interruption(Arc<AtomicBool>);

impl Interruption {
    pub const CHECK_EVERY: Duration = Duration::from_millis(50);

    pub fn watch() -> anyhow::Result<Self> {
        let has_come = Arc::new(AtomicBool::new(false));
        flag::register_conditional_shutdown(SIGINT, Exit::Interrupted as i32, Arc::clone(&has_come))?;
        flag::register(SIGINT, Arc::clone(&has_come))?;
        Ok(Self(has_come))
    }

    pub fn has_come(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    /// While `wait` blocks, the first Ctrl-C ends the command.
    pub fn at_once<T>(&self, wait: impl FnOnce() -> T) -> T {
        let before = self.0.swap(true, Ordering::SeqCst);
        let value = wait();
        self.0.store(before, Ordering::SeqCst);
        value
    }
}
