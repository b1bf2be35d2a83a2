//! Which daily budgets a conversation's work draws on, and what it has spent of each.

use std::collections::BTreeSet;

use super::ledger::DAY_MS;
use crate::model::Usage;
use crate::state::Account;
use crate::state::record::Origin;
use crate::{Amount, Budget, ConversationId, Cx, Result, Tx, limits};

impl Tx<'_> {
    /// Makes the tasks that this commit starts draw on a daily budget too.
    pub fn draw_on(&mut self, budget: &str) -> Result<()> {
        limits::check_name("a budget's name", budget)?;
        self.origin.budgets.entry(budget.to_owned()).or_default();
        Ok(())
    }

    pub(super) fn budget_names(&mut self) -> Result<BTreeSet<String>> {
        let mut names: BTreeSet<String> = self.origin.budgets.keys().cloned().collect();
        for of in self.state.lineage(self.core.storage(), self.conversation)? {
            let settings = self.within(of, Tx::settings)?;
            names.extend(settings.budgets.iter().flatten().cloned());
            names.extend(settings.project.as_ref().and_then(|name| self.core.config.project_budget(name)));
        }
        Ok(names)
    }

    fn total_spent(&mut self) -> Result<Amount> {
        self.within(ConversationId::ROOT, |tx| Ok(Amount::of(tx.head()?.total())))
    }

    /// What has been spent of a budget today.
    pub(super) fn spent_of(&mut self, name: &str) -> Result<Amount> {
        let account = self.state.root.as_ref().and_then(|root| root.accounts.get(name)).copied();
        let account = account.filter(|account| account.day >= self.now / DAY_MS).unwrap_or_default();
        Ok(account.spent(self.total_spent()?))
    }

    /// Has exactly these budgets pay from now on, and for `latest`, which is in the totals already.
    pub(super) fn open_accounts(&mut self, names: &BTreeSet<String>, latest: Amount) -> Result<()> {
        let day = self.now / DAY_MS;
        let open = self.state.root.iter().flat_map(|root| &root.accounts);
        if open.filter(|(_, account)| account.day >= day && account.is_open()).map(|(name, _)| name).eq(names)
        {
            return Ok(());
        }
        let total = self.total_spent()?.beyond(latest);
        let accounts = &mut self.root_mut()?.accounts;
        accounts.retain(|_, account| account.day >= day);
        for name in names {
            accounts.entry(name.clone()).or_insert(Account::new(day));
        }
        accounts.iter_mut().for_each(|(name, account)| account.set_open(names.contains(name), total));
        Ok(())
    }

    /// A new conversation's own record is being written anyway, so opening its accounts now saves a row.
    pub(crate) fn open_accounts_early(&mut self, origin: &Origin) -> Result<()> {
        if !self.is_new {
            return Ok(());
        }
        let outer = std::mem::replace(&mut self.origin, origin.clone());
        let names = self.budget_names();
        self.origin = outer;
        self.open_accounts(&names?, Amount::default())
    }

    pub(crate) fn charge_budgets(&mut self, usage: Usage) -> Result<()> {
        let names = self.budget_names()?;
        self.open_accounts(&names, Amount::of(usage))?;
        names.into_iter().for_each(|name| self.core.leases.note_debt(name, self.now));
        Ok(())
    }
}

impl Cx {
    /// Whether this runs for a user who has a budget of their own. Work that it starts draws on that too, so it
    /// needs no budget that others share.
    pub fn has_users_budget(&self) -> bool {
        self.user().is_some() && !self.origin().budgets.is_empty()
    }

    /// When daily budgets next renew, in milliseconds since 1970.
    pub fn budgets_renew_at(&self) -> u64 {
        (self.now() / DAY_MS + 1) * DAY_MS
    }

    /// Whether nothing is left today of a budget that this draws on, or of the one named `also`.
    pub async fn is_budget_spent(&self, also: Option<&str>) -> Result<bool> {
        let mut names = self.commit_unflushed(|tx| tx.budget_names())?;
        names.extend(also.map(str::to_owned));
        for name in names {
            if self.core().is_spent(&name, self.budget(&name)).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn budget(&self, name: &str) -> Budget {
        let configured = self.core().config.budget(name);
        let own = self.origin().budgets.get(name).copied().flatten();
        Budget { daily_usd: own.unwrap_or(configured.daily_usd), ..configured }
    }
}
