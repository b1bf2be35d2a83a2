use everturn::model::{Fault, ModelError, Stop, Usage};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::draft::{Draft, Kind, Part, count};
use crate::exchange::{Decoder, parse, parse_event};
use crate::failure;
use crate::text::Text;

/// Any event, or a whole message.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Text<'a>,
    id: Option<&'a RawValue>,
    index: Option<u64>,
    delta: Option<Content<'a>>,
    content_block: Option<Content<'a>>,
    message: Option<Box<Event<'a>>>,
    content: Option<Vec<Content<'a>>>,
    stop_reason: Text<'a>,
    usage: Option<Value>,
    error: Option<&'a RawValue>,
}

/// A block, or a change to a block or to the message.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Content<'a> {
    #[serde(rename = "type", borrow)]
    kind: Text<'a>,
    text: Text<'a>,
    thinking: Text<'a>,
    signature: Text<'a>,
    data: Text<'a>,
    id: Text<'a>,
    name: Text<'a>,
    input: Option<&'a RawValue>,
    partial_json: Text<'a>,
    stop_reason: Text<'a>,
}

#[derive(Default)]
pub struct Events {
    /// The hash that this reply's thinking is bound to.
    prefix: String,
    /// Stop reading as soon as the model starts to write.
    hang_up: bool,
    /// The message's id, as JSON.
    id: String,
    /// `message_start` came again under that id, and no block has started since.
    may_repeat: bool,
    /// The latest block's index, for events that name none.
    index: u64,
    /// The open thinking block's signature, which counts only once that block ends.
    signature: Vec<u8>,
    /// The open call's `input`, which counts only if no delta follows.
    input: Vec<u8>,
    /// Uncached input, cache reads, cache writes and output.
    counts: [u64; 4],
}

impl Decoder for Events {
    fn event(&mut self, data: &[u8], draft: &mut Draft) -> Result<(), ModelError> {
        let needed = |kind: &[u8]| {
            [&b"message_"[..], b"content_block_", b"error"].iter().any(|start| kind.starts_with(start))
        };
        let Some(event) = parse_event::<Event<'_>>(data, needed)? else { return Ok(()) };
        if event.error.is_some() {
            return Err(failure::of_event(data));
        }
        let index = event.index.unwrap_or(self.index);
        match &*event.kind {
            b"content_block_delta" => self.delta(index, &event.delta.unwrap_or_default(), draft)?,
            b"content_block_start" if self.hang_up => {
                (draft.stop, draft.complete) = (Some(Stop::Length), true)
            }
            b"content_block_start" => {
                if std::mem::take(&mut self.may_repeat) && draft.is_first(event.index) {
                    draft.restart();
                }
                self.start(index, &event.content_block.unwrap_or_default(), draft)?
            }
            b"content_block_stop" => self.stop(index, draft)?,
            b"message_start" => self.begin(*event.message.unwrap_or_default(), draft),
            b"message_delta" => {
                self.count(event.usage, draft);
                draft.stop = stop_of(&event.delta.unwrap_or_default().stop_reason)?.or(draft.stop);
            }
            b"message_stop" => draft.complete = true,
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, body: &[u8], draft: &mut Draft) -> Result<(), ModelError> {
        let Ok(Event { content: Some(content), stop_reason, usage, .. }) = parse(body) else {
            return Err(failure::of_event(body));
        };
        self.count(usage, draft);
        for block in &content {
            self.start(0, block, draft)?;
            self.stop(0, draft)?;
        }
        (draft.stop, draft.complete) = (stop_of(&stop_reason)?, true);
        Ok(())
    }
}

impl Events {
    pub fn new(prefix: String, hang_up: bool) -> Self {
        Self { prefix, hang_up, ..Self::default() }
    }

    /// A gateway that retries sends the new message after the unfinished one.
    fn begin(&mut self, message: Event<'_>, draft: &mut Draft) {
        let id = message.id.map_or("null", RawValue::get);
        if id == self.id {
            self.may_repeat = true;
            return;
        }
        *self = Self { id: id.to_owned(), ..Self::new(std::mem::take(&mut self.prefix), self.hang_up) };
        draft.restart();
        self.count(message.usage, draft);
    }

