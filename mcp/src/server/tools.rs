//! The four tools: what they take and what they give.

use std::fmt::Display;

use everturn::Settings;
use everturn::model::Thinking;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::session::{Listed, Report};

pub fn definitions() -> Value {
    serde_json::from_str(include_str!("tools.json")).unwrap_or_default()
}

/// A call of one of the server's tools.
#[derive(Debug)]
pub enum Call {
    /// `pi_new_session`.
    New(NewSession),
    /// `pi_prompt`.
    Prompt(Prompt),
    /// `pi_list_sessions`.
    List,
    /// `pi_close_session`, with the session's id.
    Close(String),
}

/// The arguments of `pi_new_session`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewSession {
    model: Option<String>,
    cwd: Option<String>,
    max_cost_usd: Option<f64>,
    thinking_level: Option<Thinking>,
    system_prompt: Option<String>,
}

/// The arguments of `pi_prompt`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prompt {
    /// The conversation.
    #[serde(rename = "sessionId")]
    pub session_id: String,
    pub(super) text: String,
    pub(super) request_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Close {
    #[serde(rename = "sessionId")]
    session_id: String,
}

impl Call {
    /// `None` if there is no such tool.
    pub(super) fn parse(name: &Value, arguments: &Value) -> Option<Result<Self, String>> {
        let call = match name.as_str()? {
            "pi_new_session" => typed(arguments).map(Self::New),
            "pi_prompt" => typed(arguments).map(Self::Prompt),
            "pi_list_sessions" => Ok(Self::List),
            "pi_close_session" => typed(arguments).map(|close: Close| Self::Close(close.session_id)),
            _ => return None,
        };
        Some(call.and_then(Self::checked).map_err(|problem| format!("The arguments are wrong: {problem}")))
    }

    fn checked(self) -> Result<Self, String> {
        let problem = match &self {
            Self::New(new) if !new.cwd().starts_with('/') => "cwd must be an absolute path, such as /project",
            Self::New(new) if new.thinking_level == Some(Thinking::Max) => "thinking_level goes up to xhigh",
            Self::Prompt(prompt) if prompt.text.trim().is_empty() => "text must not be empty",
            _ => return Ok(self),
        };
        Err(problem.to_owned())
    }
}

fn typed<T: DeserializeOwned>(arguments: &Value) -> Result<T, String> {
    let none = json!({});
    serde_path_to_error::deserialize(if arguments.is_null() { &none } else { arguments })
        .map_err(|error| error.to_string())
}

impl NewSession {
    /// The working directory.
    pub fn cwd(&self) -> &str {
        self.cwd.as_deref().unwrap_or("/")
    }

    /// The settings that the caller chose, for a host to check that it may.
    pub fn settings(&self) -> Settings {
        Settings {
            model: self.model.clone(),
            max_cost_usd: self.max_cost_usd,
            thinking: self.thinking_level,
            instructions: self.system_prompt.clone(),
            ..Settings::default()
        }
    }
}

/// What a call gives.
pub struct ToolResult {
    text: String,
    structured: Option<Value>,
    is_error: bool,
}

impl ToolResult {
    /// A call that could not be carried out.
    pub fn error(problem: impl Display) -> Self {
        Self { text: problem.to_string(), structured: None, is_error: true }
    }

    /// For `pi_new_session`.
    pub fn created(session_id: &str, new: &NewSession) -> Self {
        let text = format!(
            "Started the session {session_id}. Its cwd, {}, is in an empty workspace of its own, not on your \
             disk: it cannot see your files.",
            new.cwd()
        );
        Self { text, ..Self::of(json!({ "sessionId": session_id })) }
    }

    /// For `pi_new_session`, when a machine has attached to the session.
    pub fn created_on(session_id: &str, new: &NewSession, host: &str) -> Self {
        let text = format!(
            "Started the session {session_id}. It works on the real files of {} on {host}.",
            new.cwd()
        );
        Self { text, ..Self::created(session_id, new) }
    }

    /// For `pi_prompt`.
    pub fn reported(report: &Report) -> Self {
        let text = match &report.error_message {
            Some(problem) => format!("{}\n\n{problem}", report.text).trim_start().to_owned(),
            None => report.text.clone(),
        };
        Self { text, structured: Some(json!(report)), is_error: report.error_message.is_some() }
    }

    /// For `pi_list_sessions`.
    pub fn listed(sessions: &[Listed]) -> Self {
        Self::of(json!({ "sessions": sessions }))
    }

    /// For `pi_close_session`.
    pub fn closed() -> Self {
        Self::of(json!({ "closed": true }))
    }

    fn of(structured: Value) -> Self {
        Self { text: structured.to_string(), structured: Some(structured), is_error: false }
    }

    pub(super) fn into_json(self) -> Value {
        let content = json!([{ "type": "text", "text": self.text }]);
        match self.structured {
            Some(value) => {
                json!({ "content": content, "structuredContent": value, "isError": self.is_error })
            }
            None => json!({ "content": content, "isError": self.is_error }),
        }
    }
}
