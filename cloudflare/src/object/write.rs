//! The one way in for what changes a conversation.

use everturn::{Block, Input, Submission};
use everturn_extensions::memory;
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::ConversationObject;
use crate::access::{Caller, Right, SEPARATOR};
use crate::reply::Reply;
use crate::shared::{self, user};

impl ConversationObject {
    pub(super) async fn submit(&self, caller: &Caller, input: Input) -> Reply<Submission> {
        let size = |block: &Block| match block {
            Block::Image(image) => image.data.len(),
            other => other.as_text().map_or(0, str::len),
        };
        let bytes = input.content.iter().map(size).sum();
        self.write_bytes(caller, bytes, async || self.conversation.submit(caller.sign(input)).await).await
    }

    /// A change that stores little.
    pub(super) async fn write<T>(
        &self,
        caller: &Caller,
        change: impl AsyncFnOnce() -> everturn::Result<T>,
    ) -> Reply<T> {
        self.write_bytes(caller, 0, change).await
    }

    /// Every change but Stop and deletion passes through here: it needs a sound configuration and, from an
    /// end user, room in their rate limits. If it creates the conversation, that is listed before it is answered.
    ///
    /// It is boxed so that each kind of change is compiled only when it is first made.
    pub(super) fn write_bytes<'a, T>(
        &'a self,
        caller: &'a Caller,
        bytes: usize,
        change: impl AsyncFnOnce() -> everturn::Result<T> + 'a,
    ) -> LocalBoxFuture<'a, Reply<T>> {
        async move {
            self.admit(caller, bytes).await?;
            let existed = self.conversation.exists()?;
            let value = change().await?;
            self.note_write(caller, existed).await.map(|()| value)
        }
        .boxed_local()
    }

    async fn admit(&self, caller: &Caller, bytes: usize) -> Reply<()> {
        let config = self.config.as_ref().map_err(Clone::clone)?;
        if let Some(grant) = caller.grant() {
            let _in_order = self.admitting.lock().await;
            let is_creator = !self.conversation.exists()?;
            let visit =
                grant.conversation.clone().map(|conversation| user::Visit { conversation, is_creator });
            let write = user::Write {
                per_minute: config.user_writes_per_minute,
                bytes,
                mib_per_day: config.user_mib_per_day,
                visit,
            };
            shared::Message::Admit(write).ask::<()>(&self.host.env, &user::object(&grant.user), &[]).await?;
        }
        Ok(())
    }

    async fn note_write(&self, caller: &Caller, existed: bool) -> Reply<()> {
        // A user's own conversations are known by their ids.
        if caller.grant().is_some() && caller.has(Right::Write) && !self.id.contains(SEPARATOR) {
            self.conversation.commit(memory::mark_as_end_users).await?;
        }
        if !existed {
            // The alarm tries again if this fails.
            let _ = self.list().await;
        }
        Ok(())
    }
}
