use everturn::model::{Fault, ModelError, Stop, Usage};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::calls::Fragment;
use super::details::{Detail, Details};
use super::tags::Tags;
use crate::draft::{Draft, Kind, Slot, count};
use crate::exchange::{Decoder, parse, parse_event};
use crate::failure;
use crate::text::{Content, Text};

pub const TEXT: Slot = (Kind::Text, 0);
pub const THINKING: Slot = (Kind::Thinking, 0);

/// A chunk or a whole completion. Workers AI's native shape has `response` in place of `choices`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Value>,
    error: Option<&'a RawValue>,
    errors: Option<Vec<&'a RawValue>>,
    response: Option<&'a RawValue>,
    tool_calls: Option<Vec<Fragment<'a>>>,
    finish_reason: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    message: Option<Delta<'a>>,
    finish_reason: Text<'a>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta<'a> {
    #[serde(borrow)]
    role: Text<'a>,
    content: Content<'a>,
    refusal: Text<'a>,
    reasoning_content: Text<'a>,
    reasoning: Text<'a>,
    reasoning_details: Option<Vec<Detail<'a>>>,
    tool_calls: Option<Vec<Fragment<'a>>>,
}

#[derive(Default)]
pub struct Chunks {
    details: Details,
    tags: Tags,
    refused: bool,
    /// The id of the first chunk that had one.
    id: String,
    /// A later chunk had that id and no role, so a new id with a role is a new message. Some hosts give each
    /// chunk an id of its own, and some repeat the role.
    keeps_id: bool,
}

impl Decoder for Chunks {
    fn event(&mut self, data: &[u8], draft: &mut Draft) -> Result<(), ModelError> {
        if data == b"[DONE]" {
            // Workers AI's native stream gives no reason for stopping.
            if !draft.parts().is_empty() || self.tags.holds_text() {
                draft.stop.get_or_insert(Stop::End);
            }
            self.closed(draft)?;
            let empty = || ModelError::new(Fault::Transient, "the stream ended with no response in it");
            return if draft.complete { Ok(()) } else { Err(empty()) };
        }
        match parse_event(data, |_| false)? {
            Some(chunk) => self.chunk(&chunk, data, false, draft),
            None => Ok(()),
        }
    }

    fn whole(&mut self, body: &[u8], draft: &mut Draft) -> Result<(), ModelError> {
        let chunk: Chunk<'_> = parse(body)?;
        if chunk.choices.is_none() && chunk.response.is_none() && chunk.tool_calls.is_none() {
            return Err(failure::of_event(body));
        }
        self.chunk(&chunk, body, true, draft)?;
        self.event(b"[DONE]", draft)
    }

    /// A reason for stopping is enough, since not every host sends `[DONE]`.
    fn closed(&mut self, draft: &mut Draft) -> Result<(), ModelError> {
        if draft.stop.is_none() {
            return Ok(());
        }
        std::mem::take(&mut self.tags).finish(draft)?;
        if let Some(details) = std::mem::take(&mut self.details).finish() {
            draft.part(THINKING, 0)?.keep("reasoning_details", details);
        }
        if self.refused {
            draft.stop = Some(Stop::Refusal);
        }
        draft.complete = true;
        Ok(())
    }
}

