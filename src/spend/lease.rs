//! What a conversation holds of the daily budgets that it draws on.
//!
//! A request is sent only under a lease that covers the most it can cost. Leases are in memory: after a crash the
//! next report replaces what the ledger holds, and with no report that lapses.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::lock::Mutex;
use serde::{Deserialize, Serialize};

use super::ledger::{DAY_MS, Grant, LEASE_MS, Report, SLICE};
use crate::core::Core;
use crate::{Amount, Budget, ConversationId, Cx, Error, ErrorCode, Next, Peer, Result, Task, Tx};

/// While tools run, a lease waits this long for the run's next request.
const IDLE_MS: u64 = 2000;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Leases {
    by_budget: RefCell<BTreeMap<String, Lease>>,
    /// Reports go one at a time, since each replaces what the ledger holds.
    reporting: Mutex<()>,
    last_sent_at: Cell<u64>,
    requests: Cell<u64>,
    /// Whether this process has looked for spend that the last one may not have reported.
    is_reviewed: Cell<bool>,
}

#[derive(Default)]
struct Lease {
    budget: Budget,
    reported: Amount,
    reported_at: u64,
    /// The share of the budget that the ledger holds for us, beyond `reported`.
    share: f64,
    /// By request: the most that it can cost or, if it has ended, what it did cost.
    requests: BTreeMap<u64, (Amount, bool)>,
    /// Since when the ledger has been owed a report.
    owed_since: Option<u64>,
    /// It stays for later turns, and a [`Settlement`] gives it back.
    is_kept: bool,
}

impl Lease {
    fn sum(&self, have_ended: bool) -> Amount {
        let amounts = self.requests.values().filter(|(_, has_ended)| *has_ended == have_ended);
        amounts.fold(Amount::default(), |sum, (amount, _)| sum.plus(*amount))
    }

    fn covers(&self, spent: Amount, wanted: Amount, budget: Budget, now: u64) -> bool {
        let needed = spent.plus(self.sum(true)).beyond(self.reported).plus(self.sum(false)).plus(wanted);
        let is_current = now < self.reported_at + LEASE_MS && now / DAY_MS == self.reported_at / DAY_MS;
        is_current && self.budget == budget && needed.share_of(budget) < self.share
    }

    fn next_report(&self, is_idle: bool) -> Option<u64> {
        match self.owed_since {
            _ if !self.requests.is_empty() => (!is_idle).then_some(self.reported_at + LEASE_MS),
            Some(since) if !self.is_kept => Some(if is_idle { 0 } else { since + IDLE_MS }),
            _ => None,
        }
    }
}

impl Leases {
    /// When a ledger must next be told something. `is_idle` says that no task is running.
    pub fn next_report(&self, is_idle: bool) -> Option<u64> {
        self.by_budget.borrow().values().filter_map(|lease| lease.next_report(is_idle)).min()
    }

    pub fn clear(&self) {
        self.by_budget.borrow_mut().clear();
    }

    pub(super) fn note_debt(&self, name: String, now: u64) {
        self.by_budget.borrow_mut().entry(name).or_default().owed_since = Some(now);
    }

    fn change<T>(&self, name: &str, change: impl FnOnce(&mut Lease) -> T) -> T {
        change(self.by_budget.borrow_mut().entry(name.to_owned()).or_default())
    }
}

/// One request's part of the leases.
pub struct Draw {
    core: Rc<Core>,
    request: u64,
}

impl Draw {
    /// Lets a request go once every budget that it draws on holds `wanted` for it. It waits while others hold
    /// all that is left.
    pub async fn begin(cx: &Cx, wanted: impl Fn() -> Amount) -> Result<Option<Self>> {
        let names = cx.commit_unflushed(|tx| {
            let names = tx.budget_names()?;
            if !names.is_empty() {
                tx.open_accounts(&names, Amount::default())?;
            }
            Ok(names)
        })?;
        if names.is_empty() {
            return Ok(None);
        }
        let core = cx.core();
        core.leases.requests.update(|requests| requests + 1);
        let draw = Self { core: Rc::clone(core), request: core.leases.requests.get() };
        // All conversations take budgets in the order of their names, so none can wait for another in a circle.
        for name in names {
            let mut refusals = 0;
            while !Box::pin(draw.take(cx, &name, wanted())).await? {
                refusals += 1;
                core.host.sleep(core.backoff(refusals, LONGEST_PAUSE) / 2).await;
            }
        }
        Ok(Some(draw))
    }

    /// `false` if it must wait.
    async fn take(&self, cx: &Cx, name: &str, wanted: Amount) -> Result<bool> {
        let (core, budget) = (&self.core, cx.budget(name));
        let _turn = core.leases.reporting.lock().await;
        let spent = core.commit(|tx| tx.spent_of(name))?;
        if !core.leases.change(name, |lease| lease.covers(spent, wanted, budget, cx.now())) {
            let margin = match core.report(name, budget, Some(wanted)).await {
                Err(error) if error.code == ErrorCode::Busy => return Ok(false),
                grant => grant?.ok_or_else(|| {
                    Error::new(
                        ErrorCode::Budget,
                        format!("the daily budget {name:?} is spent; it renews at midnight UTC"),
                    )
                })?,
            };
            // Keeping it spares a budget that many share from seeing every turn. For a user's own that is not
            // worth the rows.
            let is_users = cx.has_users_budget() && cx.origin().budgets.contains_key(name);
            if margin > 0.0 && wanted.share_of(budget) <= SLICE && !is_users {
                cx.commit_unflushed(|tx| tx.plan_settlement(LEASE_MS))?;
                core.leases.change(name, |lease| lease.is_kept = true);
            }
        }
        core.leases.change(name, |lease| lease.requests.insert(self.request, (wanted, false)));
        Ok(true)
    }

