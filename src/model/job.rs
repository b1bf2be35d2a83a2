//! What a model can be asked for other than a turn of a conversation.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Fault, ModelError, ModelStream};

/// About the most that image models count for one picture.
const TOKENS_PER_IMAGE: u64 = 8192;
const TOKENS_PER_ANSWER: u64 = 16;

/// A request that is answered in one piece.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Job {
    /// The reply is one text: a JSON object that has each question's answer under its name.
    Classify(Classification),
    /// Draw what this describes. The reply has at least one image.
    Draw(String),
}

/// Questions for a classifier, which answers with probabilities and writes no text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Classification {
    /// What the questions are about.
    pub state: Map<String, Value>,
    /// By name.
    pub questions: BTreeMap<String, Query>,
}

/// One question for a classifier.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[expect(missing_docs, reason = "`instructions` is the question, and `criteria` describes the answers")]
pub enum Query {
    /// One of the named criteria. The answer is `{choice, probabilities, confidence}`.
    Choice { instructions: String, criteria: Map<String, Value> },
    /// A place on a scale, whose levels are the criteria. The answer is `{score, confidence}`.
    Score { instructions: String, criteria: Vec<String> },
    /// Yes or no, with the criteria `true` and `false`. The answer is `{probability}`.
    Bool { instructions: String, criteria: Map<String, Value> },
}

impl Job {
    /// The response of a provider that cannot do this.
    pub fn unsupported(&self) -> ModelStream {
        let what = match self {
            Self::Classify(_) => "classify",
            Self::Draw(_) => "draw",
        };
        stream::iter([Err(ModelError::new(Fault::Denied, format!("this provider cannot {what}")))])
            .boxed_local()
    }

    /// What is reserved for its output, and charged unless the provider reports it.
    pub(crate) fn assumed_output_tokens(&self) -> u64 {
        match self {
            Self::Classify(job) => TOKENS_PER_ANSWER * job.questions.len() as u64,
            Self::Draw(_) => TOKENS_PER_IMAGE,
        }
    }
}
