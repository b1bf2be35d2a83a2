use serde::{Deserialize, Serialize};

use crate::json::is_default;
use crate::model::Thinking;
use crate::{Document, limits};

/// How a conversation runs. Whatever it leaves unset follows [`Config::defaults`](crate::Config::defaults).
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// `provider:model`, or the name of a virtual model.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// The start of the system prompt.
    #[serde(skip_serializing_if = "is_default")]
    pub instructions: Option<String>,
    /// How hard the model thinks.
    #[serde(skip_serializing_if = "is_default")]
    pub thinking: Option<Thinking>,
    /// The extensions in use. Unset everywhere, it is all that are installed.
    #[serde(skip_serializing_if = "is_default")]
    pub extensions: Option<Vec<String>>,
    /// Narrows the extensions' tools to these.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Option<Vec<String>>,
    /// The most model requests in one run, retries aside.
    #[serde(skip_serializing_if = "is_default")]
    pub max_turns: Option<u32>,
    /// The most that the conversation and its sub-agents may ever spend, in US dollars.
    #[serde(skip_serializing_if = "is_default")]
    pub max_cost_usd: Option<f64>,
    /// The shared daily budgets that it draws on.
    #[serde(skip_serializing_if = "is_default")]
    pub budgets: Option<Vec<String>>,
    /// A name that tools are told, for the place where they should work.
    #[serde(skip_serializing_if = "is_default")]
    pub environment: Option<String>,
    /// A name that groups conversations. They share its memory and its budget, and tools are told it.
    #[serde(skip_serializing_if = "is_default")]
    pub project: Option<String>,
    /// A name for people.
    #[serde(skip_serializing_if = "is_default")]
    pub title: Option<String>,
}

impl Settings {
    /// These settings, with what they leave unset taken from `fallback`.
    #[must_use]
    pub fn or(self, fallback: &Self) -> Self {
        let fallback = fallback.clone();
        Self {
            model: self.model.or(fallback.model),
            instructions: self.instructions.or(fallback.instructions),
            thinking: self.thinking.or(fallback.thinking),
            extensions: self.extensions.or(fallback.extensions),
            tools: self.tools.or(fallback.tools),
            max_turns: self.max_turns.or(fallback.max_turns),
            max_cost_usd: self.max_cost_usd.or(fallback.max_cost_usd),
            budgets: self.budgets.or(fallback.budgets),
            environment: self.environment.or(fallback.environment),
            project: self.project.or(fallback.project),
            title: self.title.or(fallback.title),
        }
    }

    pub(crate) fn turn_limit(&self) -> u32 {
        self.max_turns.unwrap_or(limits::DEFAULT_MAX_TURNS)
    }
}

// Stored as a document so that a fork can read them as they were.
impl Document for Settings {
    const NAME: &str = "everturn.settings";
}
