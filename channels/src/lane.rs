//! Keeps messages in order: the tasks of a lane each wait for the one before.

use everturn::{Id, Result, Task, Tx};

pub struct Lane(String);

impl Lane {
    /// Messages that the channel has yet to take in.
    pub fn intake() -> Self {
        Self("chat.intake".to_owned())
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

    /// Adds a task that is told which to wait for, unless the message is in the lane already.
    pub fn join<T: Task>(
        &self,
        tx: &mut Tx<'_>,
        message: &str,
        task: impl FnOnce(Option<Id>) -> T,
    ) -> Result<()> {
        let name = format!("{}/{message}", self.0);
        if tx.task_named(&name).is_some() {
            return Ok(());
        }
        tx.spawn_background(&name, task(self.last(tx)?))?;
        tx.set_note(&self.0, &name)
    }
}
