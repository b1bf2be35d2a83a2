//! OpenRouter's `reasoning_details`, which arrive in pieces and go back merged.

use everturn::model::ModelError;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::draft::{BLOCK_BYTES, Draft};
use crate::text::{Joined, Text};

/// A piece of one entry.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Detail<'a> {
    #[serde(rename = "type", borrow)]
    kind: Text<'a>,
    index: Option<u64>,
    id: Text<'a>,
    format: Text<'a>,
    text: Text<'a>,
    summary: Text<'a>,
    signature: Text<'a>,
    data: Text<'a>,
}

impl Detail<'_> {
    /// The field that holds readable text in this type of entry, if any, and its content.
    pub fn readable(&self) -> (Option<&'static str>, &[u8]) {
        match &*self.kind {
            b"reasoning.text" => (Some("text"), &self.text),
            b"reasoning.summary" => (Some("summary"), &self.summary),
            _ => (None, &[]),
        }
    }
}

#[derive(Default)]
struct Entry {
    fields: Map<String, Value>,
    index: Option<u64>,
    text_field: Option<&'static str>,
    text: Joined,
}

#[derive(Default)]
pub struct Details(Vec<Entry>);

impl Details {
    pub fn add(&mut self, detail: &Detail<'_>, draft: &mut Draft) -> Result<(), ModelError> {
        let (text_field, text) = detail.readable();
        let continues = self.0.last().is_some_and(|last| {
            let same_index = last.index.zip(detail.index).is_none_or(|(last, next)| last == next);
            // A signature closes the text that it signs.
            let closed = !text.is_empty() && last.fields.contains_key("signature");
            text_field.is_some() && last.text_field == text_field && same_index && !closed
        });
        if !continues {
            draft.charge(BLOCK_BYTES)?;
            self.0.push(Entry { text_field, ..Entry::default() });
        }
        let Some(entry) = self.0.last_mut() else { return Ok(()) };
        entry.index = entry.index.or(detail.index);
        let Detail { kind, id, format, signature, data, .. } = detail;
        for (name, value) in
            [("type", kind), ("id", id), ("format", format), ("signature", signature), ("data", data)]
        {
            if !value.is_empty() && !entry.fields.contains_key(name) {
                draft.charge(value.len())?;
                entry.fields.insert(name.into(), value.lossy().into());
            }
        }
        draft.charge(text.len())?;
        entry.text.push(text);
        Ok(())
    }

    /// The entries that can be sent back, if there are any.
    pub fn finish(self) -> Option<Value> {
        let entries = self.0.into_iter().filter_map(|Entry { mut fields, index, text_field, text }| {
            let format = fields.get("format").and_then(Value::as_str);
            // Anthropic refuses thinking whose signature never came.
            if format.is_some_and(|format| format.starts_with("anthropic")) && text_field == Some("text") {
                fields.get("signature")?;
            }
            fields.extend(text_field.map(|name| (name.into(), text.finish().into())));
            fields.extend(index.map(|index| ("index".into(), index.into())));
            Some(Value::Object(fields))
        });
        Some(entries.collect::<Vec<_>>()).filter(|entries| !entries.is_empty()).map(Value::Array)
    }
}
