//! Daily budgets, and amounts of them.

use serde::{Deserialize, Serialize};

use crate::model::Usage;

/// What may be spent in a day, from midnight UTC. Dollars and tokens each use up their share of it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// US dollars. The default is 5.
    pub daily_usd: f64,
    /// Tokens of models with no known price. The default is 5 million.
    pub daily_tokens: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { daily_usd: 5.0, daily_tokens: 5_000_000 }
    }
}

/// What has been drawn from a [`Budget`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Amount {
    /// US dollars.
    pub usd: f64,
    /// Tokens of models with no known price.
    pub tokens: u64,
}

impl Amount {
    pub(crate) fn of(usage: Usage) -> Self {
        Self { usd: usage.cost_usd, tokens: usage.unpriced_tokens }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self { usd: (self.usd + other.usd).min(f64::MAX), tokens: self.tokens.saturating_add(other.tokens) }
    }

    pub(crate) fn beyond(self, other: Self) -> Self {
        Self { usd: (self.usd - other.usd).max(0.0), tokens: self.tokens.saturating_sub(other.tokens) }
    }

    pub(crate) fn share_of(self, budget: Budget) -> f64 {
        let share = |used: f64, limit: f64| if limit > 0.0 { used / limit } else { 1.0 };
        share(self.usd, budget.daily_usd) + share(self.tokens as f64, budget.daily_tokens as f64)
    }
}
