//! How steps, nodes and plans move from one state to the next, and which moves make no sense.

use super::outputs::Binding;
use super::tree::Start;
use super::{FlowIx, Ledger, NodeIx, NodeState, StepIx, StepState};
use crate::control::SteerState;
use crate::journal::{Item, Purpose, StepEnd};
use crate::plan::MAX_STEPS;
use crate::workflow::{self, NodeKind};
use crate::{Status, Timestamp, Verdict};

pub(super) fn ensure(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn is_an_end(verdict: &Verdict) -> Result<(), String> {
    let ends = [Status::Complete, Status::Partial, Status::Failed, Status::Paused, Status::Stopped];
    ensure(ends.contains(&verdict.status), "nothing ends with that status")
}

impl Ledger {
    pub(crate) fn has_room_for(&self, rows: u64) -> bool {
        self.step_count().saturating_add(rows) <= MAX_STEPS
    }

    pub(super) fn ensure_room(&self, rows: u64) -> Result<(), String> {
        ensure(self.has_room_for(rows), "it has more steps than a run can")
    }

    /// Reviewers are bounded by the steps that they review, and are not held to `maxChildren`.
    pub(crate) fn claims_children(&self, flow: FlowIx) -> bool {
        self[flow].owner.is_none_or(|owner| owner.purpose == Purpose::Delegation)
    }

    pub(super) fn close_flow(&mut self, flow: FlowIx, verdict: &Verdict, at: Timestamp) -> Result<(), String> {
        is_an_end(verdict)?;
        ensure(!verdict.is_complete() || self[flow].agenda.is_empty(), "the plan has nodes left")?;
        self.end_flow(flow, verdict, at);
        Ok(())
    }

    pub(super) fn end_flow(&mut self, flow: FlowIx, verdict: &Verdict, at: Timestamp) {
        self.open_flows.remove(&flow);
        self[flow].end = Some((verdict.clone(), at));
    }

    /// A stop overrides a pause, and also ends what a lost supervisor left running.
    pub(super) fn end_run(&mut self, verdict: &Verdict, at: Timestamp) -> Result<(), String> {
        self.close_flow(FlowIx::ROOT, verdict, at)?;
        if matches!(verdict.status, Status::Stopped | Status::Complete) {
            for step in self.all_steps() {
                self.abandon(step, at);
                let queued = self[step].inbox.steers.iter_mut().filter(|steer| steer.state == SteerState::Queued);
                queued.for_each(|steer| steer.state = SteerState::Failed);
            }
        }
        Ok(())
    }

    /// A step that is running or paused, and will not go on, is stopped.
    pub(super) fn abandon(&mut self, step: StepIx, at: Timestamp) {
        if matches!(self.status(step), Status::Running | Status::Paused) {
            let end = self[step].cut_off(Verdict::stopped());
            self.set_state(step, StepState::Ended(Box::new(end), at));
        }
    }

    /// The only way that a step's state changes, so its node's counts cannot drift.
    pub(super) fn set_state(&mut self, ix: StepIx, state: StepState) {
        let is_running = |state: &StepState| u64::from(matches!(state, StepState::Running));
        let is_unsuccessful =
            |state: &StepState| u64::from(matches!(state, StepState::Ended(end, _) if !end.verdict.is_complete()));
        let (running, unsuccessful) = (is_running(&state), is_unsuccessful(&state));
        let waits = matches!(state, StepState::Pending);
        let step = &mut self[ix];
        let (before, node) = (std::mem::replace(&mut step.state, state), step.node);
        // A child that has only just started, or is not running, asks nothing and needs no attention.
        step.inbox.questions.clear();
        step.inbox.activity = None;
        let node = &mut self[node];
        node.running = node.running + running - is_running(&before);
        node.unsuccessful = node.unsuccessful + unsuccessful - is_unsuccessful(&before);
        if waits {
            node.waiting.insert(ix);
        } else {
            node.waiting.remove(&ix);
        }
    }

    pub(super) fn start_step(&mut self, step: StepIx, start: Start) -> Result<(), String> {
        let node = self[step].node;
        ensure(matches!(self[step].state, StepState::Pending), "the step is not waiting to start")?;
        ensure(self.is_current(node), "it is not the turn of the step's node")?;
        self.enter(node);
        self.set_state(step, StepState::Running);
        self[step].start = Some(start);
        Ok(())
    }

    /// A step that is stopped before its turn ends without having started. One that is paused can still be stopped.
    pub(super) fn end_step(&mut self, ix: StepIx, end: &StepEnd, at: Timestamp) -> Result<(), String> {
        is_an_end(&end.verdict)?;
        match (self.status(ix), end.verdict.status) {
            (Status::Running, _) | (Status::Pending, Status::Paused) => {}
            (Status::Pending | Status::Paused, Status::Stopped) => {}
            (before, after) => return Err(format!("step `{}` is {before}, and cannot become {after}", end.step)),
        }
        let step = &mut self[ix];
        step.work.text = end.output.clone();
        step.workplace.worktree = end.worktree.as_deref().cloned().or(step.workplace.worktree.take());
        if end.verdict.is_complete() {
            // The `output` file now holds this answer, which a follow-up's may replace.
            step.workplace.output_baseline = None;
            step.work.is_under_way = false;
        }
        self.set_state(ix, StepState::Ended(Box::new(end.clone()), at));
        Ok(())
    }

    /// Only the node at the front of a running plan's agenda can change.
    pub(super) fn is_current(&self, node: NodeIx) -> bool {
        let flow = &self[self[node].flow];
        flow.end.is_none() && flow.agenda.front() == Some(&node)
    }

    fn enter(&mut self, node: NodeIx) {
        let flow = self[node].flow;
        self[flow].last_ran = Some(node);
        if self[node].state == NodeState::Pending {
            (self[node].state, self[node].has_begun) = (NodeState::Open, true);
            self.claimed += if self.claims_children(flow) { self[node].steps.len() as u64 } else { 0 };
        }
    }

    fn leave(&mut self, node: NodeIx, state: NodeState) {
        self[node].state = state;
        let flow = self[node].flow;
        self[flow].agenda.pop_front();
    }

    /// A step in it that was stopped ahead of its turn is skipped like the rest.
    pub(super) fn skip(&mut self, node: NodeIx) -> Result<(), String> {
        ensure(self[node].state == NodeState::Pending, "the node has already begun")?;
        self.steps_under(node).into_iter().for_each(|step| self.set_state(step, StepState::Pending));
        self.leave(node, NodeState::Skipped);
        Ok(())
    }

    pub(super) fn expand(&mut self, node: NodeIx, items: &[Item]) -> Result<(), String> {
        let (NodeKind::FanOut(fan_out), NodeState::Pending) = (&self[node].spec.clone().kind, &self[node].state) else {
            return Err("the node is not a fan-out that waits for its items".into());
        };
        self.ensure_room(items.len() as u64)?;
        for (item, number) in items.iter().zip(1..) {
            self.add_step(node, &format!("-item-{number}"), &fan_out.spec, Some(item.clone()));
        }
        fan_out.check.iter().for_each(|check| self.add_step(node, "-acceptance", check, None));
        self.enter(node);
        Ok(())
    }

    pub(super) fn start_round(&mut self, node: NodeIx, round: u64) -> Result<(), String> {
        let NodeKind::Repeat { body, .. } = &self[node].spec.clone().kind else {
            return Err("the node is no loop".into());
        };
        let done = if self[node].has_begun { self[node].rounds.len() as u64 } else { 0 };
        ensure(round == done + 1, "that round is not the next")?;
        if round > 1 {
            self.ensure_room(workflow::rows(body))?;
            self.add_round(node, body);
        }
        (self[node].state, self[node].has_begun) = (NodeState::Open, true);
        let (flow, nodes) = (self[node].flow, self[node].rounds.last().cloned().unwrap_or_default());
        nodes.into_iter().rev().for_each(|next| self[flow].agenda.push_front(next));
        Ok(())
    }

    pub(super) fn complete(&mut self, ix: NodeIx) -> Result<(), String> {
        let node = &self[ix];
        let is_done = node.has_begun && node.waiting.is_empty() && node.running == 0 && node.unsuccessful == 0;
        ensure(is_done, "the node has steps that are not complete")?;
        let (flow, spec, is_new) = (node.flow, node.spec.clone(), node.state != NodeState::Revisited);
        let mut named: Vec<_> = self.names_of(ix).collect();
        if let NodeKind::FanOut(fan_out) = &spec.kind {
            named.extend(fan_out.collect.iter().map(|collect| (collect.name.clone(), Binding::Items(ix))));
        }
        if is_new && !matches!(spec.kind, NodeKind::Repeat { .. }) {
            let flow = &mut self[flow];
            (flow.previous, flow.last_ran) = (Some(ix), Some(ix));
            flow.outputs.extend(named);
        }
        self.leave(ix, NodeState::Complete);
        Ok(())
    }
}
