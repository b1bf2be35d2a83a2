//! What hooks and virtual models are given, and what they answer.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Entry;
use crate::model::{ModelError, Thinking};

/// A model request, before it is put into a provider's format. Whatever a hook leaves here is repaired.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outgoing {
    /// What the model sees, `system` entries included.
    pub entries: Vec<Rc<Entry>>,
    /// How hard it thinks.
    pub thinking: Option<Thinking>,
}

/// A hook's answer to a tool call.
#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    /// No objection.
    Allow,
    /// Run it with these arguments instead.
    Rewrite(Map<String, Value>),
    /// Run it only if a person approves.
    Ask,
    /// Do not run it, and tell the model this.
    Deny(String),
}

/// What a virtual model knows when it picks a real one.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Routing {
    /// How many responses this run has had. `None` for a side request, such as a summary.
    pub turn: Option<u32>,
    /// What the model will see.
    pub entries: Vec<Rc<Entry>>,
    /// The failed attempts at this request, oldest first.
    pub failures: Vec<Failure>,
}

/// A failed attempt at a request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The real model.
    pub model: String,
    /// What it said.
    pub error: ModelError,
    /// When, in milliseconds since 1970.
    pub at: u64,
}
