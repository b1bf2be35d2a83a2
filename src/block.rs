use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One piece of a message.
///
/// A `replay` field holds what the provider needs to see again, such as a signature. Only that provider
/// reads it, and it is sent only to the model that wrote it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(missing_docs, reason = "the fields are described on the type")]
pub enum Block {
    /// Plain text.
    Text {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replay: Option<Value>,
    },
    /// A model's reasoning. The text is empty when the provider hides it.
    Thinking {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replay: Option<Value>,
    },
    /// A picture, from a user or a tool.
    Image(Image),
    /// A model's request to run a tool.
    ToolCall(Call),
}

impl Block {
    /// A text block.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), replay: None }
    }

    /// The text, if this is a text block.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text { text, .. } => Some(text),
            _ => None,
        }
    }

    /// The call, if this is a tool call.
    pub fn as_call(&self) -> Option<&Call> {
        match self {
            Self::ToolCall(call) => Some(call),
            _ => None,
        }
    }

    pub(crate) fn replay(&self) -> Option<&Value> {
        match self {
            Self::Text { replay, .. } | Self::Thinking { replay, .. } => replay.as_ref(),
            Self::ToolCall(call) => call.replay.as_ref(),
            Self::Image(_) => None,
        }
    }
}

/// A PNG, JPEG, GIF or WebP picture.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// For example `image/png`. It is corrected from the data before the image is stored.
    #[serde(default)]
    pub media_type: String,
    /// The file, in standard base64.
    pub data: String,
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments. Empty when they were `malformed`.
    pub arguments: Map<String, Value>,
    /// Why the arguments could not be used. Such a call is never run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
    /// What the provider needs to see again; see [`Block`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Value>,
}

impl Call {
    /// A call whose arguments are JSON text, as models write them. No text means no arguments.
    pub fn parse(id: impl Into<String>, name: impl Into<String>, arguments: &str) -> Self {
        let parsed = if arguments.trim().is_empty() { Ok(Map::new()) } else { object_from(arguments) };
        let malformed = parsed.as_ref().err().cloned();
        Self {
            id: id.into(),
            name: name.into(),
            arguments: parsed.unwrap_or_default(),
            malformed,
            replay: None,
        }
    }
}

fn object_from(json: &str) -> Result<Map<String, Value>, String> {
    crate::limits::check_json("the arguments", json.as_bytes()).map_err(|error| error.message)?;
    match serde_json::from_str(json) {
        Ok(Value::Object(arguments)) => Ok(arguments),
        Ok(_) => Err("the arguments must be a JSON object".into()),
        Err(error) => Err(format!("the arguments are not valid JSON: {error}")),
    }
}
