use serde::{Deserialize, Serialize};

use crate::{Amount, Budget};

/// What a conversation holds of one daily budget, and has spent of it.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Lease {
    pub day: u64,
    pub spent: Amount,
    pub reported: Amount,
    /// The share of the budget that may be spent beyond `reported`.
    pub slice: f64,
    /// The ledger may be holding a slice for us.
    pub is_held: bool,
}

impl Lease {
    pub fn has_room(&self, budget: Budget) -> bool {
        self.spent.beyond(self.reported).share_of(budget) < self.slice
    }

    pub fn is_open(&self) -> bool {
        self.is_held || self.spent != self.reported
    }
}
