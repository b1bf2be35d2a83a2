//! `GET /v1/conversations`.

use serde_json::json;
use worker::Env;

use crate::access::{self, Caller, Right};
use crate::reply::{self, Refusal, Reply};
use crate::shared::deletions;
use crate::shared::directory::{self, Query, Summary, ids_with};

const DEFAULT_LENGTH: u32 = 50;
const LONGEST: u32 = 200;

pub struct ListRequest {
    pub limit: Option<u32>,
    pub cursor: Option<String>,
    /// Only this user's own. An end user's token has its scope whatever this says.
    pub user: Option<String>,
}

pub async fn list(env: &Env, caller: &Caller, request: ListRequest) -> Reply {
    let limit = request.limit.unwrap_or(DEFAULT_LENGTH);
    if !(1..=LONGEST).contains(&limit) {
        return Err(Refusal::invalid(format!("limit must be from 1 to {LONGEST}")));
    }
    let ids = match caller.grant() {
        Some(grant) => {
            let only = grant.conversation.clone().map(|id| (id.clone(), id));
            let ids = only.unwrap_or_else(|| ids_with(&access::prefix_of(&grant.user)));
            caller.require(Right::Read, &ids.0)?;
            Some(ids)
        }
        None => request
            .user
            .map(|user| access::check_user(&user).map(|()| ids_with(&access::prefix_of(&user))))
            .transpose()?,
    };
    let cursor = request.cursor.as_deref().map(directory::read_cursor).transpose()?;

    let mut conversations = directory::find(env, Query { ids, cursor, limit: limit + 1 }).await?;
    if let Some(grant) = caller.grant()
        && let [only] = &*conversations
        && grant.conversation.is_some()
        && grant.is_outlived(deletions::last(env, &only.id).await?, Some(only.created_at))
    {
        conversations.clear();
    }
    let has_more = conversations.len() > limit as usize;
    conversations.truncate(limit as usize);
    let next = conversations.last().filter(|_| has_more).map(Summary::cursor);
    reply::json(200, &json!({ "conversations": conversations, "next": next }))
}
