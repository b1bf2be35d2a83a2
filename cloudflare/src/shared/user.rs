//! One end user: their rate limit, and the conversations outside their own ids that they have written in.

use std::cell::Cell;
use std::num::NonZeroU32;

use everturn::storage::{self, Scan, Storage};
use serde::{Deserialize, Serialize};

use crate::reply::{Refusal, Reply};
use crate::{json, platform};

const MINUTE_MS: u64 = 60_000;
const PAID_UNTIL: &str = "paid_until";
const VISITS: std::ops::Range<&str> = "v/".."v0";

pub fn object(user: &str) -> String {
    format!("user/{user}")
}

/// A change that a user is about to make.
#[derive(Serialize, Deserialize)]
pub struct Write {
    pub per_minute: NonZeroU32,
    pub visit: Option<Visit>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Visit {
    pub conversation: String,
    /// Their write is what created it, so it is theirs to have deleted.
    pub is_creator: bool,
}

#[derive(Default)]
pub struct User {
    /// Each write pushes this time on by its share of a minute. One that would put it over a minute ahead is refused.
    paid_until: Cell<Option<f64>>,
}

impl User {
    pub fn admit(&self, storage: &dyn Storage, write: &Write) -> Reply<()> {
        let stored = || storage.record(PAID_UNTIL)?.map_or(Ok(0.0), |bytes| json::parse(&bytes));
        let (now, minute) = (platform::now() as f64, MINUTE_MS as f64);
        let share = minute / f64::from(write.per_minute.get());
        let paid_until = self.paid_until.get().map_or_else(stored, Ok)?.max(now) + share;
        // The millisecond absorbs rounding, so that the whole allowance can be used at once.
        if paid_until > now + minute + 1.0 {
            let message = format!("a user may make {} changes a minute", write.per_minute);
            return Err(Refusal::new(429, "rate_limited", message)
                .retry_after(((paid_until - now - minute) / 1000.0).ceil() as u32));
        }
        let mut writes = Vec::new();
        // Eviction forgets the count, which matters only for someone near the limit. Others cost no row.
        if paid_until > now + minute / 4.0 {
            writes.push(storage::Write::Put {
                key: PAID_UNTIL.to_owned(),
                value: paid_until.to_string().into(),
            });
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
        self.paid_until.set(Some(paid_until));
        Ok(())
    }
}

pub fn visits(storage: &dyn Storage) -> everturn::Result<Vec<Visit>> {
    storage.records(VISITS, Scan::ALL)?.iter().map(|(_, bytes)| json::parse(bytes)).collect()
}
