//! Routes about end users: their tokens, their usage and their data.

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use worker::Env;

use super::auth::owner_token;
use crate::access::{self, Caller, Grant, Right, token};
use crate::input::check_id;
use crate::operation::{Operation, Upkeep};
use crate::reply::{self, Refusal, Reply};
use crate::shared::directory::{self, Query};
use crate::shared::user::{self, Part, Visit};
use crate::shared::{Message, budget_object, deletions};
use crate::{platform, stub};

const DEFAULT_TTL_SECONDS: u32 = 3600;
/// A token cannot be revoked by itself, so it must not last long.
const LONGEST_TTL_SECONDS: u32 = (deletions::KEPT_MS / 1000) as u32;
/// One request has a limited number of subrequests.
const DELETIONS_PER_REQUEST: u32 = 250;
const DELETIONS_AT_ONCE: usize = 6;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    user: String,
    conversation: Option<String>,
    rights: Option<Vec<Right>>,
    ttl_seconds: Option<u32>,
    daily_budget_usd: Option<f64>,
}

pub fn mint(env: &Env, request: TokenRequest) -> Reply {
    let TokenRequest { user, conversation, rights, ttl_seconds, daily_budget_usd } = request;
    access::check_user(&user)?;
    let ttl = ttl_seconds.unwrap_or(DEFAULT_TTL_SECONDS);
    if !(1..=LONGEST_TTL_SECONDS).contains(&ttl) {
        return Err(Refusal::invalid(format!("ttl_seconds must be from 1 to {LONGEST_TTL_SECONDS}")));
    }
    if daily_budget_usd.is_some_and(|usd| usd <= 0.0) {
        return Err(Refusal::invalid("daily_budget_usd must be above 0"));
    }
    let rights = Right::implied_by(&rights.unwrap_or_else(|| vec![Right::Read, Right::Write]));
    let expires_at = platform::now() + u64::from(ttl) * 1000;
    let grant = Grant {
        user,
        conversation: conversation.map(check_id).transpose()?,
        rights,
        issued_at: platform::now(),
        expires_at,
        daily_budget_usd,
    };
    let token = token::mint(&grant, &owner_token(env)?)
        .ok_or_else(|| everturn::Error::failed("the token could not be signed"))?;
    reply::json(200, &json!({ "token": token, "expires_at": expires_at, "prefix": grant.prefix() }))
}

pub fn me(caller: &Caller) -> Reply {
    let grant = caller.grant();
    let description = json!({
        "owner": grant.is_none(),
        "user": grant.map(|grant| &grant.user),
        "conversation": grant.and_then(|grant| grant.conversation.as_ref()),
        "prefix": grant.and_then(Grant::prefix),
        "rights": grant.map_or(&Right::ALL[..], |grant| &grant.rights),
        "expires_at": grant.map(|grant| grant.expires_at),
    });
    reply::json(200, &description)
}

pub async fn usage(env: &Env, user: &str) -> Reply {
    let today: Value = Message::Spent.ask(env, &budget_object(&access::budget_of(user)), &[]).await?;
    let shard = directory::shard_of(&access::prefix_of(user));
    let (conversations, cost_usd): (u64, f64) =
        Message::Total(own_conversations(user)).ask(env, &shard, &[]).await?;
    reply::json(
        200,
        &json!({ "user": user, "today": today, "conversations": conversations, "cost_usd": cost_usd }),
    )
}

/// Their records go last, so a request that is cut off can be made again.
pub async fn delete(env: &Env, user: &str) -> Reply {
    let own: Vec<String> =
        directory::find(env, own_conversations(user)).await?.into_iter().map(|summary| summary.id).collect();
    let mut deleted = delete_conversations(env, &own).await?;
    if own.len() == DELETIONS_PER_REQUEST as usize {
        return reply::json(202, &json!({ "deleted": deleted, "done": false, "shared": [] }));
    }
    let visits: Vec<Visit> = Message::Visits.ask(env, &user::object(user), &[]).await?;
    let forget = async |visit: Visit| -> Reply<(String, Part)> {
        let id = visit.conversation.clone();
        let forget = Operation::Upkeep(Upkeep::Forget { user: user.to_owned(), visit });
        let part = stub::read_json(forget.send(env, &Caller::Owner, &id, &[]).await?).await?;
        Ok((id, part))
    };
    let parts: Vec<_> = stream::iter(visits).map(forget).buffered(DELETIONS_AT_ONCE).try_collect().await?;
    let having = |wanted| parts.iter().filter(move |(_, part)| *part == wanted).map(|(id, _)| id);
    deleted += having(Part::Creator).count();
    for object in [budget_object(&access::budget_of(user)), user::object(user)] {
        Message::Erase.ask::<()>(env, &object, &[]).await?;
    }
    reply::json(
        200,
        &json!({ "deleted": deleted, "done": true, "shared": Vec::from_iter(having(Part::Writer)) }),
    )
}

fn own_conversations(user: &str) -> Query {
    Query {
        ids: Some(directory::ids_with(&access::prefix_of(user))),
        cursor: None,
        limit: DELETIONS_PER_REQUEST,
    }
}

async fn delete_conversations(env: &Env, ids: &[String]) -> Reply<usize> {
    let delete = async |id: &String| {
        stub::read(Operation::Delete.send(env, &Caller::Owner, id, &[]).await?).await.map(drop)
    };
    stream::iter(ids).map(delete).buffer_unordered(DELETIONS_AT_ONCE).try_collect::<()>().await?;
    Ok(ids.len())
}
