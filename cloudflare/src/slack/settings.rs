//! The `slack` key of the configuration.

use everturn::{Error, Result};
use everturn_channels::slack::{self, Slack};
use everturn_channels::{Bot, Options, ReplyIn, Standing};
use serde::Deserialize;
use worker::Env;

use super::Objects;
use crate::config::check_url;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub signing_secret: String,
    bot_token: String,
    api_url: Option<String>,
    #[serde(default)]
    reply_in: ReplyIn,
    thread_tools: Option<Vec<String>>,
    #[serde(default)]
    approvers: Vec<String>,
    approvals_channel: Option<String>,
    #[serde(default)]
    allow: Vec<Standing>,
}

impl Settings {
    pub fn into_bot(self, env: &Env) -> Result<Bot> {
        let Self {
            signing_secret,
            bot_token,
            api_url,
            reply_in,
            thread_tools,
            approvers,
            approvals_channel,
            allow,
        } = self;
        if signing_secret.trim().is_empty() || bot_token.trim().is_empty() {
            return Err(Error::invalid("slack: signing_secret and bot_token must not be empty"));
        }
        let api_url = api_url.unwrap_or_else(|| slack::API_URL.to_owned());
        check_url("slack.api_url", &api_url)?;
        let ids = approvers.iter().map(|id| ("approvers", id));
        let mut ids = ids.chain(approvals_channel.iter().map(|id| ("approvals_channel", id)));
        if let Some((key, name)) = ids.find(|(_, id)| !slack::is_id(id)) {
            return Err(Error::invalid(format!(
                "slack.{key}: {name:?} is not an id; those are in capitals and digits, as in U012AB3CD"
            )));
        }
        let options = Options { reply_in, thread_tools, approvers, approvals_channel, allow };
        Ok(Bot::new(Slack::new(api_url, bot_token), Objects(env.clone()), options))
    }
}
