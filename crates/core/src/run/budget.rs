//! How a child stands against its limits on turns, tokens and dollars, by what the ledger says is spent.
//!
//! These limits act between turns, so that nothing is cut in half. The `gate` adds what is still in flight.

use super::shared::Unit;
use crate::backend::Ability;
use crate::journal::{OVERSPENT, Purpose};
use crate::ledger::{FlowIx, StepIx};
use crate::plan::{Amount, DEFAULT_GRACE_TURNS, Limits, Thresholds, UsageBudget};
use crate::text::dollars;
use crate::{Ledger, StopReason, Timestamp, Usage, Verdict};

#[derive(Debug, PartialEq)]
pub(super) enum Standing {
    Open,
    /// The request may go, with a note to wrap up.
    WrapUp(WrapUpCause),
    Shut(Verdict),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum WrapUpCause {
    OwnLimit {
        limit: StopReason,
        replies_left: u64,
    },
    SoftBudget,
    /// A hard limit has room for little more than a last reply from each child.
    HardBudget,
    Deadline,
}

impl WrapUpCause {
    pub fn own_limit(self) -> Option<StopReason> {
        match self {
            Self::OwnLimit { limit, .. } => Some(limit),
            Self::SoftBudget | Self::HardBudget | Self::Deadline => None,
        }
    }
}

pub(super) fn standing(ledger: &Ledger, step: StepIx, now: Timestamp) -> Standing {
    let flow = ledger.flow_of(step);
    if let Some(verdict) = exhausted(ledger, flow) {
        return Standing::Shut(verdict);
    }
    let (limits, work) = (&ledger[step].spec.limits, &ledger[step].work);
    if let Some((reason, reached)) = limit_reached(ledger, step, limits) {
        let told_at = work.wrap_up.filter(|told| told.limit.is_some()).map_or(work.turns, |told| told.after_turn);
        let grace = limits.grace_turns.unwrap_or(DEFAULT_GRACE_TURNS);
        return match grace.saturating_sub(work.turns.saturating_sub(told_at)) {
            0 if grace == 0 => Standing::Shut(Verdict::partial(reason, reached)),
            0 => Standing::Shut(Verdict::partial(
                reason,
                format!("{reached}, and it did not finish in its {grace} graceTurns"),
            )),
            replies_left => Standing::WrapUp(WrapUpCause::OwnLimit { limit: reason, replies_left }),
        };
    }
    let soft = |flow: &FlowIx| over(&ledger[*flow].budget, ledger[*flow].usage, |levels| levels.soft).is_some();
    let checkpoint = |flow: &FlowIx| {
        let workflow = &ledger[*flow].workflow;
        let times = workflow.timeout_ms.zip(workflow.checkpoint_before_deadline_ms);
        times.is_some_and(|(timeout, before)| now.since(ledger[*flow].since) >= timeout.saturating_sub(before))
    };
    if ledger.lineage(flow).any(|flow| soft(&flow)) {
        Standing::WrapUp(WrapUpCause::SoftBudget)
    } else if ledger.lineage(flow).any(|flow| checkpoint(&flow)) {
        Standing::WrapUp(WrapUpCause::Deadline)
    } else {
        Standing::Open
    }
}

/// Why nothing more may be spent in a plan: a hard budget over it, or the limit of a child that it works for.
pub(super) fn exhausted(ledger: &Ledger, flow: FlowIx) -> Option<Verdict> {
    ledger.lineage(flow).find_map(|flow| {
        let of_run = past_hard(&ledger[flow].budget, ledger[flow].usage).map(|spent| (StopReason::UsageBudget, spent));
        let of_parent = || {
            let parent = ledger[flow].owner.filter(|owner| owner.purpose == Purpose::Delegation)?.step;
            let (reason, reached) =
                limit_reached(ledger, parent, &Limits { max_turns: None, ..ledger[parent].spec.limits.clone() })?;
            Some((reason, format!("for its parent {}, {reached}", ledger[parent].id)))
        };
        of_run.or_else(of_parent).map(|(reason, error)| Verdict::partial(reason, error))
    })
}

/// Whose requests count against a hard limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scope {
    /// The steps of this plan, and all that work for them.
    Flow(FlowIx),
    /// This step, and all that work for it.
    Step(StepIx),
}

