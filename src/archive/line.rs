//! The lines of an export. docs/operations.md describes them.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::json::{Raw, is_default};
use crate::{Error, Id, Result, Secrets};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Conversation,
    Document,
    Task,
    #[default]
    Record,
    Entry,
    File,
    End,
    /// A host's last line, if the export failed after it had begun to send it.
    Error,
}

/// The first line.
#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub format: u32,
    pub id: String,
    pub created_at: u64,
    /// What its tasks' idempotency keys start with.
    pub origin: Id,
    /// How many of its entries it took from its ancestors, and did not pay for.
    pub inherited: u64,
    pub last_seq: u64,
    pub subagents: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub end_user: bool,
    /// Why some of these fields could not be known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub damage: Option<String>,
}

/// Any other line. It is flat, because raw JSON cannot be read through a tagged enum.
#[derive(Default, Serialize, Deserialize)]
pub struct Line {
    #[serde(rename = "type")]
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub subagent: u32,
    /// A record's key, a task's id, a document's name or a file's path.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub seq: Option<u64>,
    /// How many lines came before the end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lines: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_null")]
    pub value: Option<Raw>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub text: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub base64: Option<String>,
}

fn even_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Raw>, D::Error> {
    Raw::deserialize(deserializer).map(Some)
}

impl Line {
    pub fn new(kind: Kind, key: Option<&str>, seq: Option<u64>) -> Self {
        Self { kind, key: key.map(str::to_owned), seq, ..Self::default() }
    }

    /// With a stored value. One that is damaged is kept as its bytes.
    pub fn holding_json(self, mut bytes: Vec<u8>, secrets: &Secrets) -> Self {
        let Ok(raw) = serde_json::from_slice::<&RawValue>(&bytes) else {
            return self.holding_bytes(&bytes, secrets);
        };
        if let Cow::Owned(_) = secrets.mask(raw.get()) {
            match secrets.mask_raw(raw.to_owned()) {
                Ok(masked) => bytes = masked.get().into(),
                Err(_) => return self.holding_bytes(&bytes, secrets),
            }
        }
        // JSON from outside, such as a signal's, is stored with the line breaks that it came with.
        bytes.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
        // It may be large, so it is not copied.
        Self {
            value: String::from_utf8(bytes).ok().and_then(|json| RawValue::from_string(json).ok()),
            ..self
        }
    }

    pub fn holding_bytes(self, bytes: &[u8], secrets: &Secrets) -> Self {
        let pieces = bytes.utf8_chunks().map(|chunk| (secrets.mask(chunk.valid()), chunk.invalid()));
        let mut masked = Vec::with_capacity(bytes.len());
        for (valid, invalid) in pieces {
            masked.extend_from_slice(valid.as_bytes());
            masked.extend_from_slice(invalid);
        }
        // JSON takes six bytes for most controls.
        let is_plain = |text: &str| !text.bytes().any(|byte| byte < b' ' && !b"\n\r\t".contains(&byte));
        match String::from_utf8(masked) {
            Ok(text) if is_plain(&text) => Self { text: Some(text), ..self },
            other => {
                let bytes = other.map_or_else(|error| error.into_bytes(), String::into_bytes);
                Self { base64: Some(STANDARD.encode(bytes)), ..self }
            }
        }
    }

    pub fn masking_key(self, secrets: &Secrets) -> Self {
        Self { key: self.key.as_deref().map(|key| secrets.mask(key)).map(Cow::into_owned), ..self }
    }

    /// `None` if it holds nothing, as for a file's removal.
    pub fn take_content(&mut self) -> Result<Option<Vec<u8>>> {
        let text = self.value.take().map(|raw| Box::<str>::from(raw).into_string()).or(self.text.take());
        let decoded = self.base64.take().map(|base64| STANDARD.decode(base64)).transpose();
        Ok(text
            .map(String::into_bytes)
            .or(decoded.map_err(|error| Error::invalid(format!("base64: {error}")))?))
    }
}
