//! The request gate: when each of a run's requests to a model may leave.
//!
//! A request waits for the first of these that applies, and otherwise goes at once:
//!
//! 1. its provider has refused a request, and has not yet opened again (`rate_limits.rs`);
//! 2. its provider has as many requests in flight as it is known to take;
//! 3. a sibling is writing their shared prompt to the provider's cache (`prefixes.rs`);
//! 4. the requests in flight are expected to use up a hard limit (`estimates.rs`);
//! 5. a budget that the run shares with others has not yet reserved its cost (`shared.rs`).
//!
//! None of this is journalled. A resumed run has nothing in flight, and learns the rest again.

mod estimates;
mod prefixes;
mod rate_limits;
mod shared;

use std::collections::BTreeMap;

use self::estimates::{Estimate, Estimates};
use self::prefixes::Prefixes;
pub(super) use self::rate_limits::Closure;
use self::rate_limits::{Departure, RateLimits, provider_of};
use self::shared::Shared;
use super::budget::{self, Allowance, Scope, Standing};
use super::shared::{Claim, Sharing};
use crate::child::Reply;
use crate::child::model::{ModelRequest, RateLimit, RequestPurpose};
use crate::ledger::{FlowIx, StepIx};
use crate::workflow::ChildSpec;
use crate::{Ledger, RunId, Timestamp, Usage, Verdict};

/// A child that has a fallback model does not sit out a rate limit longer than this.
const LONG_WAIT_MS: u64 = 10_000;

#[derive(Debug, Default)]
pub(super) struct Gate {
    /// The oldest first. A step has one request at a time, here or in flight.
    queue: Vec<Call>,
    in_flight: BTreeMap<StepIx, InFlight>,
    estimates: Estimates,
    rate_limits: RateLimits,
    prefixes: Prefixes,
    pub shared: Shared,
    /// The runs that children have started from their shells: the step of each, and what it has reserved.
    pub inner_runs: BTreeMap<RunId, (StepIx, Usage)>,
}

/// A request at the gate.
#[derive(Debug)]
pub(super) struct Call {
    pub step: StepIx,
    pub request: ModelRequest,
    pub billing: Billing,
    /// The fallback models that its child has left.
    pub fallbacks: Vec<String>,
    pub since: Timestamp,
}

/// When a child's program has reported all that a request cost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Billing {
    WithReply,
    /// By the time that it asks for the next, or settles.
    Later,
}

#[derive(Debug)]
struct InFlight {
    call: Call,
    reserved: Estimate,
    departure: Departure,
    paid: Usage,
    has_reply_begun: bool,
}

impl InFlight {
    /// What it is still expected to cost.
    fn unpaid(&self) -> Usage {
        let expected = self.reserved.total();
        let (input, cost) = (expected.tokens().saturating_sub(self.paid.tokens()), expected.cost - self.paid.cost);
        Usage { input, cost: cost.max(0.0), ..Usage::default() }
    }
}

/// The gate's answer to a request.
#[derive(Debug)]
pub(super) enum Decision {
    Go,
    OutOfBudget(Verdict),
    /// The child should take its next fallback model, for this reason.
    FallBack(String),
}

/// What a request waits for.
#[derive(Debug)]
pub(super) enum Wait {
    RateLimit(Closure),
    /// A sibling's reply to begin, but only until then.
    Prefix(Timestamp),
    /// A request in flight to end, since its provider takes no more at once.
    Width,
    /// A request in flight to end, or a keeper's answer, since a budget may have no room for it.
    Room,
}

impl Wait {
    pub fn until(&self) -> Option<Timestamp> {
        match self {
            Self::RateLimit(closure) => Some(closure.until),
            Self::Prefix(until) => Some(*until),
            Self::Width | Self::Room => None,
        }
    }

    pub fn closure(&self) -> Option<&Closure> {
        if let Self::RateLimit(closure) = self { Some(closure) } else { None }
    }
}

// What happens to a step's request.
impl Gate {
    pub fn new(sharing: Option<Sharing>) -> Self {
        Self { shared: Shared::new(sharing), ..Self::default() }
    }

    pub fn enqueue(&mut self, call: Call) {
        self.end(call.step, call.since);
        self.queue.push(call);
    }

    /// The child no longer waits for an answer.
    pub fn withdraw(&mut self, step: StepIx) {
        self.queue.retain(|call| call.step != step);
    }

    /// Returns whether that may let another request go.
    pub fn reply_began(&mut self, step: StepIx, now: Timestamp) -> bool {
        self.in_flight.entry(step).and_modify(|flight| flight.has_reply_begun = true);
        self.prefixes.written(step, now)
    }

