use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::next::Transition;
use super::{Cx, Task};
use crate::state::record::TaskRecord;
use crate::{Error, ErrorCode, Result, Tx, json};

/// Finishes a phase, inside its commit.
pub type Ending = Box<dyn FnOnce(&mut Tx<'_>) -> Result<Transition>>;
pub type Phase = LocalBoxFuture<'static, Result<Ending>>;

/// A [`Task`] type, erased.
#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    pub restart_limit: u32,
    /// Running a phase again costs money, so it is not done in the hope that a full storage has room by then.
    pub is_paid: bool,
    /// Whether this code can read the task's state.
    pub check: fn(&TaskRecord) -> Result<()>,
    pub start: fn(&TaskRecord, Cx) -> Result<Phase>,
    /// Is part of the commit that ends a task which failed or was aborted. Unlike a clean-up, it cannot be
    /// cut off or given up.
    pub on_failure: fn(&TaskRecord, &mut Tx<'_>, Error) -> Result<()>,
}

impl Kind {
    pub const fn of<T: Task>() -> Self {
        Self {
            name: T::NAME,
            restart_limit: T::RESTART_LIMIT,
            is_paid: false,
            check: |task| read::<T>(task).map(drop),
            start: start::<T>,
            on_failure: |_, _, _| Ok(()),
        }
    }
}

pub fn read<T: Task>(task: &TaskRecord) -> Result<T> {
    let (stored, known) = (task.version, T::VERSION);
    if stored > known {
        let message = format!("its state has version {stored}, and this build reads up to {known}");
        return Err(Error::new(ErrorCode::Unreadable, message));
    }
    if stored < known {
        return T::migrate(stored, json::decode("its state", task.state.get())?);
    }
    json::decode("its state", task.state.get())
}

fn start<T: Task>(task: &TaskRecord, cx: Cx) -> Result<Phase> {
    let (state, cause) = (read::<T>(task)?, task.cause.clone());
    let phase = async move {
        let ending: Ending = if let Some(cause) = cause {
            state.clean_up(cx, cause).await?;
            Box::new(|_| Ok(Transition::Done(json::raw(&())?)))
        } else {
            let next = state.run(cx).await?;
            Box::new(|tx| next.resolve(tx))
        };
        Ok(ending)
    };
    Ok(phase.boxed_local())
}
