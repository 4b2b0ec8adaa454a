//! The nodes and steps of a run. They are only ever added, so an index stays valid.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Index, IndexMut};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use super::Ledger;
use super::outputs::Binding;
use crate::journal::{Item, StepEnd};
use crate::plan::Host;
use crate::view::ModelAttempt;
use crate::workflow::{self, ChildSpec, NodeKind, Workflow};
use crate::{NodeId, Status, StepId, Timestamp, Usage, Verdict};

macro_rules! index {
    ($name:ident, $target:ty, $field:ident) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(usize);

        impl Index<$name> for Ledger {
            type Output = $target;

            fn index(&self, ix: $name) -> &$target {
                &self.$field[ix.0]
            }
        }

        impl IndexMut<$name> for Ledger {
            fn index_mut(&mut self, ix: $name) -> &mut $target {
                &mut self.$field[ix.0]
            }
        }
    };
}

index!(FlowIx, Flow, flows);
index!(NodeIx, Node, nodes);
index!(StepIx, Step, steps);

impl FlowIx {
    /// The run's own plan.
    pub const ROOT: Self = Self(0);
}

/// One plan being worked through.
#[derive(Clone, Debug)]
pub(crate) struct Flow {
    pub workflow: Arc<Workflow>,
    pub nodes: Vec<NodeIx>,
    /// The nodes still to do. A loop stays in it, behind the nodes of its current round.
    pub agenda: VecDeque<NodeIx>,
    /// The node that `{previous}` reads.
    pub previous: Option<NodeIx>,
    /// The last node that ran, even if it failed.
    pub last_ran: Option<NodeIx>,
    pub outputs: BTreeMap<String, Binding>,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub id: NodeId,
    pub flow: FlowIx,
    pub parent: Option<NodeIx>,
    pub spec: Arc<workflow::Node>,
    pub state: NodeState,
    pub steps: Vec<StepIx>,
    /// A loop's nodes, round by round. The first is laid out before it starts.
    pub rounds: Vec<Vec<NodeIx>>,
    // Kept beside `steps`, so that scheduling costs the same in a group of any size.
    pub waiting: BTreeSet<StepIx>,
    pub running: u64,
    pub unsuccessful: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum NodeState {
    Pending,
    Open,
    Complete,
    Skipped,
    Failed(Verdict),
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub id: StepId,
    pub node: NodeIx,
    pub spec: Arc<ChildSpec>,
    pub item: Option<Item>,
    pub state: StepState,
    pub start: Option<Start>,
    pub usage: Usage,
    pub attempts: Vec<ModelAttempt>,
    /// The model of its last reply.
    pub answered_by: Option<String>,
    /// Its last text.
    pub text: Arc<str>,
    pub structured: Option<Arc<Value>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Start {
    pub at: Timestamp,
    pub label: String,
    pub host: Host,
    pub launch_digest: String,
}

#[derive(Clone, Debug)]
pub(crate) enum StepState {
    Pending,
    Running,
    Ended(Box<StepEnd>, Timestamp),
}

impl Step {
    pub fn end(&self) -> Option<&StepEnd> {
        match &self.state {
            StepState::Ended(end, _) => Some(end),
            StepState::Pending | StepState::Running => None,
        }
    }
}

impl Ledger {
    pub(super) fn add_flow(&mut self, workflow: Arc<Workflow>) -> FlowIx {
        let ix = FlowIx(self.flows.len());
        let nodes = self.add_nodes(&workflow.nodes, "step", ix, None);
        let outputs = workflow.seed.outputs.keys().map(|name| (name.clone(), Binding::Seed)).collect();
        let agenda = nodes.iter().copied().collect();
        self.flows.push(Flow { workflow, nodes, agenda, previous: None, last_ran: None, outputs });
        ix
    }

    fn add_nodes(
        &mut self,
        specs: &[Arc<workflow::Node>],
        prefix: &str,
        flow: FlowIx,
        parent: Option<NodeIx>,
    ) -> Vec<NodeIx> {
        let add = |(spec, number): (&Arc<workflow::Node>, usize)| {
            let (ix, id) = (NodeIx(self.nodes.len()), NodeId::new(format!("{prefix}-{number}")));
            self.node_by_id.insert(id.clone(), ix);
            self.nodes.push(Node {
                id,
                flow,
                parent,
                spec: spec.clone(),
                state: NodeState::Pending,
                steps: Vec::new(),
                rounds: Vec::new(),
                waiting: BTreeSet::new(),
                running: 0,
                unsuccessful: 0,
            });
            self.lay_out(ix);
            ix
        };
        specs.iter().zip(1..).map(add).collect()
    }

    fn lay_out(&mut self, node: NodeIx) {
        match &self[node].spec.clone().kind {
            NodeKind::Step(spec) => self.add_step(node, "", spec, None),
            NodeKind::Group { members, .. } => {
                let specs = members.iter().flat_map(|member| (0..member.count).map(|_| &member.spec));
                specs.zip(1..).for_each(|(spec, number)| self.add_step(node, &format!("-agent-{number}"), spec, None));
            }
            NodeKind::FanOut(_) => {}
            NodeKind::Repeat { body, .. } => self.add_round(node, body),
        }
    }

    pub(super) fn add_round(&mut self, node: NodeIx, body: &[Arc<workflow::Node>]) {
        let prefix = format!("{}-round-{}", self[node].id, self[node].rounds.len() + 1);
        let round = self.add_nodes(body, &prefix, self[node].flow, Some(node));
        self[node].rounds.push(round);
    }

    pub(super) fn add_step(&mut self, node: NodeIx, suffix: &str, spec: &Arc<ChildSpec>, item: Option<Item>) {
        let (ix, id) = (StepIx(self.steps.len()), StepId::new(format!("{}{suffix}", self[node].id)));
        self.step_by_id.insert(id.clone(), ix);
        self.steps.push(Step {
            id,
            node,
            spec: spec.clone(),
            item,
            state: StepState::Pending,
            start: None,
            usage: Usage::default(),
            attempts: Vec::new(),
            answered_by: None,
            text: "".into(),
            structured: None,
        });
        self[node].steps.push(ix);
        self[node].waiting.insert(ix);
    }

    /// The status of something in `node` that has not started.
    pub(crate) fn unstarted_status(&self, node: NodeIx) -> Status {
        let mut lineage = std::iter::successors(Some(node), |ix| self[*ix].parent);
        if self.is_over() || lineage.any(|ix| self[ix].state == NodeState::Skipped) {
            Status::Skipped
        } else {
            Status::Pending
        }
    }

    pub(crate) fn status(&self, step: StepIx) -> Status {
        match &self[step].state {
            StepState::Pending => self.unstarted_status(self[step].node),
            StepState::Running => Status::Running,
            StepState::Ended(end, _) => end.verdict.status,
        }
    }

    /// The file that a step's `output` names.
    pub(crate) fn output_file(&self, step: StepIx) -> Option<PathBuf> {
        let Step { id, spec, .. } = &self[step];
        let output = spec.output.as_ref()?;
        let mut path = self.dir.shared().join(&output.path);
        if output.contested {
            let extension = path.extension().map(|extension| format!(".{}", extension.to_string_lossy()));
            path.set_extension(format!("{id}{}", extension.unwrap_or_default()));
        }
        Some(path)
    }
}
