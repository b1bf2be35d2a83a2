//! Slack's wire format: its signed requests and its Web API.
//!
//! Replies stream by editing one message. Slack's own streaming methods append, so a call whose response
//! is lost could neither be repeated nor skipped safely.

mod api;
mod blocks;
mod incoming;
mod signature;
mod words;

pub use api::Slack;
pub use incoming::{Incoming, read_event, read_interaction};
pub use signature::Signature;

/// Where Slack's Web API is.
pub const API_URL: &str = "https://slack.com/api";

/// Whether this looks like the id of a user or a channel, rather than a name.
pub fn is_id(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}
