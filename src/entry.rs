use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::is_default;
use crate::model::{Prompt, Stop, Usage};
use crate::{Answer, Block, Call, Error};

/// One immutable item of a conversation's history. A field that does not apply to its kind is absent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// Its place in the history, from 1.
    pub seq: u64,
    /// What it is.
    pub kind: EntryKind,
    /// When it was stored, in milliseconds since 1970.
    pub at: u64,
    /// What was said.
    pub content: Vec<Block>,
    /// The submission that brought it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub submission: Option<String>,
    /// `user`: who wrote it, as the model is told.
    #[serde(default, skip_serializing_if = "is_default")]
    pub author: Option<String>,
    /// `assistant`: the real model that wrote it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// `assistant`: what its request used. For an aborted entry this is an estimate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    /// `assistant`: why the model stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop: Option<Stop>,
    /// `assistant`: it was cut off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub aborted: bool,
    /// `assistant`: it was a person who cut it off, so the model still sees its text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped: bool,
    /// `assistant`: what the provider refused of the entries before it, and is no longer sent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub omitted: Omitted,
    /// `tool_result`: the call it answers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub call_id: Option<String>,
    /// `tool_result`: the tool's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool: Option<String>,
    /// `tool_result`: the call failed, or was not run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_error: bool,
    /// `tool_result`: what a person answered, if the call needed approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub decision: Option<Box<Answer>>,
    /// `system`: the prompt and tools from here on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prompt: Option<Prompt>,
    /// `rewind`: the last entry before this one that the model still sees. 0 hides them all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub to: Option<u64>,
    /// `compaction`: the first entry that the summary does not replace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_from: Option<u64>,
    /// `error`: what went wrong.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<Error>,
    /// `error`: the kind of task that failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task: Option<String>,
    /// An extension's own entry: its data.
    #[serde(default, skip_serializing_if = "is_default")]
    pub data: Option<Value>,
}

/// The kinds of [`Entry`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    /// Input.
    #[default]
    User,
    /// A model's response.
    Assistant,
    /// What a tool call gave.
    ToolResult,
    /// A change of system prompt or tools.
    System,
    /// A summary that stands for earlier entries in the model's context.
    Compaction,
    /// The model's context starts again here, with this entry's note if it has one.
    Reset,
    /// Hides the entries between an earlier one and itself from the model.
    Rewind,
    /// A run or a task failed. The model does not see it.
    Error,
    /// An extension's own, with a dot in its name. The model does not see it.
    #[serde(untagged)]
    Custom(String),
}

/// Parts of a history that are left out of requests because a provider refused them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Omitted {
    /// Signed reasoning.
    pub reasoning: bool,
    /// Images.
    pub images: bool,
}

/// Tokenizers give about 4 bytes a token for English and 3 for code or Chinese. Guessing high is the safe side.
pub(crate) const BYTES_PER_TOKEN: usize = 3;
/// A call's id, and the note that stands in for its result if a rewind or a fork has hidden that.
pub(crate) const BYTES_PER_CALL: usize = 48;
const TOKENS_PER_IMAGE: usize = 1600;
/// What an allocator adds to a small allocation.
const ALLOCATION: usize = 16;
/// A value in a tree, with its key and the spare capacity of what holds it.
const JSON_NODE: usize = 2 * size_of::<Value>();
/// The kind of the entry that tells the model which calls a rewind hid.
pub(crate) const HIDDEN_CALLS: &str = "everturn.hidden_calls";

/// How much room something takes in memory and in a request.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Size {
    pub text: usize,
    pub images: usize,
    pub image_bytes: usize,
    /// What takes memory but no tokens: signatures, and the structures around the text.
    pub replay: usize,
}

impl Size {
    pub fn bytes(self) -> usize {
        self.text + self.image_bytes + self.replay
    }

    pub fn tokens(self) -> u64 {
        (self.text.div_ceil(BYTES_PER_TOKEN) + self.images * TOKENS_PER_IMAGE) as u64
    }

