use everturn::model::{ModelError, Stop, Usage};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::draft::{Draft, Kind, Slot, count};
use crate::exchange::{Decoder, parse, parse_event};
use crate::failure;
use crate::text::{Joined, Text, TextPart};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Text<'a>,
    output_index: Option<u64>,
    delta: Text<'a>,
    item: Option<Item<'a>>,
    response: Option<Response<'a>>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    status: Text<'a>,
    output: Option<Vec<&'a RawValue>>,
    usage: Option<Value>,
    incomplete_details: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item<'a> {
    #[serde(rename = "type", borrow)]
    kind: Text<'a>,
    id: Text<'a>,
    phase: Text<'a>,
    content: Option<Vec<TextPart<'a>>>,
    summary: Option<Vec<TextPart<'a>>>,
    encrypted_content: Text<'a>,
    call_id: Text<'a>,
    name: Text<'a>,
    arguments: Option<&'a RawValue>,
}

impl Item<'_> {
    fn slot(&self, index: u64) -> Option<Slot> {
        match &*self.kind {
            b"message" => Some((Kind::Text, index)),
            b"reasoning" => Some((Kind::Thinking, index)),
            b"function_call" => Some((Kind::Call, index)),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Events {
    /// The latest item's index, for events that name none.
    index: u64,
    /// The response's id, as JSON.
    id: String,
    /// `response.created` came again under that id, and no item has started since.
    may_repeat: bool,
}

impl Decoder for Events {
    fn event(&mut self, data: &[u8], draft: &mut Draft) -> Result<(), ModelError> {
        let Some(event) = parse_event::<Event<'_>>(data, is_needed)? else { return Ok(()) };
        if event.error.is_some() || *event.kind == *b"error" {
            return Err(failure::of_event(data));
        }
        let index = event.output_index.unwrap_or(self.index);
        let thinking = (Kind::Thinking, index);
        match event.kind.strip_prefix(b"response.").unwrap_or_default() {
            b"output_text.delta" => draft.append((Kind::Text, index), &event.delta),
            b"refusal.delta" => {
                draft.stop = Some(Stop::Refusal);
                draft.append((Kind::Text, index), &event.delta)
            }
            b"reasoning_summary_text.delta" | b"reasoning_text.delta" => draft.append(thinking, &event.delta),
            b"reasoning_summary_part.added" if has_content(draft, thinking) => {
                draft.append(thinking, b"\n\n")
            }
            b"function_call_arguments.delta" => draft.append((Kind::Call, index), &event.delta),
            // A gateway that retries sends the new response after the unfinished one.
            b"created" => {
                let id = event.response.and_then(|response| response.id).map_or("", RawValue::get);
                self.may_repeat = id == self.id;
                if !self.may_repeat {
                    id.clone_into(&mut self.id);
                    draft.restart();
                }
                Ok(())
            }
            b"output_item.added" => {
                if std::mem::take(&mut self.may_repeat) && draft.is_first(event.output_index) {
                    draft.restart();
                }
                self.index = index;
                start_item(&event.item.unwrap_or_default(), index, draft)
            }
            b"output_item.done" => finish_item(&event.item.unwrap_or_default(), index, draft),
            status @ (b"completed" | b"incomplete" | b"failed") => {
                finish(&event.response.unwrap_or_default(), status, data, draft)
            }
            _ => Ok(()),
        }
    }

    fn whole(&mut self, body: &[u8], draft: &mut Draft) -> Result<(), ModelError> {
        match parse::<Response<'_>>(body) {
            Ok(response) if response.output.is_some() => finish(&response, b"completed", body, draft),
            _ => Err(failure::of_event(body)),
        }
    }
}

fn is_needed(kind: &[u8]) -> bool {
    let starts =
        ["output_", "refusal", "reasoning_", "function_call", "completed", "incomplete", "failed", "error"];
    let kind = kind.strip_prefix(b"response.").unwrap_or(kind);
    starts.iter().any(|start| kind.starts_with(start.as_bytes()))
}

fn has_content(draft: &Draft, slot: Slot) -> bool {
    draft.get(slot).is_some_and(|part| !part.content.as_str().is_empty())
}

fn start_item(item: &Item<'_>, index: u64, draft: &mut Draft) -> Result<(), ModelError> {
    let Some(slot) = item.slot(index) else { return Ok(()) };
    draft.open(slot)?;
    draft.identify(slot, &item.call_id.lossy(), &item.name.lossy())
}

/// Takes the replay data from a finished item, and its content too if that was not streamed.
fn finish_item(item: &Item<'_>, index: u64, draft: &mut Draft) -> Result<(), ModelError> {
    let Some(slot) = item.slot(index) else { return Ok(()) };
    let streamed = has_content(draft, slot);
    draft.identify(slot, &item.call_id.lossy(), &item.name.lossy())?;
    for (field, text) in
        [("id", &item.id), ("phase", &item.phase), ("encrypted_content", &item.encrypted_content)]
    {
        draft.keep(slot, field, text)?;
    }
    let summary = item.summary.as_deref().unwrap_or_default();
    if !item.encrypted_content.is_empty() && !summary.is_empty() {
        let bytes = summary.iter().map(|part| part.text.len() + size_of::<Value>()).sum();
        draft.part(slot, bytes)?.keep("summary", summary.iter().map(|part| part.text.lossy()).collect());
    }
    let arguments = Text::of_any(item.arguments);
    if !streamed {
        for part in summary.iter().chain(item.content.iter().flatten()) {
            if slot.0 == Kind::Thinking && has_content(draft, slot) {
                draft.append(slot, b"\n\n")?;
            }
            if !part.refusal.is_empty() {
                draft.stop = Some(Stop::Refusal);
            }
            draft.append(slot, &part.text)?;
            draft.append(slot, &part.refusal)?;
        }
        draft.append(slot, &arguments)?;
    } else if !arguments.is_empty() {
        // Some hosts stream only a part of the arguments.
        let call = draft.part(slot, arguments.len())?;
        call.content = Joined::default();
        call.content.push(&arguments);
    }
    Ok(())
}

fn finish(response: &Response<'_>, status: &[u8], json: &[u8], draft: &mut Draft) -> Result<(), ModelError> {
    if let Some(stated) = &response.usage {
        let usage = Usage {
            input_tokens: count(stated, &["input_tokens"]),
            output_tokens: count(stated, &["output_tokens"]),
            cache_read_tokens: count(stated, &["input_tokens_details", "cached_tokens"]),
            cache_write_tokens: count(stated, &["input_tokens_details", "cache_write_tokens"]),
            ..Usage::default()
        };
        draft.report(usage, stated);
    }
    let reason = response.incomplete_details.as_ref().and_then(|details| details.get("reason")?.as_str());
    match if status == b"completed" { &*response.status } else { status } {
        b"failed" | b"cancelled" => return Err(failure::of_event(json)),
        b"incomplete" if reason == Some("content_filter") => draft.stop = Some(Stop::Refusal),
        b"incomplete" => draft.stop = Some(Stop::Length),
        _ => {}
    }
    if draft.parts().is_empty() {
        for (item, index) in response.output.iter().flatten().zip(0..) {
            finish_item(&parse(item.get().as_bytes())?, index, draft)?;
        }
    }
    draft.complete = true;
    Ok(())
}
