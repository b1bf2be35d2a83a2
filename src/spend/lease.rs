//! A conversation's side of the daily budgets that it draws on.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ledger::{DAY_MS, Grant, Report};
use crate::model::Usage;
use crate::state::Lease;
use crate::{Amount, Budget, ConversationId, Cx, Error, ErrorCode, Next, Peer, Result, Task, Tx, limits};

/// How long a slice is kept before what is left of it goes back.
const LEASE_MS: u64 = 60_000;

impl Tx<'_> {
    fn budget_names(&mut self) -> Result<BTreeSet<String>> {
        let mut names: BTreeSet<String> = self.origin.budgets.keys().cloned().collect();
        for of in self.state.lineage(self.core.storage(), self.conversation)? {
            let settings = self.within(of, Tx::settings)?;
            names.extend(settings.budgets.iter().flatten().cloned());
            names.extend(settings.project.as_ref().and_then(|name| self.core.config.project_budget(name)));
        }
        Ok(names)
    }

    fn budget(&self, name: &str) -> Budget {
        let configured = self.core.config.budget(name);
        Budget {
            daily_usd: self.origin.budgets.get(name).copied().flatten().unwrap_or(configured.daily_usd),
            ..configured
        }
    }

    /// Makes the tasks that this commit starts draw on a daily budget too.
    pub fn draw_on(&mut self, budget: &str) -> Result<()> {
        limits::check_name("a budget's name", budget)?;
        self.origin.budgets.entry(budget.to_owned()).or_default();
        Ok(())
    }

    fn lease(&self, name: &str) -> Lease {
        let day = self.now / DAY_MS;
        let lease =
            self.state.root.as_ref().and_then(|root| root.leases.get(name)).filter(|lease| lease.day >= day);
        lease.copied().unwrap_or(Lease { day, ..Lease::default() })
    }

    fn set_lease(&mut self, name: &str, lease: Lease) -> Result<()> {
        let leases = &mut self.root_mut()?.leases;
        leases.retain(|_, other| other.day >= lease.day);
        leases.insert(name.to_owned(), lease);
        Ok(())
    }

    fn plan_settlement(&mut self, at_once: bool) -> Result<()> {
        let planned = self
            .state
            .tasks
            .named(ConversationId::ROOT, Settlement::NAME)
            .and_then(|id| self.state.tasks.get(id));
        // One that is already running may have passed this lease.
        if at_once || planned.is_none_or(|task| task.wait().is_none()) {
            self.spawn_housekeeping(&Settlement::default(), self.now + if at_once { 0 } else { LEASE_MS })?;
        }
        Ok(())
    }

    pub(crate) fn charge_budgets(&mut self, usage: Usage) -> Result<()> {
        for name in self.budget_names()? {
            let mut lease = self.lease(&name);
            lease.spent = lease.spent.plus(Amount { usd: usage.cost_usd, tokens: usage.unpriced_tokens });
            self.set_lease(&name, lease)?;
            self.plan_settlement(!lease.has_room(self.budget(&name)))?;
        }
        Ok(())
    }
}

/// Lets a request go only if every budget that it draws on has something left.
pub async fn draw(cx: &Cx) -> Result<()> {
    for name in cx.commit_unflushed(|tx| tx.budget_names())? {
        if cx.commit_unflushed(|tx| Ok(tx.lease(&name).has_room(tx.budget(&name))))? {
            continue;
        }
        // Stored first, so that a slice granted just before a crash still goes back.
        cx.commit(|tx| {
            tx.set_lease(&name, Lease { is_held: true, ..tx.lease(&name) })?;
            tx.plan_settlement(false)
        })
        .await?;
        if report(cx, &name, true).await?.is_none() {
            return Err(Error::new(
                ErrorCode::Budget,
                format!("the daily budget {name:?} is spent; it renews at midnight UTC"),
            ));
        }
    }
    Ok(())
}

async fn report(cx: &Cx, name: &str, wants_slice: bool) -> Result<Grant> {
    let before = cx.commit(|tx| {
        let lease = tx.lease(name);
        if !wants_slice && lease.slice > 0.0 {
            tx.set_lease(name, Lease { slice: 0.0, ..lease })?;
        }
        Ok((lease, tx.budget(name)))
    });
    let (Lease { day, spent, .. }, budget) = before.await?;
    let report = Report { holder: cx.incarnation(), day, at: cx.now(), spent, budget, wants_slice };
    let grant: Grant = cx.core().call(Peer::Budget(name), &report).await?;
    cx.commit_unflushed(|tx| {
        let lease = tx.lease(name);
        if lease.day != day {
            return Ok(());
        }
        let slice = grant.filter(|_| wants_slice).unwrap_or(0.0);
        let reported = lease.reported.plus(spent.beyond(lease.reported));
        let reported = if lease.spent == spent { spent } else { reported };
        tx.set_lease(name, Lease { reported, slice, is_held: slice > 0.0, ..lease })?;
        if slice > 0.0 { tx.plan_settlement(false) } else { Ok(()) }
    })?;
    Ok(grant)
}

/// Reports what has been spent, and gives every slice back.
pub async fn settle_leases(cx: &Cx) -> Result<()> {
    let today = cx.now() / DAY_MS;
    let leases = cx.core().state()?.root.as_ref().map(|root| root.leases.clone()).unwrap_or_default();
    for (name, _) in leases.iter().filter(|(_, lease)| lease.day >= today && lease.is_open()) {
        report(cx, name, false).await?;
    }
    Ok(())
}

#[derive(Default, Serialize, Deserialize)]
pub struct Settlement {
    failures: u32,
}

impl Task for Settlement {
    const NAME: &str = "everturn.settlement";
    const RESTART_LIMIT: u32 = u32::MAX;
    type Output = ();

    /// Retries end by themselves at midnight, when the leases lapse.
    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        let failures = self.failures.saturating_add(1);
        Ok(match settle_leases(&cx).await {
            Ok(()) => Next::done(()),
            Err(_) => Next::sleep(cx.core().backoff(failures, Duration::from_secs(600)), Self { failures }),
        })
    }
}