impl Chunks {
    fn chunk(
        &mut self,
        chunk: &Chunk<'_>,
        json: &[u8],
        whole: bool,
        draft: &mut Draft,
    ) -> Result<(), ModelError> {
        let choice = chunk.choices.iter().flatten().next();
        // A host may repeat the whole message in its last chunk.
        let message = choice
            .and_then(|choice| choice.message.as_ref())
            .filter(|_| draft.parts().is_empty() && !self.tags.holds_text());
        let delta = choice.and_then(|choice| choice.delta.as_ref()).or(message);
        let calls = match delta {
            Some(delta) => {
                self.follow_id(chunk.id.map_or("", RawValue::get), delta, draft);
                self.delta(delta, draft)?;
                delta.tool_calls.as_ref().or(chunk.tool_calls.as_ref())
            }
            None => {
                self.tags.push(&Text::of_any(chunk.response), draft)?;
                chunk.tool_calls.as_ref()
            }
        };
        for fragment in calls.into_iter().flatten() {
            self.tags.end_start(draft)?;
            fragment.add_to(draft, whole)?;
        }
        if let Some(stated) = &chunk.usage {
            draft.report(usage_of(stated), stated);
        }
        let listed = chunk.errors.iter().flatten().next().copied();
        if chunk.error.or(listed).or(choice.and_then(|choice| choice.error)).is_some() {
            return Err(failure::of_event(json));
        }
        draft.stop =
            stop_of(choice.map_or(&chunk.finish_reason, |choice| &choice.finish_reason))?.or(draft.stop);
        Ok(())
    }

    /// A gateway that retries sends the new message after the unfinished one.
    fn follow_id(&mut self, id: &str, delta: &Delta<'_>, draft: &mut Draft) {
        if id.trim_matches('"').is_empty() {
            return;
        }
        if self.id == id {
            self.keeps_id |= delta.role.is_empty();
        } else if self.id.is_empty() {
            id.clone_into(&mut self.id);
        } else if self.keeps_id && !delta.role.is_empty() && draft.stop.is_none() {
            *self = Self { id: id.to_owned(), ..Self::default() };
            draft.restart();
        } else {
            self.keeps_id = false;
        }
    }

    fn delta(&mut self, delta: &Delta<'_>, draft: &mut Draft) -> Result<(), ModelError> {
        // Some hosts send the same reasoning in both fields.
        let fields = [("reasoning_content", &delta.reasoning_content), ("reasoning", &delta.reasoning)];
        let reasoning = fields.into_iter().find(|(_, text)| !text.is_empty());
        if let Some((field, text)) = reasoning {
            if draft.get(THINKING).is_none() {
                draft.keep(THINKING, "field", field.as_bytes())?;
            }
            draft.append(THINKING, text)?;
        }
        for detail in delta.reasoning_details.iter().flatten() {
            draft.part(THINKING, 0)?;
            self.details.add(detail, draft)?;
            if reasoning.is_none() {
                draft.append(THINKING, detail.readable().1)?;
            }
        }
        self.refused |= !delta.refusal.is_empty();
        draft.append(THINKING, &delta.content.thinking)?;
        self.tags.push(&delta.content.text, draft)?;
        draft.append(TEXT, &delta.refusal)
    }
}

fn usage_of(stated: &Value) -> Usage {
    let input_tokens = count(stated, &["prompt_tokens"]);
    let cache_reads: [&[&str]; 3] =
        [&["prompt_tokens_details", "cached_tokens"], &["prompt_cache_hit_tokens"], &["cached_tokens"]];
    Usage {
        input_tokens,
        // Gemini counts reasoning only in the total.
        output_tokens: count(stated, &["completion_tokens"])
            .max(count(stated, &["total_tokens"]).saturating_sub(input_tokens)),
        cache_read_tokens: cache_reads.into_iter().map(|path| count(stated, path)).max().unwrap_or(0),
        cache_write_tokens: count(stated, &["prompt_tokens_details", "cache_write_tokens"]),
        ..Usage::default()
    }
}

fn stop_of(reason: &Text<'_>) -> Result<Option<Stop>, ModelError> {
    if reason.is_empty() {
        return Ok(None);
    }
    let reason: String = reason.lossy().chars().take(100).map(|letter| letter.to_ascii_lowercase()).collect();
    let is = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    if is(&["error", "malformed", "insufficient_system_resource", "abort"]) {
        Err(ModelError::new(Fault::Transient, format!("the model stopped with {reason}")))
    } else if is(&["length", "max_tokens", "context_window"]) {
        Ok(Some(Stop::Length))
    } else if is(&["content_filter", "safety", "refusal", "recitation"]) {
        Ok(Some(Stop::Refusal))
    } else {
        Ok(Some(Stop::End))
    }
}
