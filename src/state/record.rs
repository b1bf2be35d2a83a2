//! A task, as it is stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::json::{Raw, is_default};
use crate::model::Usage;
use crate::{Approval, ConversationId, Error, Id};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TaskRecord {
    pub kind: String,
    pub version: u32,
    pub state: Raw,
    pub stage: Stage,
    /// When the last phase ended.
    pub since: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub conversation: ConversationId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Option<Id>,
    /// At most one live task of a conversation has a given name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The tool call that it carries out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub call_id: Option<String>,
    /// Stop does not reach it, and it does not make the conversation busy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub background: bool,
    /// It settles accounts with other objects, so a pause does not hold it back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub housekeeping: bool,
    /// It was cleaning up when it was exported. The original may do that too, so a pause holds this one back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_held: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Origin,
    /// Tasks other than its owner that wait for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub watchers: Vec<Id>,
    /// How many phases have ended. It keeps the step keys of a loop apart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub phase: u64,
    /// Since the last finished phase or step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interruptions: u32,
    /// How many of those were passing faults that it reported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: u32,
    /// How many of those were its own panics.
    #[serde(default, skip_serializing_if = "is_default")]
    pub crashes: u32,
    /// The [deployment](crate::Config::deployment) that last started it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deployment: u32,
    /// Whether the values of its children are stored, and must go when it ends.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_outcomes: bool,
    /// Whether this phase has ever been cut off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_cut_off: bool,
    /// Why it is being ended. Once this is set, running it means cleaning up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<Error>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub steps: BTreeMap<String, Raw>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub memos: BTreeMap<String, Raw>,
    /// Delivered, and not yet waited for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub signals: BTreeMap<String, Raw>,
    /// The signal that began this phase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub received: Option<(String, Raw)>,
    /// The model and estimated usage of each side request in flight, to be counted if it is cut off.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<Id, (String, Usage)>,
    /// The idempotency keys of the latest signals from outside.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deliveries: Vec<String>,
}

/// On whose behalf work is done. Everything a task starts inherits it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    #[serde(skip_serializing_if = "is_default")]
    pub user: Option<String>,
    /// By name, with any daily limit in dollars that replaces the configured one.
    #[serde(skip_serializing_if = "is_default")]
    pub budgets: BTreeMap<String, Option<f64>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// It would run, but is paused or blocked. Any other ready task starts in the commit that readied it.
    Ready,
    /// Its phase may have begun. Finding this with nothing running it means that it was cut off.
    Running,
    Waiting(Wait),
    /// It has a `cause`, and cleans up when its children have ended.
    Stopping,
    /// It ends like this when its children have.
    Closing(Outcome),
}

pub type Outcome = Result<Raw, Error>;

/// The first of these to happen ends the wait.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Wait {
    #[serde(skip_serializing_if = "is_default")]
    pub until: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub signal: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tasks: Option<(Join, Vec<Id>)>,
    /// Shown to people. Their decision arrives as `signal`.
    #[serde(skip_serializing_if = "is_default")]
    pub approval: Option<Box<Approval>>,
    /// It waits for nothing from outside, such as before a retry, so the conversation counts as running.
    #[serde(skip_serializing_if = "is_default")]
    pub is_brief: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Join {
    All,
    Any,
    FailFast,
}

impl TaskRecord {
    pub fn note_progress(&mut self) {
        (self.interruptions, self.failures, self.crashes) = (0, 0, 0);
    }

    pub fn approval(&self) -> Option<&Approval> {
        self.wait()?.approval.as_deref()
    }

    pub fn obeys_pause(&self) -> bool {
        !self.housekeeping && (self.cause.is_none() || self.is_held)
    }

    pub fn is_active(&self) -> bool {
        matches!(self.stage, Stage::Running) || self.wait().is_some_and(|wait| wait.is_brief)
    }

    pub fn wait(&self) -> Option<&Wait> {
        match &self.stage {
            Stage::Waiting(wait) => Some(wait),
            _ => None,
        }
    }
}
