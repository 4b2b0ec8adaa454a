//! A run's claims on the budgets that it shares, and its answers to the claims of its inner runs.

use super::budget::{self, Allowance, Scope};
use super::context::Context;
use super::shared::{Balance, Claim, OuterStep, SharedLimit, Unit};
use super::timers::Timer;
use super::{Effect, Run};
use crate::journal::Fact;
use crate::ledger::StepIx;
use crate::{Ledger, RunId, Status, StepId, Timestamp, Usage};

/// No keeper can call back, so a request that got no room asks again after this long.
const CLAIM_AGAIN_MS: u64 = 100;
const NOTABLE_WAIT_MS: u64 = 10_000;
const STARVED: &str = "it has had to wait, as other runs' requests had reserved what is left of a budget that they share; \
    a suspended run keeps its share until it goes on or is ended";

impl Run {
    pub(super) fn take_balance(&mut self, mut balance: Balance) {
        std::mem::take(&mut balance.warnings).into_iter().for_each(|warning| self.cx.warn(warning));
        let (shared, now) = (&mut self.cx.gate.shared, self.cx.now);
        let is_short = shared.answered(balance);
        shared.starved_since = (is_short && !shared.has_reserved()).then(|| shared.starved_since.unwrap_or(now));
        if shared.starved_since.is_some_and(|since| now.since(since) >= NOTABLE_WAIT_MS) {
            self.cx.warn(STARVED.into());
        }
        if is_short {
            self.cx.timers.set_by(Timer::Claim, now.plus(CLAIM_AGAIN_MS));
        }
        self.cx.request_scheduling();
    }

    /// Takes the claim of a run that this step's child has started. With no claim, that run has ended.
    #[doc(hidden)]
    pub fn answer_claim(
        &mut self,
        now: Timestamp,
        step: &StepId,
        run: &RunId,
        claim: Option<&Claim>,
    ) -> (Balance, Vec<Effect>) {
        self.advance_clock(now);
        self.cx.gate.inner_runs.remove(run);
        let claim = self.cx.ledger.step_named(step).zip(claim).filter(|_| !self.is_over());
        let balance = claim.map(|(step, claim)| take_claim(&mut self.cx, step, run, claim)).unwrap_or_default();
        self.cx.request_scheduling();
        (balance, self.conclude())
    }
}

fn take_claim(cx: &mut Context, step: StepIx, run: &RunId, claim: &Claim) -> Balance {
    if claim.spent != Usage::default() {
        cx.record(Fact::StepCharged { step: cx.ledger[step].id.clone(), run_id: run.clone(), usage: claim.spent });
    }
    cx.gate.inner_runs.insert(run.clone(), (step, claim.reserved));
    let ledger = &cx.ledger;
    let halt = ledger[ledger.flow_of(step)].halt.clone().filter(|_| ledger.status(step) == Status::Running);
    let mut balance = halt.map_or_else(|| Balance::granting(claim), Balance::refusing);
    for allowance in budget::allowances_under(ledger, step) {
        let limit = as_shared(ledger, &allowance);
        balance.granted = balance.granted.min(limit.admits(cx.gate.reserved(ledger, &allowance), &claim.wanted));
        balance.limits.push(limit);
    }
    let granted = claim.wanted[..balance.granted].iter().copied();
    cx.gate.inner_runs.insert(run.clone(), (step, granted.chain([claim.reserved]).sum()));
    balance
}

fn as_shared(ledger: &Ledger, &Allowance { unit, hard, left, scope }: &Allowance) -> SharedLimit {
    let field = match (scope, unit) {
        (Scope::Flow(_), _) => "the hard usageBudget".into(),
        (Scope::Step(step), Unit::Dollars) => format!("the maxCost of {}", ledger[step].id),
        (Scope::Step(step), Unit::Tokens) => format!("the maxTokens of {}", ledger[step].id),
    };
    let name = format!("{field} in the outer run {}", ledger.run_id);
    SharedLimit { name, fix: "only that run's user can raise it".into(), unit, hard, spent: hard - left, until: None }
}

/// What tells a `muster` that a step's processes start whose budgets it is under.
pub(super) fn variables(cx: &Context, step: StepIx) -> Vec<(String, String)> {
    let Some(outer) = cx.gate.shared.outer() else { return Vec::new() };
    let limited_in = budget::allowances_under(&cx.ledger, step).iter().map(|allowance| allowance.unit).max();
    let this = OuterStep { run_dir: cx.ledger.dir.clone(), step: cx.ledger[step].id.clone(), limited_in };
    vec![(OuterStep::VARIABLE.into(), serde_json::json!([outer, &[this]].concat()).to_string())]
}
