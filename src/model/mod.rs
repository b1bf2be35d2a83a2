//! The contract between the harness and a model provider.
//!
//! The harness owns history repair, retries, deadlines and accounting. A provider turns one
//! [`ModelRequest`] into one HTTP exchange, and reports what came back.

mod job;
mod request;
mod response;
mod usage;

use futures::stream::LocalBoxStream;
pub use job::{Classification, Job, Query};
pub use request::{Message, ModelRequest, Prompt, Section, Thinking, ToolResult, ToolSpec};
pub use response::{Fault, ModelError, ModelEvent, Reply, Stop};
pub use usage::{Price, PriceTier, Usage};

/// A source of models, such as one vendor's API.
pub trait Provider {
    /// What is known of a model. One that is not known gets [`ModelInfo::default`], and still works.
    fn model(&self, id: &str) -> ModelInfo;

    /// Sends one request, with no retry. Dropping the stream closes the connection.
    fn stream(&self, request: &ModelRequest<'_>) -> ModelStream;

    /// Sends one [`Job`], as [`stream`](Self::stream) sends a request.
    fn perform(&self, model: &str, job: &Job) -> ModelStream {
        let _ = model;
        job.unsupported()
    }
}

/// A model's response: one item for each piece that arrives, even a keep-alive with no event in it, so
/// that the harness can tell a slow stream from a stalled one.
///
/// A request that fails before any item is counted as free.
///
/// It ends after [`ModelEvent::Done`] or an error. Ending before either counts as a passing fault.
pub type ModelStream = LocalBoxStream<'static, Result<Vec<ModelEvent>, ModelError>>;

/// A model's limits and price.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ModelInfo {
    /// The most tokens of input and output together.
    pub context_window: Option<u64>,
    /// The most tokens in one response.
    pub max_output_tokens: Option<u64>,
    /// Its price, if that is known beforehand.
    pub price: Option<Price>,
    /// The host states the cost of each response.
    pub reports_cost: bool,
    /// The model is known to take no images.
    pub text_only: bool,
    /// How long the provider caches a prompt, if a [warming request](ModelRequest::warm_only) renews that.
    pub cache_lifetime: Option<std::time::Duration>,
}
