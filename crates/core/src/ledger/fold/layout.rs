//! Adds flows, nodes and steps to a ledger, and gives them their IDs.

use std::sync::Arc;

use crate::journal::Item;
use crate::ledger::{Flow, FlowIx, Ledger, Node, NodeIx, Owner, Script, Step, StepIx};
use crate::workflow::{self, ChildSpec, NodeKind, Role, Workflow};
use crate::{NodeId, StepId, Timestamp};

pub(in crate::ledger) fn add_flow(
    ledger: &mut Ledger,
    id: NodeId,
    workflow: &Arc<Workflow>,
    owner: Option<Owner>,
    at: Timestamp,
) -> FlowIx {
    let flow = FlowIx(ledger.flows.len());
    ledger.flows.push(Flow::new(id, workflow.clone(), owner, at));
    ledger.open_flows.insert(flow);
    extend_flow(ledger, flow, &workflow.nodes);
    flow
}

pub(super) fn extend_flow(ledger: &mut Ledger, flow: FlowIx, specs: &[Arc<workflow::Node>]) {
    for spec in specs {
        let id = match spec.kind {
            NodeKind::Script(_) => Ledger::SCRIPT_ID.to_owned(),
            _ => format!("{}-{}", ledger[flow].id, ledger[flow].nodes.len() + 1),
        };
        let node = add_node(ledger, Node::new(NodeId::new(id), spec.clone(), flow, None));
        ledger[flow].nodes.push(node);
        ledger[flow].remaining.push_back(node);
    }
}

pub(super) fn add_round(ledger: &mut Ledger, node: NodeIx, body: &[Arc<workflow::Node>]) {
    let prefix = format!("{}-round-{}", ledger[node].id, ledger[node].rounds.len() + 1);
    let flow = ledger[node].flow;
    let round = body.iter().zip(1..).map(|(spec, number)| {
        add_node(ledger, Node::new(NodeId::new(format!("{prefix}-{number}")), spec.clone(), flow, Some(node)))
    });
    let round = round.collect();
    ledger[node].rounds.push(round);
}

/// Adds a node, with all of its steps that are known beforehand.
pub(super) fn add_node(ledger: &mut Ledger, node: Node) -> NodeIx {
    let (ix, spec) = (NodeIx(ledger.nodes.len()), node.spec.clone());
    ledger.node_by_id.insert(node.id.clone(), ix);
    ledger.nodes.push(node);
    match &spec.kind {
        NodeKind::Step(spec) => add_step(ledger, ix, "", spec, None),
        NodeKind::Group { members, .. } => {
            let specs = members.iter().flat_map(|member| (0..member.count).map(|_| &member.spec));
            for (spec, number) in specs.zip(1..) {
                add_step(ledger, ix, &format!("-agent-{number}"), spec, None);
            }
            add_judge(ledger, ix);
        }
        NodeKind::FanOut(_) => {}
        NodeKind::Repeat { body, .. } => add_round(ledger, ix, body),
        NodeKind::Script(script) => ledger.script = Some(Script::new(ix, script)),
    }
    ix
}

/// A judge comes after its candidates, and so starts last.
pub(super) fn add_judge(ledger: &mut Ledger, node: NodeIx) {
    if let Some(judge) = ledger[node].spec.judge().cloned() {
        add_step(ledger, node, "-judge", &judge, None);
    }
}

pub(super) fn add_step(ledger: &mut Ledger, node: NodeIx, suffix: &str, spec: &Arc<ChildSpec>, item: Option<Item>) {
    add_named_step(ledger, node, StepId::new(format!("{}{suffix}", ledger[node].id)), spec.clone(), item);
}

pub(super) fn add_named_step(
    ledger: &mut Ledger,
    node: NodeIx,
    id: StepId,
    spec: Arc<ChildSpec>,
    item: Option<Item>,
) -> StepIx {
    let ix = StepIx(ledger.steps.len());
    match spec.role {
        Role::Child => ledger[node].steps.push(ix),
        Role::GroupCheck => ledger[node].check = Some(ix),
        Role::Judge => ledger[node].judge = Some(ix),
    }
    ledger[node].waiting.insert(ix);
    ledger.step_by_id.insert(id.clone(), ix);
    ledger.steps.push(Step::new(id, node, spec, item));
    ix
}
