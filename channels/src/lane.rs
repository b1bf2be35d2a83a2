//! Keeps messages in order: the tasks of a lane each wait for the one before.

use everturn::{Cx, Id, Next, Result, Task, Tx};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::outbox::{Notice, failure};
use crate::parts::Parts;
use crate::retry::{RESTART_LIMIT, Retry};
use crate::{Outcome, Place};

/// Something to do about one message. It is tried until it works, or its failure is said in the chat.
pub trait Errand: Serialize + DeserializeOwned + 'static {
    const NAME: &str;

    fn message_id(&self) -> &str;

    /// Where a failure is said.
    fn place(&self) -> Place;

    /// It must be safe to repeat.
    async fn attempt(&self, bot: &Parts, cx: &Cx, failures: u32) -> Outcome<()>;
}

pub struct Lane(String);

impl Lane {
    /// Messages that the channel has yet to take in.
    pub fn intake() -> Self {
        Self("chat.intake".to_owned())
    }

    /// Presses of buttons that have yet to count.
    pub fn clicks() -> Self {
        Self("chat.clicks".to_owned())
    }

    /// Messages on their way to a thread.
    pub fn thread(root: &str) -> Self {
        Self(format!("chat.thread/{root}"))
    }

    pub fn was_used(&self, tx: &Tx<'_>) -> Result<bool> {
        Ok(tx.note::<String>(&self.0)?.is_some())
    }

    /// The newest task, if it has not ended.
    pub fn last(&self, tx: &Tx<'_>) -> Result<Option<Id>> {
        Ok(tx.note::<String>(&self.0)?.and_then(|name| tx.task_named(&name)))
    }

    /// Adds an errand, unless its message is in the lane already.
    pub fn join(&self, tx: &mut Tx<'_>, errand: impl Errand) -> Result<()> {
        let name = format!("{}/{}", self.0, errand.message_id());
        if tx.task_named(&name).is_some() {
            return Ok(());
        }
        tx.spawn_background(&name, InLane { after: self.last(tx)?, errand, retry: Retry::default() })?;
        tx.set_note(&self.0, &name)
    }
}

#[derive(Serialize, Deserialize)]
pub struct InLane<E> {
    after: Option<Id>,
    errand: E,
    retry: Retry,
}

impl<E: Errand> Task for InLane<E> {
    const NAME: &str = E::NAME;
    const RESTART_LIMIT: u32 = RESTART_LIMIT;
    type Output = ();

    async fn run(mut self, cx: Cx) -> Result<Next<Self>> {
        if let Some(earlier) = self.after.take() {
            return Ok(Next::all([earlier], self));
        }
        let Err(fault) = self.errand.attempt(&*Parts::of(&cx)?, &cx, self.retry.failures).await else {
            return Ok(Next::done(()));
        };
        match self.retry.after(&cx, fault) {
            Ok(wait) => Ok(Next::sleep(wait, self)),
            Err(why) => {
                let errand = self.errand;
                cx.on_commit(move |tx| {
                    Notice::spawn(tx, errand.place(), errand.message_id(), &failure(&why))
                });
                Ok(Next::done(()))
            }
        }
    }
}
