//! Whether a conversation has been left alone for long enough to be deleted.

use serde::{Deserialize, Serialize};

use crate::core::Core;
use crate::state::keys;
use crate::storage::Scan;
use crate::{Conversation, ConversationId, Result};

const MOST_FORKS_COUNTED: usize = 10_000;

/// Why a conversation is not idle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
#[non_exhaustive]
pub enum InUse {
    /// It has had an entry, or has been unpaused, too recently.
    Recent,
    /// It is paused, as an import is.
    Paused,
    /// It has queued input or a live task, such as a schedule or a wait for an approval.
    Tasks,
    /// Forks of it exist.
    Forks {
        /// How many, up to 10,000.
        forks: usize,
    },
}

impl Conversation {
    /// `None` if nothing has happened since this time, nothing is going to, and no fork needs it.
    pub fn in_use(&self, since: u64) -> Result<Option<InUse>> {
        let (mut state, storage) = (self.0.state()?, self.0.storage());
        let root = state.live_root()?;
        let (touched_at, is_paused) = (root.created_at.max(root.unpaused_at), root.paused);
        let has_tasks = state.tasks.iter().any(|(_, task)| !task.housekeeping);
        Ok(if touched_at.max(state.head(storage, ConversationId::ROOT)?.updated_at) >= since {
            Some(InUse::Recent)
        } else if is_paused {
            Some(InUse::Paused)
        } else if has_tasks || !state.inbox.is_empty() || !state.unreadable.is_empty() {
            Some(InUse::Tasks)
        } else {
            let (pins, scan) = (keys::under(keys::PINS), Scan { rows: MOST_FORKS_COUNTED, ..Scan::ALL });
            let forks = storage.records(&pins.start..&pins.end, scan)?.len();
            (forks > 0).then_some(InUse::Forks { forks })
        })
    }

    /// [Deletes](Self::delete) the conversation, unless it is [in use](Self::in_use). Deletion hooks cannot be
    /// undone, so changes that come while they run wait, and then find the conversation gone.
    pub async fn delete_if_idle(&self, since: u64) -> Result<Option<InUse>> {
        while self.0.is_deleting.get() {
            self.0.changed().await;
        }
        if let Some(reason) = self.in_use(since)? {
            return Ok(Some(reason));
        }
        self.0.is_deleting.set(true);
        let _deleting = Deleting(&self.0);
        self.delete().await.map(|()| None)
    }
}

struct Deleting<'a>(&'a Core);

impl Drop for Deleting<'_> {
    fn drop(&mut self) {
        self.0.is_deleting.set(false);
        self.0.notify();
    }
}
