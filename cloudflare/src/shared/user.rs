//! One end user: their rate limits, and the conversations outside their own ids that they have written in.

use std::cell::Cell;
use std::num::NonZeroU32;

use everturn::storage::{self, Scan, Storage};
use serde::{Deserialize, Serialize};

use crate::reply::{Refusal, Reply};
use crate::{json, platform};

const MINUTE_MS: f64 = 60_000.0;
const DAY_MS: f64 = 24.0 * 60.0 * MINUTE_MS;
const MIB: f64 = 1024.0 * 1024.0;
const SMALL_BYTES: usize = 2048;
const VISITS: std::ops::Range<&str> = "v/".."v0";

pub fn object(user: &str) -> String {
    format!("user/{user}")
}

/// A change that a user is about to make.
#[derive(Serialize, Deserialize)]
pub struct Write {
    pub per_minute: NonZeroU32,
    /// How much it stores, if that can be much.
    pub bytes: usize,
    pub mib_per_day: NonZeroU32,
    pub visit: Option<Visit>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Visit {
    pub conversation: String,
    /// Their write is what created it, so it is theirs to have deleted.
    pub is_creator: bool,
}

pub struct User {
    changes: Allowance,
    bytes: Allowance,
}

/// Each use pushes a time on by its share of a period. One that would put it over a period ahead is refused.
struct Allowance {
    key: &'static str,
    period_ms: f64,
    paid_until: Cell<Option<f64>>,
}

impl Allowance {
    /// The time after this use. `limit` is for the refusal.
    fn after(&self, storage: &dyn Storage, share: f64, limit: String) -> Reply<f64> {
        let stored = || storage.record(self.key)?.map_or(Ok(0.0), |bytes| json::parse(&bytes));
        let now = platform::now() as f64;
        let paid_until = self.paid_until.get().map_or_else(stored, Ok)?.max(now) + share * self.period_ms;
        let too_far = paid_until - now - self.period_ms;
        // The millisecond absorbs rounding, so that the whole allowance can be used at once.
        if too_far > 1.0 {
            return Err(
                Refusal::new(429, "rate_limited", limit).retry_after((too_far / 1000.0).ceil() as u32)
            );
        }
        Ok(paid_until)
    }

    fn record(&self, paid_until: f64) -> storage::Write {
        storage::Write::Put { key: self.key.to_owned(), value: paid_until.to_string().into() }
    }
}

impl Default for User {
    fn default() -> Self {
        let allowance = |key, period_ms| Allowance { key, period_ms, paid_until: Cell::new(None) };
        Self { changes: allowance("paid_until", MINUTE_MS), bytes: allowance("stored_until", DAY_MS) }
    }
}

impl User {
    pub fn admit(&self, storage: &dyn Storage, write: &Write) -> Reply<()> {
        let Write { per_minute, bytes, mib_per_day, .. } = *write;
        let limit = format!("a user may make {per_minute} changes a minute");
        let paid_until = self.changes.after(storage, 1.0 / f64::from(per_minute.get()), limit)?;
        let limit = format!("a user may send {mib_per_day} MiB of messages and files a day");
        let stored_until =
            self.bytes.after(storage, bytes as f64 / MIB / f64::from(mib_per_day.get()), limit)?;
        let mut writes = Vec::new();
        // Eviction forgets the counts, which matters only near the limit or for a large write. Others cost no row.
        if paid_until > platform::now() as f64 + MINUTE_MS / 4.0 {
            writes.push(self.changes.record(paid_until));
        }
        if bytes > SMALL_BYTES {
            writes.push(self.bytes.record(stored_until));
        }
        if let Some(visit) = &write.visit {
            let key = format!("{}{}", VISITS.start, visit.conversation);
            if visit.is_creator || storage.record(&key)?.is_none() {
                writes.push(storage::Write::Put {
                    key,
                    value: serde_json::to_vec(visit).map_err(everturn::Error::from)?,
                });
            }
        }
        if !writes.is_empty() {
            storage.write(writes)?;
        }
        self.changes.paid_until.set(Some(paid_until));
        self.bytes.paid_until.set(Some(stored_until));
        Ok(())
    }
}

pub fn visits(storage: &dyn Storage) -> everturn::Result<Vec<Visit>> {
    storage.records(VISITS, Scan::ALL)?.iter().map(|(_, bytes)| json::parse(bytes)).collect()
}
