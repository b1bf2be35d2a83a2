//! Turns any list of entries into messages that every provider accepts.
//!
//! Repair happens here, on each request, so that a history that was stored damaged heals too.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::rc::Rc;

use crate::model::{Message, Prompt, ToolResult};
use crate::{Block, Call, Entry, EntryKind, Omitted, text};

const LONGEST_CALL_ID: usize = 40;
const LONGEST_TOOL_NAME: usize = 64;

#[derive(Default)]
pub struct Messages<'a> {
    pub messages: Vec<Message<'a>>,
    pub first_prompt: Option<&'a Prompt>,
    pub prompt: Option<&'a Prompt>,
    /// The prompt as the messages so far have it.
    told: Option<&'a Prompt>,
    call_ids: BTreeSet<Cow<'a, str>>,
}

impl<'a> Messages<'a> {
    pub fn build(entries: &'a [Rc<Entry>], model: &str, omit: Omitted) -> Self {
        let sent_from = |is_omitted: fn(Omitted) -> bool| match is_omitted(omit) {
            true => entries.len(),
            false => entries.iter().rposition(|entry| is_omitted(entry.omitted)).unwrap_or(0),
        };
        let (reasoning_from, images_from) = (sent_from(|o| o.reasoning), sent_from(|o| o.images));
        let mut built = Self::default();
        for (index, entry) in entries.iter().enumerate() {
            let with_images = index >= images_from;
            match entry.kind {
                EntryKind::User => built.user("", entry, with_images),
                EntryKind::Compaction => built.user(SUMMARY_LEAD, entry, with_images),
                EntryKind::Reset => built.user(NOTE_LEAD, entry, with_images),
                EntryKind::Custom(_) if !entry.is_record() => built.hidden_calls(entry),
                EntryKind::System => built.system(entry),
                EntryKind::Assistant if !entry.aborted || entry.stopped => {
                    let with_reasoning =
                        index >= reasoning_from && !entry.aborted && entry.model.as_deref() == Some(model);
                    let later = entries.get(index + 1..).unwrap_or_default();
                    built.assistant(entry, later, with_reasoning, with_images);
                }
                _ => {}
            }
        }
        built.hand_over();
        built
    }

    fn system(&mut self, entry: &'a Entry) {
        self.prompt = entry.prompt.as_ref().or(self.prompt);
        self.first_prompt = self.first_prompt.or(self.prompt);
        self.told = self.told.or(self.prompt);
    }

    fn user(&mut self, lead: &str, entry: &'a Entry, with_images: bool) {
        let mut content = readable(&entry.content, with_images);
        if entry.author.is_some() {
            for block in &mut content {
                if let Some(Cow::Owned(quoted)) = block.as_text().map(text::quote_if_headed) {
                    *block = note(quoted);
                }
            }
        }
        if !content.is_empty() {
            let lead = lead.to_owned() + &entry.author.as_deref().map(text::heading).unwrap_or_default();
            content.splice(..0, (!lead.is_empty()).then(|| note(lead)));
            self.messages.push(Message::User(content));
        }
    }

    /// It goes before the message that is to be answered, so that the model answers that and not the note.
    fn hidden_calls(&mut self, entry: &'a Entry) {
        let question = self.messages.pop_if(|last| matches!(last, Message::User(_)));
        self.user("", entry, false);
        self.messages.extend(question);
    }

    /// Makes it the model's turn to speak, and tells it of any change of prompt.
    fn hand_over(&mut self) {
        if matches!(self.messages.last(), None | Some(Message::Assistant(_))) {
            self.messages.push(Message::User(vec![note("[Continue.]")]));
        }
        if let (Some(from), Some(to)) = (self.told, self.prompt)
            && !std::ptr::eq(from, to)
            && from != to
        {
            self.messages.push(Message::PromptChange { from, to });
        }
        self.told = self.prompt;
    }

    fn assistant(
        &mut self,
        entry: &'a Entry,
        later: &'a [Rc<Entry>],
        with_reasoning: bool,
        with_images: bool,
    ) {
        let round = later.iter().take_while(|entry| entry.kind != EntryKind::Assistant);
        let (mut content, mut results) = (Vec::new(), Vec::new());
        for block in &entry.content {
            match block {
                Block::Text { text, .. } if text.trim().is_empty() => {}
                Block::Text { text, replay: Some(_) } if !with_reasoning => content.push(note(text)),
                Block::Text { .. } => content.push(Cow::Borrowed(block)),
                Block::Thinking { .. } if with_reasoning => content.push(Cow::Borrowed(block)),
                Block::Thinking { .. } | Block::Image(_) => {}
                Block::ToolCall(call) => {
                    let (id, name) = (self.unique_id(call), text::identifier(&call.name, LONGEST_TOOL_NAME));
                    if id == call.id && name == call.name && (with_reasoning || call.replay.is_none()) {
                        content.push(Cow::Borrowed(block));
                    } else {
                        let replay = call.replay.clone().filter(|_| with_reasoning);
                        let call =
                            Call { id: id.to_string(), name: name.into_owned(), replay, ..call.clone() };
                        content.push(Cow::Owned(Block::ToolCall(call)));
                    }
                    let result = round.clone().find(|entry| entry.call_id.as_ref() == Some(&call.id));
                    results.push(tool_result(id, result.map(Rc::as_ref), with_images));
                }
            }
        }
        if content.iter().all(|block| matches!(**block, Block::Thinking { .. })) {
            return;
        }
        self.hand_over();
        self.messages.push(Message::Assistant(content));
        if !results.is_empty() {
            self.messages.push(Message::ToolResults(results));
        }
    }

    /// Some hosts number their calls from zero in every response.
    fn unique_id(&mut self, call: &'a Call) -> Cow<'a, str> {
        let mut id = text::identifier(&call.id, LONGEST_CALL_ID);
        let mut number = self.call_ids.len();
        while !self.call_ids.insert(id.clone()) {
            id = Cow::Owned(format!("call_n{number}"));
            number += 1;
        }
        id
    }
}

const SUMMARY_LEAD: &str = "[The conversation so far was too long to keep. This is a summary of it.]\n";
const NOTE_LEAD: &str = "[The conversation was started afresh. This note was left for you.]\n";

fn note<'a>(text: impl Into<String>) -> Cow<'a, Block> {
    Cow::Owned(Block::text(text))
}

fn readable(content: &[Block], with_images: bool) -> Vec<Cow<'_, Block>> {
    let blocks = content.iter().filter_map(|block| match block {
        Block::Text { text, .. } if text.trim().is_empty() => None,
        Block::Text { text, replay: Some(_) } => Some(note(text)),
        Block::Text { .. } => Some(Cow::Borrowed(block)),
        Block::Image(_) if with_images => Some(Cow::Borrowed(block)),
        Block::Image(_) => Some(note("[An image was here. This model could not take it.]")),
        _ => None,
    });
    blocks.collect()
}

fn tool_result<'a>(call_id: Cow<'a, str>, entry: Option<&'a Entry>, with_images: bool) -> ToolResult<'a> {
    let Some(entry) = entry else {
        return ToolResult {
            call_id,
            content: vec![note("This call has no result. Its outcome is unknown.")],
            is_error: true,
        };
    };
    let mut content = readable(&entry.content, with_images);
    if content.is_empty() {
        content.push(note("[No output.]"));
    }
    ToolResult { call_id, content, is_error: entry.is_error }
}
