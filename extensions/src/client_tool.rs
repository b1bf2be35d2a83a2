//! Tools that a client carries out, such as reading a browser's location or asking its user.
//!
//! A call is listed in the [`Calls`] document, and waits at no cost for the [`RESULT`] signal.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use everturn::prelude::*;
use everturn::{Id, Tx};
use serde_json::{Map, Value};

/// Answers a call. Send it to the task that [`Calls`] lists the call under.
pub const RESULT: Signal<Outcome> = Signal::new("client_result");
const DEFAULT_TIMEOUT_SECONDS: u32 = 600;

/// What the model is told of a tool, and how long a client has to answer.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClientTool {
    /// What it does.
    pub description: String,
    /// A JSON Schema. The default is no parameters.
    pub parameters: Value,
    /// The default is 10 minutes.
    pub timeout_seconds: Option<NonZeroU32>,
}

impl ClientTool {
    /// The tool. It needs [`extension`] to be installed.
    pub fn named(self, name: &str) -> Tool {
        let tool = name.to_owned();
        let seconds = self.timeout_seconds.map_or(DEFAULT_TIMEOUT_SECONDS, NonZeroU32::get);
        let hand_over = async move |_: Cx, arguments| {
            Ok(ToolOutput::task(Wait::Announce { tool: tool.clone(), arguments, seconds }))
        };
        Tool::from_schema(name, self.description, self.parameters, hand_over).replay_safe()
    }
}

/// The `client_tools` extension, which is always on and has no tools until they are added.
pub fn extension() -> Extension {
    Extension::new("client_tools").always_on().task::<Wait>().signal(&RESULT)
}

/// How a call went.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The result. The model reads a string as it is, and anything else as JSON.
    Output(Value),
    /// Why it failed.
    Error(String),
}

/// The document that lists the unanswered calls by their tasks, sub-agents' calls included.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Calls(pub BTreeMap<Id, OpenCall>);

impl Document for Calls {
    const NAME: &str = "client_calls";
    const INHERITED: bool = false;
}

/// A call that waits for a client.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenCall {
    /// The tool's name.
    pub tool: String,
    /// They fit the tool's parameters.
    pub arguments: Map<String, Value>,
    /// The model's id for the call.
    pub call_id: Option<String>,
    /// When it fails unanswered, in milliseconds since 1970.
    pub expires_at: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Wait {
    Announce { tool: String, arguments: Map<String, Value>, seconds: u32 },
    Collect,
}

impl Task for Wait {
    const NAME: &str = "client_tools.call";
    type Output = Value;

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        let task = cx.task_id();
        match self {
            Self::Announce { tool, arguments, seconds } => {
                let call_id = cx.call_id();
                cx.on_commit(move |tx| {
                    let expires_at = tx.now().saturating_add(u64::from(seconds) * 1000);
                    list(tx, task, Some(OpenCall { tool, arguments, call_id, expires_at }))
                });
                Ok(Next::wait(&RESULT, Self::Collect).timeout(Duration::from_secs(seconds.into())))
            }
            Self::Collect => match cx.signal(&RESULT)? {
                Some(Outcome::Output(output)) => {
                    cx.on_commit(move |tx| list(tx, task, None));
                    Ok(Next::done(output))
                }
                Some(Outcome::Error(message)) => Err(Error::failed(message)),
                None => Err(Error::failed("No client answered this call in time. Its outcome is unknown.")),
            },
        }
    }

    async fn clean_up(self, cx: Cx, _: Error) -> Result<()> {
        let task = cx.task_id();
        cx.on_commit(move |tx| list(tx, task, None));
        Ok(())
    }
}

/// Always in the root's document, which is the one that clients watch.
fn list(tx: &mut Tx<'_>, task: Id, call: Option<OpenCall>) -> Result<()> {
    let change = |calls: &mut Calls| match call {
        Some(call) => calls.0.insert(task, call),
        None => calls.0.remove(&task),
    };
    tx.within(ConversationId::ROOT, |tx| tx.update(change)).map(drop)
}