    pub fn add(&mut self, other: Self) {
        self.text += other.text;
        self.images += other.images;
        self.image_bytes += other.image_bytes;
        self.replay += other.replay;
    }
}

impl Entry {
    /// An entry to be appended, which gives it its `seq` and time.
    pub fn new(kind: EntryKind, content: Vec<Block>) -> Self {
        Self { kind, content, ..Self::default() }
    }

    /// Its text blocks, joined.
    pub fn text(&self) -> String {
        self.content.iter().filter_map(Block::as_text).collect()
    }

    /// The tool calls in it.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.content.iter().filter_map(Block::as_call)
    }

    pub(crate) fn failure(error: Error, task: Option<String>) -> Self {
        Self { error: Some(error), task, ..Self::new(EntryKind::Error, Vec::new()) }
    }

    /// Whether it is an extension's own, and so never part of a model's context.
    pub(crate) fn is_record(&self) -> bool {
        matches!(&self.kind, EntryKind::Custom(kind) if kind != HIDDEN_CALLS)
    }

    /// Whether it changes which earlier entries the model sees.
    pub(crate) fn reshapes_context(&self) -> bool {
        matches!(self.kind, EntryKind::Compaction | EntryKind::Reset | EntryKind::Rewind)
    }

    pub(crate) fn size(&self) -> Size {
        const ROLE_AND_FRAMING: usize = 16;
        const LEAD_OF_A_SUMMARY_OR_NOTE: usize = 80;
        let lead = match self.kind {
            EntryKind::Compaction | EntryKind::Reset => LEAD_OF_A_SUMMARY_OR_NOTE,
            _ => self.author.as_ref().map_or(0, String::len),
        };
        let labels = [&self.submission, &self.model, &self.call_id, &self.tool].into_iter().flatten();
        let structure = size_of::<Self>()
            + self.content.len() * (size_of::<Block>() + ALLOCATION)
            + labels.map(|label| label.len() + ALLOCATION).sum::<usize>()
            + self.error.as_ref().map_or(0, |error| error.message.len())
            + self.data.as_ref().map_or(0, json_memory);
        let mut size = Size { text: ROLE_AND_FRAMING + lead, replay: structure, ..Size::default() };
        for block in &self.content {
            size.replay += block.replay().map_or(0, json_memory);
            match block {
                Block::Text { text, .. } | Block::Thinking { text, .. } => size.text += text.len(),
                Block::ToolCall(call) => {
                    size.text += BYTES_PER_CALL + call.name.len() + fields_size(&call.arguments);
                    size.replay += call.arguments.values().map(nodes).sum::<usize>() * JSON_NODE;
                }
                Block::Image(image) => {
                    size.add(Size { images: 1, image_bytes: image.data.len(), ..Size::default() })
                }
            }
        }
        if let Some(prompt) = &self.prompt {
            let sections = prompt.sections.iter().map(|section| section.text.len());
            let tools =
                prompt.tools.iter().map(|t| t.name.len() + t.description.len() + json_size(&t.parameters));
            size.text += sections.chain(tools).sum::<usize>();
            size.replay += prompt.tools.iter().map(|tool| nodes(&tool.parameters)).sum::<usize>() * JSON_NODE;
        }
        size
    }
}

fn json_memory(value: &Value) -> usize {
    json_size(value) + nodes(value) * JSON_NODE
}

fn nodes(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(nodes).sum(),
        Value::Object(fields) => fields.values().map(nodes).sum(),
        _ => 0,
    }
}

pub(crate) fn fields_size(fields: &serde_json::Map<String, Value>) -> usize {
    fields.iter().map(|(name, value)| name.len() + 4 + json_size(value)).sum()
}

fn json_size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => 2 + items.iter().map(json_size).sum::<usize>(),
        Value::Object(fields) => 2 + fields_size(fields),
        _ => 6,
    }
}
