//! What a new watcher starts from.

use serde::Serialize;

use super::View;
use crate::agent::run::Run;
use crate::core::Core;
use crate::storage::{SEQ_END, Scan};
use crate::{Block, ConversationId, Entry, Result, Task, limits};

const SNAPSHOT_LENGTH: usize = 50;

/// What a new watcher starts from.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename = "snapshot")]
#[non_exhaustive]
pub struct Snapshot {
    /// The state.
    pub view: View,
    /// The newest entries, oldest first.
    pub entries: Vec<Entry>,
    /// If entries were left out: the `before` that reads them.
    pub next: Option<u64>,
    /// The answer so far.
    pub text: String,
    /// The reasoning so far.
    pub thinking: String,
    /// What running tools and sub-agents have written so far.
    pub in_flight: Vec<InFlight>,
}

/// Unfinished output other than the conversation's own answer.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct InFlight {
    /// Whose it is.
    pub conversation: ConversationId,
    /// The tool call, unless it is a sub-agent's answer.
    pub call_id: Option<String>,
    /// The text.
    pub text: String,
}

impl Core {
    pub async fn snapshot(&self, after: Option<u64>) -> Result<Snapshot> {
        let root = ConversationId::ROOT;
        self.state()?.live_root()?;
        let first = after.unwrap_or(0).saturating_add(1);
        let rows = if after.is_some() { limits::PAGE_LENGTH } else { SNAPSHOT_LENGTH };
        let scan = Scan { backward: true, rows, bytes: limits::PAGE_BYTES };
        // Inherited entries never change, so they are fetched first, and all else is read with no await.
        let (last_seq, forked_at) = self.bounds(root)?;
        let missing = rows.saturating_sub(usize::try_from(last_seq - forked_at).unwrap_or(usize::MAX));
        let inherited = match missing {
            0 => Vec::new(),
            rows => self.read(root, first..forked_at + 1, Scan { rows, ..scan }).await?,
        };
        let mut entries = self.own_entries(root, first.max(forked_at + 1)..SEQ_END, scan)?;
        if entries.last().is_none_or(|oldest| oldest.seq == forked_at + 1) {
            entries.extend(inherited);
        }
        entries.reverse();
        let next = entries.first().map(|oldest| oldest.seq).filter(|oldest| *oldest > first);
        let mut snapshot = Snapshot {
            view: self.view(root, true)?,
            entries,
            next,
            text: String::new(),
            thinking: String::new(),
            in_flight: Vec::new(),
        };

        let state = self.state()?;
        for (id, draft) in self.drafts.borrow().iter() {
            let Some(task) = state.tasks.get(*id) else { continue };
            let (mut text, mut thinking) = (String::new(), String::new());
            for block in draft.content() {
                match block {
                    Block::Text { text: more, .. } => text += &more,
                    Block::Thinking { text: more, .. } => thinking += &more,
                    _ => {}
                }
            }
            match (task.kind == Run::NAME, task.conversation) {
                (true, ConversationId::ROOT) => (snapshot.text, snapshot.thinking) = (text, thinking),
                (is_run, conversation) => {
                    let call_id = state.tasks.call_id(*id).filter(|_| !is_run);
                    snapshot.in_flight.push(InFlight { conversation, call_id, text });
                }
            }
        }
        Ok(snapshot)
    }
}
