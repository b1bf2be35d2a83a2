//! Fields that a request can do without, and which of them a host has refused.
//!
//! Whether one is accepted may depend on the account, so only the host can say. Its word is kept for the whole
//! thread, since a client lasts only while its conversation is awake. A restart asks again.

use std::cell::RefCell;
use std::collections::BTreeSet;

use everturn::model::{Fault, ModelError};
use xxhash_rust::xxh64::xxh64;

use crate::endpoint::Endpoint;

const MOST_REMEMBERED: usize = 1024;

const REFUSALS: [&str; 9] = [
    "unsupported",
    "not support",
    "unknown",
    "unrecognized",
    "unexpected",
    "extra",
    "not permitted",
    "not allowed",
    "must be verified",
];

thread_local! {
    static REFUSED: RefCell<BTreeSet<(u64, Field)>> = const { RefCell::new(BTreeSet::new()) };
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    ReasoningSummary,
    Include,
    CacheKey,
    StreamOptions,
}

impl Field {
    /// What errors call it.
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::ReasoningSummary => &["reasoning.summary", "reasoning summar"],
            Self::Include => {
                &["encrypted content is not supported", "reasoning.encrypted_content", "'include'"]
            }
            Self::CacheKey => &["prompt_cache_key"],
            Self::StreamOptions => &["stream_options", "include_usage"],
        }
    }
}

/// The optional fields of one request.
pub struct Optional {
    /// A hash of the address, the key and the model.
    account: u64,
    sent: RefCell<Vec<Field>>,
}

impl Optional {
    pub fn new(endpoint: &Endpoint, model: &str) -> Self {
        let parts = [&endpoint.base_url, endpoint.api_key.as_deref().unwrap_or_default(), model];
        Self {
            account: parts.iter().fold(0, |seed, part| xxh64(part.as_bytes(), seed)),
            sent: RefCell::default(),
        }
    }

    /// Whether to write a field. If so, it counts as sent.
    pub fn sends(&self, field: Field) -> bool {
        let is_welcome = REFUSED.with_borrow(|refused| !refused.contains(&(self.account, field)));
        self.sent.borrow_mut().extend(is_welcome.then_some(field));
        is_welcome
    }

    /// Remembers the fields that an error refuses, and then asks for the request to be sent again.
    pub fn learn(&self, mut error: ModelError) -> ModelError {
        let words = error.message.to_ascii_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        if !matches!(error.fault, Fault::Rejected | Fault::Reasoning) || !says(&REFUSALS) {
            return error;
        }
        for field in self.sent.borrow().iter().filter(|field| says(field.names())) {
            error.fault = Fault::Unsupported;
            REFUSED.with_borrow_mut(|refused| {
                if refused.len() >= MOST_REMEMBERED {
                    refused.clear();
                }
                refused.insert((self.account, *field));
            });
        }
        error
    }
}
