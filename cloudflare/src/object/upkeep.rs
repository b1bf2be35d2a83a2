//! The object's side of export, import, checks and `gc`.

use everturn::{Config, Conversation, ErrorCode};
use serde::Deserialize;
use serde_json::json;
use worker::Response;

use super::ConversationObject;
use crate::access::Caller;
use crate::config;
use crate::json::parse;
use crate::operate::Report;
use crate::operation::Upkeep;
use crate::reply::{self, Refusal, Reply};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Check {
    #[serde(default)]
    repair: bool,
    cursor: Option<String>,
}

impl ConversationObject {
    pub(super) async fn upkeep(&self, upkeep: Upkeep, caller: &Caller, body: &[u8]) -> Reply {
        let conversation = &self.conversation;
        match upkeep {
            Upkeep::Export => {
                let cursor = std::str::from_utf8(body).map_err(Refusal::invalid)?;
                let mut page = conversation.export(Some(cursor).filter(|cursor| !cursor.is_empty())).await?;
                page.lines.splice(..0, page.next.unwrap_or_default().bytes().chain(*b"\n"));
                Ok(Response::from_bytes(page.lines)?)
            }
            Upkeep::Import { cursor, more } => {
                let import = async |conversation: &Conversation| {
                    conversation.import(cursor.as_deref(), body, !more).await
                };
                let next = self.write(caller, import).await?.next;
                if !more {
                    // No event has marked its line as stale, so the alarm must be set to try again.
                    self.list().await.unwrap_or_else(|_| self.host.alarm.follow(everturn::Wake::Now));
                }
                reply::json(if more { 202 } else { 200 }, &json!({ "id": self.id, "next": next }))
            }
            Upkeep::Check => {
                let Check { repair, cursor } = parse(body)?;
                let checkup = conversation.check(cursor.as_deref(), repair).await?;
                if repair && checkup.next.is_none() {
                    self.list().await?;
                }
                reply::json(200, &checkup)
            }
            Upkeep::CheckConfig => {
                let config = config::load(&self.host.env, self.setup).ok().map(|(config, _)| config);
                let model = config.as_ref().and_then(|config| config.defaults.model.clone());
                let (error, warning) =
                    (self.config.as_ref().err().cloned(), config.as_ref().and_then(model_warning));
                reply::json(200, &Report { model, error, warnings: Vec::from_iter(warning) })
            }
            Upkeep::Forget { user, visit } => reply::json(200, &self.forget(&user, &visit).await?),
            Upkeep::Collect { since, dry_run } => {
                // Without its extensions, deleting would leave what they keep elsewhere.
                self.config.as_ref().map_err(Clone::clone)?;
                let mut in_use = conversation.in_use(since);
                if !dry_run && matches!(in_use, Ok(None)) {
                    self.announce_deletion().await?;
                    in_use = conversation.delete_if_idle(since).await;
                }
                let is_gone = match &in_use {
                    Ok(reason) => reason.is_none(),
                    Err(error) => matches!(error.code, ErrorCode::NotFound | ErrorCode::Gone),
                };
                if is_gone && !dry_run {
                    self.list().await?;
                }
                reply::json(200, &in_use?)
            }
        }
    }
}

fn model_warning(config: &Config) -> Option<String> {
    let name = config.defaults.model.as_ref()?;
    let (provider, id) = name.split_once(':')?;
    if provider == config::DEMO {
        return Some("a scripted demo answers: set a provider's key, such as ANTHROPIC_API_KEY".to_owned());
    }
    let model = config.providers.get(provider)?.model(id);
    let unknown = [("price", model.price.is_none()), ("context_window", model.context_window.is_none())];
    let unknown: Vec<_> =
        unknown.into_iter().filter_map(|(key, is_unknown)| is_unknown.then_some(key)).collect();
    (!unknown.is_empty())
        .then(|| format!("{name} has no known {}: add it under `models`", unknown.join(" or ")))
}
