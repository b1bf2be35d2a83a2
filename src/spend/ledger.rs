//! The object that keeps one daily budget: what has been spent of it, and what conversations hold for their
//! requests.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::state::keys;
use crate::storage::{Storage, Write};
use crate::{Amount, Budget, Error, ErrorCode, Id, Result, json};

pub const DAY_MS: u64 = 24 * 3600 * 1000;
/// A conversation renews or returns its lease after this long.
pub const LEASE_MS: u64 = 60_000;
/// A lease that nobody has renewed no longer counts after this long.
const LAPSE_MS: u64 = 3 * LEASE_MS;
/// The most of a budget that a conversation is given beyond what it asks for, to spare it asking again.
pub const SLICE: f64 = 0.02;
/// No such margin is given while others hold this much.
const CROWDED: f64 = 0.25;
/// The latest holders are in the record of the totals, so that a report writes one row.
const RECENT_HOLDERS: usize = 64;
const TOTALS: &str = "totals";
const HOLDERS: &str = "h/";

/// A holder states its total for the day and all that it needs, so a report that arrives twice counts once.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub holder: Id,
    pub day: u64,
    /// When it was sent. One that has been overtaken must not take a lease that nobody will give back.
    pub at: u64,
    pub spent: Amount,
    pub budget: Budget,
    /// Whether it has a request to send.
    pub wants_slice: bool,
    /// The share of the budget that its requests in flight can still cost.
    #[serde(default)]
    pub in_use: f64,
    /// The share that the new request can cost.
    #[serde(default)]
    pub wanted: f64,
}

/// The share that is held beyond what was asked for, or `None` if the budget is spent. If others hold all that is
/// left, the answer is the error `Busy`.
pub type Grant = Option<f64>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Totals {
    day: u64,
    spent: Amount,
    leased: f64,
    holders: BTreeMap<Id, Holder>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Holder {
    spent: Amount,
    leased: f64,
    reported_at: u64,
}

/// Answers a message that a conversation sent to [`Peer::Budget`](crate::Peer::Budget). Each budget name
/// needs a storage of its own.
pub async fn serve_budget(storage: &dyn Storage, message: &[u8]) -> Vec<u8> {
    let grant = async {
        let grant = take_report(storage, &json::decode("the report", message)?)?;
        storage.flush().await.map(|()| grant)
    };
    crate::peer::reply(&grant.await)
}

/// What a budget's ledger has been told of today's spend. Conversations report within a minute, and mostly at once.
pub fn budget_spent(storage: &dyn Storage, now: u64) -> Result<Amount> {
    let totals: Totals = load(storage, TOTALS)?;
    Ok(if totals.day >= now / DAY_MS { totals.spent } else { Amount::default() })
}

fn load<T: serde::de::DeserializeOwned + Default>(storage: &dyn Storage, key: &str) -> Result<T> {
    storage.record(key)?.map_or_else(|| Ok(T::default()), |bytes| json::decode("the budget", bytes))
}

fn take_report(storage: &dyn Storage, report: &Report) -> Result<Grant> {
    let wait = || Err(Error::new(ErrorCode::Busy, "requests in flight hold what is left of the budget"));
    let (mut totals, mut writes) = (load::<Totals>(storage, TOTALS)?, Vec::new());
    if report.day < totals.day {
        // The holder's clock has not reached midnight yet.
        return if report.wants_slice { wait() } else { Ok(Some(0.0)) };
    }
    let before = match totals.holders.remove(&report.holder) {
        _ if report.day > totals.day => {
            totals = Totals { day: report.day, ..Totals::default() };
            writes.push(Write::DeleteRange(keys::under(HOLDERS)));
            Holder::default()
        }
        Some(recent) => recent,
        None => load(storage, &keys::of(HOLDERS, report.holder))?,
    };
    let news = report.spent.beyond(before.spent);
    totals.spent = totals.spent.plus(news);
    let mut holder = Holder { spent: before.spent.plus(news), ..before };

    let lapsed = totals.holders.values_mut().filter(|other| other.reported_at + LAPSE_MS < report.at);
    lapsed.for_each(|other| other.leased = 0.0);
    let others: f64 = totals.holders.values().map(|other| other.leased).sum();
    let unspent = 1.0 - totals.spent.share_of(report.budget);
    let free = unspent - others - report.in_use;
    // A request may start while anything is free, so only the last one can pass the budget.
    let is_overtaken = report.at < before.reported_at;
    let is_granted = report.wants_slice && free > 0.0 && !is_overtaken;
    let wanted_margin = if report.wanted > 0.0 { 4.0 * report.wanted } else { SLICE };
    let margin = match is_granted && others < CROWDED {
        true => SLICE.min(wanted_margin).min((free - report.wanted) / 4.0).max(0.0),
        false => 0.0,
    };
    if !is_overtaken {
        holder.leased = report.in_use + if is_granted { report.wanted + margin } else { 0.0 };
    }

    // A report that changes nothing, such as each look of one that waits, writes nothing.
    if holder != before || (holder.leased > 0.0 && report.at >= before.reported_at + LEASE_MS / 2) {
        holder.reported_at = before.reported_at.max(report.at);
        totals.leased = others + holder.leased;
        writes.extend(totals.make_room()?);
        totals.holders.insert(report.holder, holder);
        writes.push(Write::Put { key: TOTALS.to_owned(), value: json::encode(&totals)? });
        storage.write(writes)?;
    }
    match unspent > 0.0 {
        true if report.wants_slice && !is_granted => wait(),
        has_some => Ok(has_some.then_some(margin)),
    }
}

impl Totals {
    /// Moves the holder that has been idle longest to a record of its own, if there are too many.
    fn make_room(&mut self) -> Result<Option<Write>> {
        let idle = || self.holders.iter().filter(|(_, holder)| holder.leased <= 0.0);
        let oldest =
            idle().min_by_key(|(_, holder)| holder.reported_at).filter(|_| idle().count() >= RECENT_HOLDERS);
        let Some((id, holder)) = oldest.map(|(id, holder)| (*id, *holder)) else { return Ok(None) };
        self.holders.remove(&id);
        Ok(Some(Write::Put { key: keys::of(HOLDERS, id), value: json::encode(&holder)? }))
    }
}