    /// The cost of a reply, or of anything else that the child has paid for.
    pub fn paid(&mut self, step: StepIx, usage: Usage, now: Timestamp) {
        let Some(flight) = self.in_flight.get_mut(&step) else { return };
        flight.paid += usage;
        if flight.call.request.purpose == RequestPurpose::Compaction {
            self.end(step, now);
        }
    }

    pub fn replied(&mut self, step: StepIx, reply: &Reply, now: Timestamp) {
        self.paid(step, reply.usage, now);
        if self.in_flight.get(&step).is_none_or(|flight| flight.call.billing == Billing::WithReply) {
            self.end(step, now);
        }
    }

    pub fn refused(&mut self, step: StepIx, limit: &RateLimit, now: Timestamp) {
        let Some(flight) = self.in_flight.remove(&step) else { return };
        let model = &flight.call.request.model;
        self.prefixes.abandon(step);
        self.rate_limits.refused(model, limit, flight.departure, self.in_flight_at(model), now);
    }

    /// The child has no request any more, waiting or in flight.
    pub fn end(&mut self, step: StepIx, now: Timestamp) {
        self.withdraw(step);
        let Some(InFlight { call, reserved, departure, paid, .. }) = self.in_flight.remove(&step) else { return };
        if paid.turns > 0 {
            self.prefixes.written(step, now);
            self.estimates.learn(&call, &reserved, paid, departure.at);
            self.rate_limits.answered(&call.request.model, self.in_flight_at(&call.request.model), now);
        }
        self.prefixes.abandon(step);
    }

    /// The child's program is gone.
    pub fn forget(&mut self, step: StepIx, now: Timestamp) {
        self.end(step, now);
        self.estimates.forget(step);
    }

    pub fn fell_back_to(&mut self, model: &str) {
        self.rate_limits.exempt(model);
    }
}

type ByStep<T> = Vec<(StepIx, T)>;

// What the run asks of the gate.
impl Gate {
    /// Takes the requests that can be answered out of the queue, and says what the others wait for.
    pub fn decide(&mut self, ledger: &Ledger, now: Timestamp) -> (ByStep<Decision>, ByStep<Wait>) {
        let (mut decisions, mut waits) = (Vec::new(), Vec::new());
        let mut wanted = Vec::new();
        for call in std::mem::take(&mut self.queue) {
            match self.judge(ledger, &call, now) {
                Ok(Decision::Go) if !self.shared.permits(call.step) => {
                    wanted.push((call.step, self.estimates.of(&call, now).total()));
                    waits.push((call.step, Wait::Room));
                    self.queue.push(call);
                }
                Ok(Decision::Go) => {
                    decisions.push((call.step, Decision::Go));
                    self.depart(call, now);
                }
                Ok(refusal) => decisions.push((call.step, refusal)),
                Err(wait) => {
                    waits.push((call.step, wait));
                    self.queue.push(call);
                }
            }
        }
        self.shared.want(wanted);
        (decisions, waits)
    }

    /// What to tell the keepers of the run's shared budgets, if anything.
    pub fn next_claim(&mut self, ledger: &Ledger) -> Option<Claim> {
        let is_limited = self.shared.unit().is_some();
        let reserved =
            if is_limited { self.reservations(ledger).map(|(_, usage)| usage).sum() } else { Usage::default() };
        self.shared.next_claim(reserved, ledger.is_over())
    }

    /// How much of a hard limit the requests in flight are expected to use, with those of inner runs.
    pub fn reserved(&self, ledger: &Ledger, allowance: &Allowance) -> f64 {
        let all = self.reservations(ledger).chain(self.inner_runs.values().copied());
        all.filter(|(step, _)| allowance.scope.covers(ledger, *step)).map(|(_, usage)| allowance.unit.of(&usage)).sum()
    }

    pub fn holds(&self, step: StepIx) -> bool {
        self.queue.iter().any(|call| call.step == step)
    }

    /// The rate limit that a child's first request would wait for.
    pub fn blocks_start(&self, spec: &ChildSpec, now: Timestamp) -> Option<Closure> {
        let closure = self.rate_limits.closure(spec.model.id.as_deref().or(self.rate_limits.default_model())?, now)?;
        let fallbacks = spec.fallbacks.iter().filter_map(|model| model.id.as_deref());
        (!self.is_better_to_fall_back(&closure, fallbacks)).then_some(closure)
    }

    /// A child that names no model has turned out to be on this one.
    pub fn set_default_model(&mut self, model: &str) {
        self.rate_limits.set_default_model(model);
    }

