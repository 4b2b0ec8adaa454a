//! What `run.resumed` changes: finished work stays, and all else is pending again.

use super::{FlowIx, Ledger, NodeState, StepIx, StepState};
use crate::{Status, StopReason, Timestamp, Verdict};

impl Ledger {
    pub(super) fn reopen(&mut self, follow_up: Option<StepIx>, at: Timestamp) {
        // An owner comes before its plans, so one pass is enough.
        for flow in self.all_flows() {
            if self.goes_on(flow) {
                self.reopen_flow(flow, at);
            } else if self[flow].end.as_ref().is_none_or(|(end, _)| end.status == Status::Paused) {
                self.end_flow(flow, &Verdict::stopped(), at);
            }
        }
        for step in self.all_steps().filter(|step| self.is_unfinished(*step)).collect::<Vec<_>>() {
            if self[self.flow_of(step)].end.is_none() {
                self.requeue(step);
            } else {
                self.abandon(step, at);
            }
        }
        follow_up.into_iter().for_each(|step| self.revisit(step));
    }

    fn is_unfinished(&self, step: StepIx) -> bool {
        !matches!(self[step].state, StepState::Pending) && self.status(step) != Status::Complete
    }

    /// A nested run or a review goes on if its step still waits for the result. A watchdog looks afresh.
    fn goes_on(&self, flow: FlowIx) -> bool {
        let Some(owner) = self[flow].owner else { return true };
        let cut_short = self[flow].end.as_ref().is_none_or(|(end, _)| !end.is_complete());
        let work = &self[owner.step].work;
        cut_short
            && (work.unreported.contains(&flow) || work.reviews.contains(&flow))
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
            node.state = if node.has_begun { NodeState::Open } else { NodeState::Pending };
            node.rounds_forgiven = node.rounds.len();
        }
    }

    /// A step carries its spend over, unless it would only reach the same verdict again.
    fn requeue(&mut self, ix: StepIx) {
        use StopReason::{AcceptanceRejected, MaxCost, MaxTokens, MaxTurns, NoChanges};
        let begins_anew = self[ix].end().is_some_and(|end| {
            end.verdict.is_complete()
                || matches!(
                    end.verdict.stop_reason,
                    Some(MaxTurns | MaxTokens | MaxCost | AcceptanceRejected | NoChanges)
                )
        });
        if begins_anew {
            self[ix].work.forgive();
        }
        self.set_state(ix, StepState::Pending);
    }

    fn revisit(&mut self, step: StepIx) {
        if self.status(step) != Status::Complete {
            return;
        }
        let work = &mut self[step].work;
        work.earlier.push(work.text.clone());
        self.requeue(step);
        let (node, flow) = (self[step].node, self.flow_of(step));
        // What a fan-out's acceptance said is about work that may now change.
        self[node].check.into_iter().for_each(|check| self.requeue(check));
        if self[node].state == NodeState::Complete {
            self[node].state = NodeState::Revisited;
            self[flow].agenda.push_front(node);
        }
    }
}
