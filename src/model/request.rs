use std::borrow::Cow;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Block;

/// One request to a model, already repaired so that any provider can accept it.
///
/// - `messages` starts with a user message. Leaving out prompt changes, it ends with a user message or
///   tool results, and assistant messages never follow one another. User messages may follow one another
///   and may follow tool results.
/// - Each assistant message that has calls is followed at once by one result for each, in call order.
/// - No message or result is empty, and no text block is blank. An assistant message has text or a call.
/// - Call ids are unique and match `[a-zA-Z0-9_-]{1,40}`. Tool names match `[a-zA-Z0-9_-]{1,64}`, but a
///   past call may name a tool that is no longer offered.
/// - Thinking blocks and `replay` data are present only where this same model wrote them.
/// - User messages and results hold only text and images. Images are within every provider's limits.
#[derive(Debug, Clone)]
pub struct ModelRequest<'a> {
    /// The model's id, without the provider's name.
    pub model: &'a str,
    /// The prompt that this context began with. Changes since then are [`Message::PromptChange`]s.
    pub first_prompt: &'a Prompt,
    /// The prompt as it is now. A provider that cannot send changes in place sends this one instead.
    pub prompt: &'a Prompt,
    /// The conversation so far.
    pub messages: Vec<Message<'a>>,
    /// How hard to think. `None` leaves it to the provider.
    pub thinking: Option<Thinking>,
    /// The response, thinking included, must not be longer. `None` leaves it to the provider.
    pub max_output_tokens: Option<u64>,
    /// The same for requests that share a prefix, for providers that route by it. At most 64 ASCII characters.
    pub cache_key: &'a str,
    /// Only renew the provider's cache of this prompt, with as little output as it allows.
    pub warm_only: bool,
}

/// One step of a conversation, as a model sees it.
#[derive(Debug, Clone, PartialEq)]
pub enum Message<'a> {
    /// Text and images from a person or a program.
    User(Vec<Cow<'a, Block>>),
    /// Thinking, text and calls, in the order the model wrote them.
    Assistant(Vec<Cow<'a, Block>>),
    /// The results of the calls in the message before.
    ToolResults(Vec<ToolResult<'a>>),
    /// The prompt changed here. It follows a user message or results, and is last or precedes an
    /// assistant message.
    PromptChange {
        /// The prompt until now.
        from: &'a Prompt,
        /// The prompt from now on.
        to: &'a Prompt,
    },
}

/// What a tool call gave.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolResult<'a> {
    /// The call's id.
    pub call_id: Cow<'a, str>,
    /// Text and images.
    pub content: Vec<Cow<'a, Block>>,
    /// The call failed, or was not run.
    pub is_error: bool,
}

/// The system prompt and the tools on offer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    /// The parts of the system prompt, none of them blank.
    pub sections: Vec<Section>,
    /// The tools, in a stable order.
    pub tools: Vec<Rc<ToolSpec>>,
}

/// A named part of the system prompt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Section {
    /// Unique in its prompt.
    pub name: String,
    /// As the model reads it.
    pub text: String,
}

impl Prompt {
    /// The whole system prompt. It may be empty.
    pub fn text(&self) -> String {
        self.sections.iter().map(|section| section.text.as_str()).collect::<Vec<_>>().join("\n\n")
    }

    /// A system message that tells a model how the text differs from `earlier`, if it does.
    pub fn text_changes(&self, earlier: &Prompt) -> Option<String> {
        let withdrawn = earlier.sections.iter().filter(|section| !self.sections.contains(section));
        let added = self.sections.iter().filter(|section| !earlier.sections.contains(section));
        let changes: Vec<_> = withdrawn
            .map(|section| format!("This part of the system prompt no longer applies:\n\n{}", section.text))
            .chain(added.map(|section| format!("This applies from now on:\n\n{}", section.text)))
            .collect();
        (!changes.is_empty()).then(|| changes.join("\n\n"))
    }
}

/// A tool, as it is described to a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// Matches `[a-zA-Z0-9_-]{1,64}`.
    pub name: String,
    /// May be empty.
    pub description: String,
    /// A JSON Schema whose root has `"type": "object"` and `properties`.
    pub parameters: Value,
}

/// How hard a model thinks. A provider maps it to the nearest level that the model has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names are the levels")]
pub enum Thinking {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}
