//! Writes a request body into one buffer, borrowing everything that goes in it.
//!
//! Unlike a tree of `Serialize` structs, it lets an encoder look at the bytes so far, which signed thinking
//! depends on, and it compiles to little code.

use std::borrow::Cow;
use std::fmt;

use everturn::model::{Message, ToolSpec};
use everturn::{Block, Image};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::plan::{Plan, added_tools};

/// The bytes around a message, a block or a tool.
const FRAMING: usize = 96;
const SETTINGS: usize = 4096;

/// JSON text under construction. Commas are placed automatically.
///
/// The basic writes are never inlined, since the encoders call them in hundreds of places.
pub struct Json(Vec<u8>);

impl Json {
    /// A buffer with room for the whole request. Growing would hold two copies of it, images and all.
    pub fn sized_for(plan: &Plan<'_>) -> Self {
        let blocks = |blocks: &[Cow<'_, Block>]| blocks.iter().map(|block| block_size(block)).sum::<usize>();
        let messages = plan.messages().map(|message| match message {
            Message::User(content) | Message::Assistant(content) => blocks(content) + FRAMING,
            Message::ToolResults(results) => results.iter().map(|it| blocks(&it.content) + 2 * FRAMING).sum(),
            Message::PromptChange { from, to } => {
                let tools = added_tools(from, to).chain(added_tools(to, from)).map(|tool| tool_size(tool));
                to.text_changes(from).map_or(0, |text| text_size(&text)) + tools.sum::<usize>() + FRAMING
            }
        });
        let sections = plan.head.sections.iter().map(|section| text_size(&section.text) + 4);
        let tools = plan.head.tools.iter().map(|tool| tool_size(tool));
        Self(Vec::with_capacity(messages.chain(sections).chain(tools).sum::<usize>() + SETTINGS))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    /// Starts a value or a member with text that is JSON already.
    #[inline(never)]
    pub fn raw(&mut self, json: &str) -> &mut Self {
        if !matches!(self.0.last(), None | Some(b'{' | b'[' | b':')) {
            self.0.push(b',');
        }
        self.close(json)
    }

    /// Adds closing brackets.
    #[inline(never)]
    pub fn close(&mut self, brackets: &str) -> &mut Self {
        self.0.extend_from_slice(brackets.as_bytes());
        self
    }

    #[inline(never)]
    pub fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        self.raw("");
        // Writing to memory cannot fail, and neither can serialising strings, numbers and JSON values.
        let _ = serde_json::to_writer(&mut self.0, value);
        self
    }

    pub fn key(&mut self, name: &str) -> &mut Self {
        self.value(name).close(":")
    }

    pub fn field(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> &mut Self {
        self.key(name).value(value)
    }

    /// A member that is left out when it has no value.
    pub fn optional(&mut self, name: &str, value: Option<impl Serialize>) -> &mut Self {
        match value {
            Some(value) => self.field(name, &value),
            None => self,
        }
    }

    /// A string member that is left out when it is empty.
    pub fn non_empty(&mut self, name: &str, text: &str) -> &mut Self {
        if text.is_empty() { self } else { self.field(name, text) }
    }

    /// One string of these paragraphs.
    pub fn paragraphs<'a>(&mut self, texts: impl Iterator<Item = &'a str> + Clone) -> &mut Self {
        let joined = fmt::from_fn(|f| {
            texts.clone().enumerate().try_for_each(|(at, text)| {
                f.write_str(if at == 0 { "" } else { "\n\n" }).and_then(|()| f.write_str(text))
            })
        });
        self.value(&format_args!("{joined}"))
    }

    pub fn data_url(&mut self, image: &Image) -> &mut Self {
        self.value(&format_args!("data:{};base64,{}", image.media_type, image.data))
    }

    /// A string that holds an object's JSON, as OpenAI's formats carry arguments.
    pub fn quoted(&mut self, object: &Map<String, Value>) -> &mut Self {
        self.value(serde_json::to_string(object).unwrap_or_default().as_str())
    }
}

fn block_size(block: &Block) -> usize {
    let replay_size = |replay: &Option<Value>| replay.as_ref().map_or(0, value_size);
    FRAMING
        + match block {
            Block::Text { text, replay } | Block::Thinking { text, replay } => {
                text_size(text) + replay_size(replay)
            }
            Block::Image(image) => image.data.len() + FRAMING,
            // OpenAI's formats escape the arguments a second time.
            Block::ToolCall(call) => {
                2 * (members_size(&call.arguments) + FRAMING) + replay_size(&call.replay)
            }
        }
}

fn tool_size(tool: &ToolSpec) -> usize {
    2 * FRAMING + text_size(&tool.description) + value_size(&tool.parameters)
}

fn text_size(text: &str) -> usize {
    let escaped = text.bytes().map(|byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        ..b' ' => 6,
        _ => 1,
    });
    escaped.sum::<usize>() + 2
}

fn value_size(value: &Value) -> usize {
    match value {
        Value::String(text) => text_size(text),
        Value::Array(items) => 2 + items.iter().map(|item| value_size(item) + 1).sum::<usize>(),
        Value::Object(members) => members_size(members),
        _ => 12,
    }
}

fn members_size(members: &Map<String, Value>) -> usize {
    2 + members.iter().map(|(name, value)| text_size(name) + 2 + value_size(value)).sum::<usize>()
}
