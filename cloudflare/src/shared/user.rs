//! One end user: their rate limits, and the conversations outside their own ids that they may have written in.

use std::cell::Cell;
use std::num::NonZeroU32;

use everturn::storage::{self, Scan, Storage};
use serde::{Deserialize, Serialize};

use crate::access::misses;
use crate::reply::{Refusal, Reply};
use crate::{json, platform};

const MINUTE_MS: f64 = 60_000.0;
const DAY_MS: f64 = 24.0 * 60.0 * MINUTE_MS;
const MIB: f64 = 1024.0 * 1024.0;
/// An eviction may forget this much of what was stored.
const SMALL_BYTES: f64 = 2048.0;
/// A frontend looks for a conversation a few times before it creates it.
const FEWEST_MISSES: u32 = 60;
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

/// A change stored more than was admitted or, if it was refused, less.
#[derive(Serialize, Deserialize)]
pub struct Correction {
    pub bytes: i64,
    pub mib_per_day: NonZeroU32,
}

/// Says where to look when the user is deleted. The conversation itself knows their [`Part`] in it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Visit {
    pub conversation: String,
    /// In a visit that release 0.1 stored: there was no such conversation when they tried to write.
    pub is_creator: bool,
    /// Whether the conversation has a note of it, if it went through. Release 0.1 made none.
    #[serde(default)]
    pub is_noted: bool,
}

/// What a user has done in the conversation that has an id now.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Creator,
    Writer,
    Nothing,
}

pub struct User {
    changes: Limiter,
    bytes: Limiter,
    misses: Limiter,
}

/// A GCRA rate limiter: it keeps the time at which the allowance will be full again. Each use adds its share of
/// the period, and one that would put that time over a period ahead is refused.
struct Limiter {
    key: &'static str,
    period_ms: f64,
    /// The stored time is this much later than the true one, so that a burst does not write a row for each use.
    lead_ms: f64,
    /// The true time, and the stored one.
    full_at: Cell<Option<(f64, f64)>>,
}

impl Limiter {
    fn times(&self, storage: &dyn Storage) -> Reply<(f64, f64)> {
        if self.full_at.get().is_none() {
            let stored = storage.record(self.key)?.map_or(Ok(0.0), |bytes| json::parse(&bytes))?;
            self.full_at.set(Some((stored, stored)));
        }
        Ok(self.full_at.get().unwrap_or_default())
    }

    /// When the allowance would be full after this use.
    fn after(&self, storage: &dyn Storage, share: f64) -> Reply<f64> {
        Ok(self.times(storage)?.0.max(platform::now() as f64) + share * self.period_ms)
    }

    fn check(&self, full_at: f64, refusal: impl FnOnce() -> Refusal) -> Reply<()> {
        let too_far = full_at - platform::now() as f64 - self.period_ms;
        // The millisecond absorbs rounding, so that the whole allowance can be used at once.
        if too_far > 1.0 { Err(refusal().retry_after((too_far / 1000.0).ceil() as u32)) } else { Ok(()) }
    }

    /// `unstored` is the share of the allowance that an eviction may forget, and that costs no row.
    fn set(&self, storage: &dyn Storage, full_at: f64, unstored: f64) -> Reply<()> {
        let (now, (_, mut stored)) = (platform::now() as f64, self.times(storage)?);
        let is_refund = stored > full_at + self.lead_ms;
        if is_refund || full_at > stored.max(now + unstored * self.period_ms) {
            stored = full_at + if is_refund { 0.0 } else { self.lead_ms };
            storage.write(vec![storage::Write::Put {
                key: self.key.to_owned(),
                value: stored.to_string().into(),
            }])?;
        }
        self.full_at.set(Some((full_at, stored)));
        Ok(())
    }
}

impl Default for User {
    fn default() -> Self {
        let limiter = |key, period_ms, lead_ms| Limiter { key, period_ms, lead_ms, full_at: Cell::new(None) };
        Self {
            changes: limiter("paid_until", MINUTE_MS, MINUTE_MS / 6.0),
            bytes: limiter("stored_until", DAY_MS, DAY_MS / 1024.0),
            misses: limiter("missed_until", MINUTE_MS, MINUTE_MS / 6.0),
        }
    }
}

impl User {
    pub fn admit(&self, storage: &dyn Storage, write: &Write) -> Reply<()> {
        let Write { per_minute, bytes, mib_per_day, .. } = *write;
        let limited = |limit: String| Refusal::new(429, "rate_limited", limit);
        let changes = self.changes.after(storage, 1.0 / f64::from(per_minute.get()))?;
        self.changes.check(changes, || limited(format!("a user may make {per_minute} changes a minute")))?;
        let stored = self.bytes.after(storage, share(bytes as f64, mib_per_day))?;
        self.bytes.check(stored, || limited(format!("a user may store {mib_per_day} MiB a day")))?;

        self.changes.set(storage, changes, 0.25)?;
        self.bytes.set(storage, stored, share(SMALL_BYTES, mib_per_day))?;
        if let Some(visit) = &write.visit {
            let key = format!("{}{}", VISITS.start, visit.conversation);
            if storage.record(&key)?.is_none() {
                storage.write(vec![storage::Write::Put { key, value: everturn::encode_json(visit)? }])?;
            }
        }
        Ok(())
    }

    pub fn correct(
        &self,
        storage: &dyn Storage,
        &Correction { bytes, mib_per_day }: &Correction,
    ) -> Reply<()> {
        let stored = self.bytes.after(storage, share(bytes as f64, mib_per_day))?;
        self.bytes.set(storage, stored, share(SMALL_BYTES, mib_per_day))
    }

    /// Counts a request for a conversation that does not exist.
    pub fn miss(&self, storage: &dyn Storage, per_minute: NonZeroU32) -> Reply<()> {
        let full_at = self.misses.after(storage, 1.0 / f64::from(per_minute.get().max(FEWEST_MISSES)))?;
        self.misses.check(full_at, misses::refusal)?;
        self.misses.set(storage, full_at, 0.25)
    }

    pub fn forget(&self) {
        [&self.changes, &self.bytes, &self.misses].iter().for_each(|limiter| limiter.full_at.set(None));
    }
}

fn share(bytes: f64, mib_per_day: NonZeroU32) -> f64 {
    bytes / MIB / f64::from(mib_per_day.get())
}

pub fn visits(storage: &dyn Storage) -> everturn::Result<Vec<Visit>> {
    storage.records(VISITS, Scan::ALL)?.iter().map(|(_, bytes)| json::parse(bytes)).collect()
}
