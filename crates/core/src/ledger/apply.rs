//! What each fact changes.

use super::outputs::Binding;
use super::tree::Start;
use super::{Damage, FlowIx, Ledger, NodeIx, NodeState, Owner, Step, StepIx, StepState, WrapUp};
use crate::control::SteerState;
use crate::journal::{Entry, Fact, Purpose, StepEnd};
use crate::plan::Host;
use crate::view::ModelAttempt;
use crate::workflow::NodeKind;
use crate::{NodeId, StepId, Timestamp, Usage, Verdict};

impl Ledger {
    /// Takes the next entry of the journal.
    pub fn apply(&mut self, entry: &Entry) -> Result<(), Damage> {
        let damage = |problem| Damage { seq: entry.seq, problem };
        if entry.seq != self.seq + 1 {
            return Err(damage(format!("it follows entry {}", self.seq)));
        }
        self.change(&entry.fact, entry.at).map_err(damage)?;
        self.seq = entry.seq;
        Ok(())
    }

    fn change(&mut self, fact: &Fact, at: Timestamp) -> Result<(), String> {
        match fact {
            Fact::RunStarted { .. } => return Err("the run has already started".into()),
            Fact::Warning { message } => self.warnings.push(message.clone()),
            Fact::RunStopping { verdict } => self[FlowIx::ROOT].halt = Some(verdict.clone()),
            Fact::RunCompleted { verdict, .. } => self.end_flow(FlowIx::ROOT, verdict, at),
            Fact::RunResumed { pid, usage_budget, follow_up } => {
                let follow_up = follow_up.as_ref().map(|step| self.known(step)).transpose()?;
                (self.pid, self[FlowIx::ROOT].budget) = (*pid, *usage_budget);
                self.reopen(follow_up, at);
            }
            Fact::RunAppended { workflow } => {
                self.warnings.extend(workflow.warnings.iter().cloned());
                self.extend_flow(FlowIx::ROOT, &workflow.nodes);
            }

            Fact::NestedStarted { nested, step, purpose, workflow } => {
                let step = self.running(step)?;
                let flow = self.add_flow(nested.clone(), workflow.clone(), Some(Owner { step, purpose: *purpose }), at);
                self[step].flows.push(flow);
                self[step].work.unreported.extend((*purpose == Purpose::Delegation).then_some(flow));
            }
            Fact::NestedStopping { nested, verdict } => {
                let flow = self.open_flow(nested)?;
                self[flow].halt = Some(verdict.clone());
            }
            Fact::NestedCompleted { nested, verdict } => self.end_flow(self.open_flow(nested)?, verdict, at),

            Fact::NodeSkipped { node } => {
                let node = self.current(node)?;
                self.leave(node, NodeState::Skipped);
            }
            Fact::NodeExpanded { node, items } => {
                let node = self.current(node)?;
                let (NodeKind::FanOut(fan_out), NodeState::Pending) =
                    (&self[node].spec.clone().kind, &self[node].state)
                else {
                    return Err("the node is not a fan-out that waits for its items".into());
                };
                for (item, number) in items.iter().zip(1..) {
                    self.add_step(node, &format!("-item-{number}"), &fan_out.spec, Some(item.clone()));
                }
                fan_out.check.iter().for_each(|check| self.add_step(node, "-acceptance", check, None));
                self.enter(node);
            }
            Fact::RoundStarted { node, round } => self.start_round(self.current(node)?, *round)?,
            Fact::NodeCompleted { node } => self.complete(self.current(node)?),
            Fact::NodeFailed { node, verdict } => {
                let node = self.current(node)?;
                self[node].state = NodeState::Failed(verdict.clone());
            }

            Fact::StepStarted { step, label, host, launch_digest, .. } => {
                let start = Start { at, label: label.clone(), host: *host, launch_digest: launch_digest.clone() };
                self.start_step(step, start)?;
            }
            Fact::StepCompleted(end) | Fact::StepFailed(end) => self.end_step(end, at)?,
            Fact::StepSpent { step, usage, model, text, answer } => {
                let step = self.running(step)?;
                self.charge(step, *usage);
                let work = &mut self[step].work;
                work.answered_by = model.clone().or(work.answered_by.take());
                work.text = text.as_ref().unwrap_or(&work.text).clone();
                work.answered = if usage.turns > 0 { *answer } else { work.answered || *answer };
            }
            Fact::SteerQueued { step, steer } => self.step(step)?.inbox.steers.push(steer.clone()),
            Fact::SteerDelivered { step, id } => self.step(step)?.settle_steer(id, SteerState::Delivered),
            Fact::SteerFailed { step, id } => self.step(step)?.settle_steer(id, SteerState::Failed),
            Fact::QuestionAsked { step, question } => self.step(step)?.inbox.questions.push(question.clone()),
            Fact::QuestionClosed { step, id, .. } => {
                self.step(step)?.inbox.questions.retain(|question| question.id != *id)
            }
            Fact::StepNotice { step, activity_state, .. } => self.step(step)?.inbox.activity = *activity_state,
            Fact::StepProgress { step, text } => self.step(step)?.inbox.progress = Some(text.clone()),
            Fact::StepPrepared { step, workplace } => self.step(step)?.workplace = workplace.clone(),
            Fact::StepMoved { step, .. } => {
                self.step(step)?.start.iter_mut().for_each(|start| start.host = Host::Process)
            }
            Fact::AttemptStarted { step, model } => {
                let attempt =
                    ModelAttempt { model: model.clone(), success: true, error: None, usage: Usage::default() };
                self.step(step)?.work.attempts.push(attempt);
            }
            Fact::AttemptFailed { step, error } => {
                let attempt = self.step(step)?.work.attempts.last_mut().ok_or("no attempt has started")?;
                (attempt.success, attempt.error) = (false, Some(error.clone()));
            }
            Fact::StepWrappingUp { step, limit } => {
                let work = &mut self.step(step)?.work;
                work.wrap_up = Some(WrapUp { limit: *limit, after_turn: work.turns });
            }
            Fact::StepSubmitted { step, value } => {
                let work = &mut self.step(step)?.work;
                (work.structured, work.answered) = (Some(value.clone()), true);
            }
            Fact::StepReported { step, report } => self.step(step)?.work.report = Some(report.clone()),
            Fact::StepChecked { step, status, round } => {
                let work = &mut self.step(step)?.work;
                work.acceptance = Some(*status);
                work.rejections += u64::from(!round.failures.is_empty());
                work.rounds.push(round.clone());
            }
        }
        Ok(())
    }

