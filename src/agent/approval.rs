//! An approval is a wait for a signal that people are shown.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::entry::fields_size;
use crate::json::is_default;
use crate::state::{State, keys};
use crate::{Cx, Error, ErrorCode, Id, Result, Signal, Tx, limits};

pub const DECISION: Signal<Answer> = Signal::new("everturn.decision");
const LONGEST_REASON: usize = 4096;
/// Bytes of approvals in a status event. Repeating all of them at each change would cost their number squared.
const MOST_REPEATED: usize = 4096;
const APPROVAL_FRAMING: usize = 128;

/// Something that waits for a person.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Approval {
    /// Names this one request, with these arguments.
    pub id: Id,
    /// The tool, or whatever else a task asks about.
    pub tool: String,
    /// Exactly what will be used if it is approved.
    pub arguments: Map<String, Value>,
    /// The tool call that it holds up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub call_id: Option<String>,
    /// When it lapses, in milliseconds since 1970.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expires_at: Option<u64>,
}

/// A person's answer to an [`Approval`]. It is stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    /// Yes or no.
    pub approved: bool,
    /// Why not. The model is told.
    pub reason: Option<String>,
    /// Who decided.
    pub by: Option<String>,
}

/// How an [`Approval`] ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    /// Go ahead.
    Approved,
    /// Do not, perhaps with a reason.
    Denied(Option<String>),
    /// Nobody answered in time.
    Expired,
}

impl Cx {
    /// In the phase after [`Next::approval`](crate::Next::approval): what was decided.
    pub fn decision(&self) -> Result<Decision> {
        Ok(match self.signal(&DECISION)? {
            Some(Answer { approved: true, .. }) => Decision::Approved,
            Some(Answer { reason, .. }) => Decision::Denied(reason),
            None => Decision::Expired,
        })
    }
}

impl State {
    fn open_approvals(&self) -> impl Iterator<Item = (Id, &Approval)> {
        let tasks = self.tasks.awaiting_approval.iter();
        tasks.filter_map(|task| Some((*task, self.tasks.get(*task)?.approval()?)))
    }

    /// As many as a status event repeats, and whether there are more.
    pub fn oldest_approvals(&self) -> (Vec<Approval>, bool) {
        let mut bytes = 0;
        let fitting = self.open_approvals().enumerate().take_while(|(place, (_, approval))| {
            bytes += APPROVAL_FRAMING + fields_size(&approval.arguments);
            *place == 0 || bytes <= MOST_REPEATED
        });
        let oldest: Vec<_> = fitting.map(|(_, (_, approval))| approval.clone()).collect();
        let has_more = oldest.len() < self.tasks.awaiting_approval.len();
        (oldest, has_more)
    }

    pub fn approvals(&self) -> Vec<Approval> {
        self.open_approvals().map(|(_, approval)| approval.clone()).collect()
    }
}

impl Tx<'_> {
    /// What was answered to an approval. `None` if it is open, has lapsed or was withdrawn.
    pub fn answer_to(&self, approval: Id) -> Result<Option<Answer>> {
        Ok(self.get::<(u64, Answer)>(&keys::of(keys::DECISIONS, approval))?.map(|(_, answer)| answer))
    }

    /// Answers an approval. The first answer wins, and giving the same one again changes nothing.
    pub fn decide(&mut self, id: Id, answer: &Answer) -> Result<()> {
        self.state.live_root()?;
        limits::check(
            "the length of the reason",
            answer.reason.as_ref().map_or(0, String::len),
            LONGEST_REASON,
        )?;
        let key = keys::of(keys::DECISIONS, id);
        if let Some((_, first)) = self.get::<(u64, Answer)>(&key)? {
            let verdict = if first.approved { "approved" } else { "denied" };
            let conflict = Error::new(ErrorCode::Conflict, format!("it has already been {verdict}"));
            return if first.approved == answer.approved { Ok(()) } else { Err(conflict) };
        }
        let is_open =
            |approval: &Approval| approval.id == id && approval.expires_at.is_none_or(|at| self.now < at);
        let task = self.state.open_approvals().find(|(_, approval)| is_open(approval)).map(|(task, _)| task);
        let task = task
            .ok_or_else(|| Error::new(ErrorCode::NotFound, "there is no such approval, or it has lapsed"))?;
        self.put(key, &(self.now, answer))?;
        self.signal(task, &DECISION, answer)
    }
}
