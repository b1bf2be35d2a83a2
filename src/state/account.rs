use serde::{Deserialize, Serialize};

use crate::Amount;

/// What a conversation has spent of one daily budget.
///
/// While it is open, all that the conversation spends counts. Its totals follow from its entries, so a turn does
/// not write this.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Account {
    pub day: u64,
    /// Until it was last opened.
    spent: Amount,
    /// If it is open: the conversation's total when it was opened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    opened_at: Option<Amount>,
}

impl Account {
    pub fn new(day: u64) -> Self {
        Self { day, ..Self::default() }
    }

    /// `total` is all that the conversation has ever spent.
    pub fn spent(&self, total: Amount) -> Amount {
        self.opened_at.map_or(self.spent, |before| self.spent.plus(total.beyond(before)))
    }

    pub fn is_open(&self) -> bool {
        self.opened_at.is_some()
    }

    pub fn set_open(&mut self, is_open: bool, total: Amount) {
        (self.spent, self.opened_at) = (self.spent(total), is_open.then_some(total));
    }
}