    /// Whether a hard limit over a step has room for no more than two replies from each child under it: the one in
    /// flight and a last one. That goes by what replies have cost, so a child is never told before it has had one.
    pub fn is_nearly_spent(&self, ledger: &Ledger, step: StepIx) -> bool {
        let is_near = |allowance: &Allowance| {
            let working = self.estimates.usual_costs().filter(|(step, _)| allowance.scope.covers(ledger, *step));
            allowance.left <= 2.0 * working.map(|(_, usage)| allowance.unit.of(usage)).sum::<f64>()
        };
        let shared = self.shared.limits().iter().map(|limit| Allowance {
            unit: limit.unit,
            hard: limit.hard,
            left: limit.hard - limit.spent,
            scope: Scope::Flow(FlowIx::ROOT),
        });
        let mut allowances = budget::allowances(ledger, ledger.flow_of(step)).into_iter().chain(shared);
        self.estimates.has_replied(step) && allowances.any(|allowance| is_near(&allowance))
    }

    /// Warming a cache reserves nothing, so it is done only where there is room to spare.
    pub fn has_room_to_spare(&self, ledger: &Ledger, step: StepIx, model: &str, now: Timestamp) -> bool {
        self.queue.is_empty() && self.rate_limits.closure(model, now).is_none() && !self.is_nearly_spent(ledger, step)
    }

    /// The model whose reply to this step has begun, and has not been paid for.
    pub fn replying_model(&self, step: StepIx) -> Option<&str> {
        let flight = self.in_flight.get(&step).filter(|flight| flight.has_reply_begun && flight.paid.turns == 0)?;
        Some(&flight.call.request.model)
    }

    /// What the request in flight has probably cost, given the size of its reply.
    pub fn estimate_usage(&self, step: StepIx, output: u64) -> Option<(&str, Usage)> {
        let request = &self.in_flight.get(&step)?.call.request;
        let usage = Usage { input: request.prompt_tokens, output, ..Usage::default() };
        Some((&request.model, Usage { cost: request.prices.unwrap_or_default().of(&usage), ..usage }))
    }

    fn judge(&self, ledger: &Ledger, call: &Call, now: Timestamp) -> Result<Decision, Wait> {
        let model = &call.request.model;
        if let Standing::Shut(verdict) = budget::standing(ledger, call.step, now) {
            return Ok(Decision::OutOfBudget(verdict));
        }
        if let Some(verdict) = self.shared.exhausted() {
            return Ok(Decision::OutOfBudget(verdict));
        }
        if let Some(closure) = self.rate_limits.closure(model, now) {
            return if self.is_better_to_fall_back(&closure, call.fallbacks.iter().map(String::as_str)) {
                Ok(Decision::FallBack(closure.describe(now)))
            } else {
                Err(Wait::RateLimit(closure))
            };
        }
        if self.rate_limits.width(model).is_some_and(|width| self.in_flight_at(model) >= width) {
            return Err(Wait::Width);
        }
        if let Some(until) = self.prefixes.wait(call, now) {
            return Err(Wait::Prefix(until));
        }
        let allowances = budget::allowances(ledger, ledger.flow_of(call.step));
        if allowances.iter().any(|allowance| self.is_reserved(ledger, allowance)) {
            return Err(Wait::Room);
        }
        Ok(Decision::Go)
    }

    /// Whether the requests in flight are expected to use all that is left. With none, there is nothing to wait for.
    fn is_reserved(&self, ledger: &Ledger, allowance: &Allowance) -> bool {
        let reserved = self.reserved(ledger, allowance);
        // A sum of floats can fall a hair short of an amount that it has met.
        reserved > 0.0 && reserved + 1e-9 >= allowance.left
    }

    /// A child that waits for others has had its reply, and they must not wait for it in turn.
    fn reservations(&self, ledger: &Ledger) -> impl Iterator<Item = (StepIx, Usage)> {
        let has_inner_run = |step: StepIx| self.inner_runs.values().any(|(outer, _)| *outer == step);
        let flights = self.in_flight.iter().filter(move |(step, flight)| {
            !(ledger.awaits_nested(**step) || flight.call.billing == Billing::Later && has_inner_run(**step))
        });
        flights.map(|(step, flight)| (*step, flight.unpaid()))
    }

    fn is_better_to_fall_back<'a>(&self, closure: &Closure, mut fallbacks: impl Iterator<Item = &'a str>) -> bool {
        closure.length_ms() > LONG_WAIT_MS
            && fallbacks.any(|model| self.rate_limits.refused_until(model).is_none_or(|until| until < closure.until))
    }

    fn depart(&mut self, call: Call, now: Timestamp) {
        let departure = self.rate_limits.departure(&call.request.model, self.in_flight_at(&call.request.model), now);
        let reserved = self.estimates.of(&call, now);
        self.prefixes.sent(&call, now);
        let flight = InFlight { call, reserved, departure, paid: Usage::default(), has_reply_begun: false };
        self.in_flight.insert(flight.call.step, flight);
    }

    /// How many requests are in flight at this model's provider.
    fn in_flight_at(&self, model: &str) -> usize {
        self.in_flight.values().filter(|flight| provider_of(&flight.call.request.model) == provider_of(model)).count()
    }
}
