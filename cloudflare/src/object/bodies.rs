//! What clients send. An unknown field is refused, so that a typing mistake is not ignored.

use std::fmt;

use everturn::{Block, Error, Input, Result, Settings, WhenBusy};
use serde::de::value::SeqAccessDeserializer;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::json;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    /// Only on a socket.
    #[serde(rename = "type")]
    _kind: Option<FrameKind>,
    content: Option<Content>,
    request_id: Option<String>,
    author: Option<String>,
    when_busy: Option<WhenBusy>,
    append_only: Option<bool>,
    rewind_to: Option<u64>,
}

impl From<Message> for Input {
    fn from(message: Message) -> Self {
        Self {
            content: message.content.map(|content| content.0).unwrap_or_default(),
            request_id: message.request_id,
            author: message.author,
            when_busy: message.when_busy.unwrap_or_default(),
            append_only: message.append_only.unwrap_or_default(),
            rewind_to: message.rewind_to,
            ..Self::default()
        }
    }
}

/// What every frame from a client has. It is read first, so that an error can name its request.
#[derive(Deserialize)]
pub struct Frame {
    #[serde(rename = "type")]
    pub kind: FrameKind,
    pub request_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FrameKind {
    Submit,
    Abort,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reset {
    pub note: Option<String>,
    pub request_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rewind {
    pub to: u64,
    pub request_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Compact {
    pub focus: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decide {
    pub approved: bool,
    pub reason: Option<String>,
}

/// Sets the fields given. `null` makes one follow the configuration again.
pub fn patched(settings: &Settings, patch: Map<String, Value>) -> Result<Settings> {
    if let Some(unknown) = patch.keys().find(|name| !json::fields_of::<Settings>().contains(&name.as_str())) {
        return Err(Error::invalid(format!("unknown field `{unknown}`")));
    }
    let mut fields: Map<String, Value> = json::convert(serde_json::to_value(settings)?)?;
    fields.extend(patch);
    json::convert(Value::Object(fields))
}

/// A string, or a list of blocks. Written out because a derived version could not say what is wrong with a block.
struct Content(Vec<Block>);

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Content {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a list of blocks")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self(vec![Block::text(text)]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, blocks: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(blocks)).map(Self)
    }
}
