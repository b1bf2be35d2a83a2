use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::keys;
use crate::json::{self, is_default};
use crate::spend::Lease;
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
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub leases: BTreeMap<String, Lease>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Life {
    /// A fork that has not heard from its parent yet.
    Attaching,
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
            leases: BTreeMap::new(),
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

    /// The last inherited entry, or 0.
    pub fn forked_at(&self) -> u64 {
        self.ancestry.last().map_or(0, |segment| segment.last)
    }
}
