//! The nodes and steps of a run. They are only ever added, so an index stays valid.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Index, IndexMut};
use std::path::PathBuf;
use std::sync::Arc;

use super::Ledger;
use super::outputs::Binding;
use super::work::Work;
use crate::control::{Activity, Question, Steer};
use crate::journal::{Item, Purpose, StepEnd, Workplace};
use crate::plan::{Host, UsageBudget};
use crate::workflow::{self, ChildSpec, NodeKind, Role, Workflow};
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
    /// What its nodes' IDs begin with.
    pub id: NodeId,
    pub owner: Option<Owner>,
    /// When it started, or was last resumed.
    pub since: Timestamp,
    pub budget: UsageBudget,
    pub usage: Usage,
    pub halt: Option<Verdict>,
    pub end: Option<(Verdict, Timestamp)>,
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

/// The step that a nested plan runs for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Owner {
    pub step: StepIx,
    pub purpose: Purpose,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub id: NodeId,
    pub flow: FlowIx,
    pub parent: Option<NodeIx>,
    pub spec: Arc<workflow::Node>,
    pub state: NodeState,
    /// Whether it has ever been open.
    pub has_begun: bool,
    pub steps: Vec<StepIx>,
    /// A loop's nodes, round by round. The first is laid out before it starts.
    pub rounds: Vec<Vec<NodeIx>>,
    /// Rounds from before the run was resumed, which do not count towards `maxRounds`.
    pub rounds_forgiven: usize,
    /// A fan-out's own acceptance.
    pub check: Option<StepIx>,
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
    /// Complete, but one of its steps answers a follow-up.
    Revisited,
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
    pub workplace: Workplace,
    pub work: Work,
    pub inbox: Inbox,
    /// The plans that have run for it.
    pub flows: Vec<FlowIx>,
}

/// What passes between a step and whoever supervises it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inbox {
    pub steers: Vec<Steer>,
    pub questions: Vec<Question>,
    pub activity: Option<Activity>,
    pub progress: Option<String>,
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

    /// Its end, when it has no child that could store anything more.
    pub fn cut_off(&self, verdict: Verdict) -> StepEnd {
        let (step, output) = (self.id.clone(), self.work.text.clone());
        StepEnd { step, verdict, output, saved_path: None, output_save_error: None, worktree: None }
    }
}

impl Ledger {
    pub(super) fn add_flow(
        &mut self,
        id: NodeId,
        workflow: Arc<Workflow>,
        owner: Option<Owner>,
        at: Timestamp,
    ) -> FlowIx {
        let ix = FlowIx(self.flows.len());
        self.flows.push(Flow {
            id,
            owner,
            since: at,
            budget: workflow.usage_budget,
            usage: Usage::default(),
            halt: None,
            end: None,
            nodes: Vec::new(),
            agenda: VecDeque::new(),
            previous: None,
            last_ran: None,
            outputs: workflow.seed.outputs.keys().map(|name| (name.clone(), Binding::Seed)).collect(),
            workflow: workflow.clone(),
        });
        self.open_flows.insert(ix);
        self.extend_flow(ix, &workflow.nodes);
        ix
    }

    pub(super) fn extend_flow(&mut self, flow: FlowIx, specs: &[Arc<workflow::Node>]) {
        let (prefix, before) = (self[flow].id.clone(), self[flow].nodes.len());
        let nodes = self.add_nodes(specs.iter().zip(before + 1..), prefix.as_str(), flow, None);
        self[flow].agenda.extend(&nodes);
        self[flow].nodes.extend(nodes);
    }

    fn add_nodes<'a>(
        &mut self,
        numbered: impl Iterator<Item = (&'a Arc<workflow::Node>, usize)>,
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
                has_begun: false,
                steps: Vec::new(),
                rounds: Vec::new(),
                rounds_forgiven: 0,
                check: None,
                waiting: BTreeSet::new(),
                running: 0,
                unsuccessful: 0,
            });
            self.lay_out(ix);
            ix
        };
        numbered.map(add).collect()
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
        let round = self.add_nodes(body.iter().zip(1..), &prefix, self[node].flow, Some(node));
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
            workplace: Workplace::default(),
            work: Work::default(),
            inbox: Inbox::default(),
            flows: Vec::new(),
        });
        match spec.role {
            Role::Child => self[node].steps.push(ix),
            Role::GroupCheck => self[node].check = Some(ix),
        }
        self[node].waiting.insert(ix);
    }

    pub(crate) fn all_steps(&self) -> impl Iterator<Item = StepIx> + use<> {
        (0..self.steps.len()).map(StepIx)
    }

    /// The steps of a node, and of the nodes in its rounds.
    pub(crate) fn steps_under(&self, node: NodeIx) -> Vec<StepIx> {
        let inner = self[node].rounds.iter().flatten().flat_map(|inner| self.steps_under(*inner));
        self[node].steps.iter().copied().chain(self[node].check).chain(inner).collect()
    }

    pub(crate) fn next_nested_id(&self, step: StepIx, purpose: Purpose) -> NodeId {
        let kind = match purpose {
            Purpose::Delegation => "run",
            Purpose::Review => "review",
            Purpose::Watchdog => "watch",
        };
        NodeId::new(format!("{}-{kind}{}", self[step].id, self[step].flows.len() + 1))
    }

    pub(super) fn all_flows(&self) -> impl Iterator<Item = FlowIx> + use<> {
        (0..self.flows.len()).map(FlowIx)
    }

    pub(crate) fn flow_of(&self, step: StepIx) -> FlowIx {
        self[self[step].node].flow
    }

    /// A plan, and each plan that it is nested in.
    pub(crate) fn lineage(&self, flow: FlowIx) -> impl Iterator<Item = FlowIx> {
        std::iter::successors(Some(flow), |flow| Some(self.flow_of(self[*flow].owner?.step)))
    }

    /// The folder that a step's child works in.
    pub(crate) fn cwd(&self, step: StepIx) -> &std::path::Path {
        self[step].workplace.worktree.as_ref().map_or(&self[step].spec.cwd, |worktree| &worktree.cwd)
    }

    /// The status of something in `node` that has not started.
    pub(crate) fn unstarted_status(&self, node: NodeIx) -> Status {
        let given_up = |flow: FlowIx| self[flow].end.as_ref().is_some_and(|(end, _)| end.status != Status::Paused);
        if self.lineage(self[node].flow).any(given_up) || self.is_bypassed(node) {
            Status::Skipped
        } else {
            Status::Pending
        }
    }

    /// Whether the `when` of this node, or of a loop around it, did not hold.
    pub(crate) fn is_bypassed(&self, node: NodeIx) -> bool {
        std::iter::successors(Some(node), |ix| self[*ix].parent).any(|ix| self[ix].state == NodeState::Skipped)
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
