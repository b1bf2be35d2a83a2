use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Usage;
use crate::Block;

/// Something a model's stream said.
#[derive(Debug, Clone, PartialEq)]
pub enum ModelEvent {
    /// More of the answer, to show at once.
    Text(String),
    /// More reasoning, to show at once.
    Thinking(String),
    /// The model wrote this many more bytes that are not shown, such as tool arguments. They count if the stream is cut.
    Arguments(usize),
    /// The token counts so far, replacing earlier ones. The harness fills in the cost.
    Usage(Usage),
    /// What the host says this request cost, in US dollars.
    Cost(f64),
    /// The response is complete.
    Done(Reply),
}

/// A complete response.
#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    /// Everything the model wrote, in order. Call ids may be empty or repeat.
    pub content: Vec<Block>,
    /// Why it stopped.
    pub stop: Stop,
}

/// Why a model stopped writing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// It had finished, with or without tool calls.
    End,
    /// It ran out of output tokens or of context.
    Length,
    /// It declined, or a content filter cut it off.
    Refusal,
}

/// A failed request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelError {
    /// What the harness should do about it.
    pub fault: Fault,
    /// The provider's own words, with the HTTP status if there was one.
    pub message: String,
    /// How long the provider asked us to wait.
    pub retry_after: Option<Duration>,
}

impl ModelError {
    /// An error with no stated delay.
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into(), retry_after: None }
    }
}

/// The kinds of [`ModelError`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// A rate limit, an overload or a broken connection. The request is sent again.
    Transient,
    /// The input does not fit the model. The context is compacted and the request sent once more.
    Overflow,
    /// Replayed reasoning was refused. The request is sent once more without it.
    Reasoning,
    /// The request's content was refused. If it has images, it is sent once more without them.
    Rejected,
    /// The host refused an optional field, which the provider leaves out from now on. It is sent again at once.
    Unsupported,
    /// A bad key, no credit or no such model. Sending it again cannot help.
    Denied,
}
