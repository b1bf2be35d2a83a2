//! The object that keeps one daily budget. Conversations lease slices of it, so it does not see every turn.

use serde::{Deserialize, Serialize};

use crate::state::keys;
use crate::storage::{Storage, Write};
use crate::{Amount, Budget, Id, Result, json};

pub const DAY_MS: u64 = 24 * 3600 * 1000;
/// The share of a budget that one conversation may spend before it has to report.
const SLICE: f64 = 0.02;
/// The share that all unreported slices together may come to.
const MOST_LEASED: f64 = 0.1;
const TOTALS: &str = "totals";
const HOLDERS: &str = "h/";

/// A holder states its total for the day, so a report that arrives twice counts once.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub holder: Id,
    pub day: u64,
    /// When it was sent. One that has been overtaken must not take a slice that nobody will give back.
    pub at: u64,
    pub spent: Amount,
    pub budget: Budget,
    pub wants_slice: bool,
}

/// The holder's new slice, or `None` if the budget is spent. A slice of 0 allows one request.
pub type Grant = Option<f64>;

#[derive(Default, Serialize, Deserialize)]
struct Account {
    day: u64,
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

/// What a budget's ledger has been told of today's spend. Conversations report within a minute.
pub fn budget_spent(storage: &dyn Storage, now: u64) -> Result<Amount> {
    let totals = load(storage, TOTALS)?;
    Ok(if totals.day >= now / DAY_MS { totals.spent } else { Amount::default() })
}

fn load(storage: &dyn Storage, key: &str) -> Result<Account> {
    storage.record(key)?.map_or(Ok(Account::default()), |bytes| json::decode("the budget", bytes))
}

fn take_report(storage: &dyn Storage, report: &Report) -> Result<Grant> {
    let key = keys::of(HOLDERS, report.holder);
    let (mut totals, mut holder, mut writes) = (load(storage, TOTALS)?, load(storage, &key)?, Vec::new());
    if report.day < totals.day {
        // The holder's clock has not reached midnight yet.
        return Ok(Some(0.0));
    }
    if report.day > totals.day {
        (totals, holder) = (Account { day: report.day, ..Account::default() }, Account::default());
        writes.push(Write::DeleteRange(keys::under(HOLDERS)));
    }
    let news = report.spent.beyond(holder.spent);
    (totals.spent, holder.spent) = (totals.spent.plus(news), holder.spent.plus(news));
    let leased_to_others = (totals.leased - holder.leased).max(0.0);
    let left = 1.0 - totals.spent.share_of(report.budget) - leased_to_others;
    let grant = (left > 0.0).then(|| SLICE.min(left / 2.0).min(MOST_LEASED - leased_to_others).max(0.0));
    let is_overtaken = report.at < holder.reported_at;
    if !is_overtaken {
        (holder.leased, holder.reported_at) =
            (grant.filter(|_| report.wants_slice).unwrap_or(0.0), report.at);
    }
    totals.leased = leased_to_others + holder.leased;
    writes.push(Write::Put { key: TOTALS.to_owned(), value: json::encode(&totals)? });
    writes.push(Write::Put { key, value: json::encode(&holder)? });
    storage.write(writes).map(|()| grant.map(|slice| if is_overtaken { 0.0 } else { slice }))
}
