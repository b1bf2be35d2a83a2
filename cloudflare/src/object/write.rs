//! The one way in for what changes a conversation.

use everturn::{Block, Conversation, Input, Submission};
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::ConversationObject;
use crate::access::{Caller, Grant};
use crate::input::KIB;
use crate::reply::Reply;
use crate::shared::{Message, user};

/// What an object's database takes before it holds anything, with its first prompt's tools.
const EMPTY_CONVERSATION: usize = 32 * KIB;
/// What a block takes in storage besides its text.
const BLOCK_FRAMING: usize = 32;
/// A smaller error in a user's allowance is not worth a call.
const SMALLEST_CORRECTION: u64 = 2048;

impl ConversationObject {
    pub(super) async fn submit(&self, caller: &Caller, input: Input) -> Reply<Submission> {
        let size = |block: &Block| match block {
            Block::Image(image) => BLOCK_FRAMING + image.data.len(),
            other => BLOCK_FRAMING + other.as_text().map_or(0, str::len),
        };
        let bytes = input.content.iter().map(size).sum();
        self.write_bytes(caller, bytes, async |conversation| conversation.submit(caller.sign(input)).await)
            .await
    }

    /// A change that stores little.
    pub(super) async fn write<T>(
        &self,
        caller: &Caller,
        change: impl AsyncFnOnce(&Conversation) -> everturn::Result<T>,
    ) -> Reply<T> {
        self.write_bytes(caller, 0, change).await
    }

    /// Every change but Stop and deletion passes through here: it needs a sound configuration and, from an
    /// end user, room in their allowances. If it creates the conversation, that is listed before it is answered.
    ///
    /// It is boxed so that each kind of change is compiled only when it is first made.
    pub(super) fn write_bytes<'a, T>(
        &'a self,
        caller: &'a Caller,
        bytes: usize,
        change: impl AsyncFnOnce(&Conversation) -> everturn::Result<T> + 'a,
    ) -> LocalBoxFuture<'a, Reply<T>> {
        async move {
            let (conversation, charged) = self.admit(caller, bytes).await?;
            let existed = conversation.exists()?;
            let changed = change(&conversation).await;
            self.conclude(caller, changed.is_ok(), charged, existed).await?;
            Ok(changed?)
        }
        .boxed_local()
    }

    /// Returns the handle to make the change through, and the bytes that were counted for it.
    async fn admit(&self, caller: &Caller, mut bytes: usize) -> Reply<(Conversation, usize)> {
        let config = self.config.as_ref().map_err(Clone::clone)?;
        let Some(grant) = caller.grant() else { return Ok((Conversation::clone(&self.conversation), 0)) };
        let _in_order = self.admitting.lock().await;
        if !self.conversation.exists()? {
            bytes += EMPTY_CONVERSATION + config.prompt_bytes;
        }
        let visit = |conversation| user::Visit { conversation, is_creator: false, is_noted: true };
        let write = user::Write {
            per_minute: config.user_writes_per_minute,
            bytes,
            mib_per_day: config.user_mib_per_day,
            visit: grant.conversation.clone().map(visit),
        };
        Message::Admit(write).ask::<()>(&self.host.env, &user::object(&grant.user), &[]).await?;
        Ok((self.acting_for(grant), bytes))
    }

    async fn conclude(&self, caller: &Caller, is_made: bool, charged: usize, existed: bool) -> Reply<()> {
        if let Some(grant) = caller.grant().filter(|_| !is_made) {
            self.correct_allowance(grant, -(charged as i64)).boxed_local().await;
        }
        if is_made && !existed {
            // The alarm tries again if this fails.
            let _ = self.list().await;
        }
        // With no alarm, a crash would leave the work undone until someone called.
        if is_made { self.host.alarm.confirm().await } else { Ok(()) }
    }

    /// It is not worth failing a request for, so an error is ignored.
    pub(super) async fn correct_allowance(&self, grant: &Grant, bytes: i64) {
        if let (Ok(config), SMALLEST_CORRECTION..) = (&self.config, bytes.unsigned_abs()) {
            let correction = user::Correction { bytes, mib_per_day: config.user_mib_per_day };
            let _ = Message::Correct(correction).send(&self.host.env, &user::object(&grant.user), &[]).await;
        }
    }
}
