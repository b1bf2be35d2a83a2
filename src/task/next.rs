use std::time::Duration;

use serde_json::{Map, Value};

use super::{Signal, Task};
use crate::agent::approval::DECISION;
use crate::host::millis;
use crate::json::{self, Raw};
use crate::state::record::{Join, Wait};
use crate::{Approval, Id, Result, Tx};

/// What follows a phase. A waiting task holds no memory and no timer, however long it waits.
#[must_use]
pub struct Next<T: Task> {
    step: Step<T>,
    timeout: Option<Duration>,
}

type Build<T> = Box<dyn FnOnce(&mut Tx<'_>) -> Result<Next<T>>>;

enum Step<T: Task> {
    Phase(T, Option<Wait>),
    Done(T::Output),
    Commit(Build<T>),
}

/// A [`Next`] with its types erased.
pub(crate) enum Transition {
    Phase { state: Raw, version: u32, wait: Option<Wait> },
    Done(Raw),
}

impl<T: Task> Next<T> {
    /// Stores `phase`, then runs it.
    pub fn to(phase: T) -> Self {
        Self { step: Step::Phase(phase, None), timeout: None }
    }

    /// Ends the task. Children that are still running are aborted first.
    pub fn done(output: T::Output) -> Self {
        Self { step: Step::Done(output), timeout: None }
    }

    /// Runs `phase` after a while.
    pub fn sleep(duration: Duration, phase: T) -> Self {
        Self::waiting(Wait::default(), phase).timeout(duration)
    }

    /// Runs `phase` at a time in milliseconds since 1970.
    pub fn sleep_until(at: u64, phase: T) -> Self {
        Self::waiting(Wait { until: Some(at), ..Wait::default() }, phase)
    }

    /// Runs `phase` when the signal has arrived. Read it there with [`Cx::signal`](crate::Cx::signal).
    pub fn wait<V>(signal: &Signal<V>, phase: T) -> Self {
        Self::waiting(Wait { signal: Some(signal.name().to_owned()), ..Wait::default() }, phase)
    }

    /// Asks a person about `action`, and runs `phase` when they have decided. Read that there with
    /// [`Cx::decision`](crate::Cx::decision).
    pub fn approval(action: impl Into<String>, arguments: Map<String, Value>, phase: T) -> Self {
        let approval =
            Approval { id: Id::MIN, tool: action.into(), arguments, call_id: None, expires_at: None };
        let signal = Some(DECISION.name().to_owned());
        Self::waiting(Wait { signal, approval: Some(Box::new(approval)), ..Wait::default() }, phase)
    }

    /// Runs `phase` when all of `tasks` have ended, well or not.
    pub fn all(tasks: impl IntoIterator<Item = impl Into<Id>>, phase: T) -> Self {
        Self::join(Join::All, tasks, phase)
    }

    /// Runs `phase` when one of `tasks` has ended. The others carry on.
    pub fn any(tasks: impl IntoIterator<Item = impl Into<Id>>, phase: T) -> Self {
        Self::join(Join::Any, tasks, phase)
    }

    /// Like [`all`](Self::all), but the first failure aborts the rest.
    pub fn fail_fast(tasks: impl IntoIterator<Item = impl Into<Id>>, phase: T) -> Self {
        Self::join(Join::FailFast, tasks, phase)
    }

    /// Decides inside the commit that ends this phase, for example to spawn tasks and wait for them.
    pub fn commit(build: impl FnOnce(&mut Tx<'_>) -> Result<Self> + 'static) -> Self {
        Self { step: Step::Commit(Box::new(build)), timeout: None }
    }

    /// Gives up a wait after this long, and runs its phase anyway.
    pub fn timeout(self, duration: Duration) -> Self {
        Self { timeout: Some(duration), ..self }
    }

    /// Marks a wait as part of running, not as waiting for something outside.
    pub(crate) fn brief(mut self) -> Self {
        if let Step::Phase(_, Some(wait)) = &mut self.step {
            wait.is_brief = true;
        }
        self
    }

    fn waiting(wait: Wait, phase: T) -> Self {
        Self { step: Step::Phase(phase, Some(wait)), timeout: None }
    }

    fn join(join: Join, tasks: impl IntoIterator<Item = impl Into<Id>>, phase: T) -> Self {
        let tasks = Some((join, tasks.into_iter().map(Into::into).collect()));
        Self::waiting(Wait { tasks, ..Wait::default() }, phase)
    }

    pub(crate) fn resolve(self, tx: &mut Tx<'_>) -> Result<Transition> {
        match self.step {
            Step::Commit(build) => {
                let next = build(tx)?;
                Self { timeout: next.timeout.or(self.timeout), ..next }.resolve(tx)
            }
            Step::Done(output) => Ok(Transition::Done(json::raw(&output)?)),
            Step::Phase(phase, mut wait) => {
                if let (Some(wait), Some(timeout)) = (&mut wait, self.timeout) {
                    wait.until = Some(tx.now.saturating_add(millis(timeout)));
                }
                Ok(Transition::Phase { state: json::raw(&phase)?, version: T::VERSION, wait })
            }
        }
    }
}
