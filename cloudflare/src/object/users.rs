//! Whose a conversation is. That is stored in the conversation, with the change that makes it so, and therefore
//! says nothing of an earlier or a later one with the same id.

use std::rc::Rc;

use everturn::{Conversation, ConversationId, Error, ErrorCode, PageRequest, Tx};

use super::ConversationObject;
use crate::access::{Grant, Right};
use crate::platform;
use crate::reply::{Refusal, Reply};
use crate::shared::user::{self, Part, Visit};
use crate::shared::{Message, deletions};

/// The note of a user's [`Part`].
fn part_of(user: &str) -> String {
    format!("local/users/{user}")
}

fn outlived() -> Error {
    Error::new(ErrorCode::Gone, "the conversation that this token was made for has been deleted")
}

impl ConversationObject {
    /// A handle whose changes record that this user made them.
    pub(super) fn acting_for(&self, grant: &Grant) -> Conversation {
        let (grant, deleted_at) = (grant.clone(), Rc::clone(&self.deleted_at));
        self.conversation.with_each_change(move |tx: &mut Tx<'_>| {
            // A user's own conversations are known by their ids.
            if grant.conversation.is_none() {
                return Ok(());
            }
            if tx.is_new() && grant.is_outlived(deleted_at.get().unwrap_or(0), None) {
                return Err(outlived());
            }
            if grant.rights.contains(&Right::Write) {
                tx.mark_as_end_users()?;
            }
            let key = part_of(&grant.user);
            match tx.note::<Part>(&key)? {
                Some(_) => Ok(()),
                None => tx.set_note(&key, &if tx.is_new() { Part::Creator } else { Part::Writer }),
            }
        })
    }

    /// A token for one conversation ends with it. It must not create the next of that id, or reach it.
    pub(super) async fn check_token_is_current(&self, grant: &Grant) -> Reply<()> {
        let created_at = || self.conversation.created_at();
        if grant.conversation.is_none() || created_at()?.is_some_and(|at| at < grant.issued_at) {
            return Ok(());
        }
        if self.deleted_at.get().is_none() {
            let recorded = deletions::last(&self.host.env, &self.id).await?;
            self.deleted_at.update(|known| known.max(Some(recorded)));
        }
        if grant.is_outlived(self.deleted_at.get().unwrap_or(0), created_at()?) {
            return Err(outlived().into());
        }
        Ok(())
    }

    /// Comes before a deletion, which leaves nothing here to know it by.
    pub(super) async fn announce_deletion(&self) -> Reply<()> {
        let created_at = match self.conversation.created_at() {
            Ok(None) => return Ok(()),
            created_at => created_at.ok().flatten().unwrap_or(0),
        };
        let at = platform::now().max(created_at + 1);
        deletions::announce(&self.host.env, &self.id, at).await?;
        self.deleted_at.set(Some(at));
        Ok(())
    }

    pub(super) async fn delete(&self) -> Reply<()> {
        self.announce_deletion().await?;
        self.conversation.delete().await?;
        self.list().await
    }

    /// Deletes the conversation if this user created it.
    pub(super) async fn forget(&self, user: &str, visit: &Visit) -> Reply<Part> {
        let conversation = &self.conversation;
        let part = match conversation.note(&part_of(user))? {
            Some(Part::Creator) => Part::Creator,
            _ if !conversation.exists()? => Part::Nothing,
            noted if visit.is_noted => noted.unwrap_or(Part::Nothing),
            // Such a visit was stored even if the write was then refused.
            _ => {
                let first = PageRequest { after: None, before: None, limit: Some(1) };
                let first = conversation.entries(ConversationId::ROOT, first).await?.entries.pop();
                let spoke_first = first.is_some_and(|first| first.author.as_deref() == Some(user));
                if visit.is_creator && spoke_first { Part::Creator } else { Part::Writer }
            }
        };
        if part == Part::Creator {
            self.delete().await?;
        }
        Ok(part)
    }

    /// Counts a request that found no conversation and made none.
    pub(super) async fn count_miss(&self, grant: &Grant) -> Result<(), Refusal> {
        let Ok(config) = &self.config else { return Ok(()) };
        let miss = Message::Miss(config.user_writes_per_minute);
        match miss.ask::<()>(&self.host.env, &user::object(&grant.user), &[]).await {
            Err(refusal) if refusal.status == 429 => Err(refusal),
            _ => Ok(()),
        }
    }
}
