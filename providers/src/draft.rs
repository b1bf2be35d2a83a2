//! A reply while it arrives, in the terms that all formats share.

use everturn::model::{Fault, ModelError, ModelEvent, Reply, Stop, Usage};
use everturn::{Block, Call, limits};
use serde_json::{Map, Value};

use crate::repeat::Repeat;
use crate::text::Joined;

/// The most that one event, or one reply, may hold. The longest output that a model allows is under half of it.
pub const MAX_BYTES: usize = 4 << 20;
/// What a block counts for when it is empty, which bounds the number of blocks at 2,048.
pub const BLOCK_BYTES: usize = 2048;

/// Asking again would cost as much and end the same way.
pub fn too_large() -> ModelError {
    ModelError::new(Fault::Denied, "the model's response is larger than 4 MiB")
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
    /// For the text and for the thinking.
    repeats: [Repeat; 2],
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

    /// Forgets the message so far, because the host has begun it again. Its bytes still count.
    pub fn restart(&mut self) {
        for (repeat, kind) in self.repeats.iter_mut().zip([Kind::Text, Kind::Thinking]) {
            let parts = self.parts.iter().filter(|part| part.slot.0 == kind);
            repeat.restart(parts.map(|part| part.content.as_str()).collect());
        }
        self.parts.clear();
        self.stop = None;
    }

    /// Whether the stream knows the message's first block by this number.
    pub fn is_first(&self, index: Option<u64>) -> bool {
        self.parts.first().is_some_and(|part| Some(part.slot.1) == index)
    }

    /// Takes a block out, and returns its content.
    pub fn remove(&mut self, slot: Slot) -> Option<String> {
        let index = self.parts.iter().rposition(|part| part.slot == slot)?;
        Some(self.parts.remove(index).content.finish())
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
        self.part(slot, delta.len())?;
        let Self { parts, events, repeats: [text, thinking], .. } = self;
        let Some(part) = parts.iter_mut().rfind(|part| part.slot == slot) else { return Ok(()) };
        let added = part.content.push(delta);
        let shown = match slot.0 {
            Kind::Text => text.unseen(added),
            Kind::Thinking => thinking.unseen(added),
            Kind::Call => "",
        };
        // What is not shown is still billed.
        match (events.last_mut(), added.len() - shown.len()) {
            (_, 0) => {}
            (Some(ModelEvent::Arguments(bytes)), hidden) => *bytes += hidden,
            (_, hidden) => events.push(ModelEvent::Arguments(hidden)),
        }
        match (slot.0, events.last_mut()) {
            _ if shown.is_empty() => {}
            (Kind::Text, Some(ModelEvent::Text(text)))
            | (Kind::Thinking, Some(ModelEvent::Thinking(text))) => text.push_str(shown),
            (Kind::Text, _) => events.push(ModelEvent::Text(shown.into())),
            _ => events.push(ModelEvent::Thinking(shown.into())),
        }
        Ok(())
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
        let (count, mut values) = (self.parts.len(), 0);
        let blocks = self
            .parts
            .into_iter()
            .zip(1..)
            .filter_map(|(part, nth)| part.into_block(stop != Stop::End && nth == count, &mut values));
        Reply { content: blocks.collect(), stop }
    }
}

impl Part {
    /// Sets a field of the replay data, whose size the caller has charged.
    pub fn keep(&mut self, field: &str, value: Value) {
        self.replay.insert(field.into(), value);
    }

    /// `values` counts the JSON values in the arguments of the reply's calls, which share one limit.
    fn into_block(self, interrupted: bool, values: &mut usize) -> Option<Block> {
        let text = self.content.finish();
        let replay = (!self.replay.is_empty()).then_some(Value::Object(self.replay));
        match self.slot.0 {
            Kind::Text => (!text.is_empty()).then_some(Block::Text { text, replay }),
            Kind::Thinking => {
                (!text.is_empty() || replay.is_some()).then_some(Block::Thinking { text, replay })
            }
            Kind::Call => {
                // Some hosts encode the arguments twice.
                let decoded = text.starts_with('"').then(|| serde_json::from_str(&text).ok()).flatten();
                let text: String = decoded.unwrap_or(text);
                *values += limits::json_nodes(text.as_bytes());
                let room =
                    limits::check("the number of JSON values in the calls", *values, limits::JSON_NODES);
                let mut call =
                    Call { replay, ..Call::parse(self.id, self.name, if room.is_ok() { &text } else { "" }) };
                call.malformed = room.err().map(|error| error.message).or(call.malformed);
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
