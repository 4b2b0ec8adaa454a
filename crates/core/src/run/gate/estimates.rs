//! What a request is expected to cost: its prompt, and a long answer or the dearest reply so far on its model.

use std::collections::BTreeMap;

use super::Call;
use crate::child::model::RequestPurpose;
use crate::ledger::StepIx;
use crate::{Timestamp, Usage};

/// Any reply may be a long answer. Other children's answers are no guide, since the short ones come in first.
const ANSWER_TOKENS: u64 = 4000;
/// A child's answer may be this many times as long as its own replies so far.
const ANSWER_PER_TOOL_CALL: u64 = 100;
/// What a child's whole first request is taken to be, where neither its size nor its prices are known.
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
    /// What another like it would cost. A child's first request pays for a prompt that its later ones only read.
    usual: Usage,
    /// The tokens of the child's longest reply so far.
    longest_reply: u64,
    sent_at: Timestamp,
}

impl Estimates {
    pub fn of(&self, call: &Call, now: Timestamp) -> Estimate {
        let prices = call.request.prices;
        let (fresh, cache_read) = self.prompt_tokens(call, now);
        // Fresh tokens are billed as input or as cache writes, whichever the provider does.
        let as_input = Usage { input: fresh, cache_read, ..Usage::default() };
        let as_writes = Usage { cache_write: fresh, cache_read, ..Usage::default() };
        let cost = prices.map_or(0.0, |prices| prices.of(&as_input).max(prices.of(&as_writes)));
        Estimate { prompt: Amounts { tokens: fresh, cost }, reply: self.reply(call) }
    }

    fn reply(&self, Call { step, request, .. }: &Call) -> Amounts {
        let last = self.last.get(step).filter(|last| last.model == request.model);
        let least = match (request.prices, last) {
            (Some(prices), _) => {
                let longest = last.map_or(u64::MAX, |last| last.longest_reply.saturating_mul(ANSWER_PER_TOOL_CALL));
                let answer = Usage { output: longest.min(ANSWER_TOKENS), ..Usage::default() };
                Amounts { tokens: answer.output, cost: prices.of(&answer) }
            }
            (None, None) => FIRST_REQUEST,
            (None, Some(_)) => Amounts::default(),
        };
        let dearest = self.dearest_reply.get(&request.model).copied().unwrap_or_default();
        Amounts { tokens: dearest.tokens.max(least.tokens), cost: dearest.cost.max(least.cost) }
    }

    /// The prompt's fresh and cached tokens. A prompt that continues the last has at least that one's true size.
    fn prompt_tokens(&self, call: &Call, now: Timestamp) -> (u64, u64) {
        let estimated = call.request.prompt_tokens;
        let Some(last) = self.continued_by(call) else { return (estimated, 0) };
        let cached = last.paid.cache_read.saturating_add(last.paid.cache_write);
        let growth = estimated - last.estimated_prompt_tokens;
        let whole = last.paid.input.saturating_add(cached).saturating_add(growth).max(estimated);
        if now.since(last.sent_at) < CACHE_LIFE_MS { (whole - cached, cached) } else { (whole, 0) }
    }

    /// The child's last request, if this one begins with it. After a compaction it does not.
    fn continued_by(&self, Call { step, request, .. }: &Call) -> Option<&Answered> {
        let is_continued = |last: &&Answered| {
            last.model == request.model && (1..=request.prompt_tokens).contains(&last.estimated_prompt_tokens)
        };
        self.last.get(step).filter(is_continued).filter(|_| request.purpose == RequestPurpose::Turn)
    }

    pub fn learn(&mut self, call: &Call, estimate: &Estimate, paid: Usage, sent_at: Timestamp) {
        let request = &call.request;
        let output_cost = request.prices.unwrap_or_default().of(&Usage { output: paid.output, ..Usage::default() });
        let dearest = self.dearest_reply.entry(request.model.clone()).or_default();
        dearest.tokens = dearest.tokens.max(paid.output).max(paid.tokens().saturating_sub(estimate.prompt.tokens));
        dearest.cost = dearest.cost.max(output_cost).max(paid.cost - estimate.prompt.cost);
        let longest_reply = self.last.get(&call.step).map_or(0, |last| last.longest_reply).max(paid.output);
        let usual = match request.prices.filter(|prices| prices.show_a_cache() && self.continued_by(call).is_none()) {
            Some(prices) => {
                let cache_read = paid.input.saturating_add(paid.cache_read).saturating_add(paid.cache_write);
                let again = Usage { output: paid.output, cache_read, ..Usage::default() };
                Usage { cost: prices.of(&again), ..again }
            }
            None => paid,
        };
        let (model, estimated_prompt_tokens) = (request.model.clone(), request.prompt_tokens);
        self.last.insert(call.step, Answered { model, estimated_prompt_tokens, paid, usual, longest_reply, sent_at });
    }

    pub fn forget(&mut self, step: StepIx) {
        self.last.remove(&step);
    }

    pub fn has_replied(&self, step: StepIx) -> bool {
        self.last.contains_key(&step)
    }

    pub fn usual_costs(&self) -> impl Iterator<Item = (StepIx, &Usage)> {
        self.last.iter().map(|(step, last)| (*step, &last.usual))
    }
}
