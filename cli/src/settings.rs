//! The options that change a conversation's settings, and the id of a new one.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::server::{Server, conversation};

#[derive(clap::Args, Default, Serialize)]
#[command(next_help_heading = "Settings of the conversation")]
pub struct Settings {
    /// As provider:model
    #[arg(short, long)]
    model: Option<String>,
    /// The system prompt
    #[arg(long)]
    instructions: Option<String>,
    /// How hard the model reasons, such as low or high
    #[arg(long)]
    thinking: Option<String>,
    /// The built-in extensions, with commas between them
    #[arg(long, value_delimiter = ',')]
    extensions: Option<Vec<String>>,
    /// Only these tools, with commas between them
    #[arg(long, value_delimiter = ',')]
    tools: Option<Vec<String>>,
    /// The most that it may spend
    #[arg(long, value_name = "DOLLARS", value_parser = amount)]
    max_cost_usd: Option<f64>,
    /// The project whose memory it shares
    #[arg(long)]
    project: Option<String>,
    /// Its name in lists
    #[arg(long)]
    title: Option<String>,
}

/// JSON would turn an infinity into `null`, which is no limit.
pub fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|usd: &f64| usd.is_finite() && *usd > 0.0).ok_or("expected a number above 0")
}

/// The fields that are set.
pub fn given(fields: &impl Serialize) -> Result<serde_json::Map<String, Value>> {
    let mut fields: serde_json::Map<_, _> = serde_json::from_value(serde_json::to_value(fields)?)?;
    fields.retain(|_, value| !value.is_null());
    Ok(fields)
}

impl Settings {
    /// With none given it sends nothing, and so creates nothing.
    pub fn apply(&self, server: &Server, id: &str) -> Result<()> {
        let fields = given(self)?;
        if !fields.is_empty() {
            server.put::<Value>(&conversation(id, ""), &fields.into())?;
        }
        Ok(())
    }
}

pub fn random_name(length: usize) -> String {
    (0..length).map(|_| fastrand::digit(36)).collect()
}

/// A new id that the token reaches, or the only one that it does.
pub fn new_id(server: &Server) -> Result<String> {
    #[derive(Deserialize)]
    struct Me {
        conversation: Option<String>,
        prefix: Option<String>,
    }
    let Me { conversation, prefix } = server.get("/v1/me")?;
    Ok(conversation.unwrap_or_else(|| prefix.unwrap_or_default() + &random_name(10)))
}
