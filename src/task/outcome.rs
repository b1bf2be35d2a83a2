//! How tasks ended. A value is kept while the task's owner lives, and anything else for 30 days.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::core::Core;
use crate::json::{self, Raw};
use crate::state::keys;
use crate::state::record::{Outcome, TaskRecord};
use crate::storage::Scan;
use crate::{Error, ErrorCode, Id, Result, Tx};

const DAY_MS: u64 = 24 * 3600 * 1000;
const KEPT_MS: u64 = 30 * DAY_MS;
const PAGE: Scan = Scan { backward: false, rows: 256, bytes: 256 * 1024 };
/// Each outcome that is stored removes up to this many old ones.
const SWEEP: Scan = Scan { rows: 16, ..PAGE };

/// What is stored beside an outcome. Storage format 1 began with the bare outcome.
#[derive(Default, Deserialize)]
struct Label {
    #[serde(rename = "outcome")]
    _outcome: Option<IgnoredAny>,
    owner: Option<Id>,
    /// It goes when its owner ends.
    is_owners: bool,
    ended_at: u64,
}

impl Label {
    fn of(bytes: &[u8]) -> Self {
        bytes.starts_with(b"[").then(|| json::decode("", bytes).ok()).flatten().unwrap_or_default()
    }
}

impl Tx<'_> {
    /// `None` while the task lives. One that left no record ended well, with no value.
    pub(crate) fn outcome(&self, id: Id) -> Result<Option<Outcome>> {
        if self.state.tasks.get(id).is_some() || self.state.unreadable.contains_key(&id) {
            return Ok(None);
        }
        let Some(stored) = self.get::<Raw>(&keys::of(keys::OUTCOMES, id))? else {
            return Ok(Some(Ok(json::raw(&())?)));
        };
        if !stored.get().starts_with('[') {
            return json::decode("an outcome", stored.get()).map(Some);
        }
        let (outcome, ..): (Outcome, IgnoredAny, IgnoredAny, IgnoredAny) =
            json::decode("an outcome", stored.get())?;
        Ok(Some(outcome))
    }

    /// Stores how a task has ended, and removes the outcomes that nobody needs any more.
    pub(super) fn store_outcome(&mut self, id: Id, task: &TaskRecord, outcome: &Outcome) -> Result<()> {
        if task.has_outcomes {
            self.remove_outcomes_of(id)?;
        }
        // With no record, an old task is taken to have ended long ago.
        let is_brief = self.now < id.time().saturating_add(DAY_MS);
        if is_brief && outcome.as_ref().is_ok_and(|output| output.get() == "null") {
            return Ok(());
        }
        let is_owners = task.owner.is_some() && task.watchers.is_empty() && outcome.is_ok();
        self.put(keys::of(keys::OUTCOMES, id), &(outcome, task.owner, is_owners, self.now))?;
        match task.owner.filter(|_| is_owners) {
            Some(owner) if self.state.tasks.get(owner).is_some_and(|owner| owner.has_outcomes) => {}
            Some(owner) => self.change_task(owner, |owner| owner.has_outcomes = true),
            None => self.remove_old_outcomes()?,
        }
        Ok(())
    }

    /// Children are younger than their owner, so their keys follow its own.
    fn remove_outcomes_of(&mut self, owner: Id) -> Result<()> {
        let is_its = |bytes: &[u8]| matches!(Label::of(bytes), Label { owner: of, is_owners: true, .. } if of == Some(owner));
        let mut keys = keys::of(keys::OUTCOMES, owner)..keys::under(keys::OUTCOMES).end;
        let pending = self.pending(keys.clone()).filter(|(_, bytes)| is_its(bytes));
        let mut found: Vec<String> = pending.map(|(key, _)| key.clone()).collect();
        loop {
            let page = self.storage().records(&keys.start..&keys.end, PAGE)?;
            let Some((last, _)) = page.last() else { break };
            keys.start = keys::after(last);
            found.extend(page.into_iter().filter(|(_, bytes)| is_its(bytes)).map(|(key, _)| key));
        }
        found.into_iter().for_each(|key| self.delete(key));
        Ok(())
    }

    fn remove_old_outcomes(&mut self) -> Result<()> {
        let before = self.now.saturating_sub(KEPT_MS);
        if self.state.root.as_ref().is_some_and(|root| root.created_at >= before) {
            return Ok(());
        }
        let end = keys::of(keys::OUTCOMES, Id::MIN.next(before, 0));
        for (key, bytes) in self.storage().records(keys::OUTCOMES..&end, SWEEP)? {
            let Label { owner, ended_at, .. } = Label::of(&bytes);
            let id = keys::id_in(keys::OUTCOMES, &key);
            // A bare outcome does not name its owner, which may be any older task.
            let oldest = self.state.tasks.iter().map(|(id, _)| id).next();
            let is_needed = match ended_at {
                0 => oldest.is_some() && oldest < id,
                _ => ended_at >= before || owner.is_some_and(|owner| self.state.tasks.get(owner).is_some()),
            };
            if !is_needed {
                self.delete(key);
            }
        }
        Ok(())
    }
}

impl Core {
    /// Keeps an outcome that was removed from passing for a success.
    pub fn check_outcome_is_kept(&self, task: Id) -> Result<()> {
        let is_old = task.time().saturating_add(KEPT_MS) < self.host.now();
        if is_old
            && self.state()?.tasks.get(task).is_none()
            && self.storage().record(&keys::of(keys::OUTCOMES, task))?.is_none()
        {
            return Err(Error::new(ErrorCode::NotFound, format!("the outcome of {task} is no longer kept")));
        }
        Ok(())
    }
}
