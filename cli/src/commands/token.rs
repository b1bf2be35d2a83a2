//! `everturn token`.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::Session;
use crate::output::{say, say_json};
use crate::settings::{amount, given};

#[derive(clap::Args)]
pub struct Options {
    /// The end user's name
    user: String,
    /// The one conversation that it reaches [default: the ids that start with USER~]
    #[arg(short, long, value_name = "ID")]
    conversation: Option<String>,
    /// With commas between them [default: read,write]
    #[arg(long, value_delimiter = ',', value_parser = ["read", "write", "approve", "signal"])]
    rights: Option<Vec<String>>,
    /// How long it lasts, such as 15m or 7d [default: 1h]
    #[arg(long, value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    /// The most that the user may spend in a day [default: as configured]
    #[arg(long, value_name = "DOLLARS", value_parser = amount)]
    daily_budget_usd: Option<f64>,
}

/// Prints only the token, for `$(...)`.
pub fn run(Session { server, json }: &Session, options: Options) -> Result<()> {
    let request = json!({
        "user": options.user,
        "conversation": options.conversation,
        "rights": options.rights,
        "ttl_seconds": options.ttl.map(|ttl| u32::try_from(ttl.as_secs()).unwrap_or(u32::MAX)),
        "daily_budget_usd": options.daily_budget_usd,
    });
    let minted: Value = server.post("/v1/tokens", &given(&request)?.into())?;
    if *json {
        say_json(&minted)
    } else {
        say(minted.get("token").and_then(Value::as_str).unwrap_or_default())
    }
}
