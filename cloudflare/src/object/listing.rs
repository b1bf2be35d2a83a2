//! Keeps a conversation's line in the directory current.
//!
//! A change only marks the line as stale. The alarm that every turn sets anyway sends it, so listing is off
//! the turn's path, costs the conversation no row, and survives a crash.

use std::cell::{Cell, RefCell};

use everturn::{Conversation, ConversationId, EntryKind, ErrorCode, Event, PageRequest, View};
use futures::lock::Mutex;
use worker::Env;

use crate::reply::Reply;
use crate::shared::Message;
use crate::shared::directory::{Summary, shard_of};

const TITLE_CHARS: usize = 80;
/// How far into a history to look for its first message.
const OPENING_ENTRIES: usize = 3;

#[derive(Default)]
pub struct Listing {
    is_stale: Cell<bool>,
    /// The start of the first message.
    opening: RefCell<Option<String>>,
    /// Reports go one at a time, so that an old one cannot overtake a new one.
    sending: Mutex<()>,
}

impl Listing {
    /// Returns whether the event made the line stale.
    pub fn note(&self, event: &Event<'_>) -> bool {
        if let Event::Deleted = event {
            self.opening.take();
        }
        let matters = matches!(event, Event::Entry { .. } | Event::Status { .. } | Event::Settings { .. });
        matters && !self.is_stale.replace(true)
    }

    pub fn is_stale(&self) -> bool {
        self.is_stale.get()
    }

    pub async fn send(&self, id: &str, conversation: &Conversation, env: &Env) -> Reply<()> {
        let _turn = self.sending.lock().await;
        self.is_stale.set(false);
        let sent = match conversation.overview() {
            Ok(view) => {
                let summary = serde_json::to_vec(&self.summary(conversation, view).await)
                    .map_err(everturn::Error::from)?;
                Message::List.ask(env, &shard_of(id), &summary).await
            }
            Err(error) if matches!(error.code, ErrorCode::NotFound | ErrorCode::Gone) => {
                Message::Unlist(id.to_owned()).ask(env, &shard_of(id), &[]).await
            }
            // It is half made, or cannot be read. Its line stays as it is.
            Err(_) => Ok(()),
        };
        sent.inspect_err(|_| self.is_stale.set(true))
    }

    async fn summary(&self, conversation: &Conversation, view: View) -> Summary {
        if view.settings.title.is_none() && self.opening.borrow().is_none() {
            let own = PageRequest {
                after: view.parent.as_ref().map(|parent| parent.at),
                before: None,
                limit: Some(OPENING_ENTRIES),
            };
            let entries = conversation
                .entries(ConversationId::ROOT, own)
                .await
                .map(|page| page.entries)
                .unwrap_or_default();
            let text = entries.iter().find(|entry| entry.kind == EntryKind::User).map(everturn::Entry::text);
            let one_line = |text: String| {
                text.trim().chars().take(TITLE_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
            };
            self.opening.replace(text.map(one_line));
        }
        Summary {
            id: view.id,
            title: view
                .settings
                .title
                .or_else(|| self.opening.borrow().clone())
                .filter(|title| !title.is_empty()),
            status: view.status,
            cost_usd: view.usage.cost_usd,
            parent: view.parent,
            created_at: view.created_at,
            updated_at: view.updated_at,
        }
    }
}
