use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, ErrorCode};

/// Names a task or an approval. Ids sort by age, and making one writes no counter.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u128);

impl Id {
    pub(crate) const MIN: Self = Self(0);
    pub(crate) const MAX: Self = Self(u128::MAX);

    /// When it was made, in milliseconds since 1970.
    pub(crate) fn time(self) -> u64 {
        (self.0 >> 64) as u64
    }

    /// An id that sorts after `self`, even when the clock stands still.
    pub(crate) fn next(self, now: u64, random: u64) -> Self {
        let fresh = u128::from(now) << 64 | u128::from(random >> 1);
        Self(fresh.max(self.0.saturating_add(1 + u128::from(random >> 32))))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:028x}", self.0)
    }
}

impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let unknown = |_| Error::new(ErrorCode::NotFound, format!("nothing has the id {text:?}"));
        u128::from_str_radix(text, 16).map(Self).map_err(unknown)
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// Names a conversation within one storage: the root, or a sub-agent's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ConversationId(pub u32);

impl ConversationId {
    /// The conversation that the storage belongs to.
    pub const ROOT: Self = Self(0);
}
