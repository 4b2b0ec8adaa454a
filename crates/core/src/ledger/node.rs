//! A node is one entry of a chain: a step, a group, a fan-out or a loop.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use super::index::{FlowIx, NodeIx, StepIx};
use super::step::StepState;
use crate::workflow::seed::NamedOutput;
use crate::{NodeId, Verdict, workflow};

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub id: NodeId,
    pub flow: FlowIx,
    /// The loop that it is in.
    pub parent: Option<NodeIx>,
    pub spec: Arc<workflow::Node>,
    pub state: NodeState,
    /// Whether it has ever been open.
    pub has_begun: bool,
    pub steps: Vec<StepIx>,
    /// A loop's nodes, round by round. The first is laid out before it starts.
    pub rounds: Vec<Vec<NodeIx>>,
    /// The rounds that a loop had when it was resumed after failing. They do not count towards `maxRounds`.
    pub rounds_before_resume: usize,
    /// What a resume has put in place of a fan-out's `maxItems`.
    pub max_items: Option<u64>,
    /// A fan-out's own acceptance.
    pub check: Option<StepIx>,
    pub judge: Option<StepIx>,
    pub picked: Option<Picked>,
    /// How it failed, if its flow has gone on all the same.
    pub failure: Option<Verdict>,
    // Kept beside `steps`, so that scheduling costs the same in a group of any size.
    pub waiting: BTreeSet<StepIx>,
    pub running: u64,
    pub unsuccessful: u64,
    /// A complete fan-out's results, once they have been asked for.
    pub(super) collection: OnceLock<NamedOutput>,
}

/// The candidate that goes on.
#[derive(Clone, Debug)]
pub(crate) struct Picked {
    pub step: StepIx,
    /// The judge's.
    pub reason: Option<String>,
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

impl Node {
    /// A node that has no steps yet.
    pub(super) fn new(id: NodeId, spec: Arc<workflow::Node>, flow: FlowIx, parent: Option<NodeIx>) -> Self {
        Self {
            id,
            flow,
            parent,
            spec,
            state: NodeState::Pending,
            has_begun: false,
            steps: Vec::new(),
            rounds: Vec::new(),
            rounds_before_resume: 0,
            max_items: None,
            check: None,
            judge: None,
            picked: None,
            failure: None,
            waiting: BTreeSet::new(),
            running: 0,
            unsuccessful: 0,
            collection: OnceLock::new(),
        }
    }

    pub(super) fn open(&mut self) {
        self.state = NodeState::Open;
        self.has_begun = true;
    }

    /// Whether `allowFailure` has let its flow go on.
    pub fn is_tolerated(&self) -> bool {
        self.failure.is_some() && self.state == NodeState::Complete
    }

    pub(super) fn are_steps_complete(&self) -> bool {
        self.has_begun && self.waiting.is_empty() && self.running == 0 && self.unsuccessful == 0
    }

    /// Brings what the node keeps about its steps up to date.
    pub(super) fn step_changed(&mut self, step: StepIx, before: &StepState, after: &StepState) {
        match before {
            StepState::Pending => drop(self.waiting.remove(&step)),
            StepState::Running => self.running -= 1,
            StepState::Ended(end, _) => self.unsuccessful -= u64::from(!end.verdict.is_complete()),
        }
        match after {
            StepState::Pending => drop(self.waiting.insert(step)),
            StepState::Running => self.running += 1,
            StepState::Ended(end, _) => self.unsuccessful += u64::from(!end.verdict.is_complete()),
        }
        self.collection.take();
    }
}
