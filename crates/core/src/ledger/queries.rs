//! Questions about a run that no single flow, node or step can answer.

use std::iter::successors;
use std::path::PathBuf;

use super::{FlowIx, Ledger, NodeIx, NodeState, Step, StepIx, StepState};
use crate::journal::Purpose;
use crate::machine::Files;
use crate::plan::MAX_STEPS;
use crate::{NodeId, Status, StepId};

impl Ledger {
    pub(crate) fn step_named(&self, id: &StepId) -> Option<StepIx> {
        self.step_by_id.get(id).copied()
    }

    pub(crate) fn all_steps(&self) -> impl Iterator<Item = StepIx> + use<> {
        (0..self.steps.len()).map(StepIx)
    }

    pub(crate) fn has_room_for(&self, rows: u64) -> bool {
        (self.steps.len() as u64).saturating_add(rows) <= MAX_STEPS
    }

    /// The steps of a node, and of the nodes in its rounds.
    pub(crate) fn steps_under(&self, node: NodeIx) -> Vec<StepIx> {
        let inner = self[node].rounds.iter().flatten().flat_map(|inner| self.steps_under(*inner));
        self[node].steps.iter().copied().chain(self[node].check).chain(self[node].judge).chain(inner).collect()
    }

    pub(crate) fn flow_of(&self, step: StepIx) -> FlowIx {
        self[self[step].node].flow
    }

    /// A flow, and each flow that it is nested in.
    pub(crate) fn lineage(&self, flow: FlowIx) -> impl Iterator<Item = FlowIx> {
        successors(Some(flow), |flow| Some(self.flow_of(self[*flow].owner?.step)))
    }

    /// A step, and each step that it runs for, the innermost first.
    pub(crate) fn with_owners(&self, step: StepIx) -> impl Iterator<Item = StepIx> {
        successors(Some(step), |step| Some(self[self.flow_of(*step)].owner?.step))
    }

    /// Whether a step waits for a reviewer or a nested run. It works on under a watchdog.
    pub(crate) fn awaits_nested(&self, step: StepIx) -> bool {
        let mut open = self[step].flows.iter().map(|flow| &self[*flow]).filter(|flow| flow.end.is_none());
        open.any(|flow| flow.owner.is_some_and(|owner| owner.purpose != Purpose::Watchdog))
    }

    /// The step whose `machine` this one is on: the outermost that has one, of itself and those that it runs for.
    pub(crate) fn machine_owner(&self, step: StepIx) -> Option<StepIx> {
        self.with_owners(step).filter(|step| self[*step].spec.machine.is_some()).last()
    }

    /// Whether a step is on a machine that has only a copy of the files.
    pub(crate) fn works_in_copy(&self, step: StepIx) -> bool {
        let machine = self.machine_owner(step).and_then(|step| self[step].spec.machine.as_ref());
        machine.is_some_and(|machine| machine.files == Files::Copied)
    }

    pub(crate) fn next_nested_id(&self, step: StepIx, purpose: Purpose) -> NodeId {
        let kind = match purpose {
            Purpose::Delegation => "run",
            Purpose::Review => "review",
            Purpose::Watchdog => "watch",
        };
        NodeId::new(format!("{}-{kind}{}", self[step].id, self[step].flows.len() + 1))
    }

    pub(crate) fn status(&self, step: StepIx) -> Status {
        match &self[step].state {
            StepState::Pending if self[step].is_excused => Status::Skipped,
            StepState::Pending => self.unstarted_status(self[step].node),
            StepState::Running => Status::Running,
            StepState::Ended(end, _) => end.verdict.status,
        }
    }

    /// The status of something in `node` that has not started.
    pub(crate) fn unstarted_status(&self, node: NodeIx) -> Status {
        let is_too_late = self.lineage(self[node].flow).any(|flow| self[flow].has_ended_for_good());
        if is_too_late || self.is_bypassed(node) { Status::Skipped } else { Status::Pending }
    }

    /// Whether the `when` of this node, or of a loop around it, did not hold.
    pub(crate) fn is_bypassed(&self, node: NodeIx) -> bool {
        self.with_loops(node).any(|ix| self[ix].state == NodeState::Skipped)
    }

    /// Whether its flow has gone on without a step, so that a resume leaves it as it is.
    pub(crate) fn is_given_up(&self, step: StepIx) -> bool {
        let node = &self[self[step].node];
        let is_judged = node.judge.is_some_and(|judge| judge != step && self[judge].start.is_some());
        let has_lost = node.state == NodeState::Open && (node.picked.is_some() || is_judged);
        let flow = &self[node.flow];
        let is_set_aside =
            flow.failing.is_some() && !flow.has_ended_for_good() && !flow.remaining.contains(&self[step].node);
        let is_settled_call = self.call(step).is_some_and(|call| call.is_refused || call.told.is_some());
        self[step].is_excused || has_lost || is_set_aside || is_settled_call
    }

    /// A node, and each loop around it, the innermost first.
    pub(crate) fn with_loops(&self, node: NodeIx) -> impl Iterator<Item = NodeIx> {
        successors(Some(node), |ix| self[*ix].parent)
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
