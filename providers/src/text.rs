//! Strings from a stream, where one character may be split between two deltas.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// A JSON string's bytes, which may begin or end inside a character. Half a surrogate pair is three bytes,
/// as in WTF-8. Null reads as empty, and a list of `{text}` parts as their concatenation.
#[derive(Default)]
pub struct Text<'a>(Cow<'a, [u8]>);

impl<'a> Text<'a> {
    /// A string's content, or any other value's JSON. Hosts send objects and numbers where strings belong.
    pub fn of_any(value: Option<&'a RawValue>) -> Self {
        match value.map(|value| value.get().as_bytes()) {
            Some(string @ [b'"', ..]) => serde_json::from_slice(string).unwrap_or_default(),
            other => Self(Cow::Borrowed(other.unwrap_or_default())),
        }
    }

    pub fn lossy(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self)
    }
}

impl std::ops::Deref for Text<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Content::deserialize(deserializer).map(|content| content.text)
    }
}

/// A string, or a list of parts, of which Mistral marks some as thinking.
#[derive(Default)]
pub struct Content<'a> {
    pub text: Text<'a>,
    pub thinking: Vec<u8>,
}

impl<'de: 'a, 'a> Deserialize<'de> for Content<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_option(ContentVisitor)
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_none<E: Error>(self) -> Result<Self::Value, E> {
        Ok(Content::default())
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_bytes(self)
    }

    fn visit_borrowed_bytes<E: Error>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
        Ok(Content { text: Text(Cow::Borrowed(bytes)), thinking: Vec::new() })
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(Content { text: Text(Cow::Owned(bytes.to_vec())), thinking: Vec::new() })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Self::Value, A::Error> {
        let (mut text, mut thinking) = (Vec::new(), Vec::new());
        while let Some(part) = parts.next_element::<TextPart<'de>>()? {
            let is_thinking = matches!(&*part.kind, b"thinking" | b"reasoning");
            (if is_thinking { &mut thinking } else { &mut text }).extend_from_slice(&part.text);
            thinking.extend_from_slice(&part.thinking);
        }
        Ok(Content { text: Text(Cow::Owned(text)), thinking })
    }
}

/// One element of a content list.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct TextPart<'a> {
    #[serde(rename = "type", borrow)]
    kind: Text<'a>,
    pub text: Text<'a>,
    thinking: Text<'a>,
    pub refusal: Text<'a>,
}

/// Joins deltas into valid text.
#[derive(Default)]
pub struct Joined {
    text: String,
    /// The start of a character whose rest has not arrived.
    unfinished: Vec<u8>,
}

impl Joined {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Adds a delta, and returns the whole characters that this completes.
    pub fn push(&mut self, delta: &[u8]) -> &str {
        let start = self.text.len();
        let mut held = std::mem::take(&mut self.unfinished);
        let mut rest = delta;
        if !held.is_empty() {
            held.extend_from_slice(delta);
            rest = &held;
        }
        while let Some(chunk) = rest.utf8_chunks().next() {
            self.text.push_str(chunk.valid());
            rest = rest.get(chunk.valid().len()..).unwrap_or_default();
            let (character, length) = match *rest {
                [] => break,
                [0xED, a @ 0xA0..=0xAF, b, 0xED, c @ 0xB0..=0xBF, d, ..] => {
                    let unit =
                        |high: u8, low: u8| 0xD000 | u16::from(high & 0x3F) << 6 | u16::from(low & 0x3F);
                    (char::decode_utf16([unit(a, b), unit(c, d)]).flatten().next(), 6)
                }
                [0xED, 0xA0..=0xAF, _] => break,
                [0xED, 0xA0..=0xBF, _, ..] => (None, 3),
                _ if chunk.invalid().len() == rest.len() => break,
                _ => (None, chunk.invalid().len()),
            };
            self.text.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
            rest = rest.get(length..).unwrap_or_default();
        }
        self.unfinished.extend_from_slice(rest);
        self.text.get(start..).unwrap_or_default()
    }

    pub fn finish(mut self) -> String {
        if !self.unfinished.is_empty() {
            self.text.push(char::REPLACEMENT_CHARACTER);
        }
        self.text
    }
}
