//! Deleting a conversation. Its entries stay for as long as forks are pinned to them.

use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Request;
use crate::core::Core;

use crate::state::{Life, Root, family, keys};
use crate::storage::{SEQ_END, Scan, Write};
use crate::{
    ConversationId, Cx, Document, ErrorCode, Event, Id, Next, Peer, Result, Settings, Task, Tx, json,
};

impl Core {
    /// Works on a conversation that has filled its storage, and on one that cannot be read unless it has forks.
    pub async fn delete(self: &Rc<Self>) -> Result<()> {
        let pins = keys::under(keys::PINS);
        let has_forks = match self.storage().records(&pins.start..&pins.end, Scan::LAST) {
            Err(error) if error.is_transient() => return Err(error),
            pins => pins.is_ok_and(|pins| !pins.is_empty()),
        };
        let root = match Root::load(self.storage()) {
            Err(error) if error.is_transient() || has_forks => return Err(error),
            root => root.ok().flatten(),
        };
        let has_debts = root.as_ref().is_some_and(|root| root.parent.is_some() || !root.accounts.is_empty());
        if has_forks || has_debts {
            match self.mark_deleted() {
                Ok(()) => self.config.cache.forget(self.instance),
                Err(error) if has_forks || error.code == ErrorCode::Storage => return Err(error),
                Err(_) => {
                    self.unpin_from_parent(root.as_ref()).await?;
                    self.erase()?;
                }
            }
        } else {
            self.erase()?;
        }
        self.host.emit(&Event::Deleted);
        self.drive().await;
        self.storage().flush().await
    }

    fn mark_deleted(&self) -> Result<()> {
        match self.commit(|tx| tx.mark_deleted()) {
            // No fork reads these, and they would go next anyway.
            Err(error) if error.code == ErrorCode::StorageFull => {
                let finished = [keys::SUBMISSIONS, keys::DECISIONS, keys::NOTES, keys::UNPINNED];
                self.storage()
                    .write(finished.map(|family| Write::DeleteRange(keys::under(family))).into())?;
                self.commit(|tx| tx.mark_deleted())
            }
            marked => marked,
        }
    }

    pub fn erase(&self) -> Result<()> {
        let erased = self.storage().erase();
        self.forget();
        erased
    }

    async fn unpin_from_parent(&self, root: Option<&Root>) -> Result<()> {
        let Some(Root { parent: Some(parent), incarnation, .. }) = root else { return Ok(()) };
        self.call(Peer::Conversation(parent), &Request::Unpin { fork: *incarnation }).await
    }

    /// Removes all that no fork can read. Returns whether any fork is left.
    fn keep_only_pinned(&self) -> Result<bool> {
        let pins = family(self.storage(), keys::PINS)?
            .into_iter()
            .map(|(_, at)| json::decode("a pin", at).unwrap_or(SEQ_END - 2));
        let Some(last) = pins.max() else { return Ok(false) };
        let mut state = self.state()?;
        let (children, forked_at) =
            state.root.as_ref().map_or((0, 0), |root| (root.children, root.forked_at()));
        let (root, first_child) = (ConversationId::ROOT, ConversationId(1));

        let mut writes = vec![
            Write::Truncate { log: root.0, from: last + 1 },
            Write::Delete { key: keys::INHERITANCE.to_owned() },
        ];
        writes.extend((1..=children).map(|log| Write::Truncate { log, from: 0 }));
        let families = [
            keys::OUTCOMES,
            keys::DRAFTS,
            keys::INBOX,
            keys::SUBMISSIONS,
            keys::DECISIONS,
            keys::NOTES,
            keys::UNPINNED,
        ];
        writes.extend(self.files_after(last)?);
        writes.extend(families.map(|family| Write::DeleteRange(keys::under(family))));
        writes.push(Write::DeleteRange(keys::head(first_child)..keys::under(keys::HEADS).end));
        writes.push(Write::DeleteRange(keys::documents(first_child)..keys::under(keys::DOCUMENTS).end));
        for (name, inherited) in &state.head(self.storage(), root)?.documents {
            let is_needed = *inherited && name != Settings::NAME && last >= forked_at;
            let from = if is_needed { last + 1 } else { 0 };
            writes.push(Write::DeleteRange(
                keys::document(root, name, from)..keys::document(root, name, SEQ_END),
            ));
        }
        self.storage().write(writes).map(|()| true)
    }
}

impl Tx<'_> {
    fn mark_deleted(&mut self) -> Result<()> {
        // Shared budgets still pay for the requests that this cuts off.
        for id in self.state.tasks.running.clone() {
            let shown = self.take_draft(id).1;
            self.change_task(id, |task| task.requests.extend(shown.map(|request| (id, request))));
            self.charge_cut_requests(id)?;
        }
        for id in self.state.tasks.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            self.discard(id);
        }
        for id in self.state.inbox.keys().copied().collect::<Vec<_>>() {
            self.remove_queued(id);
        }
        self.root_mut()?.life = Life::Deleted;
        for id in std::mem::take(&mut self.state.unreadable).into_keys() {
            self.delete(keys::of(keys::TASKS, id));
        }
        self.head_mut()?.last_error = None;
        self.spawn_housekeeping(&Release::default(), self.now).map(drop)
    }

    pub(super) fn unpin(&mut self, fork: Id) -> Result<()> {
        let key = keys::of(keys::PINS, fork);
        match self.state.root.as_ref().map(|root| root.life) {
            // The request for the pin may yet arrive, late or again.
            Some(Life::Live) => self.put(keys::of(keys::UNPINNED, fork), &())?,
            Some(Life::Deleted) if self.storage().record(&key)?.is_some() => {
                self.spawn_housekeeping(&Release::default(), self.now)?;
            }
            _ => return Ok(()),
        }
        self.delete(key);
        Ok(())
    }
}

/// Lets go of all that a deleted conversation no longer needs: with no fork left, its parent and itself.
#[derive(Default, Serialize, Deserialize)]
pub struct Release {
    failures: u32,
}

impl Task for Release {
    const NAME: &str = "everturn.release";
    const RESTART_LIMIT: u32 = u32::MAX;
    type Output = ();

    async fn run(self, cx: Cx) -> Result<Next<Self>> {
        let failures = self.failures.saturating_add(1);
        Ok(match release(&cx).await {
            Ok(()) => Next::done(()),
            Err(_) => Next::sleep(cx.core().backoff(failures, Duration::from_secs(3600)), Self { failures }),
        })
    }
}

async fn release(cx: &Cx) -> Result<()> {
    let core = cx.core();
    // It is also the timer of a fork or an import that never finished, and must not finish after this.
    let root = cx.commit(|tx| {
        if tx.state.root.as_ref().is_some_and(|root| matches!(root.life, Life::Attaching | Life::Importing)) {
            tx.root_mut()?.life = Life::Deleted;
        }
        Ok(tx.state.root.clone())
    });
    let root = root.await?;
    let has_forks = core.keep_only_pinned()?;
    core.settle_leases().await?;
    if !has_forks {
        core.unpin_from_parent(root.as_ref()).await?;
        core.erase()?;
        core.start_flush();
    }
    Ok(())
}
