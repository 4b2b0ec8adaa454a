//! What follows when a node cannot complete: its plan ends, unless `allowFailure` or `always` says otherwise.

use super::budget;
use crate::journal::Fact;
use crate::ledger::{FlowIx, NodeIx, NodeState, StepIx};
use crate::text::excerpt;
use crate::workflow::NodeKind;
use crate::{Ledger, Status, StopReason, Verdict};

/// The verdict of a plan that ends here: that of its worst step. Among equals, an earlier failure explains the most,
/// then `cause`, and then the first step.
pub(super) fn verdict_of(ledger: &Ledger, flow: FlowIx, cause: Verdict) -> Verdict {
    let steps = ledger[flow].remaining.iter().flat_map(|node| ledger.steps_under(*node));
    let earlier = ledger[flow].failing.iter().flat_map(|failing| failing.verdicts.clone());
    let causes = [cause].into_iter().chain(ledger[flow].halt.clone());
    let verdict = worst(causes.chain(verdicts_of(ledger, steps.collect())));
    // Until its `always` nodes have run, a resume has something to finish.
    if verdict.status == Status::Paused { verdict } else { worst(earlier.chain([verdict])) }
}

/// The facts by which the flow goes on after its current node has ended for this `cause`. With none, it ends.
pub(super) fn way_on(ledger: &Ledger, ix: NodeIx, cause: &Verdict) -> Option<Fact> {
    let (node, flow) = (&ledger[ix], &ledger[ledger[ix].flow]);
    let verdicts: Vec<_> = [cause.clone()].into_iter().chain(verdicts_of(ledger, ledger.steps_under(ix))).collect();
    // Not even a stop of that one step gets past an approval.
    let is_final = flow.halt.is_some() || node.state == NodeState::Revisited || node.spec.kind.is_approval();
    if is_final || !verdicts.iter().all(may_be_passed) {
        return None;
    }
    let verdict = worst(verdicts.into_iter());
    let is_tolerant = |other: &NodeIx| ledger[*other].spec.allow_failure && flow.remaining.contains(other);
    let tolerant =
        if tolerates_itself(ledger, ix) { Some(ix) } else { ledger.with_loops(ix).skip(1).find(is_tolerant) };
    if let Some(tolerant) = tolerant {
        return Some(Fact::NodeTolerated { node: ledger[tolerant].id.clone(), verdict });
    }
    let is_to_come = |other: &NodeIx| ledger[*other].spec.always && !ledger[*other].has_begun;
    let goes_on = verdict.status != Status::Stopped
        && flow.remaining.iter().skip(1).any(is_to_come)
        && budget::exhausted(ledger, node.flow).is_none();
    goes_on.then(|| Fact::NodeSetAside { node: node.id.clone(), verdict })
}

pub(super) fn tolerated_warning(verdict: &Verdict) -> String {
    format!("allowFailure let the run go on after {}", excerpt(verdict.error.as_deref().unwrap_or("a failure"), 400))
}

/// Whether a failure among a group's members should keep its other steps from starting.
pub(super) fn has_failed_member(ledger: &Ledger, node: NodeIx) -> bool {
    ledger[node].unsuccessful > 0 && failed_steps(ledger, node).any(|step| !ledger[step].spec.allow_failure)
}

/// Whether the group could go on with the members that it has.
pub(super) fn has_enough_members(ledger: &Ledger, ix: NodeIx) -> bool {
    let node = &ledger[ix];
    let has_one = || node.steps.iter().any(|step| ledger.status(*step) == Status::Complete);
    !has_failed_member(ledger, ix) || (node.spec.allow_failure && has_one())
}

fn tolerates_itself(ledger: &Ledger, ix: NodeIx) -> bool {
    let node = &ledger[ix];
    let has_own_failure = matches!(node.state, NodeState::Failed(_));
    match &node.spec.kind {
        NodeKind::Step(_) | NodeKind::Repeat { .. } => node.spec.allow_failure,
        NodeKind::Script(_) => false,
        NodeKind::Group { .. } | NodeKind::FanOut(_) if node.steps.is_empty() => node.spec.allow_failure,
        // A group that has picked nobody has no answer to go on with.
        NodeKind::Group { .. } | NodeKind::FanOut(_) => {
            node.spec.pick.is_none() && has_enough_members(ledger, ix) && (node.spec.allow_failure || !has_own_failure)
        }
    }
}

/// No plan goes on past a pause, a person's no, the run's own limits or a fault of muster's.
pub(super) fn may_be_passed(verdict: &Verdict) -> bool {
    use StopReason::{InternalError, MaxChildren, UsageBudget};
    let is_barred = matches!(verdict.stop_reason, Some(UsageBudget | MaxChildren | InternalError));
    verdict.status != Status::Paused && !is_barred
}

fn failed_steps(ledger: &Ledger, node: NodeIx) -> impl Iterator<Item = StepIx> {
    let steps = ledger[node].steps.iter().copied().chain(ledger[node].check);
    steps.filter(|step| ledger[*step].end().is_some_and(|end| !end.verdict.is_complete()))
}

/// While a node may yet go on without a failed member, a pause is what its plan ends with.
fn verdicts_of(ledger: &Ledger, steps: Vec<StepIx>) -> impl Iterator<Item = Verdict> {
    let is_paused = |step: &StepIx| {
        let halt = &ledger[ledger.flow_of(*step)].halt;
        ledger.status(*step) == Status::Paused || halt.as_ref().is_some_and(|halt| halt.status == Status::Paused)
    };
    let is_paused = steps.iter().any(is_paused);
    let counts = move |step: &StepIx| {
        let (spec, node) = (&ledger[*step].spec, &ledger[ledger[*step].node].spec);
        let may_be_left = spec.allow_failure || node.allow_failure || node.pick.is_some();
        let yields_to_pause = is_paused && may_be_left && ledger.status(*step) != Status::Paused;
        // Once a judge has started, the candidates that failed no longer matter.
        let judge = ledger[ledger[*step].node].judge.filter(|judge| ledger[*judge].start.is_some());
        // What a script's call has come to is for the script to judge, unless no script may go on from it.
        let is_for_script =
            ledger.call(*step).is_some() && ledger[*step].end().is_some_and(|end| may_be_passed(&end.verdict));
        let has_returned = ledger.script.as_ref().is_some_and(|script| script.output.is_some());
        let is_excused = ledger[*step].is_excused || has_returned && ledger.is_call_excused(*step);
        !(is_excused || yields_to_pause || is_for_script || judge.is_some_and(|judge| judge != *step))
    };
    steps.into_iter().filter(counts).filter_map(|step| ledger[step].end()).map(|end| blame(&end.verdict, &end.step))
}

fn worst(verdicts: impl Iterator<Item = Verdict>) -> Verdict {
    verdicts.min_by_key(|verdict| std::cmp::Reverse(verdict.status.severity())).unwrap_or(Verdict::COMPLETE)
}

pub(super) fn blame(verdict: &Verdict, culprit: &impl std::fmt::Display) -> Verdict {
    Verdict { error: verdict.error.as_ref().map(|error| format!("{culprit}: {error}")), ..verdict.clone() }
}
