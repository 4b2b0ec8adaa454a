//! Tokens and dollars.

use std::iter::Sum;
use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a reply, a child or a run consumed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// Prompt tokens that no cache served.
    pub input: u64,
    /// Generated tokens.
    pub output: u64,
    /// Prompt tokens read from the provider's cache.
    pub cache_read: u64,
    /// Prompt tokens written to the provider's cache.
    pub cache_write: u64,
    /// US dollars.
    pub cost: f64,
    /// Replies from a model.
    pub turns: u64,
}

impl Usage {
    /// Input, output and cache writes. Some providers report every new prompt token as a cache write.
    pub fn tokens(&self) -> u64 {
        self.input.saturating_add(self.output).saturating_add(self.cache_write)
    }

    /// What is left of it without an `earlier` total.
    #[doc(hidden)]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            input: self.input.saturating_sub(earlier.input),
            output: self.output.saturating_sub(earlier.output),
            cache_read: self.cache_read.saturating_sub(earlier.cache_read),
            cache_write: self.cache_write.saturating_sub(earlier.cache_write),
            cost: Some(self.cost - earlier.cost).filter(|more| *more > 1e-12).unwrap_or_default(),
            turns: self.turns.saturating_sub(earlier.turns),
        }
    }

    /// The share of prompt tokens that the provider's cache served, from 0 to 1. `None` if there is no sign of a cache.
    pub fn cache_hit_rate(&self) -> Option<f64> {
        let (read, written) = (self.cache_read as f64, self.cache_write as f64);
        (read + written > 0.0).then(|| (read / (self.input as f64 + read + written) * 1000.0).round() / 1000.0)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cache_read = self.cache_read.saturating_add(more.cache_read);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
        self.turns = self.turns.saturating_add(more.turns);
        // Whole picodollars, so that ten times 0.1 meets a limit of 1. JSON has no infinity.
        self.cost = (((self.cost + more.cost.max(0.0)) * 1e12).round() / 1e12).min(f64::MAX);
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |mut total, part| {
            total += part;
            total
        })
    }
}