impl Scope {
    pub fn covers(self, ledger: &Ledger, step: StepIx) -> bool {
        match self {
            Self::Flow(flow) => ledger.lineage(ledger.flow_of(step)).any(|outer| outer == flow),
            Self::Step(owner) => ledger.with_owners(step).any(|outer| outer == owner),
        }
    }
}

/// What is left of a hard limit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Allowance {
    pub unit: Unit,
    pub hard: f64,
    pub left: f64,
    pub scope: Scope,
}

/// Every limit that [`exhausted`] looks at.
pub(super) fn allowances(ledger: &Ledger, flow: FlowIx) -> Vec<Allowance> {
    let mut allowances = Vec::new();
    for ix in ledger.lineage(flow) {
        let flow = &ledger[ix];
        for (unit, levels) in [(Unit::Dollars, flow.budget.cost_usd), (Unit::Tokens, flow.budget.tokens)] {
            let (spent, scope) = (unit.of(&flow.usage), Scope::Flow(ix));
            allowances.extend(levels.hard.map(|Amount(hard)| Allowance { unit, hard, left: hard - spent, scope }));
        }
        if let Some(parent) = flow.owner.filter(|owner| owner.purpose == Purpose::Delegation) {
            allowances.extend(allowances_of_parent(ledger, parent.step));
        }
    }
    allowances
}

/// Every limit over a run that this step's child starts from its shell.
pub(super) fn allowances_under(ledger: &Ledger, step: StepIx) -> Vec<Allowance> {
    allowances_of_parent(ledger, step).chain(allowances(ledger, ledger.flow_of(step))).collect()
}

/// A child's own limits are hard ones for those that work for it.
fn allowances_of_parent(ledger: &Ledger, step: StepIx) -> impl Iterator<Item = Allowance> {
    let (limits, work) = (&ledger[step].spec.limits, &ledger[step].work);
    let (cost, tokens) = (limits.max_cost.map(|limit| limit.0), limits.max_tokens.map(|it| it.get() as f64));
    [(Unit::Dollars, cost), (Unit::Tokens, tokens)].into_iter().filter_map(move |(unit, hard)| {
        let spent = unit.of(&work.usage) - unit.of(&work.usage_at_reset);
        hard.map(|hard| Allowance { unit, hard, left: hard - spent, scope: Scope::Step(step) })
    })
}

/// A warning for a plan whose last request has taken it past its hard budget.
pub(super) fn overspent(ledger: &Ledger, flow: FlowIx) -> Option<String> {
    let (budget, usage) = (&ledger[flow].budget, ledger[flow].usage);
    let is_past = |levels: Thresholds, unit: Unit| levels.hard.is_some_and(|limit| unit.of(&usage) > limit.0);
    let spent = past_hard(budget, usage)
        .filter(|_| is_past(budget.cost_usd, Unit::Dollars) || is_past(budget.tokens, Unit::Tokens))?;
    let what =
        if flow == FlowIx::ROOT { OVERSPENT.into() } else { format!("{} ended over its budget", ledger[flow].id) };
    Some(format!("{what}: {spent}"))
}

pub(super) fn past_hard(budget: &UsageBudget, usage: Usage) -> Option<String> {
    over(budget, usage, |levels| levels.hard).map(|spent| format!("the run's hard usageBudget is {spent}"))
}

fn over(budget: &UsageBudget, usage: Usage, level: fn(Thresholds) -> Option<Amount>) -> Option<String> {
    let cost = level(budget.cost_usd).filter(|limit| usage.cost >= limit.0);
    let tokens = level(budget.tokens).filter(|limit| usage.tokens() as f64 >= limit.0);
    cost.map(|limit| format!("{} (costUsd), and {} is spent", dollars(limit.0), dollars(usage.cost)))
        .or_else(|| tokens.map(|limit| format!("{} tokens, and {} are spent", limit.0, usage.tokens())))
}

