//! Tool calls that a task makes. They follow every rule of the model's calls, but leave no entry.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::call::{ToolCall, failure};
use crate::state::record::Stage;
use crate::{Block, Call, Cx, Handle, Id, Result, ToolOutput, Tx, json, limits};

/// A tool's result, as it is stored. A task that a tool [hands over to](ToolOutput::task) can end with one,
/// to give more than text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CallResult {
    /// Text and images.
    // The name tells it from any other output of a task.
    #[serde(rename = "everturn.content")]
    pub content: Vec<Block>,
    /// See [`ToolOutput::structured`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured: Option<Value>,
    /// Whether the call failed.
    #[serde(default, skip_serializing_if = "json::is_default")]
    pub is_error: bool,
}

impl CallResult {
    /// A failure, in words.
    pub fn error(text: impl Into<String>) -> Self {
        Self { content: vec![Block::text(text)], structured: None, is_error: true }
    }

    pub(super) fn handed_back(output: &str) -> ToolOutput {
        match output.starts_with('{').then(|| serde_json::from_str(output)) {
            Some(Ok(Self { content, structured, is_error })) => {
                ToolOutput { structured, is_error, ..ToolOutput::new(content) }
            }
            _ => ToolOutput::from_json(output),
        }
    }
}

impl Tx<'_> {
    /// Calls one of the conversation's tools, hidden ones included, under the same hooks, approvals and
    /// replay rules as the model's calls. The model does not see it. Read its result with
    /// [`Cx::call_result`].
    pub fn call_tool(&mut self, name: &str, arguments: Map<String, Value>) -> Result<Handle<ToolCall>> {
        let malformed =
            limits::check_nesting("the arguments", arguments.values()).err().map(|error| error.message);
        let arguments = if malformed.is_some() { Map::new() } else { arguments };
        let id = self.new_id().to_string();
        self.spawn(ToolCall::nested(Call { id, name: name.to_owned(), arguments, malformed, replay: None }))
    }

    /// Clipping would hand a program broken data, so a result that is too large is an error.
    pub(super) fn nested_result(&self, output: ToolOutput) -> CallResult {
        let ToolOutput { content, is_error, mut structured, .. } = output;
        let text = content.iter().filter_map(Block::as_text).map(str::len).sum();
        let checked = limits::check_nesting("its result", &structured)
            .and_then(|()| json::encode(&structured))
            .and_then(|json| {
                limits::check("the size of its result", json.len().max(text), limits::NESTED_RESULT)
            });
        if let Err(error) = checked {
            return CallResult::error(format!("The call ran, but {error}."));
        }
        structured.iter_mut().for_each(|value| _ = self.core.secrets.mask_json(value));
        CallResult { content: self.fit(content, usize::MAX), structured, is_error }
    }
}

impl Cx {
    /// What a [call](Tx::call_tool) gave, however it ended. `None` if it has not.
    pub fn call_result(&self, call: Handle<ToolCall>) -> Result<Option<CallResult>> {
        let outcome = self.outcome(call)?;
        Ok(outcome.map(|outcome| {
            outcome.map_or_else(|cause| CallResult::error(failure(&cause)), Option::unwrap_or_default)
        }))
    }

    /// Whether a task has an outcome. Unlike [`outcome`](Self::outcome), it reads no storage.
    pub fn has_ended(&self, task: impl Into<Id>) -> Result<bool> {
        let (state, id) = (self.core().state()?, task.into());
        Ok(state.tasks.get(id).is_none() && !state.unreadable.contains_key(&id))
    }

    /// Whether a task is in a phase, and so keeps the conversation awake.
    pub fn is_running(&self, task: impl Into<Id>) -> Result<bool> {
        Ok(self
            .core()
            .state()?
            .tasks
            .get(task.into())
            .is_some_and(|task| matches!(task.stage, Stage::Running)))
    }
}
