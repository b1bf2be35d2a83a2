//! Who is calling, and what they may do and see.

pub mod misses;
mod redact;
pub mod token;

use everturn::{Input, limits};
pub use redact::{Redact, redacted_event};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::reply::{Refusal, Reply};

/// Ends a user's name in the ids of their own conversations.
pub const SEPARATOR: char = '~';
/// Leaves room in an id and in a budget's name.
const LONGEST_USER: usize = limits::NAME / 2;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caller {
    Owner,
    User(Grant),
}

/// What an end user's token says.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub user: String,
    /// The one conversation it reaches. Without this it reaches the user's own.
    pub conversation: Option<String>,
    pub rights: Vec<Right>,
    /// 0 in a token that does not say.
    #[serde(default)]
    pub issued_at: u64,
    pub expires_at: u64,
    pub daily_budget_usd: Option<f64>,
}

/// What an end user may do in the conversations that they reach.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    /// See them.
    Read,
    /// Send messages, stop, fork and delete.
    Write,
    /// Decide approvals.
    Approve,
    /// Send signals to tasks.
    Signal,
}

impl Right {
    pub(crate) const ALL: [Self; 4] = [Self::Read, Self::Write, Self::Approve, Self::Signal];

    /// Writing and approving show the conversation anyway. Signalling, for webhooks, does not.
    pub(crate) fn implied_by(asked: &[Self]) -> Vec<Self> {
        let reads = asked.iter().any(|right| *right != Self::Signal);
        Self::ALL
            .into_iter()
            .filter(|right| asked.contains(right) || (*right == Self::Read && reads))
            .collect()
    }
}

pub fn check_user(user: &str) -> Reply<()> {
    if user.is_empty()
        || user.len() > LONGEST_USER
        || user.contains(|c: char| c.is_control() || c == SEPARATOR)
    {
        return Err(Refusal::invalid(format!(
            "a user's name is one line of 1 to {LONGEST_USER} bytes with no `{SEPARATOR}`"
        )));
    }
    Ok(())
}

pub fn prefix_of(user: &str) -> String {
    format!("{user}{SEPARATOR}")
}

pub fn budget_of(user: &str) -> String {
    format!("user:{user}")
}

impl Grant {
    pub fn prefix(&self) -> Option<String> {
        self.conversation.is_none().then(|| prefix_of(&self.user))
    }

    /// Whether it was made for a conversation that has been deleted since. `created_at` is of the one that has the
    /// id now, if any.
    pub fn is_outlived(&self, deleted_at: u64, created_at: Option<u64>) -> bool {
        // A deletion that is recorded may not have gone through.
        let was_deleted = deleted_at > 0 && created_at.is_none_or(|created_at| created_at >= deleted_at);
        self.conversation.is_some() && was_deleted && self.issued_at <= deleted_at
    }

    pub fn reaches(&self, conversation: &str) -> bool {
        match &self.conversation {
            Some(only) => only == conversation,
            None => conversation.split_once(SEPARATOR).is_some_and(|(user, _)| user == self.user),
        }
    }
}

impl Caller {
    pub fn grant(&self) -> Option<&Grant> {
        match self {
            Self::Owner => None,
            Self::User(grant) => Some(grant),
        }
    }

    pub fn has(&self, right: Right) -> bool {
        self.grant().is_none_or(|grant| grant.rights.contains(&right))
    }

    pub fn has_expired(&self, now: u64) -> bool {
        self.grant().is_some_and(|grant| grant.expires_at <= now)
    }

    pub fn require_owner(&self) -> Reply<()> {
        self.grant().map_or(Ok(()), |_| Err(forbidden("only the owner's token may do this")))
    }

    pub fn require(&self, right: Right, conversation: &str) -> Reply<()> {
        if self.grant().is_some_and(|grant| !grant.reaches(conversation)) {
            return Err(forbidden(format!("this token does not reach the conversation {conversation:?}")));
        }
        self.require_right(right)
    }

    pub fn require_right(&self, right: Right) -> Reply<()> {
        if !self.has(right) {
            return Err(forbidden(format!("this token lacks the right {}", serde_json::json!(right))));
        }
        Ok(())
    }

    /// An end user may set the title and nothing else.
    pub fn check_settings(&self, fields: &Map<String, Value>) -> Reply<()> {
        match fields.keys().find(|name| *name != "title").filter(|_| self.grant().is_some()) {
            Some(name) => Err(forbidden(format!("only the owner's token may set `{name}`"))),
            None => Ok(()),
        }
    }

    /// An end user speaks under their own name, and on their own budget.
    pub fn sign(&self, input: Input) -> Input {
        let Some(Grant { user, daily_budget_usd, .. }) = self.grant() else { return input };
        Input {
            user: Some(user.clone()),
            author: Some(user.clone()),
            budget: Some(budget_of(user)),
            daily_usd: *daily_budget_usd,
            ..input
        }
    }

    /// As stored with a decision.
    pub fn name(&self) -> String {
        self.grant().map_or_else(|| "owner".to_owned(), |grant| budget_of(&grant.user))
    }
}

fn forbidden(message: impl Into<String>) -> Refusal {
    Refusal::new(403, "forbidden", message)
}
