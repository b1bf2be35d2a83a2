//! When a phase that was cut off runs again, and when it is given up.

use std::time::Duration;

use super::kind::Kind;
use crate::host::millis;
use crate::log::Happening;
use crate::state::keys;
use crate::state::record::{Stage, TaskRecord, Wait};
use crate::{Error, ErrorCode, Id, Result, Tx};

/// Each panic restarts the neighbours too, so no task gets more of them.
const MOST_CRASHES: u32 = 3;
/// Restarts that nothing explains. They may be the task's own doing, if it runs the process out of memory.
const MOST_RESTARTS: u32 = 20;
/// After this many, restarts are spread out, so that the neighbours of such a task get time to finish.
const QUICK_RESTARTS: u32 = 10;
const LONGEST_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Interruption {
    /// The phase returned a transient error.
    Failure,
    /// The phase panicked.
    Crash,
    Deploy,
    /// The process ended, and nothing says why.
    Restart,
}

/// Why a task must not be started again, if it must not.
pub(super) fn given_up(task: &TaskRecord, kind: Kind) -> Option<Error> {
    let limit = kind.restart_limit;
    let message = if task.crashes >= MOST_CRASHES && !task.housekeeping {
        format!("it crashed {} times in a row", task.crashes)
    } else if task.failures.saturating_add(task.crashes) >= limit.max(1)
        || task.interruptions >= if limit > 1 { limit.max(MOST_RESTARTS) } else { 1 }
    {
        format!("it was cut off {} times in a row without progress", task.interruptions)
    } else {
        return None;
    };
    Some(Error::new(ErrorCode::RestartLimit, message))
}

impl Tx<'_> {
    /// Restarts the tasks that are stored as running, though nothing runs them.
    pub(super) fn recover(&mut self) -> Result<()> {
        let running = self.state.tasks.running.iter().copied();
        let cut_off: Vec<Id> = running.filter(|id| !self.core.driver.is_live(*id)).collect();
        if cut_off.is_empty() {
            return Ok(());
        }
        let crashed = self.storage().record(keys::CRASHED)?;
        if crashed.is_some() {
            self.delete(keys::CRASHED.to_owned());
        }
        let crashed: Option<Id> = crashed.and_then(|bytes| String::from_utf8(bytes).ok()?.parse().ok());
        for id in cut_off {
            let Some(task) = self.state.tasks.get(id) else { continue };
            let runs_once = self.core.registry.kind(&task.kind).is_ok_and(|kind| kind.restart_limit <= 1);
            let cause = match crashed == Some(id) {
                true => Interruption::Crash,
                false if task.deployment != self.core.config.deployment && !runs_once => Interruption::Deploy,
                false => Interruption::Restart,
            };
            self.interrupt(id, cause);
        }
        Ok(())
    }

    pub(super) fn interrupt(&mut self, id: Id, cause: Interruption) {
        let Some(task) = self.state.tasks.get(id) else { return };
        let restarts = task.interruptions.saturating_add(u32::from(cause != Interruption::Deploy));
        let doublings = match cause {
            Interruption::Failure | Interruption::Crash => Some(task.failures.saturating_add(task.crashes)),
            Interruption::Restart => {
                restarts.checked_sub(QUICK_RESTARTS).filter(|over| *over > 0).map(|over| over + 1)
            }
            Interruption::Deploy => None,
        };
        let delay = doublings.map(|doublings| millis(self.core.backoff(doublings, LONGEST_DELAY)));
        let (kind, until) = (task.kind.clone(), delay.map(|delay| self.now + delay));
        self.log(Some(id), &Happening::Recovery { kind: &kind, restarts, delay_ms: delay.unwrap_or(0) });
        self.cancelled.push(id);
        self.change_task(id, |task| {
            (task.interruptions, task.was_cut_off) = (restarts, true);
            task.failures = task.failures.saturating_add(u32::from(cause == Interruption::Failure));
            task.crashes = task.crashes.saturating_add(u32::from(cause == Interruption::Crash));
            let wait = until.map(|_| Wait { until, is_brief: true, ..Wait::default() });
            task.stage = wait.map_or(Stage::Ready, Stage::Waiting);
        });
    }
}
