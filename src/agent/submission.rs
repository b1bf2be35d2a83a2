//! A submission has a record of its own only once it has settled. Until then the inbox or the run that
//! holds its ticket is the record, which saves a row on every turn.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::run::Run;
use crate::json::is_default;
use crate::model::Stop;
use crate::state::{Queued, State, Ticket, keys, read_entry};
use crate::storage::Scan;
use crate::task::kind;
use crate::tx::Change;
use crate::{Block, ConversationId, Entry, Error, ErrorCode, Id, Result, Signal, Task, Tx};

/// What has become of an [`Input`](crate::Input).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Submission {
    /// The input's `request_id`, or one made up for it.
    pub id: String,
    /// How far it has got.
    pub status: Progress,
    /// The final answer. A run that reached its cost cap keeps the text it had.
    #[serde(default, skip_serializing_if = "is_default")]
    pub text: Option<String>,
    /// The entry that holds the answer. For input that asked for none, the entry it became.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seq: Option<u64>,
    /// Why the model stopped writing the answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop: Option<Stop>,
    /// Why it is unanswered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<ErrorCode>,
    /// The same, in words.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: Option<String>,
    /// Its content while it is queued, and afterwards if Stop kept it from the history.
    #[serde(default, skip_serializing_if = "is_default")]
    pub content: Vec<Block>,
}

/// The stages of a [`Submission`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// Stored, behind a run or a pause.
    Queued,
    /// Its run is going.
    Running,
    /// Its run waits for an approval.
    Waiting,
    /// Answered, or appended if that was all it asked for.
    Done,
    /// Its run ended without an answer.
    Unanswered,
}

impl Submission {
    /// Whether it will never change again.
    pub fn is_settled(&self) -> bool {
        matches!(self.status, Progress::Done | Progress::Unanswered)
    }

    pub(crate) fn new(id: &str, status: Progress) -> Self {
        let id = id.to_owned();
        Self {
            id,
            status,
            text: None,
            seq: None,
            stop: None,
            reason: None,
            message: None,
            content: Vec::new(),
        }
    }
}

/// How a submission ended. The answer's text stays in its entry.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    #[serde(skip_serializing_if = "is_default")]
    pub seq: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub is_answer: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<Error>,
    #[serde(skip_serializing_if = "is_default")]
    pub content: Vec<Block>,
}

impl Ending {
    fn describe(self, id: &str, answer: Option<&Entry>) -> Submission {
        let status = if self.error.is_some() { Progress::Unanswered } else { Progress::Done };
        let (reason, message) = self.error.map(|error| (error.code, error.message)).unzip();
        let (text, stop) = (answer.map(Entry::text), answer.and_then(|answer| answer.stop));
        Submission {
            text,
            stop,
            reason,
            message,
            seq: self.seq,
            content: self.content,
            ..Submission::new(id, status)
        }
    }
}

pub fn settled_signal(of: ConversationId, id: &str) -> Signal<Submission> {
    Signal::named(format!("everturn.settled.{}.{id}", of.0))
}

impl State {
    /// The submissions that have not settled: the run's, then the queue's with their places in the inbox.
    pub fn open_submissions(
        &self,
        of: ConversationId,
    ) -> impl Iterator<Item = (Ticket, Progress, Option<Id>)> {
        let run = self.tasks.named(of, Run::NAME);
        let tickets = run.and_then(|run| kind::read::<Run>(self.tasks.get(run)?).ok()).map(|run| run.tickets);
        let mut approvals = self.tasks.awaiting_approval.iter();
        let is_waiting = approvals.any(|task| self.tasks.owners(*task).any(|owner| Some(owner) == run));
        let progress = if is_waiting { Progress::Waiting } else { Progress::Running };
        let queued = self.inbox.iter().filter(move |(_, queued)| queued.conversation == of);
        let queued =
            queued.filter_map(|(id, queued)| Some((queued.ticket.clone()?, Progress::Queued, Some(*id))));
        tickets.into_iter().flatten().map(move |ticket| (ticket, progress, None)).chain(queued)
    }
}

/// `queued` is its record, if it is in the inbox.
pub fn describe_open(id: &str, progress: Progress, queued: Option<Queued>) -> Submission {
    let content = content_of(queued.map(|queued| queued.entries).unwrap_or_default());
    Submission { content, ..Submission::new(id, progress) }
}

pub fn content_of(entries: Vec<Entry>) -> Vec<Block> {
    entries.into_iter().flat_map(|entry| entry.content).collect()
}

impl Tx<'_> {
    /// The submission with this id, if there is one.
    pub fn find_submission(&self, id: &str) -> Result<Option<Submission>> {
        Ok(self.submission(id)?.map(|(submission, _)| submission))
    }

    /// The submission with the greatest id in `range`, among those that settled before this commit.
    pub fn last_submission(&self, range: RangeInclusive<&str>) -> Result<Option<Submission>> {
        let last = self.last_record(&keys::submission(self.conversation, ""), range)?;
        last.map_or(Ok(None), |(id, _)| self.find_submission(&id))
    }

    /// A submission, with the digest of its input.
    pub(crate) fn submission(&self, id: &str) -> Result<Option<(Submission, String)>> {
        let mut open = self.state.open_submissions(self.conversation);
        if let Some((ticket, progress, queued)) = open.find(|(ticket, ..)| ticket.id == id) {
            let queued = queued.map(|place| self.get(&keys::of(keys::INBOX, place))).transpose()?.flatten();
            return Ok(Some((describe_open(id, progress, queued), ticket.digest)));
        }
        let Some((digest, ending)) =
            self.get::<(String, Ending)>(&keys::submission(self.conversation, id))?
        else {
            return Ok(None);
        };
        let answer = match ending.seq.filter(|_| ending.is_answer) {
            Some(seq) => self.storage().entries(self.conversation.0, seq..seq + 1, Scan::LAST)?.pop(),
            None => None,
        };
        let answer = answer.map(|(seq, bytes)| read_entry(seq, &bytes));
        Ok(Some((ending.describe(id, answer.as_ref()), digest)))
    }

    pub(crate) fn settle(&mut self, ticket: &Ticket, ending: Ending, answer: Option<&Entry>) -> Result<()> {
        self.put(keys::submission(self.conversation, &ticket.id), &(&ticket.digest, &ending))?;
        let submission = ending.describe(&ticket.id, answer);
        if let Some(task) = ticket.notify {
            self.signal(task, &settled_signal(self.conversation, &ticket.id), &submission)?;
        }
        self.changes.push((self.conversation, Change::Settled(submission)));
        Ok(())
    }
}
