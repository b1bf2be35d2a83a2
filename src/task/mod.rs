//! Durable tasks: the types that authors write against, and the scheduler that runs them.

mod cx;
pub mod driver;
pub mod http;
pub mod kind;
mod lifecycle;
mod next;
mod outcome;
mod restart;
mod signal;
mod spawn;

use std::marker::PhantomData;

pub use cx::Cx;
pub use next::Next;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use signal::Signal;

use crate::{Error, Id, Result};

/// Work that survives restarts. The type is its stored state, usually an enum with a variant per phase.
///
/// A phase that is cut off runs again from its start, so put effects in [steps](Cx::step). An error ends
/// the task, unless it [is transient](Error::is_transient).
///
/// ```
/// use everturn::prelude::*;
///
/// #[derive(Serialize, Deserialize)]
/// enum Reminder {
///     Wait(String),
///     Remind(String),
/// }
///
/// impl Task for Reminder {
///     const NAME: &str = "app.reminder";
///     type Output = ();
///
///     async fn run(self, cx: Cx) -> Result<Next<Self>> {
///         match self {
///             Self::Wait(text) => Ok(Next::sleep(Duration::from_secs(3600), Self::Remind(text))),
///             Self::Remind(text) => {
///                 cx.on_commit(|tx| tx.submit(Input::text(text)).map(drop));
///                 Ok(Next::done(()))
///             }
///         }
///     }
/// }
/// ```
#[expect(async_fn_in_trait, reason = "futures here are never sent between threads")]
pub trait Task: Serialize + DeserializeOwned + 'static {
    /// The name it is stored under. A live task whose name no extension has is blocked, not lost.
    const NAME: &str;
    /// Raise it when old state no longer deserializes, and write [`migrate`](Self::migrate). Code with a
    /// lower version leaves the task blocked.
    const VERSION: u32 = 1;
    /// How many of its own failures in a row, with no phase or step finished in between, end the task. Those are
    /// [transient errors](Error::is_transient), and panics, of which it gets at most three.
    ///
    /// Other restarts end it only after 20, and deploys never do. With a limit of 1, anything that cuts it off does.
    const RESTART_LIMIT: u32 = 3;

    /// What it gives to whoever waits for it.
    type Output: Serialize + DeserializeOwned;

    /// Runs one phase, and says what comes next.
    async fn run(self, cx: Cx) -> Result<Next<Self>>;

    /// Runs when the task fails or is aborted, after all that it owns has ended. `self` is the phase that it
    /// had reached, and that phase's finished steps are still remembered.
    async fn clean_up(self, cx: Cx, cause: Error) -> Result<()> {
        let _ = (cx, cause);
        Ok(())
    }

    /// Reads the state of an older version. An error blocks the task and keeps its data.
    fn migrate(version: u32, state: serde_json::Value) -> Result<Self> {
        let _ = state;
        Err(Error::failed(format!("{} has no migration from version {version}", Self::NAME)))
    }
}

/// Names a spawned task, and remembers the type of its output. Keep it in a phase to read that later.
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Handle<T> {
    id: Id,
    #[serde(skip)]
    task: PhantomData<fn() -> T>,
}

impl<T> Handle<T> {
    pub(crate) fn new(id: Id) -> Self {
        Self { id, task: PhantomData }
    }

    /// The task's id.
    pub fn id(&self) -> Id {
        self.id
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> From<Handle<T>> for Id {
    fn from(handle: Handle<T>) -> Self {
        handle.id
    }
}
