//! Everything that enters the history from outside a run passes through here, so that nothing can land
//! between a tool call and its result.

use super::run::Run;
use super::submission::{Ending, content_of, settled_signal};
use crate::state::{Queued, Ticket, keys};
use crate::tx::Change;
use crate::{
    ConversationId, Entry, Error, ErrorCode, Id, Input, Progress, Result, Signal, Submission, Task, Tx,
    WhenBusy, limits,
};

impl Tx<'_> {
    /// Submits to this conversation.
    pub fn submit(&mut self, input: Input) -> Result<Submission> {
        self.admit(input, None, None)
    }

    /// Submits to a conversation, and returns a signal that the committing task gets when that has settled.
    /// A run in another conversation belongs to the task, and is aborted with it.
    pub fn ask(&mut self, conversation: ConversationId, input: Input) -> Result<Signal<Submission>> {
        let task = self.task.ok_or_else(|| Error::invalid("only a task can wait for an answer"))?;
        let run = self.state.tasks.named(conversation, Run::NAME);
        if self.state.tasks.owners(task).any(|owner| Some(owner) == run) {
            return Err(Error::invalid("a run cannot wait for the run that follows it"));
        }
        let owner = (conversation != self.conversation).then_some(task);
        let input = Input { request_id: None, ..input };
        let submission = self.within(conversation, |tx| tx.admit(input, Some(task), owner))?;
        Ok(settled_signal(conversation, &submission.id))
    }

    fn admit(&mut self, mut input: Input, notify: Option<Id>, owner: Option<Id>) -> Result<Submission> {
        if self.task.is_some() {
            self.core.secrets.mask_blocks(&mut input.content);
        }
        input.check()?;
        let digest = input.digest()?;
        if self.state.root.is_some() {
            self.ensure_root()?;
        }
        if let Some(id) = &input.request_id
            && let Some((existing, existing_digest)) = self.submission(id)?
        {
            let conflict =
                || Error::new(ErrorCode::Conflict, format!("request_id {id:?} was used for other content"));
            return if existing_digest == digest { Ok(existing) } else { Err(conflict()) };
        }
        let last_seq = self.head()?.last_seq;
        if let Some(to) = input.rewind_to.filter(|to| *to > last_seq) {
            return Err(Error::invalid(format!(
                "there is no entry {to} to rewind to: the last is {last_seq}"
            )));
        }
        if !input.append_only {
            let settings = self.settings()?;
            self.core.check_model(&settings)?;
        }
        let is_busy = self.run().is_some() || self.state.is_paused();
        if is_busy && input.when_busy == WhenBusy::Reject {
            return Err(Error::new(ErrorCode::Busy, "the conversation is busy"));
        }

        let id = input.request_id.take().unwrap_or_else(|| self.new_id().to_string());
        let mut origin = self.origin.clone();
        origin.user = input.user.take().or(origin.user);
        origin.budgets.extend(input.budget.take().map(|name| (name, input.daily_usd)));
        let queued = Queued {
            conversation: self.conversation,
            ticket: Some(Ticket { id: id.clone(), digest, notify }),
            wants_answer: !input.append_only,
            steers: input.when_busy == WhenBusy::Steer && input.rewind_to.is_none(),
            entries: input.into_entries(&id),
            origin,
            owner,
            is_from_task: self.task.is_some(),
            ..Queued::default()
        };
        if is_busy {
            self.check_room(&queued)?;
        }
        self.ensure_root()?;
        if is_busy {
            let content = content_of(self.store_queued(queued)?);
            let submission = Submission { content, ..Submission::new(&id, Progress::Queued) };
            self.changes.push((self.conversation, Change::Queued(submission.clone())));
            return Ok(submission);
        }
        let wants_answer = queued.wants_answer;
        self.begin(queued)?;
        if wants_answer {
            return Ok(Submission::new(&id, Progress::Running));
        }
        Ok(Submission { seq: Some(self.head()?.last_seq), ..Submission::new(&id, Progress::Done) })
    }

    fn check_room(&self, queued: &Queued) -> Result<()> {
        let bytes = self.state.inbox.values().chain([queued]).map(Queued::bytes).sum();
        limits::check("the number of queued inputs", self.state.inbox.len() + 1, limits::INBOX_LENGTH)
            .and_then(|()| limits::check("the size of queued input", bytes, limits::INBOX_BYTES))
            .map_err(|error| Error { code: ErrorCode::QueueFull, ..error })
    }

    pub(crate) fn enqueue(&mut self, queued: Queued) -> Result<()> {
        self.store_queued(queued).map(drop)
    }

    /// Returns its entries, which the working set does not keep.
    fn store_queued(&mut self, mut queued: Queued) -> Result<Vec<Entry>> {
        let id = self.new_id();
        self.put(keys::of(keys::INBOX, id), &queued)?;
        self.is_dirty = true;
        let (unloaded_bytes, entries) = (queued.bytes(), std::mem::take(&mut queued.entries));
        self.state.inbox.insert(id, Queued { unloaded_bytes, ..queued });
        Ok(entries)
    }

    /// Takes an input out of the inbox, with its entries.
    fn dequeue(&mut self, id: Id) -> Result<Option<Queued>> {
        self.core.config.memory.make_room(self.state.inbox.get(&id).map_or(0, |queued| 2 * queued.bytes()));
        let queued = self.get(&keys::of(keys::INBOX, id))?;
        self.remove_queued(id);
        Ok(queued)
    }

    pub(crate) fn remove_queued(&mut self, id: Id) {
        self.delete(keys::of(keys::INBOX, id));
        self.is_dirty = true;
        self.state.inbox.remove(&id);
    }

    fn run(&self) -> Option<Id> {
        self.task_named(Run::NAME)
    }

    /// Lands the next input of a conversation that has no run. Returns whether there was one.
    pub(crate) fn advance_inbox(&mut self) -> Result<bool> {
        if self.state.is_paused() {
            return Ok(false);
        }
        let is_free = |queued: &Queued| self.state.tasks.named(queued.conversation, Run::NAME).is_none();
        let waiting = self.state.inbox.iter().filter(|(_, queued)| is_free(queued));
        let next = waiting.min_by_key(|(id, queued)| (!queued.steers, **id)).map(|(id, _)| *id);
        let Some(queued) = next.map(|id| self.dequeue(id)).transpose()?.flatten() else { return Ok(false) };
        self.within(queued.conversation, |tx| tx.begin(queued))?;
        Ok(true)
    }

    fn begin(&mut self, queued: Queued) -> Result<()> {
        let owner = queued.owner.map(|id| self.state.tasks.get(id).filter(|task| task.cause.is_none()));
        let background = match owner {
            Some(Some(owner)) => owner.background,
            Some(None) => return self.withdraw(queued),
            None => false,
        };
        let (owner, origin) = (queued.owner, queued.origin.clone());
        let Some(ticket) = self.land(queued)? else { return Ok(()) };
        self.open_accounts_early(&origin)?;
        let run = Run::new(ticket, self.head()?.total().cost_usd);
        self.spawn_with(&run, |task| {
            (task.name, task.owner) = (Some(Run::NAME.to_owned()), owner);
            (task.background, task.origin) = (background, origin);
        })?;
        Ok(())
    }

    /// Lands what may join the run at a turn boundary, and returns the tickets that now wait for its answer.
    pub(crate) fn take_steers(&mut self) -> Result<Vec<Ticket>> {
        // Joining another user's run would have tools act, and budgets pay, in that user's name. A summary, or an
        // aside that no user sent, speaks for nobody.
        let may_join = |queued: &Queued| {
            queued.origin == self.origin || (!queued.wants_answer && queued.origin.user.is_none())
        };
        let steers = self
            .state
            .inbox
            .iter()
            .filter(|(_, q)| q.conversation == self.conversation && q.steers && may_join(q));
        let mut tickets = Vec::new();
        for id in steers.map(|(id, _)| *id).collect::<Vec<_>>() {
            if let Some(queued) = self.dequeue(id)? {
                tickets.extend(self.land(queued)?);
            }
        }
        Ok(tickets)
    }

    /// Appends the entries, and returns the ticket if it wants an answer.
    fn land(&mut self, queued: Queued) -> Result<Option<Ticket>> {
        let epoch = self.head()?.epoch;
        if queued.epoch.is_some_and(|expected| expected != epoch) {
            return Ok(None);
        }
        let mut seq = None;
        for entry in queued.entries {
            seq = Some(self.append(entry)?);
        }
        match queued.ticket {
            Some(ticket) if !queued.wants_answer => {
                self.settle(&ticket, Ending { seq, ..Ending::default() }, None).map(|()| None)
            }
            ticket => Ok(ticket),
        }
    }

    fn withdraw(&mut self, queued: Queued) -> Result<()> {
        let Some(ticket) = &queued.ticket else { return Ok(()) };
        let error = Some(Error::new(ErrorCode::Aborted, "it was stopped before it began"));
        let content = content_of(queued.entries);
        self.settle(ticket, Ending { error, content, ..Ending::default() }, None)
    }

    /// Stop, as [`Conversation::abort`](crate::Conversation::abort) does it: aborts all foreground work, and
    /// starts no run for what is queued.
    pub fn abort_foreground(&mut self) -> Result<()> {
        self.state.live_root()?;
        for id in self.state.tasks.foreground.clone() {
            self.abort(id);
        }
        let asking =
            self.state.inbox.iter().filter(|(_, queued)| queued.wants_answer && queued.owner.is_none());
        for id in asking.map(|(id, _)| *id).collect::<Vec<_>>() {
            match self.dequeue(id)? {
                Some(queued) if queued.is_from_task => {
                    self.enqueue(Queued { wants_answer: false, ..queued })?
                }
                Some(queued) => self.within(queued.conversation, |tx| tx.withdraw(queued))?,
                None => {}
            }
        }
        Ok(())
    }
}
