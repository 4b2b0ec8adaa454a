//! The workflow graph: a run's steps, in the structure of its plan.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AcceptanceLedger, StepRow, step_rows};
use crate::ledger::{FlowIx, NodeIx, NodeState, StepIx};
use crate::workflow::{Mode, NodeKind};
use crate::{Ledger, NodeId, RunId, Status};

/// A run's steps, in the structure of its plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Graph {
    /// The run.
    pub run_id: RunId,
    /// The shape of its plan.
    pub mode: Mode,
    /// The phases, in order of first use.
    pub phases: Vec<GraphPhase>,
    /// The plan's nodes.
    pub nodes: Vec<GraphNode>,
    /// The node whose turn it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current_node_id: Option<NodeId>,
}

/// The nodes that share a `phase`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GraphPhase {
    /// The phase.
    pub title: String,
    /// Its nodes, at any depth.
    pub node_ids: Vec<NodeId>,
}

/// What a node of the graph is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum GraphNodeKind {
    /// One child, as a node of the plan.
    Step,
    /// Children side by side.
    ParallelGroup,
    /// A fan-out.
    DynamicParallelGroup,
    /// One child of a group or a fan-out.
    Agent,
    /// A loop. Its children are the nodes of every round so far.
    Repeat,
    /// A script. Its children are its calls so far.
    Script,
}

/// A node of the graph. One that is a child has the ID of its row in `steps`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GraphNode {
    /// It never changes.
    pub id: NodeId,
    /// What it is.
    pub kind: GraphNodeKind,
    /// Its name in views.
    pub label: String,
    /// Its phase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// Where it stands.
    pub status: Status,
    /// In a fan-out: its item's key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item_key: Option<String>,
    /// In a loop: its round, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub round: Option<u64>,
    /// The name of its output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_name: Option<String>,
    /// What went wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// A fan-out's own acceptance.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acceptance: Option<AcceptanceLedger>,
    /// The nodes inside it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<GraphNode>,
}

impl Graph {
    pub(super) fn of(ledger: &Ledger, rows: &[StepRow]) -> Self {
        let builder = Builder { ledger, rows: rows.iter().map(|row| (row.id.as_str(), row)).collect() };
        let root = &ledger[FlowIx::ROOT];
        let nodes: Vec<GraphNode> = root.nodes.iter().filter_map(|node| builder.node(*node)).collect();
        let mut phases = Vec::new();
        gather_phases(&nodes, &mut phases, &mut HashMap::new());
        let current_node_id = root.current_node().map(|node| ledger[node].id.clone());
        Self { run_id: ledger.run_id.clone(), mode: ledger.workflow.mode, phases, nodes, current_node_id }
    }
}

fn gather_phases<'a>(nodes: &'a [GraphNode], phases: &mut Vec<GraphPhase>, positions: &mut HashMap<&'a str, usize>) {
    for node in nodes {
        if let Some(title) = &node.phase {
            let position = *positions.entry(title).or_insert_with(|| {
                phases.push(GraphPhase { title: title.clone(), node_ids: Vec::new() });
                phases.len() - 1
            });
            phases[position].node_ids.push(node.id.clone());
        }
        gather_phases(&node.children, phases, positions);
    }
}

struct Builder<'a> {
    ledger: &'a Ledger,
    rows: HashMap<&'a str, &'a StepRow>,
}

impl Builder<'_> {
    fn node(&self, ix: NodeIx) -> Option<GraphNode> {
        let node = &self.ledger[ix];
        let (kind, label, output_name) = match &node.spec.kind {
            NodeKind::Step(_) => return self.step(*node.steps.first()?, GraphNodeKind::Step),
            NodeKind::Group { .. } => (GraphNodeKind::ParallelGroup, "parallel".to_owned(), None),
            NodeKind::FanOut(fan_out) => {
                let name = fan_out.collect.as_ref().map(|collect| collect.name.clone());
                (GraphNodeKind::DynamicParallelGroup, format!("expand:{}", fan_out.spec.agent), name)
            }
            NodeKind::Repeat { .. } => (GraphNodeKind::Repeat, "repeat".to_owned(), None),
            NodeKind::Script(_) => (GraphNodeKind::Script, "script".to_owned(), None),
        };
        let members = node
            .steps
            .iter()
            .chain(&node.check)
            .chain(&node.judge)
            .filter_map(|step| self.step(*step, GraphNodeKind::Agent));
        let rounds = node.rounds.iter().zip(1..).flat_map(|(nodes, round)| {
            nodes.iter().filter_map(move |node| Some(GraphNode { round: Some(round), ..self.node(*node)? }))
        });
        let children: Vec<GraphNode> = members.chain(rounds).collect();
        let (status, error) = match &node.state {
            _ if let Some(failure) = &node.failure => (failure.status, failure.error.clone()),
            NodeState::Pending | NodeState::Skipped => (self.ledger.unstarted_status(ix), None),
            NodeState::Open | NodeState::Revisited => (self.open_status(&children), None),
            NodeState::Complete => (Status::Complete, None),
            NodeState::Failed(verdict) => (verdict.status, verdict.error.clone()),
        };
        let (label, phase) = (node.spec.caption.label.clone().unwrap_or(label), step_rows::phase_of(self.ledger, ix));
        let id = node.id.clone();
        let acceptance = node.check.and_then(|check| step_rows::acceptance(&self.ledger[check].work));
        Some(GraphNode {
            id,
            kind,
            acceptance,
            label,
            phase,
            status,
            item_key: None,
            round: None,
            output_name: output_name.or_else(|| node.spec.pick.as_ref()?.name.clone()),
            error,
            children,
        })
    }

    /// A node that is still open when the run ends is where it ended.
    fn open_status(&self, children: &[GraphNode]) -> Status {
        let running = children.iter().any(|child| child.status == Status::Running);
        match self.ledger[FlowIx::ROOT].verdict() {
            Some(verdict) => verdict.status,
            None if running => Status::Running,
            None => Status::Pending,
        }
    }

    fn step(&self, ix: StepIx, kind: GraphNodeKind) -> Option<GraphNode> {
        let step = &self.ledger[ix];
        let row = self.rows.get(step.id.as_str())?;
        Some(GraphNode {
            id: NodeId::new(step.id.as_str()),
            kind,
            label: row.label.clone(),
            phase: row.phase.clone(),
            status: row.status,
            item_key: row.item_key.clone(),
            round: None,
            output_name: step.spec.name.clone(),
            error: row.error.clone(),
            acceptance: None,
            children: Vec::new(),
        })
    }
}
