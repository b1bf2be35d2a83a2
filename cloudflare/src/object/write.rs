//! The one way in for what changes a conversation.

use everturn::{Input, Submission};
use everturn_extensions::memory;
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::ConversationObject;
use crate::access::{Caller, Right, SEPARATOR};
use crate::reply::Reply;
use crate::shared::{self, user};

impl ConversationObject {
    pub(super) async fn submit(&self, caller: &Caller, input: Input) -> Reply<Submission> {
        self.write(caller, async || self.conversation.submit(caller.sign(input)).await).await
    }

    /// Every change but Stop and deletion passes through here: it needs a sound configuration and, from an
    /// end user, room in their rate limit. If it creates the conversation, that is listed before it is answered.
    ///
    /// It is boxed so that each kind of change is compiled only when it is first made.
    pub(super) fn write<'a, T>(
        &'a self,
        caller: &'a Caller,
        change: impl AsyncFnOnce() -> everturn::Result<T> + 'a,
    ) -> LocalBoxFuture<'a, Reply<T>> {
        async move {
            self.admit(caller).await?;
            let existed = self.conversation.exists()?;
            let value = change().await?;
            self.note_write(caller, existed).await.map(|()| value)
        }
        .boxed_local()
    }

    async fn admit(&self, caller: &Caller) -> Reply<()> {
        let config = self.config.as_ref().map_err(Clone::clone)?;
        if let Some(grant) = caller.grant() {
            let _in_order = self.admitting.lock().await;
            let is_creator = !self.conversation.exists()?;
            let visit =
                grant.conversation.clone().map(|conversation| user::Visit { conversation, is_creator });
            let write = user::Write { per_minute: config.user_writes_per_minute, visit };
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
