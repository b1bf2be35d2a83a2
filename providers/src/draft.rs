//! A reply while it arrives, in the terms that all formats share.

use everturn::model::{Fault, ModelError, ModelEvent, Reply, Stop, Usage};
use everturn::{Block, Call};
use serde_json::{Map, Value};

use crate::text::Joined;

/// The most that one event, or one reply, may hold. The longest output that a model allows is a fifth of it.
pub const MAX_BYTES: usize = 8 << 20;
/// What a block counts for when it is empty, which bounds the number of blocks at 2,048.
pub const BLOCK_BYTES: usize = 4096;

/// Asking again would cost as much and end the same way.
pub fn too_large() -> ModelError {
    ModelError::new(Fault::Denied, "the model's response is larger than 8 MiB")
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    Thinking,
    Call,
}

/// A block's kind, and the number that the stream knows it by.
pub type Slot = (Kind, u64);

/// A block while it arrives.
pub struct Part {
    pub slot: Slot,
    /// The text, or a call's arguments.
    pub content: Joined,
    pub id: String,
    pub name: String,
    replay: Map<String, Value>,
}

#[derive(Default)]
pub struct Draft {
    parts: Vec<Part>,
    bytes: usize,
    usage: Usage,
    /// What has happened since the events were last taken.
    pub events: Vec<ModelEvent>,
    /// Why the model stopped, once the host has said.
    pub stop: Option<Stop>,
    /// The stream's last event has arrived.
    pub complete: bool,
}

impl Draft {
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Counts bytes that are kept until the reply is complete.
    pub fn charge(&mut self, bytes: usize) -> Result<(), ModelError> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MAX_BYTES { Err(too_large()) } else { Ok(()) }
    }

    pub fn get(&self, slot: Slot) -> Option<&Part> {
        self.parts.iter().rfind(|part| part.slot == slot)
    }

    /// Starts a new block. An earlier one in the same slot takes no more changes.
    pub fn open(&mut self, slot: Slot) -> Result<(), ModelError> {
        self.charge(BLOCK_BYTES)?;
        let (id, name, replay) = Default::default();
        self.parts.push(Part { slot, content: Joined::default(), id, name, replay });
        Ok(())
    }

    /// The block in a slot, which is opened if need be and is about to grow by `bytes`.
    pub fn part(&mut self, slot: Slot, bytes: usize) -> Result<&mut Part, ModelError> {
        self.charge(bytes)?;
        if self.get(slot).is_none() {
            self.open(slot)?;
        }
        self.parts.iter_mut().rfind(|part| part.slot == slot).ok_or_else(too_large)
    }

    /// Adds to a block's content, and to the latest event if that is of the same kind.
    pub fn append(&mut self, slot: Slot, delta: &[u8]) -> Result<(), ModelError> {
        if delta.is_empty() {
            return Ok(());
        }
        let mut events = std::mem::take(&mut self.events);
        let appended = self.part(slot, delta.len()).map(|part| {
            match (slot.0, events.last_mut(), part.content.push(delta)) {
                (_, _, "") => {}
                (Kind::Text, Some(ModelEvent::Text(text)), added)
                | (Kind::Thinking, Some(ModelEvent::Thinking(text)), added) => text.push_str(added),
                (Kind::Call, Some(ModelEvent::Arguments(bytes)), added) => *bytes += added.len(),
                (Kind::Text, _, added) => events.push(ModelEvent::Text(added.into())),
                (Kind::Thinking, _, added) => events.push(ModelEvent::Thinking(added.into())),
                (Kind::Call, _, added) => events.push(ModelEvent::Arguments(added.len())),
            }
        });
        self.events = events;
        appended
    }

    /// Gives a call its id and name, unless it has them.
    pub fn identify(&mut self, slot: Slot, id: &str, name: &str) -> Result<(), ModelError> {
        let part = self.part(slot, 0)?;
        let mut added = 0;
        for (field, value) in [(&mut part.id, id), (&mut part.name, name)] {
            if field.is_empty() {
                field.push_str(value);
                added += value.len();
            }
        }
        self.charge(added)
    }

    /// Sets a field of a block's replay data, unless `text` is empty.
    pub fn keep(&mut self, slot: Slot, field: &str, text: &[u8]) -> Result<(), ModelError> {
        if !text.is_empty() {
            self.part(slot, text.len())?.keep(field, String::from_utf8_lossy(text).into());
        }
        Ok(())
    }

    /// Reports new token counts, and the cost if the host's `usage` object states one.
    pub fn report(&mut self, usage: Usage, stated: &Value) {
        if usage != self.usage && usage.tokens() > 0 {
            self.usage = usage;
            self.events.push(ModelEvent::Usage(usage));
        }
        self.events.extend(stated_cost(stated).map(ModelEvent::Cost));
    }

    pub fn into_reply(self) -> Reply {
        let stop = self.stop.unwrap_or(Stop::End);
        let count = self.parts.len();
        let blocks = self
            .parts
            .into_iter()
            .zip(1..)
            .filter_map(|(part, nth)| part.into_block(stop != Stop::End && nth == count));
        Reply { content: blocks.collect(), stop }
    }
}

impl Part {
    /// Sets a field of the replay data, whose size the caller has charged.
    pub fn keep(&mut self, field: &str, value: Value) {
        self.replay.insert(field.into(), value);
    }

    fn into_block(self, interrupted: bool) -> Option<Block> {
        let text = self.content.finish();
        let replay = (!self.replay.is_empty()).then_some(Value::Object(self.replay));
        match self.slot.0 {
            Kind::Text => (!text.is_empty()).then_some(Block::Text { text, replay }),
            Kind::Thinking => {
                (!text.is_empty() || replay.is_some()).then_some(Block::Thinking { text, replay })
            }
            Kind::Call => {
                let mut call = Call { replay, ..Call::parse(self.id, self.name, &text) };
                // A call that was cut before its first byte of arguments looks like one that has none.
                if interrupted && (call.malformed.is_some() || text.trim().is_empty()) {
                    call.malformed =
                        Some("the response was cut off before the arguments were complete".into());
                }
                Some(Block::ToolCall(call))
            }
        }
    }
}

/// The token count at a path in a host's `usage` object, or zero.
pub fn count(usage: &Value, path: &[&str]) -> u64 {
    let count = path.iter().try_fold(usage, |value, key| value.get(key)).and_then(Value::as_f64);
    count.map_or(0, |count| count as u64)
}

fn stated_cost(usage: &Value) -> Option<f64> {
    let dollars = |value: &Value| value.as_f64().filter(|cost| *cost >= 0.0);
    let cost = dollars(usage.get("cost")?)?;
    if usage.get("is_byok") != Some(&Value::Bool(true)) {
        return Some(cost);
    }
    // With the user's own vendor key, OpenRouter's `cost` is only its fee.
    let upstream = dollars(usage.get("cost_details")?.get("upstream_inference_cost")?)?;
    Some((cost + upstream).min(f64::MAX))
}
