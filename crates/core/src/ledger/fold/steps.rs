//! How a step moves from one state to the next, and what it is charged.

use super::{Problem, ensure_is_an_end};
use crate::journal::OutputBaseline;
use crate::journal::{StepEnd, Workplace};
use crate::ledger::{Ledger, StepIx, StepState};
use crate::{Status, Timestamp, Usage, Verdict};

/// The only way that a step's state changes, so its node's counts cannot drift.
pub(super) fn set_state(ledger: &mut Ledger, ix: StepIx, state: StepState) {
    let step = &mut ledger.steps[ix.0];
    // Its node no longer counts a step that it has gone on without.
    if !step.is_excused {
        ledger.nodes[step.node.0].step_changed(ix, &step.state, &state);
    }
    step.state = state;
    // A child that has only just started, or is not running, asks nothing and needs no attention.
    step.inbox.questions.clear();
    step.inbox.activity = None;
}

pub(super) fn prepared(ledger: &mut Ledger, ix: StepIx, workplace: &Workplace) {
    ledger[ix].workplace = workplace.clone();
    if let Some(name) = workplace.worktree.as_ref().and_then(|_| ledger.shared_worktree(ix)) {
        ledger.shared_worktrees.entry(name).or_insert(ix);
    }
}

/// A step that is stopped before its turn ends without having started. One that is paused can still be stopped.
pub(super) fn end(ledger: &mut Ledger, ix: StepIx, end: &StepEnd, at: Timestamp) -> Result<(), Problem> {
    ensure_is_an_end(&end.verdict)?;
    match (ledger.status(ix), end.verdict.status) {
        (Status::Running, _) | (Status::Pending, Status::Paused) => {}
        (Status::Pending | Status::Paused, Status::Stopped) => {}
        (before, after) => return Err(format!("step `{}` is {before}, and cannot become {after}", end.step)),
    }
    if let Some(name) = end.worktree.as_ref().and_then(|_| ledger.shared_worktree(ix)) {
        ledger.shared_worktrees.insert(name, ix);
    }
    let step = &mut ledger[ix];
    step.work.text = end.output.clone();
    step.workplace.worktree = end.worktree.as_deref().cloned().or(step.workplace.worktree.take());
    if end.verdict.is_complete() {
        // The `output` file now holds this answer, which a follow-up's may replace, unless it was left alone in doubt.
        let is_in_doubt = |baseline: &OutputBaseline| matches!(baseline, OutputBaseline::Unattributed { .. });
        step.workplace.output_baseline.take_if(|baseline| end.saved_path.is_some() || !is_in_doubt(baseline));
        step.work.is_under_way = false;
    }
    set_state(ledger, ix, StepState::Ended(Box::new(end.clone()), at));
    Ok(())
}

/// A step that is running or paused, and will not go on, is stopped.
pub(super) fn abandon(ledger: &mut Ledger, step: StepIx, at: Timestamp) {
    if matches!(ledger.status(step), Status::Running | Status::Paused) {
        let end = ledger[step].cut_off(Verdict::stopped());
        set_state(ledger, step, StepState::Ended(Box::new(end), at));
    }
}

/// A step that is not complete stays as it is for good.
pub(super) fn excuse(ledger: &mut Ledger, step: StepIx) {
    ledger[step].is_excused |= ledger.status(step) != Status::Complete;
}

/// A payment counts for its step, and for every step and flow that the step works for.
pub(super) fn charge(ledger: &mut Ledger, step: StepIx, usage: Usage) {
    ledger[step].work.paid(usage);
    charge_above(ledger, step, usage);
}

/// As [`charge`], for replies that are not the child's own.
pub(super) fn charge_for_another(ledger: &mut Ledger, step: StepIx, usage: Usage) {
    ledger[step].work.usage += usage;
    charge_above(ledger, step, usage);
}

fn charge_above(ledger: &mut Ledger, step: StepIx, usage: Usage) {
    for flow in ledger.lineage(ledger.flow_of(step)).collect::<Vec<_>>() {
        ledger[flow].usage += usage;
        if let Some(owner) = ledger[flow].owner {
            ledger[owner.step].work.usage += usage;
        }
    }
}
