//! What `run.resumed` changes: finished work stays, and all else is pending again.

use super::{FlowIx, Ledger, NodeState, StepIx, StepState};
use crate::journal::Purpose;
use crate::{Status, Timestamp, Usage, Verdict};

impl Ledger {
    pub(super) fn reopen(&mut self, follow_up: Option<StepIx>, at: Timestamp) {
        // An owner comes before its plans, so one pass is enough.
        for flow in self.all_flows() {
            if self.goes_on(flow) {
                self.reopen_flow(flow, at);
            } else if self[flow].end.is_none() {
                self.end_flow(flow, &Verdict::stopped(), at);
            }
        }
        for step in self.all_steps() {
            let unfinished = !matches!(self[step].state, StepState::Pending) && self.status(step) != Status::Complete;
            let abandoned = self[self.flow_of(step)].end.is_some();
            if unfinished && (!abandoned || self.status(step) == Status::Running) {
                self.requeue(step);
            }
        }
        follow_up.into_iter().for_each(|step| self.revisit(step));
    }

    /// A nested run goes on if its child still waits for it. A review is simply done again.
    fn goes_on(&self, flow: FlowIx) -> bool {
        let Some(owner) = self[flow].owner else { return true };
        let cut_short = self[flow].end.as_ref().is_none_or(|(end, _)| !end.is_complete());
        owner.purpose == Purpose::Delegation
            && cut_short
            && self[owner.step].work.unreported.contains(&flow)
            && self.status(owner.step) != Status::Complete
            && self[self.flow_of(owner.step)].end.is_none()
    }

    fn reopen_flow(&mut self, ix: FlowIx, at: Timestamp) {
        self.open_flows.insert(ix);
        let flow = &mut self[ix];
        (flow.halt, flow.end, flow.since) = (None, None, at);
        let Some(&front) = flow.agenda.front() else { return };
        let node = &mut self[front];
        if matches!(node.state, NodeState::Failed(_)) {
            let has_begun = !node.rounds.is_empty() || (node.waiting.is_empty() && !node.steps.is_empty());
            node.state = if has_begun { NodeState::Open } else { NodeState::Pending };
            node.rounds_forgiven = node.rounds.len();
        }
    }

    /// An interrupted step carries its spend over. One that reached a verdict gets its limits anew,
    /// or it would only reach the same one.
    fn requeue(&mut self, ix: StepIx) {
        let (status, node) = (self.status(ix), self[ix].node);
        match status {
            Status::Running => self[node].running -= 1,
            Status::Complete => {}
            _ => self[node].unsuccessful -= 1,
        }
        self[node].waiting.insert(ix);
        let step = &mut self[ix];
        step.state = StepState::Pending;
        step.fall_silent();
        if !matches!(status, Status::Running | Status::Paused | Status::Stopped) {
            let work = &mut step.work;
            (work.forgiven, work.wrap_up, work.rejections) = (Usage { turns: work.turns, ..work.usage }, None, 0);
        }
    }

    fn revisit(&mut self, step: StepIx) {
        if self.status(step) != Status::Complete {
            return;
        }
        let work = &mut self[step].work;
        work.earlier.push(work.text.clone());
        self.requeue(step);
        let (node, flow) = (self[step].node, self.flow_of(step));
        self[flow].last_ran = Some(node);
        if self[node].state == NodeState::Complete {
            self[node].state = NodeState::Revisited;
            self[flow].agenda.push_front(node);
        }
    }
}
