//! A flow that goes on after a failure: for good with `allowFailure`, or only for its `always` nodes.

use super::{Problem, ensure, layout, nodes, steps};
use crate::ledger::{Failing, FlowIx, Ledger, Node, NodeIx, NodeState};
use crate::{NodeId, Timestamp, Verdict};

/// Leaves the failed node, which is `tolerant` itself or is inside that loop.
pub(super) fn tolerate(ledger: &mut Ledger, tolerant: NodeIx, verdict: &Verdict) -> Result<(), Problem> {
    let flow = ledger[tolerant].flow;
    let failed = ledger[flow].current_node().filter(|node| ledger.with_loops(*node).any(|node| node == tolerant));
    let failed = failed.ok_or("it is not the turn of that node")?;
    let last = ledger[flow].remaining.iter().position(|node| *node == tolerant).ok_or("that node has been left")?;
    nodes::excuse_the_rest_of(ledger, failed)?;
    ledger[failed].failure = Some(verdict.clone());
    nodes::publish(ledger, failed);

    let left: Vec<NodeIx> = ledger[flow].remaining.drain(..=last).collect();
    for node in left.into_iter().rev() {
        if node == failed || ledger[node].has_begun {
            ledger[node].failure = Some(verdict.clone());
            ledger[node].state = NodeState::Complete;
        } else if ledger[node].spec.always {
            ledger[flow].remaining.push_front(node);
        } else {
            nodes::excuse_the_rest_of(ledger, node)?;
            ledger[node].state = NodeState::Skipped;
        }
    }
    Ok(())
}

/// Keeps only the `always` nodes that are still to come.
pub(super) fn set_aside(ledger: &mut Ledger, node: NodeIx, verdict: &Verdict) -> Result<(), Problem> {
    ensure(ledger[node].running == 0, "the node has steps that are running")?;
    let ix = ledger[node].flow;
    let flow = &mut ledger[ix];
    let as_it_stands = || {
        let (remaining, outputs) = (flow.remaining.clone(), flow.outputs.clone());
        Box::new(Failing { verdicts: Vec::new(), remaining, previous: flow.previous, outputs })
    };
    let mut failing = flow.failing.clone().unwrap_or_else(as_it_stands);
    failing.verdicts.push(verdict.clone());
    flow.failing = Some(failing);
    ledger[node].failure = Some(verdict.clone());
    nodes::publish(ledger, node);
    let is_to_come = |other: &NodeIx| *other != node && ledger[*other].spec.always && !ledger[*other].has_begun;
    ledger[ix].remaining = ledger[ix].remaining.iter().copied().filter(is_to_come).collect();
    Ok(())
}

/// Takes a failed flow back to its failure. What its `always` nodes said is then out of date, so each gets a new node.
pub(super) fn rewind(ledger: &mut Ledger, flow: FlowIx, at: Timestamp) {
    let Some(failing) = ledger[flow].failing.take() else { return };
    let Failing { mut remaining, previous, outputs, .. } = *failing;
    let unfinished: Vec<NodeIx> = remaining.front().into_iter().flat_map(|failed| ledger.with_loops(*failed)).collect();
    for node in &mut remaining {
        if unfinished.contains(node) {
            ledger[*node].failure = None;
        } else if ledger[*node].state != NodeState::Pending {
            for step in ledger.steps_under(*node) {
                steps::abandon(ledger, step, at);
                steps::excuse(ledger, step);
            }
            *node = add_successor(ledger, *node);
        }
    }
    let flow = &mut ledger[flow];
    flow.remaining = remaining;
    flow.previous = previous;
    flow.outputs = outputs;
}

/// A node with the same work, which follows this one in its plan.
fn add_successor(ledger: &mut Ledger, node: NodeIx) -> NodeIx {
    let Node { id, spec, flow, parent, .. } = ledger[node].clone();
    let (first_id, time) = match id.as_str().rsplit_once("-again-").map(|(id, time)| (id, time.parse::<u64>())) {
        Some((id, Ok(time))) => (id, time + 1),
        _ => (id.as_str(), 1),
    };
    let successor =
        layout::add_node(ledger, Node::new(NodeId::new(format!("{first_id}-again-{time}")), spec, flow, parent));
    let siblings = match parent {
        Some(parent) => ledger[parent].rounds.last_mut(),
        None => Some(&mut ledger[flow].nodes),
    };
    if let Some(siblings) = siblings {
        let after = siblings.iter().position(|sibling| *sibling == node).map_or(siblings.len(), |at| at + 1);
        siblings.insert(after, successor);
    }
    successor
}
