//! What is stored of a script, so that it can be run again up to where it was.

use everturn::prelude::*;
use everturn::{CallResult, Id, ToolCall, Tx};
use serde_json::{Value, json};

use crate::errand::Errand;

/// All that a script depends on from its start.
#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub code: String,
    pub tools: Vec<String>,
    pub steps: u32,
}

/// What a script was given in one turn. The results themselves stay in their tasks' outcomes.
#[derive(Serialize, Deserialize)]
pub struct Turn {
    pub at: u64,
    pub ended: Vec<Call>,
    /// How many more calls it could begin.
    pub room: usize,
    /// A digest of all that it had been given and had done by the end of this turn.
    pub trace: u64,
}

/// A request's number in its script, and the task that carries it out.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Tool(u32, Handle<ToolCall>),
    Errand(u32, Handle<Errand>),
}

impl From<Call> for Id {
    fn from(call: Call) -> Self {
        match call {
            Call::Tool(_, task) => task.id(),
            Call::Errand(_, task) => task.id(),
        }
    }
}

impl Call {
    /// Its number, and what its promise resolves to or the message that it rejects with.
    pub fn answer(self, cx: &Cx) -> Result<(u32, Result<Value, String>)> {
        let unfinished = || Error::failed("a call that the script was answered has not ended");
        Ok(match self {
            Self::Tool(id, task) => (id, value_of(cx.call_result(task)?.ok_or_else(unfinished)?)),
            Self::Errand(id, task) => {
                (id, cx.outcome(task)?.ok_or_else(unfinished)?.map_err(|error| error.message))
            }
        })
    }
}

fn value_of(CallResult { content, structured, is_error }: CallResult) -> Result<Value, String> {
    let text: String = content.iter().filter_map(Block::as_text).collect();
    let images: Vec<_> = content.iter().filter(|block| matches!(block, Block::Image(_))).collect();
    match (is_error, images.is_empty()) {
        (true, _) => Err(text),
        (false, true) => Ok(structured.unwrap_or(Value::String(text))),
        (false, false) => Ok(json!({ "text": text, "images": images, "structured": structured })),
    }
}

/// One script's notes.
#[derive(Clone, Copy)]
pub struct Journal(pub Id);

impl Journal {
    pub fn open(self, tx: &mut Tx<'_>, opening: &Opening) -> Result<()> {
        tx.set_note(&self.key("opening"), opening)
    }

    pub fn add(self, tx: &mut Tx<'_>, number: u32, turn: &Turn) -> Result<()> {
        tx.set_note(&self.key(number), turn)
    }

    pub fn read(self, tx: &Tx<'_>, turns: u32) -> Result<(Opening, Vec<Turn>)> {
        let lost = || Error::failed("part of the script's journal is missing");
        let turns = (0..turns).map(|number| tx.note(&self.key(number))?.ok_or_else(lost));
        Ok((tx.note(&self.key("opening"))?.ok_or_else(lost)?, turns.collect::<Result<_>>()?))
    }

    fn key(self, part: impl std::fmt::Display) -> String {
        format!("{}.{}.{part}", crate::NAME, self.0)
    }
}
