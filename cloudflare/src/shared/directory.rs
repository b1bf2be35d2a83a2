//! The list of conversations, in shards. All of one user's are in the same shard.

use std::cell::Cell;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use everturn::{Parent, Status};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use worker::{Env, SqlStorage, SqlStorageValue};

use super::Message;
use crate::access::SEPARATOR;
use crate::json;
use crate::reply::{Refusal, Reply};

/// Part of the stored format: another number would lose track of what is listed.
const SHARDS: u8 = 16;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS everturn_directory_v1 (id TEXT PRIMARY KEY, updated_at REAL, cost REAL, summary TEXT) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS everturn_directory_v1_activity ON everturn_directory_v1 (updated_at)";
const UPSERT: &str = "INSERT INTO everturn_directory_v1 VALUES (?1, ?2, ?3, ?4)
    ON CONFLICT DO UPDATE SET updated_at = ?2, cost = ?3, summary = ?4 WHERE summary != ?4";
const FIND_ALL: &str = "SELECT summary FROM everturn_directory_v1 WHERE (updated_at, id) < (?1, ?2)
    ORDER BY updated_at DESC, id DESC LIMIT ?3";
/// The `+` keeps the planner on the range of ids, which is short, and off the index.
const FIND_RANGE: &str =
    "SELECT summary FROM everturn_directory_v1 WHERE id BETWEEN ?4 AND ?5 AND (+updated_at, id) < (?1, ?2)
    ORDER BY +updated_at DESC, id DESC LIMIT ?3";
const TOTAL: &str =
    "SELECT json_array(count(*), total(cost)) FROM everturn_directory_v1 WHERE id BETWEEN ?1 AND ?2";

/// A conversation, as it is listed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub id: String,
    pub title: Option<String>,
    pub status: Status,
    pub cost_usd: f64,
    pub parent: Option<Parent>,
    pub created_at: u64,
    pub updated_at: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Query {
    /// The first and the last id, which must be in one shard.
    pub ids: Option<(String, String)>,
    /// Only what was active before this time and id.
    pub cursor: Option<(u64, String)>,
    pub limit: u32,
}

impl Summary {
    fn activity(&self) -> (u64, &str) {
        (self.updated_at, &self.id)
    }

    /// For the page that follows it.
    pub fn cursor(&self) -> String {
        URL_SAFE_NO_PAD.encode(serde_json::json!([self.updated_at, self.id]).to_string())
    }
}

pub fn read_cursor(cursor: &str) -> Reply<(u64, String)> {
    let read = URL_SAFE_NO_PAD.decode(cursor).ok().and_then(|json| serde_json::from_slice(&json).ok());
    read.ok_or_else(|| Refusal::invalid("cursor is not the `next` of a page"))
}

pub fn ids_with(prefix: &str) -> (String, String) {
    (prefix.to_owned(), format!("{prefix}{}", char::MAX.to_string().repeat(everturn::limits::NAME / 4)))
}

pub fn shard_of(id: &str) -> String {
    let owner = id.split(SEPARATOR).next().unwrap_or_default();
    shard(Sha256::digest(owner).first().map_or(0, |byte| byte % SHARDS))
}

fn shard(number: u8) -> String {
    format!("directory/{number}")
}

/// The most recently active first.
pub async fn find(env: &Env, query: Query) -> Reply<Vec<Summary>> {
    let shards: Vec<_> = query
        .ids
        .as_ref()
        .map_or_else(|| (0..SHARDS).map(shard).collect(), |(first, _)| vec![shard_of(first)]);
    // A whole page from each shard would mostly be thrown away, so each is first asked for twice its share.
    let share = query.limit.min(query.limit.saturating_mul(2) / shards.len() as u32 + 4);
    let mut parts = try_join_all(shards.iter().map(|shard| Part::read(env, shard, &query, share))).await?;
    loop {
        let mut page: Vec<_> = parts.iter().flat_map(|part| &part.found).collect();
        page.sort_by(|a, b| b.activity().cmp(&a.activity()));
        page.truncate(query.limit as usize);
        let end = page.last().filter(|_| page.len() == query.limit as usize).map(|last| (*last).clone());
        let is_short = |part: &Part| part.limit < query.limit && part.may_have_more_before(end.as_ref());
        if !parts.iter().any(is_short) {
            return Ok(page.into_iter().cloned().collect());
        }
        let short: Vec<_> = parts.extract_if(.., |part| is_short(part)).collect();
        parts.extend(
            try_join_all(short.iter().map(|part| Part::read(env, part.shard, &query, query.limit))).await?,
        );
    }
}

/// What one shard has for a page.
struct Part<'a> {
    shard: &'a str,
    limit: u32,
    found: Vec<Summary>,
}

impl<'a> Part<'a> {
    async fn read(env: &Env, shard: &'a str, query: &Query, limit: u32) -> Reply<Self> {
        let found = Message::Find(Query { limit, ..query.clone() }).ask(env, shard, &[]).await?;
        Ok(Self { shard, limit, found })
    }

    /// `end` is the last of the page, if that is full.
    fn may_have_more_before(&self, end: Option<&Summary>) -> bool {
        self.found.len() == self.limit as usize
            && self.found.last().map(Summary::activity) > end.map(Summary::activity)
    }
}

pub struct Directory {
    sql: SqlStorage,
    has_schema: Cell<bool>,
}

impl Directory {
    pub fn new(sql: SqlStorage) -> Self {
        Self { sql, has_schema: Cell::new(false) }
    }

    pub fn list(&self, summary: &Summary) -> Reply<()> {
        let text = serde_json::to_string(summary).map_err(everturn::Error::from)?;
        let row = vec![
            summary.id.as_str().into(),
            (summary.updated_at as f64).into(),
            summary.cost_usd.into(),
            text.into(),
        ];
        self.run(UPSERT, row).map(drop)
    }

    pub fn unlist(&self, id: &str) -> Reply<()> {
        self.run("DELETE FROM everturn_directory_v1 WHERE id = ?", vec![id.into()]).map(drop)
    }

    pub fn find(&self, query: &Query) -> Reply<Vec<Summary>> {
        let (before, id) = query.cursor.clone().unwrap_or((u64::MAX, String::new()));
        let mut parameters = vec![(before as f64).into(), id.into(), f64::from(query.limit).into()];
        parameters.extend(bounds(query));
        let rows = self.run(if query.ids.is_some() { FIND_RANGE } else { FIND_ALL }, parameters)?;
        Ok(rows.iter().map(|row| json::parse(row.as_bytes())).collect::<Result<_, _>>()?)
    }

    /// How many conversations are in the range, and what they have cost.
    pub fn total(&self, query: &Query) -> Reply<(u64, f64)> {
        Ok(json::parse(self.run(TOTAL, bounds(query).collect())?.concat().as_bytes())?)
    }

    /// Returns the first column. Only `raw` reports an SQL error without aborting the isolate.
    fn run(&self, statement: &str, parameters: Vec<SqlStorageValue>) -> Reply<Vec<String>> {
        if !self.has_schema.get() {
            self.sql.exec(SCHEMA, None)?;
            self.has_schema.set(true);
        }
        let mut texts = Vec::new();
        for row in self.sql.exec(statement, parameters)?.raw() {
            if let Some(SqlStorageValue::String(text)) = row?.into_iter().next() {
                texts.push(text);
            }
        }
        Ok(texts)
    }
}

fn bounds(query: &Query) -> impl Iterator<Item = SqlStorageValue> {
    query.ids.clone().into_iter().flat_map(<[String; 2]>::from).map(Into::into)
}
