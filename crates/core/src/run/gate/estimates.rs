//! What a request is expected to cost: its prompt, and the dearest reply so far on its model.

use std::collections::BTreeMap;

use super::Call;
use crate::child::model::RequestPurpose;
use crate::ledger::StepIx;
use crate::{Timestamp, Usage};

/// What a reply is taken to be before a model has given one.
const FIRST_REPLY_TOKENS: u64 = 4000;
/// The same for a whole request, where neither its size nor its prices are known.
const FIRST_REQUEST: Amounts = Amounts { tokens: 20_000, cost: 0.25 };
/// Providers keep an unused prompt for 5 minutes or more.
pub(super) const CACHE_LIFE_MS: u64 = 240_000;

#[derive(Debug, Default)]
pub(super) struct Estimates {
    /// By model. Whatever a request cost beyond its prompt's estimate counts as its reply, which corrects a low estimate.
    dearest_reply: BTreeMap<String, Amounts>,
    /// The last answered request of each live child.
    last: BTreeMap<StepIx, Answered>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Amounts {
    tokens: u64,
    cost: f64,
}

#[derive(Debug)]
pub(super) struct Estimate {
    prompt: Amounts,
    reply: Amounts,
}

impl Estimate {
    pub fn total(&self) -> Usage {
        let (input, output) = (self.prompt.tokens, self.reply.tokens);
        Usage { input, output, cost: self.prompt.cost + self.reply.cost, ..Usage::default() }
    }
}

#[derive(Debug)]
struct Answered {
    model: String,
    estimated_prompt_tokens: u64,
    paid: Usage,
    sent_at: Timestamp,
}

impl Estimates {
    pub fn of(&self, call: &Call, now: Timestamp) -> Estimate {
        let prices = call.request.prices;
        let first_reply = prices.map_or(FIRST_REQUEST, |prices| Amounts {
            tokens: FIRST_REPLY_TOKENS,
            cost: prices.of(&Usage { output: FIRST_REPLY_TOKENS, ..Usage::default() }),
        });
        let (fresh, cache_read) = self.prompt_tokens(call, now);
        // Fresh tokens are billed as input or as cache writes, whichever the provider does.
        let as_input = Usage { input: fresh, cache_read, ..Usage::default() };
        let as_writes = Usage { cache_write: fresh, cache_read, ..Usage::default() };
        let cost = prices.map_or(0.0, |prices| prices.of(&as_input).max(prices.of(&as_writes)));
        Estimate {
            prompt: Amounts { tokens: fresh, cost },
            reply: self.dearest_reply.get(&call.request.model).copied().unwrap_or(first_reply),
        }
    }

    /// The prompt's fresh and cached tokens. A prompt that continues the last has that one's true size, plus its growth.
    fn prompt_tokens(&self, call: &Call, now: Timestamp) -> (u64, u64) {
        let request = &call.request;
        let continued = self.last.get(&call.step).filter(|last| last.model == request.model).and_then(|last| {
            let growth = request.prompt_tokens.checked_sub(last.estimated_prompt_tokens)?;
            Some((last, growth)).filter(|_| request.purpose == RequestPurpose::Turn && request.prompt_tokens > 0)
        });
        let Some((last, growth)) = continued else { return (request.prompt_tokens, 0) };
        let (fresh, cached) =
            (last.paid.input.saturating_add(growth), last.paid.cache_read.saturating_add(last.paid.cache_write));
        if now.since(last.sent_at) < CACHE_LIFE_MS { (fresh, cached) } else { (fresh.saturating_add(cached), 0) }
    }

    pub fn learn(&mut self, call: &Call, estimate: &Estimate, paid: Usage, sent_at: Timestamp) {
        let request = &call.request;
        let output_cost = request.prices.unwrap_or_default().of(&Usage { output: paid.output, ..Usage::default() });
        let dearest = self.dearest_reply.entry(request.model.clone()).or_default();
        dearest.tokens = dearest.tokens.max(paid.output).max(paid.tokens().saturating_sub(estimate.prompt.tokens));
        dearest.cost = dearest.cost.max(output_cost).max(paid.cost - estimate.prompt.cost);
        let model = request.model.clone();
        self.last.insert(call.step, Answered { model, estimated_prompt_tokens: request.prompt_tokens, paid, sent_at });
    }

    pub fn forget(&mut self, step: StepIx) {
        self.last.remove(&step);
    }

    pub fn has_replied(&self, step: StepIx) -> bool {
        self.last.contains_key(&step)
    }

    pub fn last_costs(&self) -> impl Iterator<Item = (StepIx, &Usage)> {
        self.last.iter().map(|(step, last)| (*step, &last.paid))
    }
}
