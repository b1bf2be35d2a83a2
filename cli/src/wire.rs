//! As much of the API's answers as the command reads.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Idle,
    Running,
    Waiting,
    Paused,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct View {
    pub id: String,
    pub status: Status,
    pub title: Option<String>,
    pub model: Option<String>,
    pub project: Option<String>,
    pub usage: Usage,
    pub usage_by_model: BTreeMap<String, Usage>,
    pub approvals: Vec<Approval>,
    pub submissions: Vec<Submission>,
    pub blocked: Vec<Task>,
    pub last_error: Option<Failure>,
    pub last_seq: u64,
    pub parent: Option<Parent>,
    pub updated_at: u64,
}

#[derive(Deserialize)]
pub struct Parent {
    pub id: String,
    pub at: u64,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cost_usd: f64,
    pub unpriced_tokens: u64,
}

#[derive(Deserialize)]
pub struct Failure {
    pub message: String,
}

#[derive(Clone, Deserialize)]
pub struct Approval {
    pub id: String,
    pub tool: String,
    pub arguments: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Submission {
    pub id: String,
    pub status: String,
    pub text: Option<String>,
    pub stop: Option<String>,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub content: Vec<Block>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Task {
    pub id: String,
    pub kind: String,
    pub status: String,
    pub name: Option<String>,
    pub until: Option<u64>,
    pub signal: Option<String>,
    pub waits_for: Vec<String>,
    pub reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub seq: u64,
    pub kind: String,
    pub content: Vec<Block>,
    pub submission: Option<String>,
    pub author: Option<String>,
    pub stop: Option<String>,
    pub aborted: bool,
    pub stopped: bool,
    pub tool: Option<String>,
    pub is_error: bool,
    pub error: Option<Failure>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
    },
    Image,
    ToolCall {
        name: String,
        arguments: Map<String, Value>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Snapshot {
        view: Box<View>,
        entries: Vec<Entry>,
        text: String,
    },
    Delta {
        text: String,
    },
    Thinking {
        text: String,
    },
    ToolOutput {
        text: String,
    },
    Entry {
        entry: Entry,
    },
    Queued {
        submission: Submission,
    },
    Settled {
        submission: Submission,
    },
    Status {
        status: Status,
        approvals: Vec<Approval>,
        usage: Usage,
    },
    Settings {
        settings: Box<View>,
    },
    Child {
        event: Box<Event>,
    },
    Deleted,
    #[serde(other)]
    Other,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Paused => "paused",
        }
    }
}

impl Submission {
    pub fn is_settled(&self) -> bool {
        matches!(&*self.status, "done" | "unanswered")
    }
}

pub fn text_of(content: &[Block]) -> String {
    let texts = content.iter().map(|block| match block {
        Block::Text { text } => text,
        Block::Image => "[image]",
        _ => "",
    });
    texts.collect()
}
