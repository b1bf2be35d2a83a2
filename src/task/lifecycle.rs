//! Every change of a task's stage. None of it awaits, and it all happens inside a commit.

use super::Task;
use super::next::Transition;
use super::restart::{Interruption, given_up};
use crate::state::keys;
use crate::state::record::{Join, Outcome, Stage, TaskRecord, Wait};
use crate::{Entry, Error, ErrorCode, Id, Result, ToolCall, Tx, json, limits};

fn stopped() -> Error {
    Error::new(ErrorCode::Aborted, "it was stopped")
}

impl Tx<'_> {
    /// Stops a task and all that it owns. Each cleans up after its own children have ended.
    pub fn abort(&mut self, task: impl Into<Id>) {
        self.stop(task.into(), &stopped());
    }

    /// Removes a record that this code cannot read. Whatever it owned or held up is not known from it.
    pub(crate) fn abort_unreadable(&mut self, id: Id) -> Result<()> {
        self.is_dirty = true;
        self.state.unreadable.remove(&id);
        self.delete(keys::of(keys::INBOX, id));
        self.delete(keys::of(keys::TASKS, id));
        self.end_draft(id);
        for child in self.state.tasks.children(id).collect::<Vec<_>>() {
            self.abort(child);
        }
        self.unsettled.extend(self.state.tasks.iter().map(|(id, _)| id));
        self.put(keys::of(keys::OUTCOMES, id), &Outcome::Err(stopped()))
    }

    /// Removes a task with no clean-up and no outcome.
    pub(crate) fn discard(&mut self, id: Id) {
        self.remove_task(id);
        self.end_draft(id);
        self.cancelled.push(id);
        self.started.retain(|started| *started != id);
    }

    /// Stores the committing task's state in the middle of a phase. That is not progress.
    pub(crate) fn checkpoint<T: Task>(&mut self, state: &T) -> Result<()> {
        let state = json::raw(state)?;
        if let Some(id) = self.task {
            self.change_task(id, |task| (task.state, task.version) = (state, T::VERSION));
        }
        Ok(())
    }

    pub(crate) fn finish_phase(&mut self, id: Id, transition: Transition) -> Result<()> {
        // The phase may have aborted its own task, in this very commit.
        if self.cancelled.contains(&id) {
            return Ok(());
        }
        self.cancelled.push(id);
        self.end_draft(id);
        match transition {
            Transition::Done(output) => {
                let task = self.state.tasks.get(id);
                let cause = task.and_then(|task| task.cause.clone());
                // It is a tool's result, and is stored before the call collects it.
                let owner = task.and_then(|task| self.state.tasks.get(task.owner?));
                let is_result = owner.is_some_and(|owner| owner.kind == ToolCall::NAME);
                let output = if is_result { self.core.secrets.mask_raw(output)? } else { output };
                self.close(id, cause.map_or(Ok(output), Err));
            }
            Transition::Phase { state, version, wait } => {
                let stage = wait.map(|wait| self.begin_wait(id, wait)).transpose()?;
                let now = self.now;
                self.change_task(id, |task| {
                    (task.state, task.version, task.since) = (state, version, now);
                    task.stage = stage.map_or(Stage::Ready, Stage::Waiting);
                    task.phase += 1;
                    task.note_progress();
                    (task.was_cut_off, task.received) = (false, None);
                    task.steps.clear();
                });
            }
        }
        Ok(())
    }

    fn begin_wait(&mut self, id: Id, mut wait: Wait) -> Result<Wait> {
        if let Some(approval) = &mut wait.approval {
            limits::check_nesting("the arguments", approval.arguments.values())?;
            approval.arguments.values_mut().for_each(|value| _ = self.core.secrets.mask_json(value));
            (approval.id, approval.expires_at) = (self.new_id(), wait.until);
            approval.call_id = self.state.tasks.call_id(id);
        }
        let Some((join, awaited)) = &wait.tasks else { return Ok(wait) };
        let mut one_failed = false;
        for &other in awaited {
            match self.state.tasks.get(other) {
                Some(task) if task.owner == Some(id) || task.watchers.contains(&id) => {}
                Some(_) => self.change_task(other, |task| task.watchers.push(id)),
                None if *join == Join::FailFast => {
                    one_failed |= self.outcome(other)?.is_some_and(|o| o.is_err())
                }
                None => {}
            }
        }
        if one_failed {
            awaited.iter().for_each(|other| self.abort(*other));
        }
        Ok(wait)
    }

    /// Handles the error that a phase or a clean-up returned.
    pub(crate) fn fail(&mut self, id: Id, mut error: Error) {
        self.core.secrets.mask_string(&mut error.message);
        let Some(task) = self.state.tasks.get(id) else { return };
        let kind = self.core.registry.kind(&task.kind).ok();
        let kind = kind.filter(|kind| !(kind.is_paid && error.code == ErrorCode::StorageFull));
        let limit = kind.map_or(0, |kind| kind.restart_limit);
        if error.is_transient() && task.failures.saturating_add(task.crashes) < limit.saturating_sub(1) {
            return self.interrupt(id, Interruption::Failure);
        }
        match task.cause.clone() {
            Some(cause) => {
                self.cancelled.push(id);
                self.close(id, Err(Error::failed(format!("{cause}; then its clean-up failed: {error}"))));
            }
            None => self.stop(id, &error),
        }
    }

    fn stop(&mut self, id: Id, cause: &Error) {
        let aborted = Error::new(ErrorCode::Aborted, "the task that owns it ended");
        // A loop, since a chain of owners can be longer than the stack is deep.
        let mut pending = vec![(id, cause)];
        while let Some((id, cause)) = pending.pop() {
            let Some(task) = self.state.tasks.get(id) else { continue };
            if task.cause.is_some() || matches!(task.stage, Stage::Closing(_)) {
                continue;
            }
            // A blocked task cannot clean up, and Stop must still get rid of it.
            let is_blocked = self.core.registry.check(task).is_err();
            // Stop can come between a restart and the recovery that would have noted this.
            let was_cut_off = matches!(task.stage, Stage::Running) && !self.core.driver.is_live(id);
            pending.extend(self.state.tasks.children(id).map(|child| (child, &aborted)));
            self.cancelled.push(id);
            self.started.retain(|started| *started != id);
            self.change_task(id, |task| {
                task.cause = Some(cause.clone());
                task.note_progress();
                task.was_cut_off |= was_cut_off;
                task.stage = if is_blocked { Stage::Closing(Err(cause.clone())) } else { Stage::Stopping };
            });
        }
    }

    fn close(&mut self, id: Id, outcome: Outcome) {
        // What a clean-up spawns is part of the clean-up, and runs to its end.
        if outcome.is_ok() {
            for child in self.state.tasks.children(id).collect::<Vec<_>>() {
                self.abort(child);
            }
        }
        self.change_task(id, |task| task.stage = Stage::Closing(outcome));
    }

    fn end(&mut self, id: Id, outcome: &Outcome) -> Result<()> {
        let Some(task) = self.remove_task(id) else { return Ok(()) };
        self.end_draft(id);
        if let Some(cause) = &task.cause
            && let Ok(kind) = self.core.registry.check(&task)
        {
            self.acting_as(id, &task, |tx| (kind.on_failure)(&task, tx, cause.clone()))?;
        }
        self.store_outcome(id, &task, outcome)?;
        if let (None, Err(error)) = (task.owner, outcome)
            && error.code != ErrorCode::Aborted
        {
            let entry = Entry::failure(error.clone(), Some(task.kind));
            self.within(task.conversation, |tx| tx.append(entry))?;
        }
        for waiter in task.owner.into_iter().chain(task.watchers) {
            self.unsettled.insert(waiter);
            let failed_fast = self.state.tasks.get(waiter).and_then(|waiter| waiter.wait()?.tasks.as_ref());
            if let (Some((Join::FailFast, awaited)), Err(_)) = (failed_fast, outcome)
                && awaited.contains(&id)
                && !awaited.iter().all(|other| self.is_ending(*other))
            {
                awaited.clone().into_iter().for_each(|other| self.abort(other));
            }
        }
        Ok(())
    }

    fn is_ending(&self, id: Id) -> bool {
        self.state.tasks.get(id).is_none_or(|task| task.cause.is_some())
    }

    /// Moves every task that this commit touched as far as it can go.
    pub(crate) fn settle_tasks(&mut self) -> Result<()> {
        while let Some(id) = self.unsettled.pop_first() {
            let Some(task) = self.state.tasks.get(id) else { continue };
            let is_childless = self.state.tasks.children(id).next().is_none();
            match &task.stage {
                Stage::Running => {}
                _ if !task.requests.is_empty() => self.charge_cut_requests(id)?,
                Stage::Closing(outcome) if is_childless => self.end(id, &outcome.clone())?,
                Stage::Stopping if is_childless => self.change_task(id, |task| task.stage = Stage::Ready),
                Stage::Waiting(wait) if self.is_over(task, wait) => self.change_task(id, |task| {
                    if let Stage::Waiting(Wait { signal: Some(name), .. }) = &task.stage {
                        task.received = task.signals.remove_entry(name);
                    }
                    task.stage = Stage::Ready;
                }),
                Stage::Ready if !(self.state.is_paused() && task.obeys_pause()) => self.start(id),
                _ => {}
            }
        }
        Ok(())
    }

    pub(crate) fn charge_cut_requests(&mut self, id: Id) -> Result<()> {
        let Some(task) = self.state.tasks.get(id).cloned() else { return Ok(()) };
        self.change_task(id, |task| task.requests.clear());
        self.acting_as(id, &task, |tx| {
            task.requests.values().try_for_each(|(model, usage)| tx.charge(model, *usage))
        })
    }

    fn acting_as(
        &mut self,
        id: Id,
        task: &TaskRecord,
        act: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let outer = (self.task.replace(id), std::mem::replace(&mut self.origin, task.origin.clone()));
        self.within(task.conversation, act)?;
        (self.task, self.origin) = outer;
        Ok(())
    }

    fn is_over(&self, task: &TaskRecord, wait: &Wait) -> bool {
        let has_ended =
            |id: &Id| self.state.tasks.get(*id).is_none() && !self.state.unreadable.contains_key(id);
        wait.until.is_some_and(|until| until <= self.now)
            || wait.signal.as_ref().is_some_and(|name| task.signals.contains_key(name))
            || wait.tasks.as_ref().is_some_and(|(join, tasks)| match join {
                Join::Any => tasks.is_empty() || tasks.iter().any(has_ended),
                // From the end, because the newest is the likeliest to be alive.
                Join::All | Join::FailFast => tasks.iter().rev().all(has_ended),
            })
    }

    fn start(&mut self, id: Id) {
        let Some(task) = self.state.tasks.get(id) else { return };
        let Ok(kind) = self.core.registry.check(task) else { return };
        if let Some(error) = given_up(task, kind) {
            return self.fail(id, error);
        }
        let deployment = self.core.config.deployment;
        self.change_task(id, |task| (task.stage, task.deployment) = (Stage::Running, deployment));
        self.started.push(id);
    }
}