fn limit_reached(ledger: &Ledger, step: StepIx, limits: &Limits) -> Option<(StopReason, String)> {
    let work = &ledger[step].work;
    let turns = work.turns.saturating_sub(work.usage_at_reset.turns);
    let tokens = work.usage.tokens().saturating_sub(work.usage_at_reset.tokens());
    // A difference of two floats can fall a hair short of a limit that it has met.
    let cost = work.usage.cost - work.usage_at_reset.cost + 1e-12;
    let by_turns = limits.max_turns.filter(|limit| turns >= limit.get());
    let by_tokens = limits.max_tokens.filter(|limit| tokens >= limit.get());
    let by_cost = limits.max_cost.filter(|limit| cost >= limit.0);
    let told = work.wrap_up.and_then(|told| told.limit);
    let reached = [
        by_turns.map(|limit| (StopReason::MaxTurns, format!("maxTurns is {limit}, and it has used {turns}"))),
        by_tokens.map(|limit| (StopReason::MaxTokens, format!("maxTokens is {limit}, and it has used {tokens}"))),
        by_cost.map(|limit| {
            (StopReason::MaxCost, format!("maxCost is {}, and it has used {}", dollars(limit.0), dollars(cost)))
        }),
    ];
    // The limit that it met first stays the reason.
    reached.into_iter().flatten().min_by_key(|(reason, _)| Some(*reason) != told)
}

/// Whether [`standing`] could ever be other than open for this step.
pub(super) fn is_limited(ledger: &Ledger, step: StepIx) -> bool {
    // A step's turns are its own, while its tokens and dollars include those of all that works for it.
    let limits_spend = |step: StepIx| {
        let limits = &ledger[step].spec.limits;
        limits.max_tokens.is_some() || limits.max_cost.is_some()
    };
    ledger[step].spec.limits.max_turns.is_some()
        || limits_spend(step)
        || ledger.lineage(ledger.flow_of(step)).map(|flow| &ledger[flow]).any(|flow| {
            flow.budget != UsageBudget::default()
                || flow.workflow.checkpoint_before_deadline_ms.is_some()
                || flow.owner.is_some_and(|owner| limits_spend(owner.step))
        })
}

/// Admission sees one plan. A budget can also reach a step from the run that it joins, from a resume, or from those
/// that the run shares, which are limited in `shared`.
pub(super) fn check_enforceable(ledger: &Ledger, step: StepIx, shared: Option<Unit>) -> Result<(), Verdict> {
    let (own, outside) = ("the budget over this step", "the dailyBudget, or an outer run's budget");
    let needs = [
        (Ability::Usage, is_limited(ledger, step), own),
        (Ability::Cost, counts_dollars(ledger, step), own),
        (Ability::Usage, shared.is_some(), outside),
        (Ability::Cost, shared == Some(Unit::Dollars), outside),
    ];
    let mut needed = needs.into_iter().filter(|(_, is_needed, _)| *is_needed);
    let checked = needed.try_for_each(|(ability, _, budget)| ledger[step].spec.require(ability, budget));
    checked.map_err(|refusal| Verdict::failed(StopReason::SpawnError, refusal.to_string()))
}

/// Whether any limit on this step is in dollars.
pub(super) fn counts_dollars(ledger: &Ledger, step: StepIx) -> bool {
    let of_step = |step: StepIx| ledger[step].spec.limits.max_cost.is_some();
    let in_run = |flow: FlowIx| {
        ledger[flow].budget.cost_usd != Thresholds::default()
            || ledger[flow].owner.is_some_and(|owner| of_step(owner.step))
    };
    of_step(step) || ledger.lineage(ledger.flow_of(step)).any(in_run)
}
