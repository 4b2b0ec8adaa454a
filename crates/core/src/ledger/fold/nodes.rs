//! How a node moves from one state to the next, and which moves make no sense.

use super::{Problem, ensure, ensure_room, layout, steps};
use crate::journal::Item;
use crate::ledger::{Binding, Ledger, NodeIx, NodeState, Results, Start, StepIx, StepState};
use crate::workflow::{self, NodeKind};

/// A node opens with its first step.
pub(super) fn start_step(ledger: &mut Ledger, step: StepIx, start: Start) -> Result<(), Problem> {
    let node = ledger[step].node;
    ensure(matches!(ledger[step].state, StepState::Pending), "the step is not waiting to start")?;
    ensure(ledger[ledger[node].flow].current_node() == Some(node), "it is not the turn of the step's node")?;
    enter(ledger, node);
    steps::set_state(ledger, step, StepState::Running);
    ledger[step].start = Some(start);
    Ok(())
}

fn enter(ledger: &mut Ledger, node: NodeIx) {
    let flow = ledger[node].flow;
    ledger[flow].last_ran = Some(node);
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

/// A node that only answered a follow-up keeps its place, and a loop leaves `{previous}` to its last node.
pub(super) fn complete(ledger: &mut Ledger, node: NodeIx) -> Result<(), Problem> {
    ensure(ledger[node].are_steps_complete(), "the node has steps that are not complete")?;
    let spec = ledger[node].spec.clone();
    if ledger[node].state != NodeState::Revisited && !matches!(spec.kind, NodeKind::Repeat { .. }) {
        let mut named: Vec<_> = Results { ledger, node }.names().collect();
        if let NodeKind::FanOut(fan_out) = &spec.kind {
            named.extend(fan_out.collect.iter().map(|collect| (collect.name.clone(), Binding::Collection(node))));
        }
        let flow = ledger[node].flow;
        ledger[flow].previous = Some(node);
        ledger[flow].last_ran = Some(node);
        ledger[flow].outputs.extend(named);
    }
    leave(ledger, node, NodeState::Complete);
    Ok(())
}
