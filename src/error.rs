use std::fmt;

use serde::{Deserialize, Serialize};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as a code for programs and a message for people.
///
/// `?` turns any standard error into one with the code [`ErrorCode::Failed`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    /// The cause.
    pub code: ErrorCode,
    /// One sentence that names what is wrong.
    pub message: String,
}

/// The causes of an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// The input is malformed.
    Invalid,
    /// The model's provider is not configured.
    UnknownModel,
    /// A spend cap was set on a model with no known price.
    UnpricedModel,
    /// The input is past a stated limit.
    TooLarge,
    /// There is no such conversation, submission, task or approval.
    NotFound,
    /// The conversation was deleted, and its id is held until its forks are gone.
    Gone,
    /// The request contradicts an earlier one.
    Conflict,
    /// A run is going, and the input asked not to wait for it.
    Busy,
    /// Too much is queued already.
    QueueFull,
    /// The conversation has spent its `max_cost_usd`.
    CostCap,
    /// A shared daily budget is spent.
    Budget,
    /// The run made `max_turns` model requests.
    TurnLimit,
    /// The provider refused the request or kept failing.
    ModelError,
    /// The context does not fit the model, even after compaction.
    ContextOverflow,
    /// The work was stopped.
    Aborted,
    /// The work was cut off too many times in a row.
    RestartLimit,
    /// Storage failed. Nothing of the commit was stored.
    Storage,
    /// Storage has no room left.
    StorageFull,
    /// Stored data is damaged, or was written by a newer release.
    Unreadable,
    /// A passing fault. A task that returns it is run again, up to its restart limit.
    Unavailable,
    /// Anything else.
    #[serde(other)]
    Failed,
}

impl Error {
    /// An error with the given code.
    pub fn new(code: ErrorCode, message: impl fmt::Display) -> Self {
        Self { code, message: message.to_string() }
    }

    /// An error with the code [`ErrorCode::Failed`].
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::Failed, message)
    }

    /// An error with the code [`ErrorCode::Invalid`].
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::Invalid, message)
    }

    /// Whether trying the same thing again may work.
    pub fn is_transient(&self) -> bool {
        matches!(self.code, ErrorCode::Storage | ErrorCode::StorageFull | ErrorCode::Unavailable)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::failed(error)
    }
}
