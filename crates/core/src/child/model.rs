//! What a child says of its requests to a model, so that the run can decide when each may leave.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Usage;

/// A request that a child is about to send.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelRequest {
    /// Why it is sent.
    pub purpose: RequestPurpose,
    /// `provider/id`.
    pub model: String,
    /// The size of its whole prompt, estimated from the text.
    pub prompt_tokens: u64,
    /// `None` if the model is a router, and so has no prices of its own.
    pub prices: Option<Prices>,
    /// How the prompt begins.
    pub prefix: Option<Prefix>,
}

/// Why a child calls its model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RequestPurpose {
    /// For its next reply.
    Turn,
    /// For a summary of its conversation.
    Compaction,
    /// To keep its prompt in the provider's cache while it does something else.
    CacheWarming,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[allow(missing_docs, reason = "see `Usage`")]
pub struct Prices {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
}

impl Prices {
    /// What these tokens cost.
    pub fn of(&self, usage: &Usage) -> f64 {
        let parts = [
            (usage.input, self.input),
            (usage.output, self.output),
            (usage.cache_read, self.cache_read),
            (usage.cache_write, self.cache_write),
        ];
        parts.into_iter().map(|(tokens, price)| tokens as f64 * price.max(0.0)).sum::<f64>() / 1e6
    }

    /// Whether a prompt is cheaper the second time. A model with no cache has no price for reading it.
    pub(crate) fn show_a_cache(&self) -> bool {
        self.cache_read > 0.0 && self.cache_read < self.input
    }
}

/// The tools and the system prompt, which come first in a request, and which siblings may share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Prefix {
    /// The same for the same text.
    pub hash: String,
    /// Its estimated size.
    pub tokens: u64,
}

/// A provider has refused a request for now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RateLimit {
    /// How long until it takes requests again, if it has said.
    pub wait_ms: Option<u64>,
    /// Its own words.
    pub message: String,
}
