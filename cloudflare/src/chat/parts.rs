//! What entries are to the AI SDK.
//!
//! An entry that a submission brought opens a turn. All that follows, up to the next such entry, is one
//! assistant message, with a step for each response of the model.

use everturn::{Block, Entry, EntryKind, Id, Image};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// What an entry does to the assistant message that it is in.
pub enum Change {
    Step(Step),
    /// An attempt failed, and its text is no part of the answer.
    Retry,
    Result {
        call_id: String,
        state: ToolState,
    },
}

#[derive(Default)]
pub struct Step {
    pub prose: Vec<Prose>,
    pub tools: Vec<ToolPart>,
}

pub struct Prose {
    pub is_reasoning: bool,
    pub text: String,
}

#[derive(Clone)]
pub struct ToolPart {
    pub id: String,
    pub name: String,
    pub input: Map<String, Value>,
    pub state: ToolState,
}

#[derive(Clone, PartialEq)]
pub enum ToolState {
    Running,
    Asks(Question),
    Output(Value),
    Failed(String),
    Denied(Option<String>),
}

/// What the client's answer is addressed to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Question {
    Approval(Id),
    /// The task of a client tool's call.
    Result(Id),
}

/// Something that the run needs from the client.
#[derive(Serialize, Deserialize)]
pub struct Ask {
    pub question: Question,
    pub call_id: Option<String>,
    pub tool: String,
    pub arguments: Map<String, Value>,
}

impl Change {
    pub fn of(entry: Entry) -> Option<Self> {
        match entry.kind {
            EntryKind::Assistant if entry.aborted && !entry.stopped => Some(Self::Retry),
            EntryKind::Assistant => Some(Self::Step(Step::of(entry.content))),
            EntryKind::ToolResult => {
                Some(Self::Result { state: ToolState::of(&entry), call_id: entry.call_id? })
            }
            _ => None,
        }
    }
}

impl Step {
    fn of(content: Vec<Block>) -> Self {
        let mut step = Self::default();
        for block in content {
            match block {
                Block::Text { text, .. } => step.write(false, &text),
                Block::Thinking { text, .. } => step.write(true, &text),
                Block::ToolCall(call) => step.tools.push(ToolPart {
                    id: call.id,
                    name: call.name,
                    input: call.arguments,
                    state: ToolState::Running,
                }),
                Block::Image(_) => {}
            }
        }
        step
    }

    /// Neighbouring blocks of one kind are one part, since a stream cannot tell them apart.
    pub fn write(&mut self, is_reasoning: bool, text: &str) {
        match self.prose.last_mut() {
            Some(last) if last.is_reasoning == is_reasoning => last.text.push_str(text),
            _ if text.is_empty() => {}
            _ => self.prose.push(Prose { is_reasoning, text: text.to_owned() }),
        }
    }

    pub fn tool(&mut self, id: &str) -> Option<&mut ToolPart> {
        self.tools.iter_mut().find(|tool| tool.id == id)
    }

    /// Puts each ask in its call's part, if the asks are exactly the calls that have no result.
    ///
    /// Otherwise, as when a sub-agent asks, they need [a step of their own](Self::asking): the SDK sends
    /// answers only once every call of the last step has one.
    pub fn place(&mut self, asks: &[Ask]) -> bool {
        let is_for =
            |ask: &Ask, tool: &ToolPart| ask.call_id.as_ref() == Some(&tool.id) && ask.tool == tool.name;
        let open = self.tools.iter_mut().filter(|tool| tool.state == ToolState::Running);
        let pairs: Option<Vec<_>> =
            open.map(|tool| Some((asks.iter().find(|ask| is_for(ask, tool))?, tool))).collect();
        let Some(pairs) = pairs.filter(|pairs| pairs.len() == asks.len()) else { return false };
        for (ask, tool) in pairs {
            // A hook may have changed the arguments.
            (tool.input, tool.state) = (ask.arguments.clone(), ToolState::Asks(ask.question));
        }
        true
    }

    /// A step that stands for no entry, and is taken back once it is answered.
    pub fn asking(asks: Vec<Ask>) -> Self {
        let part = |ask: Ask| ToolPart {
            id: ask.question.id().to_string(),
            name: ask.tool,
            input: ask.arguments,
            state: ToolState::Asks(ask.question),
        };
        Self { prose: Vec::new(), tools: asks.into_iter().map(part).collect() }
    }
}

impl Prose {
    pub fn kind(&self) -> &'static str {
        if self.is_reasoning { "reasoning" } else { "text" }
    }

    pub fn id(step: usize, place: usize) -> String {
        format!("{step}.{place}")
    }
}

impl ToolPart {
    /// The fields that its part and its `tool-input-available` chunk share. The SDK leaves a call alone if
    /// it is `providerExecuted`, and sends `toolMetadata` back with a result.
    pub fn call(&self, kind: &str) -> Map<String, Value> {
        let task = if let ToolState::Asks(Question::Result(task)) = self.state { Some(task) } else { None };
        let fields = [
            ("type", json!(kind)),
            ("toolCallId", json!(self.id)),
            ("input", json!(self.input)),
            ("providerExecuted", json!(task.is_none())),
        ];
        let metadata = task.map(|task| ("toolMetadata", json!({ "task": task })));
        fields.into_iter().chain(metadata).map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

impl ToolState {
    fn of(result: &Entry) -> Self {
        let text = result.text();
        if result.is_error {
            return match &result.decision {
                Some(answer) if !answer.approved => Self::Denied(answer.reason.clone()),
                _ => Self::Failed(text),
            };
        }
        let image =
            |block: &Block| if let Block::Image(image) = block { Some(data_url(image)) } else { None };
        let images: Vec<String> = result.content.iter().filter_map(image).collect();
        Self::Output(if images.is_empty() {
            serde_json::from_str(&text).unwrap_or(Value::String(text))
        } else {
            json!({ "text": text, "images": images })
        })
    }
}

impl Question {
    pub fn id(self) -> Id {
        let (Self::Approval(id) | Self::Result(id)) = self;
        id
    }
}

pub fn data_url(image: &Image) -> String {
    ["data:", &image.media_type, ";base64,", &image.data].concat()
}

/// The SDK's schemas take a missing field, but not a `null` one.
pub fn with_reason(mut object: Value, reason: Option<&String>) -> Value {
    if let (Some(fields), Some(reason)) = (object.as_object_mut(), reason) {
        fields.insert("reason".to_owned(), json!(reason));
    }
    object
}
