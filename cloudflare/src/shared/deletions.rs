//! When each conversation was last deleted, in its shard of the directory. A deleted conversation keeps nothing,
//! so only this can tell a token that was made for it from one made for the next of its id.

use everturn::storage::{Storage, Write};
use sha2::{Digest, Sha256};
use worker::Env;

use super::Message;
use super::directory::shard_of;
use crate::json;
use crate::reply::Reply;

/// At least as long as a token lasts.
pub const KEPT_MS: u64 = 7 * 24 * 3600 * 1000;

/// 0 if it has not been deleted lately.
pub async fn last(env: &Env, id: &str) -> Reply<u64> {
    Message::DeletedAt(id.to_owned()).ask(env, &shard_of(id), &[]).await
}

pub async fn announce(env: &Env, id: &str, at: u64) -> Reply<()> {
    Message::Deleting(id.to_owned(), at).ask(env, &shard_of(id), &[]).await
}

pub(super) fn record(storage: &dyn Storage, id: &str, at: u64) -> everturn::Result<()> {
    let period = at / KEPT_MS;
    let old = Write::DeleteRange(prefix(0)..prefix(period.saturating_sub(1)));
    storage.write(vec![old, Write::Put { key: key(period, id), value: at.to_string().into() }])
}

pub(super) fn find(storage: &dyn Storage, id: &str, now: u64) -> everturn::Result<u64> {
    for period in [now / KEPT_MS, (now / KEPT_MS).saturating_sub(1)] {
        if let Some(at) = storage.record(&key(period, id))? {
            return json::parse(&at);
        }
    }
    Ok(0)
}

fn prefix(period: u64) -> String {
    format!("deleted/{period:08x}/")
}

/// An id may name a person, so only its digest is kept.
fn key(period: u64, id: &str) -> String {
    let digest = Sha256::digest(id).first_chunk().map_or(0, |start| u128::from_be_bytes(*start));
    format!("{}{digest:032x}", prefix(period))
}
