//! How a node moves from one state to the next, and which moves make no sense.

use super::{Problem, ensure, ensure_room, layout, steps};
use crate::Status;
use crate::journal::Item;
use crate::ledger::{Binding, Ledger, NodeIx, NodeState, Picked, Results, Start, StepIx, StepState};
use crate::workflow::{self, NodeKind};

/// A node opens with its first step.
pub(super) fn start_step(ledger: &mut Ledger, step: StepIx, start: Start) -> Result<(), Problem> {
    let node = ledger[step].node;
    ensure(matches!(ledger[step].state, StepState::Pending), "the step is not waiting to start")?;
    ensure(ledger[ledger[node].flow].current_node() == Some(node), "it is not the turn of the step's node")?;
    enter(ledger, node);
    steps::set_state(ledger, step, StepState::Running);
    ledger[step].start = Some(start);
    if let Some(call) = ledger.script.as_mut().and_then(|script| script.calls.get_mut(&step)) {
        call.is_unused = false;
    }
    Ok(())
}

fn enter(ledger: &mut Ledger, node: NodeIx) {
    let flow = ledger[node].flow;
    if !ledger[node].spec.kind.is_approval() {
        ledger[flow].last_ran = Some(node);
    }
    if ledger[node].state == NodeState::Pending {
        ledger[node].open();
        if ledger[flow].claims_children() {
            ledger.claimed += ledger[node].steps.len() as u64;
        }
    }
}

fn leave(ledger: &mut Ledger, node: NodeIx, state: NodeState) {
    ledger[node].state = state;
    let flow = ledger[node].flow;
    ledger[flow].remaining.pop_front();
}

/// A step in the node that was stopped ahead of its turn is skipped like the rest.
pub(super) fn skip(ledger: &mut Ledger, node: NodeIx) -> Result<(), Problem> {
    ensure(ledger[node].state == NodeState::Pending, "the node has already begun")?;
    for step in ledger.steps_under(node) {
        steps::set_state(ledger, step, StepState::Pending);
    }
    leave(ledger, node, NodeState::Skipped);
    Ok(())
}

pub(super) fn expand(ledger: &mut Ledger, node: NodeIx, items: &[Item]) -> Result<(), Problem> {
    let (NodeKind::FanOut(fan_out), NodeState::Pending) = (&ledger[node].spec.clone().kind, &ledger[node].state) else {
        return Err("the node is not a fan-out that waits for its items".into());
    };
    ensure_room(ledger, items.len() as u64)?;
    for (item, number) in items.iter().zip(1..) {
        layout::add_step(ledger, node, &format!("-item-{number}"), &fan_out.spec, Some(item.clone()));
    }
    if let Some(check) = &fan_out.check {
        layout::add_step(ledger, node, "-acceptance", check, None);
    }
    layout::add_judge(ledger, node);
    enter(ledger, node);
    Ok(())
}

pub(super) fn start_round(ledger: &mut Ledger, node: NodeIx, round: u64) -> Result<(), Problem> {
    let NodeKind::Repeat { body, .. } = &ledger[node].spec.clone().kind else {
        return Err("the node is no loop".into());
    };
    let done = if ledger[node].has_begun { ledger[node].rounds.len() as u64 } else { 0 };
    ensure(round == done + 1, "that round is not the next")?;
    if round > 1 {
        ensure_room(ledger, workflow::rows(body))?;
        layout::add_round(ledger, node, body);
    }
    ledger[node].open();
    let flow = ledger[node].flow;
    for next in ledger[node].rounds.last().cloned().unwrap_or_default().into_iter().rev() {
        ledger[flow].remaining.push_front(next);
    }
    Ok(())
}

pub(super) fn pick(ledger: &mut Ledger, node: NodeIx, step: StepIx, reason: Option<&str>) -> Result<(), Problem> {
    let is_open = ledger[node].spec.pick.is_some() && ledger[node].picked.is_none();
    let is_candidate = ledger[node].steps.contains(&step) && ledger.status(step) == Status::Complete;
    ensure(is_open && is_candidate, "that step cannot be picked")?;
    ledger[node].picked = Some(Picked { step, reason: reason.map(str::to_owned) });
    Ok(())
}

pub(super) fn complete(ledger: &mut Ledger, node: NodeIx) -> Result<(), Problem> {
    let is_decided = ledger[node].picked.is_some() || ledger[node].steps.is_empty();
    if ledger[node].spec.pick.is_some() && ledger[node].state == NodeState::Open && is_decided {
        excuse_the_rest_of(ledger, node)?;
    }
    let is_done = match ledger.script.as_ref().filter(|script| script.node == node) {
        Some(script) => script.output.is_some() && ledger.failed_calls().all(|step| ledger.is_call_excused(step)),
        None => ledger[node].are_steps_complete(),
    };
    ensure(is_done, "the node has steps that are not complete")?;
    publish(ledger, node);
    leave(ledger, node, NodeState::Complete);
    Ok(())
}

/// Lets later nodes see this one. One that only answered a follow-up keeps its place, and a loop leaves `{previous}` to
/// its last node.
pub(super) fn publish(ledger: &mut Ledger, node: NodeIx) {
    let spec = ledger[node].spec.clone();
    if ledger[node].state != NodeState::Revisited && !matches!(spec.kind, NodeKind::Repeat { .. }) {
        let mut named: Vec<_> = Results { ledger, node }.names().collect();
        if let NodeKind::FanOut(fan_out) = &spec.kind {
            named.extend(fan_out.collect.iter().map(|collect| (collect.name.clone(), Binding::Collection(node))));
        }
        let flow = ledger[node].flow;
        if !spec.kind.is_approval() {
            ledger[flow].previous = Some(node);
            ledger[flow].last_ran = Some(node);
        }
        ledger[flow].outputs.extend(named);
    }
}

/// The node does without its steps that are not complete.
pub(super) fn excuse_the_rest_of(ledger: &mut Ledger, node: NodeIx) -> Result<(), Problem> {
    ensure(ledger[node].running == 0, "the node has steps that are running")?;
    for step in ledger.steps_under(node) {
        steps::excuse(ledger, step);
    }
    ledger[node].waiting.clear();
    ledger[node].unsuccessful = 0;
    Ok(())
}
