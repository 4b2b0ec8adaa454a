//! What each fact changes.

use super::states::ensure;
use super::tree::Start;
use super::{Damage, FlowIx, Ledger, ModelAttempt, NodeIx, NodeState, Owner, Step, StepIx, StepState, WrapUp};
use crate::control::SteerState;
use crate::journal::{Entry, Fact, OutputBaseline, Purpose};
use crate::plan::Host;
use crate::{NodeId, Status, StepId, Timestamp, Usage, workflow};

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
        let may_follow_the_end = match fact {
            Fact::RunCompleted { verdict, .. } => verdict.status == Status::Stopped,
            other => matches!(other, Fact::RunResumed { .. } | Fact::Warning { .. } | Fact::WorktreeSettled { .. }),
        };
        ensure(!self.is_over() || may_follow_the_end, "the run has ended")?;
        match fact {
            Fact::RunStarted { .. } => return Err("the run has already started".into()),
            Fact::Warning { message } => self.warnings.push(message.clone()),
            Fact::RunStopping { verdict } => self[FlowIx::ROOT].halt = Some(verdict.clone()),
            Fact::RunCompleted { verdict, .. } => self.end_run(verdict, at)?,
            Fact::RunResumed { pid, usage_budget, follow_up } => {
                let follow_up = follow_up.as_ref().map(|step| self.known(step)).transpose()?;
                ensure(
                    follow_up.is_none_or(|step| self.flow_of(step) == FlowIx::ROOT),
                    "the follow-up is for a nested step",
                )?;
                (self.pid, self[FlowIx::ROOT].budget) = (*pid, *usage_budget);
                self.reopen(follow_up, at);
            }
            Fact::RunAppended { workflow } => {
                self.ensure_room(workflow::rows(&workflow.nodes))?;
                self.warnings.extend(workflow.warnings.iter().cloned());
                self.extend_flow(FlowIx::ROOT, &workflow.nodes);
            }

            Fact::NestedStarted { nested, step, purpose, workflow } => {
                let step = self.running(step)?;
                ensure(*nested == self.next_nested_id(step, *purpose), "the nested plan is out of turn")?;
                self.ensure_room(workflow::rows(&workflow.nodes))?;
                let flow = self.add_flow(nested.clone(), workflow.clone(), Some(Owner { step, purpose: *purpose }), at);
                self[step].flows.push(flow);
                match purpose {
                    Purpose::Delegation => self[step].work.unreported.push(flow),
                    Purpose::Review => self[step].work.reviews.push(flow),
                    Purpose::Watchdog => {}
                }
            }
            Fact::NestedStopping { nested, verdict } => {
                let flow = self.open_flow(nested)?;
                self[flow].halt = Some(verdict.clone());
            }
            Fact::NestedCompleted { nested, verdict } => self.close_flow(self.open_flow(nested)?, verdict, at)?,

            Fact::NodeSkipped { node } => self.skip(self.current(node)?)?,
            Fact::NodeExpanded { node, items } => self.expand(self.current(node)?, items)?,
            Fact::RoundStarted { node, round } => self.start_round(self.current(node)?, *round)?,
            Fact::NodeCompleted { node } => self.complete(self.current(node)?)?,
            Fact::NodeFailed { node, verdict } => {
                let node = self.current(node)?;
                self[node].state = NodeState::Failed(verdict.clone());
            }

            Fact::StepStarted { step, label, host, launch_digest, .. } => {
                let start = Start { at, label: label.clone(), host: *host, launch_digest: launch_digest.clone() };
                self.start_step(self.known(step)?, start)?;
            }
            Fact::StepCompleted(end) | Fact::StepFailed(end) => self.end_step(self.known(&end.step)?, end, at)?,
            Fact::StepSpent { step, usage, model, text, answer } => {
                let step = self.running(step)?;
                self.charge(step, *usage);
                let work = &mut self[step].work;
                work.is_under_way = true;
                work.answered_by = model.clone().or(work.answered_by.take());
                if usage.turns > 0 || text.is_some() || *answer {
                    work.replied(text.as_ref(), *answer);
                }
            }
            Fact::SteerQueued { step, steer } => self.step(step)?.inbox.steers.push(steer.clone()),
            Fact::SteerDelivered { step, id } => self.step(step)?.settle_steer(id, SteerState::Delivered)?,
            Fact::SteerFailed { step, id } => self.step(step)?.settle_steer(id, SteerState::Failed)?,
            Fact::QuestionAsked { step, question } => self.step(step)?.inbox.questions.push(question.clone()),
            Fact::QuestionClosed { step, id, .. } => {
                self.step(step)?.inbox.questions.retain(|question| question.id != *id)
            }
            Fact::StepNotice { step, activity_state, .. } => self.step(step)?.inbox.activity = *activity_state,
            Fact::StepProgress { step, text } => self.step(step)?.inbox.progress = Some(text.clone()),
            Fact::StepPrepared { step, workplace } => self.step(step)?.workplace = workplace.clone(),
            Fact::WorktreeWritten { step, path } => drop(self.step(step)?.work.written.insert(path.clone())),
            Fact::WorktreeSettled { step, fate } => {
                self.step(step)?.workplace.worktree.as_mut().ok_or("the step has no worktree")?.settle(*fate)
            }
            Fact::StepPlaced { step, job } => {
                let step = self.step(step)?;
                step.work.job = Some(job.clone());
                // A job on a `machine` is only a place in its queue. Any other job is the child itself.
                step.work.is_under_way |= step.spec.machine.is_none();
            }
            Fact::JobChanged { step, job } => self.step(step)?.work.job_state = job.clone(),
            Fact::StepMoved { step, .. } => {
                self.step(step)?.start.iter_mut().for_each(|start| start.host = Host::Process)
            }
            Fact::AttemptStarted { step, model } => {
                let attempt =
                    ModelAttempt { model: model.clone(), success: true, error: None, usage: Usage::default() };
                let work = &mut self.step(step)?.work;
                work.attempts.push(attempt);
                work.is_under_way = true;
            }
            Fact::AttemptFailed { step, error } => {
                let attempt = self.step(step)?.work.attempts.last_mut().ok_or("no attempt has started")?;
                (attempt.success, attempt.error) = (false, Some(error.clone()));
            }
            Fact::StepWrappingUp { step, limit } => {
                let work = &mut self.step(step)?.work;
                work.wrap_up = Some(WrapUp { limit: *limit, after_turn: work.turns });
            }
            Fact::StepSubmitted { step, value } => self.step(step)?.work.submitted(value.clone()),
            Fact::StepReported { step, report } => self.step(step)?.work.report = Some(report.clone()),
            Fact::StepChecked { step, status, round } => self.step(step)?.work.checked(*status, round),
        }
        Ok(())
    }

    /// A payment counts for its step, and for every step and plan that the step works for.
    fn charge(&mut self, step: StepIx, usage: Usage) {
        let work = &mut self[step].work;
        work.usage += usage;
        work.turns = work.turns.saturating_add(usage.turns);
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
            .find(|flow| self[*flow].id == *id && *flow != FlowIx::ROOT)
            .ok_or_else(|| format!("`{id}` is not running"))
    }

    fn current(&self, id: &NodeId) -> Result<NodeIx, String> {
        let node = self.node_by_id.get(id).copied().filter(|node| self.is_current(*node));
        node.ok_or_else(|| format!("it is not the turn of node `{id}`"))
    }

    fn running(&self, id: &StepId) -> Result<StepIx, String> {
        let step = self.step_named(id).filter(|step| matches!(self[*step].state, StepState::Running));
        step.ok_or_else(|| format!("step `{id}` is not running"))
    }
}

impl Step {
    /// The baseline of its `output` file, given the state that has just been `found`. The first one stands.
    pub(crate) fn output_baseline(&self, found: Option<OutputBaseline>) -> Option<OutputBaseline> {
        self.workplace.output_baseline.clone().or(match found {
            // Only a journal from before baselines were recorded has a child at work without one.
            Some(OutputBaseline::Present { stamp }) if self.work.is_under_way => {
                Some(OutputBaseline::Unattributed { stamp })
            }
            found => found,
        })
    }

    fn settle_steer(&mut self, id: &str, state: SteerState) -> Result<(), String> {
        let steer = self.inbox.steers.iter_mut().find(|steer| steer.id == id && steer.state == SteerState::Queued);
        steer.ok_or_else(|| format!("`{id}` is not queued"))?.state = state;
        if state == SteerState::Delivered {
            self.work.steered();
        }
        Ok(())
    }
}
