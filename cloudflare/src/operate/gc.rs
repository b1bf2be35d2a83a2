//! `POST /v1/gc`. The directory names the candidates, and each one's own object decides.

use std::num::NonZeroU64;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use worker::Env;

use crate::access::Caller;
use crate::operation::{Operation, Upkeep};
use crate::reply::{self, Reply};
use crate::shared::directory::{self, Query, Summary};
use crate::{json, platform, stub};

/// One request has a limited number of subrequests.
const PER_REQUEST: u32 = 100;
const AT_ONCE: usize = 6;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub older_than_seconds: NonZeroU64,
    #[serde(default)]
    pub dry_run: bool,
    pub cursor: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Sweep {
    deleted: Vec<Summary>,
    kept: Vec<Kept>,
    pub next: Option<String>,
}

#[derive(Serialize)]
struct Kept {
    conversation: Summary,
    #[serde(flatten)]
    why: Map<String, Value>,
}

pub async fn serve(env: &Env, body: &[u8]) -> Reply {
    reply::json(200, &sweep(env, json::parse(body)?).await?)
}

pub async fn sweep(env: &Env, Request { older_than_seconds, dry_run, cursor }: Request) -> Reply<Sweep> {
    let since = platform::now().saturating_sub(older_than_seconds.get().saturating_mul(1000));
    let cursor = cursor.as_deref().map(directory::read_cursor).transpose()?.unwrap_or((since, String::new()));
    let candidates =
        directory::find(env, Query { ids: None, cursor: Some(cursor), limit: PER_REQUEST }).await?;
    let next = candidates.last().filter(|_| candidates.len() == PER_REQUEST as usize).map(Summary::cursor);

    let operation = Operation::Upkeep(Upkeep::Collect { since, dry_run });
    let collect = async |summary: Summary| -> Reply<_> {
        let asked =
            async { stub::read_json(operation.send(env, &Caller::Owner, &summary.id, &[]).await?).await };
        match asked.await {
            Ok(why) => Ok(Some((summary, why))),
            Err(refusal) if refusal.is_bad_config() => Err(refusal),
            Err(refusal) if matches!(refusal.status, 404 | 410) => Ok(None),
            Err(refusal) => {
                let why = json::convert(json!({ "reason": "failed", "message": refusal.to_string() }))?;
                Ok(Some((summary, why)))
            }
        }
    };
    let outcomes: Vec<_> = stream::iter(candidates).map(collect).buffered(AT_ONCE).try_collect().await?;
    let mut sweep = Sweep { next, ..Sweep::default() };
    for (summary, why) in outcomes.into_iter().flatten() {
        match why {
            None => sweep.deleted.push(summary),
            Some(why) => sweep.kept.push(Kept { conversation: summary, why }),
        }
    }
    Ok(sweep)
}