    pub fn conclude(&self, cost: Amount) {
        for lease in self.core.leases.by_budget.borrow_mut().values_mut() {
            lease.requests.entry(self.request).and_modify(|request| *request = (cost, true));
        }
    }
}

impl Drop for Draw {
    fn drop(&mut self) {
        let now = self.core.host.now();
        for lease in self.core.leases.by_budget.borrow_mut().values_mut() {
            if lease.requests.remove(&self.request).is_some() {
                lease.owed_since = Some(now);
            }
        }
        self.core.driver.reset_timer();
    }
}

impl Core {
    /// The last process may have ended between a commit and its report. Saying the same again changes nothing.
    pub(crate) fn review_accounts(&self) {
        let (Ok(state), now) = (self.state(), self.host.now()) else { return };
        if !self.leases.is_reviewed.replace(true) {
            let accounts = state.root.iter().flat_map(|root| &root.accounts);
            let today = accounts.filter(|(_, account)| account.day >= now / DAY_MS);
            today.for_each(|(name, _)| self.leases.note_debt(name.clone(), now));
        }
    }

    /// Makes the reports that are due. If one fails, a task tries again.
    pub(crate) async fn report_due(&self) {
        let _turn = self.leases.reporting.lock().await;
        let (now, is_idle) = (self.host.now(), !self.driver.has_work());
        let due = |(name, lease): (&String, &Lease)| {
            lease.next_report(is_idle).filter(|at| *at <= now).map(|_| (name.clone(), lease.budget))
        };
        let due: Vec<_> = self.leases.by_budget.borrow().iter().filter_map(due).collect();
        for (name, budget) in due {
            if self.report(&name, budget, None).await.is_err() {
                // If storage fails too, the next report or the next process makes up for it.
                let _ = self.commit(|tx| tx.plan_settlement(IDLE_MS));
                self.leases.change(&name, |lease| (lease.owed_since, lease.reported_at) = (None, now));
            }
        }
    }

    /// Reports what has been spent, and gives back all that no request needs.
    pub(crate) async fn settle_leases(&self) -> Result<()> {
        let _turn = self.leases.reporting.lock().await;
        let today = self.host.now() / DAY_MS;
        let accounts = self.state()?.root.as_ref().map(|root| root.accounts.clone()).unwrap_or_default();
        for (name, _) in accounts.iter().filter(|(_, account)| account.day >= today) {
            self.report(name, self.leases.change(name, |lease| lease.budget), None).await?;
        }
        Ok(())
    }

    pub(super) async fn is_spent(&self, name: &str, budget: Budget) -> Result<bool> {
        let _turn = self.leases.reporting.lock().await;
        Ok(self.report(name, budget, None).await?.is_none())
    }

    /// Tells a ledger what has been spent and what requests still need, and perhaps asks for more.
    async fn report(&self, name: &str, budget: Budget, wanted: Option<Amount>) -> Result<Grant> {
        let (holder, spent) =
            self.commit(|tx| Ok((tx.state.root.as_ref().map(|root| root.incarnation), tx.spent_of(name)?)))?;
        let (holder, now) = (holder.ok_or_else(crate::state::no_conversation)?, self.host.now());
        let at = now.max(self.leases.last_sent_at.get() + 1);
        self.leases.last_sent_at.set(at);
        let (spent, in_use) = self.leases.change(name, |lease| {
            // Until the reply has come, the ledger may hold anything or nothing.
            (lease.budget, lease.share, lease.is_kept) = (budget, 0.0, false);
            lease.owed_since.get_or_insert(now);
            // Of a budget of nothing, even nothing is a whole share.
            let in_use = if lease.requests.is_empty() { 0.0 } else { lease.sum(false).share_of(budget) };
            (spent.plus(lease.sum(true)), in_use)
        });
        let (wants_slice, wanted) = (wanted.is_some(), wanted.map_or(0.0, |wanted| wanted.share_of(budget)));
        let report = Report { holder, day: now / DAY_MS, at, spent, budget, wants_slice, in_use, wanted };
        let grant: Grant = self.call(Peer::Budget(name), &report).await?;
        let is_current =
            self.commit(|tx| tx.spent_of(name)).is_ok_and(|latest| latest.beyond(spent) == Amount::default());
        self.leases.change(name, |lease| {
            (lease.reported, lease.reported_at) = (spent, now);
            lease.share = in_use + grant.filter(|_| wants_slice).map_or(0.0, |margin| wanted + margin);
            lease.owed_since = (lease.share > 0.0 || !is_current).then_some(now);
        });
        Ok(grant)
    }
}

impl Tx<'_> {
    fn plan_settlement(&mut self, delay_ms: u64) -> Result<()> {
        let planned = self.state.tasks.named(ConversationId::ROOT, Settlement::NAME);
        // One that is already running may have passed this lease.
        if self.state.root.is_some() && planned.and_then(|id| self.state.tasks.get(id)?.wait()).is_none() {
            self.spawn_housekeeping(&Settlement::default(), self.now + delay_ms)?;
        }
        Ok(())
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Settlement {
    failures: u32,
}

impl Task for Settlement {
    const NAME: &str = "everturn.settlement";
    const RESTART_LIMIT: u32 = u32::MAX;
    type Output = ();

    /// Retries end by themselves at midnight, when the accounts lapse.
    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        let failures = self.failures.saturating_add(1);
        Ok(match cx.core().settle_leases().await {
            Ok(()) => Next::done(()),
            Err(_) => Next::sleep(cx.core().backoff(failures, Duration::from_secs(600)), Self { failures }),
        })
    }
}
