//! What `run.resumed` means: finished work stays, and all else is pending again.
//!
//! Stored journals depend on every rule here. A choice that may change belongs in `run/resume.rs`, which records it.

use super::{failures, flows, script, steps};
use crate::journal::{OVERSPENT, WRAPPED_UP};
use crate::ledger::{FlowIx, Ledger, NodeState, StepIx, StepState};
use crate::{Status, StopReason, Timestamp, Verdict};

/// Version 0.1.0 wrote no `run.resuming`. In its journals, a resume resets the steps that ended for these reasons.
const IMPLIED_RESETS: [StopReason; 5] = [
    StopReason::MaxTurns,
    StopReason::MaxTokens,
    StopReason::MaxCost,
    StopReason::AcceptanceRejected,
    StopReason::NoChanges,
];

pub(super) fn reopen(ledger: &mut Ledger, follow_up: Option<StepIx>, at: Timestamp) {
    script::rewind(ledger);
    // An owner comes before its flows, so one pass is enough.
    for flow in (0..ledger.flows.len()).map(FlowIx) {
        if goes_on(ledger, flow) {
            reopen_flow(ledger, flow, at);
        } else if !ledger[flow].has_ended_for_good() {
            flows::end(ledger, flow, &Verdict::stopped(), at);
        }
    }
    let announced = ledger.announced_resets.take();
    for step in ledger.all_steps() {
        if matches!(ledger[step].state, StepState::Pending) || ledger.status(step) == Status::Complete {
            continue;
        }
        if ledger[ledger.flow_of(step)].end.is_some() || ledger.is_given_up(step) {
            steps::abandon(ledger, step, at);
            continue;
        }
        let reason = ledger[step].end().and_then(|end| end.verdict.stop_reason);
        let is_implied = reason.is_some_and(|reason| IMPLIED_RESETS.contains(&reason));
        if announced.as_ref().map_or(is_implied, |steps| steps.contains(&step)) {
            ledger[step].work.reset_limits();
        }
        ledger[step].work.resumed();
        steps::set_state(ledger, step, StepState::Pending);
    }
    if let Some(step) = follow_up.filter(|step| ledger.status(*step) == Status::Complete) {
        revisit(ledger, step);
    }
    take_back_warnings(ledger);
}

fn take_back_warnings(ledger: &mut Ledger) {
    let any_wrapped_up = ledger.all_steps().any(|step| ledger[step].work.wrap_up.is_some());
    let holds =
        |warning: &String| !warning.starts_with(OVERSPENT) && (any_wrapped_up || !warning.ends_with(WRAPPED_UP));
    ledger.warnings.retain(holds);
}

/// A nested run or a review goes on if its step still waits for the result. A watchdog looks afresh.
fn goes_on(ledger: &Ledger, flow: FlowIx) -> bool {
    let Some(owner) = ledger[flow].owner else { return true };
    let work = &ledger[owner.step].work;
    !ledger[flow].is_complete()
        && (work.unreported.contains(&flow) || work.reviews.contains(&flow))
        && ledger.status(owner.step) != Status::Complete
        && ledger[ledger.flow_of(owner.step)].end.is_none()
        && !ledger.is_given_up(owner.step)
}

fn reopen_flow(ledger: &mut Ledger, ix: FlowIx, at: Timestamp) {
    // A flow that was interrupted in its `always` nodes finishes those first, and ends as it would have.
    if ledger[ix].has_ended_for_good() {
        failures::rewind(ledger, ix, at);
    }
    ledger.open_flows.insert(ix);
    let flow = &mut ledger[ix];
    flow.halt = None;
    flow.end = None;
    flow.since = at;
    let Some(current) = flow.current_node() else { return };
    let node = &mut ledger[current];
    if matches!(node.state, NodeState::Failed(_)) {
        node.state = if node.has_begun { NodeState::Open } else { NodeState::Pending };
        node.rounds_before_resume = node.rounds.len();
    }
}

/// Opens a complete step again, for a follow-up.
fn revisit(ledger: &mut Ledger, step: StepIx) {
    let work = &mut ledger[step].work;
    work.earlier.push(work.text.clone());
    let (node, flow) = (ledger[step].node, ledger.flow_of(step));
    // What a fan-out's own acceptance said is about work that may now change.
    for step in [Some(step), ledger[node].check.filter(|check| !ledger[*check].is_excused)].into_iter().flatten() {
        if ledger.status(step) == Status::Complete {
            ledger[step].work.reset_limits();
        }
        steps::set_state(ledger, step, StepState::Pending);
    }
    if ledger[node].state == NodeState::Complete {
        ledger[node].state = NodeState::Revisited;
        ledger[flow].remaining.push_front(node);
    }
}
