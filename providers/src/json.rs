//! Writes a request body into one buffer, borrowing everything that goes in it.
//!
//! Unlike a tree of `Serialize` structs, it lets an encoder look at the bytes so far, which signed thinking
//! depends on, and it compiles to little code.

use std::borrow::Cow;
use std::fmt;

use everturn::model::{Message, ModelRequest};
use everturn::{Block, Image};
use serde::Serialize;
use serde_json::{Map, Value};

/// JSON text under construction. Commas are placed automatically.
///
/// The basic writes are never inlined, since the encoders call them in hundreds of places.
pub struct Json(Vec<u8>);

impl Json {
    /// A buffer that is unlikely to grow while `request` is written.
    pub fn sized_for(request: &ModelRequest<'_>) -> Self {
        let size = |blocks: &[Cow<'_, Block>]| -> usize {
            let content = blocks.iter().map(|block| match &**block {
                Block::Text { text, .. } | Block::Thinking { text, .. } => text.len() + text.len() / 8,
                Block::Image(image) => image.data.len(),
                Block::ToolCall(_) => 256,
            });
            content.map(|size| size + 64).sum()
        };
        let messages = request.messages.iter().map(|message| match message {
            Message::User(blocks) | Message::Assistant(blocks) => size(blocks),
            Message::ToolResults(results) => results.iter().map(|result| size(&result.content)).sum(),
            Message::PromptChange { .. } => 0,
        });
        Self(Vec::with_capacity(messages.sum::<usize>() + 4096))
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
