//! What each fact changes.

use super::outputs::Binding;
use super::tree::Start;
use super::{Damage, Ledger, NodeIx, NodeState, StepIx, StepState};
use crate::journal::{Entry, Fact, StepEnd};
use crate::view::ModelAttempt;
use crate::workflow::NodeKind;
use crate::{NodeId, StepId, Timestamp, Usage};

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
            Fact::RunStopping { verdict } => self.halt = Some(verdict.clone()),
            Fact::RunCompleted { verdict, .. } => self.end = Some((verdict.clone(), at)),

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
            Fact::StepMoved { step, .. } => {
                let step = self.running(step)?;
                self[step].start.iter_mut().for_each(|start| start.host = crate::plan::Host::Process);
            }
            Fact::AttemptStarted { step, model } => {
                let step = self.running(step)?;
                let attempt =
                    ModelAttempt { model: model.clone(), success: true, error: None, usage: Usage::default() };
                self[step].attempts.push(attempt);
            }
            Fact::AttemptFailed { step, error } => {
                let step = self.running(step)?;
                let attempt = self[step].attempts.last_mut().ok_or("no attempt has started")?;
                (attempt.success, attempt.error) = (false, Some(error.clone()));
            }
            Fact::StepSpent { step, usage, model, text } => {
                let ix = self.running(step)?;
                self.usage += *usage;
                let step = &mut self[ix];
                step.usage += *usage;
                step.attempts.last_mut().into_iter().for_each(|attempt| attempt.usage += *usage);
                step.answered_by = model.clone().or(step.answered_by.take());
                step.text = text.as_ref().unwrap_or(&step.text).clone();
            }
            Fact::StepSubmitted { step, value } => {
                let step = self.running(step)?;
                self[step].structured = Some(value.clone());
            }
            Fact::StepCompleted(end) | Fact::StepFailed(end) => self.end_step(end, at)?,
        }
        Ok(())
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

    fn enter(&mut self, node: NodeIx) {
        if self[node].state == NodeState::Pending {
            self[node].state = NodeState::Open;
            self.claimed += self[node].steps.len() as u64;
            let flow = self[node].flow;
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
        if !matches!(spec.kind, NodeKind::Repeat { .. }) {
            self[flow].previous = Some(node);
        }
        let named: Vec<_> = self.names_of(node).collect();
        self[flow].outputs.extend(named);
        if let NodeKind::FanOut(fan_out) = &spec.kind {
            self[flow]
                .outputs
                .extend(fan_out.collect.iter().map(|collect| (collect.name.clone(), Binding::Items(node))));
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

    fn end_step(&mut self, end: &StepEnd, at: Timestamp) -> Result<(), String> {
        let step = self.running(&end.step)?;
        let node = self[step].node;
        self[node].running -= 1;
        self[node].unsuccessful += u64::from(!end.verdict.is_complete());
        self[step].text = end.output.clone();
        self[step].state = StepState::Ended(Box::new(end.clone()), at);
        Ok(())
    }
}