    /// A payment counts for its step, and for every step and plan that the step works for.
    fn charge(&mut self, step: StepIx, usage: Usage) {
        let work = &mut self[step].work;
        work.usage += usage;
        work.turns += usage.turns;
        work.attempts.last_mut().into_iter().for_each(|attempt| attempt.usage += usage);
        if usage.turns > 0 {
            work.unreported.clear();
        }
        for flow in self.lineage(self.flow_of(step)).collect::<Vec<_>>() {
            self[flow].usage += usage;
            if let Some(owner) = self[flow].owner {
                self[owner.step].work.usage += usage;
            }
        }
    }

    fn known(&self, id: &StepId) -> Result<StepIx, String> {
        self.step_named(id).ok_or_else(|| format!("there is no step `{id}`"))
    }

    fn step(&mut self, id: &StepId) -> Result<&mut Step, String> {
        let step = self.known(id)?;
        Ok(&mut self[step])
    }

    fn open_flow(&self, id: &NodeId) -> Result<FlowIx, String> {
        self.open_flows
            .iter()
            .copied()
            .find(|flow| self[*flow].id == *id)
            .ok_or_else(|| format!("`{id}` is not running"))
    }

    pub(super) fn end_flow(&mut self, flow: FlowIx, verdict: &Verdict, at: Timestamp) {
        self.open_flows.remove(&flow);
        self[flow].end = Some((verdict.clone(), at));
    }

    /// Only the node at the front of its agenda can change.
    fn current(&self, id: &NodeId) -> Result<NodeIx, String> {
        let node = self.node_by_id.get(id).copied().filter(|node| self[self[*node].flow].agenda.front() == Some(node));
        node.ok_or_else(|| format!("it is not the turn of node `{id}`"))
    }

