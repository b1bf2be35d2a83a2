use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Account, keys};
use crate::json::{self, is_default};
use crate::storage::Storage;
use crate::{Error, ErrorCode, Id, Result};

/// The version of the records and entries that the core writes.
pub const FORMAT: u32 = 1;

/// What holds for the whole storage. Its presence is what makes a conversation exist.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Root {
    pub format: u32,
    /// Tells this conversation from an earlier one that had the same id.
    pub incarnation: Id,
    pub created_at: u64,
    pub life: Life,
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// The id of the conversation that this one is forked from, and has a pin in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent: Option<String>,
    /// Where the inherited entries are, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ancestry: Vec<Segment>,
    /// How many sub-agent conversations were ever created.
    #[serde(default, skip_serializing_if = "is_default")]
    pub children: u32,
    /// What it has spent of each daily budget.
    #[serde(default, alias = "leases", skip_serializing_if = "BTreeMap::is_empty")]
    pub accounts: BTreeMap<String, Account>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_end_users: bool,
    /// Being let go counts as activity, or an old conversation that is restored would be idle at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unpaused_at: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported: Option<Imported>,
}

/// What an imported conversation keeps of its original.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Imported {
    pub origin: Id,
    pub inherited: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Life {
    /// A fork that has not heard from its parent yet.
    Attaching,
    /// An import whose last piece has not come yet.
    Importing,
    Live,
    /// Kept only for its forks, or until it has let go of its parent and budgets.
    Deleted,
}

/// The entries of an ancestor that follow the segment before, up to `last`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub conversation: String,
    pub incarnation: Id,
    pub last: u64,
}

impl Root {
    pub fn new(incarnation: Id, created_at: u64) -> Self {
        Self {
            format: FORMAT,
            incarnation,
            created_at,
            life: Life::Live,
            paused: false,
            parent: None,
            ancestry: Vec::new(),
            children: 0,
            accounts: BTreeMap::new(),
            is_end_users: false,
            unpaused_at: 0,
            imported: None,
        }
    }

    pub fn load(storage: &dyn Storage) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let Some(bytes) = storage.record(keys::ROOT)? else { return Ok(None) };
        let Versioned { format } = json::decode("the conversation", &bytes)?;
        if format > FORMAT {
            let message =
                format!("the conversation has format {format}, and this release reads up to {FORMAT}");
            return Err(Error::new(ErrorCode::Unreadable, message));
        }
        json::decode("the conversation", bytes).map(Some)
    }

    /// Whether clients may use it.
    pub fn check_live(&self) -> Result<()> {
        match self.life {
            Life::Live => Ok(()),
            Life::Attaching => Err(Error::new(ErrorCode::Busy, "the fork is still being created")),
            Life::Importing => Err(Error::new(ErrorCode::NotFound, "an import of this id has not finished")),
            Life::Deleted => Err(Error::new(ErrorCode::Gone, "the conversation was deleted")),
        }
    }

    /// What idempotency keys start with. A task keeps its keys in an imported copy.
    pub fn origin(&self) -> Id {
        self.imported.map_or(self.incarnation, |imported| imported.origin)
    }

    /// How many entries are another conversation's, even if an import has copied them here.
    pub fn inherited(&self) -> u64 {
        self.imported.map_or_else(|| self.forked_at(), |imported| imported.inherited)
    }

    /// The last inherited entry, or 0.
    pub fn forked_at(&self) -> u64 {
        self.ancestry.last().map_or(0, |segment| segment.last)
    }
}
