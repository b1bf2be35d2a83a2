//! Exit codes.

use std::fmt;

use crate::server::Refusal;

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