    fn start(&mut self, index: u64, block: &Content<'_>, draft: &mut Draft) -> Result<(), ModelError> {
        self.index = index;
        self.signature = block.signature.to_vec();
        self.input.clear();
        let (kind, text) = match &*block.kind {
            b"text" => (Kind::Text, &*block.text),
            b"thinking" | b"redacted_thinking" => (Kind::Thinking, &*block.thinking),
            b"tool_use" => (Kind::Call, &[][..]),
            _ => return Ok(()),
        };
        let slot = (kind, index);
        draft.open(slot)?;
        if kind == Kind::Call {
            draft.identify(slot, &block.id.lossy(), &block.name.lossy())?;
            self.input = Text::of_any(block.input.filter(|input| input.get() != "{}")).to_vec();
        } else if kind == Kind::Thinking {
            self.seal(index, "data", &block.data, draft)?;
        }
        draft.append(slot, text)
    }

    fn delta(&mut self, index: u64, delta: &Content<'_>, draft: &mut Draft) -> Result<(), ModelError> {
        match &*delta.kind {
            b"text_delta" => draft.append((Kind::Text, index), &delta.text),
            b"thinking_delta" => draft.append((Kind::Thinking, index), &delta.thinking),
            b"signature_delta" => {
                draft.charge(delta.signature.len())?;
                self.signature.extend_from_slice(&delta.signature);
                Ok(())
            }
            // Tools that the server runs itself stream their input too, but are not calls to us.
            b"input_json_delta" if draft.get((Kind::Call, index)).is_some() => {
                draft.append((Kind::Call, index), &delta.partial_json)
            }
            _ => Ok(()),
        }
    }

    fn stop(&mut self, index: u64, draft: &mut Draft) -> Result<(), ModelError> {
        if index != self.index {
            return Ok(());
        }
        if draft.get((Kind::Call, index)).is_some_and(|call| call.content.as_str().is_empty()) {
            draft.append((Kind::Call, index), &std::mem::take(&mut self.input))?;
        }
        let signature = std::mem::take(&mut self.signature);
        self.seal(index, "signature", &signature, draft)
    }

    /// Makes a thinking block replayable, if there is a `proof` for it.
    fn seal(&self, index: u64, field: &str, proof: &[u8], draft: &mut Draft) -> Result<(), ModelError> {
        if proof.is_empty() {
            return Ok(());
        }
        draft.keep((Kind::Thinking, index), field, proof)?;
        // It is also bound to the blocks before it, and blank text is not sent back, nor always a call as it was.
        let may_change = |part: &Part| match part.slot.0 {
            Kind::Text => part.content.as_str().trim().is_empty(),
            kind => kind == Kind::Call,
        };
        if draft.parts().iter().any(may_change) {
            return Ok(());
        }
        draft.keep((Kind::Thinking, index), "prefix", self.prefix.as_bytes())
    }

    fn count(&mut self, usage: Option<Value>, draft: &mut Draft) {
        let Some(stated) = usage else { return };
        let fields =
            ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
        // A later event may leave out the counts that have not changed.
        for (known, field) in self.counts.iter_mut().zip(fields) {
            *known = Some(count(&stated, &[field])).filter(|count| *count > 0).unwrap_or(*known);
        }
        let [uncached, cache_read_tokens, cache_write_tokens, output_tokens] = self.counts;
        let input_tokens = uncached.saturating_add(cache_read_tokens).saturating_add(cache_write_tokens);
        let usage =
            Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, ..Usage::default() };
        draft.report(usage, &stated);
    }
}

fn stop_of(reason: &[u8]) -> Result<Option<Stop>, ModelError> {
    Ok(match reason {
        b"" => None,
        // A paused turn is unfinished, and must not pass for a whole answer.
        b"max_tokens" | b"model_context_window_exceeded" | b"pause_turn" => Some(Stop::Length),
        b"refusal" | b"sensitive" => Some(Stop::Refusal),
        b"schema_enforcement_failed" => {
            return Err(ModelError::new(
                Fault::Transient,
                "the model stopped with schema_enforcement_failed",
            ));
        }
        _ => Some(Stop::End),
    })
}
