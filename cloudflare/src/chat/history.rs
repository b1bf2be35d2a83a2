//! The history as `UIMessage`s, without what rewinds hid.

use everturn::{Block, Conversation, ConversationId, Entry, EntryKind, Error, PageRequest, Result, limits};
use serde::Serialize;
use serde_json::{Value, json};

use super::parts::{Ask, Change, Prose, Question, Step, ToolPart, ToolState, data_url, with_reason};
use super::{ids, turns};

const DEFAULT_LENGTH: usize = 50;
const LONGEST: usize = 200;
/// Most walks end within a few entries, and each row read is paid for.
const FIRST_READ: usize = 8;

#[derive(Default, Serialize)]
pub struct Page {
    /// Oldest first.
    messages: Vec<Box<serde_json::value::RawValue>>,
    /// If there are older ones: the `before` that reads them.
    next: Option<u64>,
    /// Whether there is an answer to resume.
    running: bool,
    /// The last failure, until the model next answers.
    error: Option<Error>,
}

/// Reads the entries that no rewind hid, newest first.
pub struct Walk<'a> {
    conversation: &'a Conversation,
    before: u64,
    read: Vec<Entry>,
    rows: usize,
}

impl<'a> Walk<'a> {
    pub fn new(conversation: &'a Conversation, before: Option<u64>) -> Self {
        Self { conversation, before: before.unwrap_or(u64::MAX), read: Vec::new(), rows: FIRST_READ }
    }

    async fn next(&mut self) -> Result<Option<Entry>> {
        self.read.truncate(self.read.partition_point(|entry| entry.seq < self.before));
        if self.read.is_empty() {
            let request = PageRequest { after: None, before: Some(self.before), limit: Some(self.rows) };
            self.read = self.conversation.entries(ConversationId::ROOT, request).await?.entries;
            self.rows = (self.rows * 2).min(limits::PAGE_LENGTH);
        }
        let Some(entry) = self.read.pop() else { return Ok(None) };
        self.before = entry.to.map_or(entry.seq, |to| entry.seq.min(to.saturating_add(1)));
        Ok(Some(entry))
    }

    /// The next entry that opens a turn and is wanted, given with its submission.
    pub async fn opening(&mut self, wants: impl Fn(&str, &Entry) -> bool) -> Result<Option<Entry>> {
        while let Some(entry) = self.next().await? {
            if entry.submission.as_ref().is_some_and(|submission| wants(submission, &entry)) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}

/// Pages hold whole turns, so one can have a message more than `limit`.
pub async fn page(conversation: &Conversation, before: Option<u64>, limit: Option<usize>) -> Result<Page> {
    let limit = limit.unwrap_or(DEFAULT_LENGTH);
    if !(1..=LONGEST).contains(&limit) {
        return Err(Error::invalid(format!("limit must be from 1 to {LONGEST}")));
    }
    let Some(view) = turns::view(conversation)? else { return Ok(Page::default()) };
    let mut asks = if before.is_none() { turns::asks(conversation, &view)? } else { Vec::new() };
    let mut walk = Walk::new(conversation, before);
    let (mut page, mut changes, mut bytes) = (Page::default(), Vec::new(), 0);
    while let Some(entry) = walk.next().await? {
        let Some(submission) = &entry.submission else {
            changes.extend(Change::of(entry));
            continue;
        };
        let answer = answer(submission, changes.drain(..).rev(), std::mem::take(&mut asks));
        for message in answer.into_iter().chain(question(&submission.clone(), entry)) {
            let json = String::from_utf8(everturn::encode_json(&message)?)?;
            drop(message);
            let message = serde_json::value::RawValue::from_string(json)?;
            bytes += message.get().len();
            page.messages.push(message);
        }
        if page.messages.len() >= limit || bytes >= limits::PAGE_BYTES {
            page.next = Some(walk.before).filter(|before| *before > 1);
            break;
        }
    }
    page.messages.reverse();
    Ok(Page { running: !view.submissions.is_empty(), error: view.last_error, ..page })
}

fn question(submission: &str, entry: Entry) -> Option<Value> {
    let part = |block: Block| match block {
        Block::Image(image) => {
            with(json!({ "type": "file", "mediaType": image.media_type }), "url", data_url(&image).into())
        }
        block => json!({ "type": "text", "text": block.as_text().unwrap_or_default() }),
    };
    (entry.kind == EntryKind::User).then(|| {
        let parts: Vec<Value> = entry.content.into_iter().map(part).collect();
        with(json!({ "id": ids::message_of(submission), "role": "user" }), "parts", parts.into())
    })
}

/// `json!` would copy the value, which may be large.
fn with(mut object: Value, name: &str, value: Value) -> Value {
    object.as_object_mut().map(|fields| fields.insert(name.to_owned(), value));
    object
}

fn answer(submission: &str, changes: impl Iterator<Item = Change>, asks: Vec<Ask>) -> Option<Value> {
    let mut steps: Vec<Step> = Vec::new();
    for change in changes {
        match change {
            Change::Step(step) => steps.push(step),
            Change::Result { call_id, state } => {
                if let Some(tool) = steps.last_mut().and_then(|step| step.tool(&call_id)) {
                    tool.state = state;
                }
            }
            Change::Retry => {}
        }
    }
    if !(asks.is_empty() || steps.last_mut().is_some_and(|step| step.place(&asks))) {
        steps.push(Step::asking(asks));
    }
    let mut parts = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        parts.push(json!({ "type": "step-start" }));
        parts.extend(step.prose.iter().enumerate().map(|(place, prose)| match prose.is_reasoning {
            true => json!({ "type": prose.kind(), "id": Prose::id(index, place), "text": prose.text, "state": "done" }),
            false => json!({ "type": prose.kind(), "text": prose.text, "state": "done" }),
        }));
        parts.extend(step.tools.iter().map(tool_part));
    }
    (!parts.is_empty())
        .then(|| json!({ "id": ids::answer_of(submission), "role": "assistant", "parts": parts }))
}

fn tool_part(tool: &ToolPart) -> Value {
    let (state, field) = match &tool.state {
        ToolState::Running | ToolState::Asks(Question::Result(_)) => ("input-available", None),
        ToolState::Asks(Question::Approval(id)) => {
            ("approval-requested", Some(("approval", json!({ "id": id }))))
        }
        ToolState::Output(output) => ("output-available", Some(("output", output.clone()))),
        ToolState::Failed(error) => ("output-error", Some(("errorText", json!(error)))),
        ToolState::Denied(reason) => {
            let approval = with_reason(json!({ "id": tool.id, "approved": false }), reason.as_ref());
            ("output-denied", Some(("approval", approval)))
        }
    };
    let mut part = tool.call(&format!("tool-{}", tool.name));
    part.extend(
        [("state", json!(state))].into_iter().chain(field).map(|(name, value)| (name.to_owned(), value)),
    );
    part.into()
}
