use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Tokens used, and what they cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// All input, including what was read from or written to the cache.
    pub input_tokens: u64,
    /// All output, including reasoning.
    pub output_tokens: u64,
    /// The part of the input that was read from the cache.
    pub cache_read_tokens: u64,
    /// The part of the input that was written to the cache.
    pub cache_write_tokens: u64,
    /// In US dollars.
    pub cost_usd: f64,
    /// Tokens of models with no known price, which `cost_usd` leaves out.
    pub unpriced_tokens: u64,
}

impl Usage {
    /// Input and output together.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        // JSON has no infinity, so a total that reached it could not be read back.
        self.cost_usd = (self.cost_usd + other.cost_usd).min(f64::MAX);
        self.unpriced_tokens = self.unpriced_tokens.saturating_add(other.unpriced_tokens);
    }
}

/// US dollars per million tokens.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// For input that the cache plays no part in.
    pub input: f64,
    /// For output.
    pub output: f64,
    /// For input read from the cache. The default is `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<f64>,
    /// For input written to the cache. The default is `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
    /// Prices for long requests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiers: Vec<PriceTier>,
}

/// The price of a whole request whose input is longer than a threshold.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PriceTier {
    /// The threshold.
    pub above_input_tokens: u64,
    /// The price above it.
    pub price: Price,
}

impl Price {
    /// The rates for a request with this much input.
    pub fn at(&self, input_tokens: u64) -> &Price {
        let reached = self.tiers.iter().filter(|tier| input_tokens > tier.above_input_tokens);
        reached.max_by_key(|tier| tier.above_input_tokens).map_or(self, |tier| &tier.price)
    }

    /// What one request's tokens cost.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let rates = self.at(usage.input_tokens);
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        let millionths = usage.input_tokens.saturating_sub(cached) as f64 * rates.input
            + usage.cache_read_tokens as f64 * rates.cache_read.unwrap_or(rates.input)
            + usage.cache_write_tokens as f64 * rates.cache_write.unwrap_or(rates.input)
            + usage.output_tokens as f64 * rates.output;
        millionths / 1e6
    }
}
