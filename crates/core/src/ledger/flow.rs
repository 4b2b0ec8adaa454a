//! A flow is one workflow in progress: the run's own, or one that runs on behalf of a step.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::index::{NodeIx, StepIx};
use crate::journal::Purpose;
use crate::plan::UsageBudget;
use crate::workflow::Workflow;
use crate::{NodeId, Status, Timestamp, Usage, Verdict};

#[derive(Clone, Debug)]
pub(crate) struct Flow {
    /// What its nodes' IDs begin with.
    pub id: NodeId,
    pub owner: Option<Owner>,
    /// When it started, or was last resumed.
    pub since: Timestamp,
    pub budget: UsageBudget,
    pub usage: Usage,
    /// Set once it starts no more children. Those that it cuts off get this verdict.
    pub halt: Option<Verdict>,
    pub end: Option<(Verdict, Timestamp)>,
    pub workflow: Arc<Workflow>,
    pub nodes: Vec<NodeIx>,
    /// The nodes still to do. A loop stays in it, behind the nodes of its current round.
    pub remaining: VecDeque<NodeIx>,
    /// The node that `{previous}` reads.
    pub previous: Option<NodeIx>,
    /// The last node that ran, even if it failed.
    pub last_ran: Option<NodeIx>,
    pub outputs: BTreeMap<String, Binding>,
    /// Set once it has failed, and goes on only for its `always` nodes.
    pub failing: Option<Box<Failing>>,
}

/// A flow's failure, and how the flow stood then. A resume goes back to that.
#[derive(Clone, Debug)]
pub(crate) struct Failing {
    /// The verdicts of the nodes that have failed, in order.
    pub verdicts: Vec<Verdict>,
    pub remaining: VecDeque<NodeIx>,
    pub previous: Option<NodeIx>,
    pub outputs: BTreeMap<String, Binding>,
}

/// The step that a nested flow runs for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Owner {
    pub step: StepIx,
    pub purpose: Purpose,
}

/// Where a named output's value is.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Binding {
    Seed,
    Step(StepIx),
    Collection(NodeIx),
}

impl Flow {
    /// A flow that has no nodes yet.
    pub(super) fn new(id: NodeId, workflow: Arc<Workflow>, owner: Option<Owner>, since: Timestamp) -> Self {
        Self {
            id,
            owner,
            since,
            budget: workflow.usage_budget,
            usage: Usage::default(),
            halt: None,
            end: None,
            nodes: Vec::new(),
            remaining: VecDeque::new(),
            previous: None,
            last_ran: None,
            failing: None,
            outputs: workflow.seed.outputs.keys().map(|name| (name.clone(), Binding::Seed)).collect(),
            workflow,
        }
    }

    /// How it has ended.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.end.as_ref().map(|(verdict, _)| verdict)
    }

    pub fn is_complete(&self) -> bool {
        self.verdict().is_some_and(Verdict::is_complete)
    }

    /// Whether it has ended in any way but a pause.
    pub fn has_ended_for_good(&self) -> bool {
        self.verdict().is_some_and(|verdict| verdict.status != Status::Paused)
    }

    /// The nodes that a resume would have to do.
    pub fn to_resume(&self) -> &VecDeque<NodeIx> {
        self.failing
            .as_ref()
            .filter(|_| self.has_ended_for_good())
            .map_or(&self.remaining, |failing| &failing.remaining)
    }

    /// Only the node at the front of a running flow's `remaining` can change.
    pub fn current_node(&self) -> Option<NodeIx> {
        self.remaining.front().copied().filter(|_| self.end.is_none())
    }

    /// Reviewers are bounded by the steps that they review, and are not held to `maxChildren`.
    pub fn claims_children(&self) -> bool {
        self.owner.is_none_or(|owner| owner.purpose == Purpose::Delegation)
    }
}
