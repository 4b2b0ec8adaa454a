//! A pretend provider, with rate limits and a prompt cache. Children that use one describe their requests, as pi's do.

use std::collections::{BTreeMap, BTreeSet};

use muster_core::StepId;
use muster_core::child::model::{ModelRequest, Prefix, Prices, RateLimit, RequestPurpose};

/// At these prices a usual reply's 100 tokens of prompt cost $0.05.
pub const PRICES: Prices = Prices { input: 500.0, output: 5.0, cache_read: 0.0, cache_write: 0.0 };

#[derive(Clone, Debug)]
pub struct Provider {
    pub prices: Prices,
    /// The size of every child's system prompt.
    pub prefix_tokens: u64,
    /// From each time on, the most requests that it takes at once.
    pub at_once: BTreeMap<u64, usize>,
    /// What it asks of a request that is one too many.
    pub retry_after_ms: Option<u64>,
    /// Until when each model's quota is spent.
    pub quotas: BTreeMap<&'static str, u64>,
    /// When it refused a request, and until when it asked for none.
    pub refusals: Vec<(u64, u64)>,
    pub in_flight: BTreeSet<StepId>,
}

impl Provider {
    pub fn unlimited() -> Self {
        Self::taking(usize::MAX, None)
    }

    pub fn taking(at_once: usize, retry_after_ms: Option<u64>) -> Self {
        Self {
            prices: PRICES,
            prefix_tokens: 0,
            at_once: [(0, at_once)].into(),
            retry_after_ms,
            quotas: BTreeMap::new(),
            refusals: Vec::new(),
            in_flight: BTreeSet::new(),
        }
    }

    pub fn spent(quotas: impl Into<BTreeMap<&'static str, u64>>) -> Self {
        Self { quotas: quotas.into(), ..Self::unlimited() }
    }

    pub fn request(&self, model: String) -> ModelRequest {
        let prefix = Some(Prefix { hash: "shared".into(), tokens: self.prefix_tokens });
        ModelRequest { purpose: RequestPurpose::Turn, model, prompt_tokens: 100, prices: Some(self.prices), prefix }
    }

    pub fn take(&mut self, step: &StepId, model: &str, now: u64) -> Result<(), RateLimit> {
        let wait_ms = match self.quotas.get(model).filter(|until| now < **until) {
            Some(until) => Some(until - now),
            None if self.in_flight.len() >= *self.at_once.range(..=now).last().unwrap().1 => self.retry_after_ms,
            None => {
                self.in_flight.insert(step.clone());
                return Ok(());
            }
        };
        self.refusals.push((now, now + wait_ms.unwrap_or_default()));
        Err(RateLimit { wait_ms, message: "429 slow down".into() })
    }
}