    fn running(&self, id: &StepId) -> Result<StepIx, String> {
        let step = self.step_named(id).filter(|step| matches!(self[*step].state, StepState::Running));
        step.ok_or_else(|| format!("step `{id}` is not running"))
    }

    /// Reviewers are bounded by the steps that they review, and are not held to `maxChildren`.
    pub(crate) fn claims_children(&self, flow: FlowIx) -> bool {
        self[flow].owner.is_none_or(|owner| owner.purpose == Purpose::Delegation)
    }

    fn enter(&mut self, node: NodeIx) {
        if self[node].state == NodeState::Pending {
            self[node].state = NodeState::Open;
            let flow = self[node].flow;
            self.claimed += if self.claims_children(flow) { self[node].steps.len() as u64 } else { 0 };
            self[flow].last_ran = Some(node);
        }
    }

    fn leave(&mut self, node: NodeIx, state: NodeState) {
        self[node].state = state;
        let flow = self[node].flow;
        self[flow].agenda.pop_front();
    }

    fn start_round(&mut self, node: NodeIx, round: u64) -> Result<(), String> {
        let NodeKind::Repeat { body, .. } = &self[node].spec.clone().kind else {
            return Err("the node is no loop".into());
        };
        if round > 1 {
            self.add_round(node, body);
        }
        self[node].state = NodeState::Open;
        let (flow, nodes) = (self[node].flow, self[node].rounds.last().cloned().unwrap_or_default());
        nodes.into_iter().rev().for_each(|next| self[flow].agenda.push_front(next));
        Ok(())
    }

    fn complete(&mut self, node: NodeIx) {
        let (flow, spec) = (self[node].flow, self[node].spec.clone());
        if !matches!(spec.kind, NodeKind::Repeat { .. }) && self[node].state != NodeState::Revisited {
            self[flow].previous = Some(node);
        }
        let mut named: Vec<_> = self.names_of(node).collect();
        if let NodeKind::FanOut(fan_out) = &spec.kind {
            named.extend(fan_out.collect.iter().map(|collect| (collect.name.clone(), Binding::Items(node))));
        }
        if self[node].state != NodeState::Revisited {
            self[flow].outputs.extend(named);
        }
        self.leave(node, NodeState::Complete);
    }

    fn start_step(&mut self, id: &StepId, start: Start) -> Result<(), String> {
        let step = self.step_named(id).filter(|step| matches!(self[*step].state, StepState::Pending));
        let step = step.ok_or_else(|| format!("step `{id}` is not waiting to start"))?;
        let node = self[step].node;
        self.enter(node);
        self[node].waiting.remove(&step);
        self[node].running += 1;
        (self[step].state, self[step].start) = (StepState::Running, Some(start));
        Ok(())
    }

    /// A step that is stopped before its turn ends without having started.
    fn end_step(&mut self, end: &StepEnd, at: Timestamp) -> Result<(), String> {
        let ix = self.known(&end.step)?;
        let node = self[ix].node;
        match self[ix].state {
            StepState::Running => self[node].running -= 1,
            StepState::Pending => drop(self[node].waiting.remove(&ix)),
            StepState::Ended(..) => return Err(format!("step `{}` has already ended", end.step)),
        }
        self[node].unsuccessful += u64::from(!end.verdict.is_complete());
        let step = &mut self[ix];
        step.work.text = end.output.clone();
        step.workplace.worktree = end.worktree.as_deref().cloned().or(step.workplace.worktree.take());
        step.fall_silent();
        step.state = StepState::Ended(Box::new(end.clone()), at);
        Ok(())
    }
}

impl Step {
    fn settle_steer(&mut self, id: &str, state: SteerState) {
        self.inbox.steers.iter_mut().filter(|steer| steer.id == id).for_each(|steer| steer.state = state);
    }

    /// A child that is not running asks nothing, and needs no attention.
    pub(super) fn fall_silent(&mut self) {
        self.inbox.questions.clear();
        self.inbox.activity = None;
    }
}
