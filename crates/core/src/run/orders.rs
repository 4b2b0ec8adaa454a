//! Orders from outside: stop, pause, steer, reply and append.

use std::sync::Arc;

use super::child::Input;
use super::{Effect, Run};
use crate::acceptance::Fate;
use crate::backend::Ability;
use crate::control::{Control, MAX_MESSAGE_BYTES, SteerMode, no_open_question};
use crate::journal::{Entry, Fact};
use crate::ledger::{FlowIx, Placeholders, StepIx};
use crate::plan::UsageBudget;
use crate::types::step_name;
use crate::workflow::{self, Mode, Role, Workflow};
use crate::{Ledger, Refusal, Remedy, Status, StepId, Timestamp, Verdict};

const MAX_STEERS: usize = 1000;
const NEW_RUN: &str = "once this run is complete, start a new one with its ID as `fromRun`";

impl Run {
    /// Takes an order. A refused one changes nothing.
    pub fn control(&mut self, now: Timestamp, order: Control) -> Result<Vec<Effect>, Refusal> {
        if self.is_over() {
            return self.cx.ledger.too_late_for(&order).map(|()| Vec::new());
        }
        self.advance_clock(now);
        match order {
            Control::Stop { step } => self.interrupt(step.as_deref(), Verdict::stopped())?,
            Control::Pause { step } => self.interrupt(step.as_deref(), Verdict::paused())?,
            Control::Steer { step, text, mode } => self.steer(step.as_deref(), &text, mode)?,
            Control::Reply { step, text } => self.reply(step.as_deref(), text)?,
            Control::Append { workflow } => self.append(*workflow)?,
            Control::Detach => self.detach(),
            Control::Settle { step, fate } => {
                let entry = self.cx.ledger.settling_entry(now, &step, fate)?;
                self.cx.record(entry.fact);
            }
        }
        Ok(self.conclude())
    }

    fn interrupt(&mut self, step: Option<&str>, verdict: Verdict) -> Result<(), Refusal> {
        let Some(step) = step else {
            self.cx.halt(FlowIx::ROOT, verdict);
            return Ok(());
        };
        let step = find_step(&self.cx.ledger, step)?;
        match self.cx.ledger.status(step) {
            Status::Running => self.tell(step, Input::Cancel(verdict)),
            Status::Paused if verdict.status == Status::Paused => {}
            Status::Pending | Status::Paused => self.cx.end_step(step, self.cx.ledger[step].cut_off(verdict)),
            status => return Err(ended(&self.cx.ledger[step].id, status)),
        }
        Ok(())
    }

    pub(super) fn steer(&mut self, step: Option<&str>, text: &str, mode: SteerMode) -> Result<(), Refusal> {
        check_message(text)?;
        let ledger = &self.cx.ledger;
        let listens = |step: &StepIx| {
            let open = self.children.get(step).map_or(ledger.status(*step) == Status::Pending, |child| child.listens());
            open && ledger[*step].spec.role == Role::Child
        };
        let targets: Vec<StepIx> = match step.map(|step| find_step(ledger, step)).transpose()? {
            Some(step) if !listens(&step) => return Err(ended(&ledger[step].id, ledger.status(step))),
            Some(step) => check_hears(ledger, step).map(|()| vec![step])?,
            None => self
                .children
                .keys()
                .copied()
                .filter(|step| ledger.flow_of(*step) == FlowIx::ROOT)
                .filter(|step| listens(step) && check_hears(ledger, *step).is_ok())
                .collect(),
        };
        if targets.is_empty() {
            return Err(Refusal::new(
                "step",
                "no child that can be steered is at work just now",
                "name a pending step, or `wait` for the run to end and `resume` it with a message",
            ));
        }
        if targets.iter().any(|step| ledger[*step].inbox.steers.len() >= MAX_STEERS) {
            return Err(Refusal::new(
                "step",
                format!("a step takes at most {MAX_STEERS} steers"),
                "stop it, and start another",
            ));
        }
        for step in targets {
            self.cx.queue_steer(step, text, mode);
            self.tell(step, Input::SteerQueued);
        }
        Ok(())
    }

    fn reply(&mut self, step: Option<&str>, text: String) -> Result<(), Refusal> {
        check_message(&text)?;
        let ledger = &self.cx.ledger;
        let named = step.map(|step| find_step(ledger, step)).transpose()?;
        let asking = self.children.keys().copied().filter(|step| !ledger[*step].inbox.questions.is_empty());
        match asking.filter(|step| named.is_none_or(|named| named == *step)).collect::<Vec<_>>().as_slice() {
            [] => Err(no_open_question()),
            &[step] => {
                self.tell(step, Input::Reply(text));
                Ok(())
            }
            several => {
                let ids: Vec<&str> = several.iter().map(|step| ledger[*step].id.as_str()).collect();
                Err(Refusal::new(
                    "step",
                    "several children are asking",
                    format!("name one of: {}", Refusal::some_of(&ids)),
                )
                .with(Remedy::NameStep))
            }
        }
    }

    fn append(&mut self, workflow: Workflow) -> Result<(), Refusal> {
        let ledger = &self.cx.ledger;
        if ledger.workflow.mode != Mode::Chain
            || ledger[FlowIx::ROOT].halt.is_some()
            || ledger[FlowIx::ROOT].failing.is_some()
        {
            return Err(Refusal::new("runId", "only a running chain takes more nodes", NEW_RUN));
        }
        if workflow.timeout_ms.is_some() || workflow.usage_budget != UsageBudget::default() {
            let message = "appended nodes share the run's `timeoutMs` and `usageBudget`, and cannot have their own";
            return Err(Refusal::new("plan", message, "limit the steps, with `maxExecutionTimeMs` or `maxCost`"));
        }
        let room = self.room_for_rows(workflow::rows(&workflow.nodes));
        room.map_err(|verdict| Refusal::new("plan", verdict.error.unwrap_or_default(), NEW_RUN))?;
        self.cx.record(Fact::RunAppended { workflow: Arc::new(workflow) });
        Ok(())
    }
}

impl Ledger {
    /// What becomes of an order for a run that has no supervisor. To stop it is no error.
    pub fn too_late_for(&self, order: &Control) -> Result<(), Refusal> {
        let state = self[FlowIx::ROOT].verdict().map_or(Status::Lost, |end| end.status);
        match order {
            Control::Stop { step: None } => Ok(()),
            _ => {
                let hint = match state {
                    Status::Complete => "`resume` with a message asks a finished child for more",
                    _ => "`resume` continues it, and can take a message",
                };
                Err(Refusal::new("runId", format!("run {} is {state}", self.run_id), hint))
            }
        }
    }

    /// The entry that turns a paused or lost run into a stopped one. `None` for any other.
    pub fn stopping_entry(&self, now: Timestamp) -> Option<Entry> {
        let fact = Fact::RunCompleted { verdict: Verdict::stopped(), usage: self.usage() };
        (!self[FlowIx::ROOT].has_ended_for_good()).then_some(Entry { seq: self.seq + 1, at: now, fact })
    }

    /// The entry that records what has become of a step's patch.
    #[doc(hidden)]
    pub fn settling_entry(&self, now: Timestamp, step: &StepId, fate: Fate) -> Result<Entry, Refusal> {
        if self[find_step(self, step.as_str())?].workplace.worktree.is_none() {
            return Err(Refusal::new("step", format!("step {step} has no worktree"), "name one that has"));
        }
        Ok(Entry { seq: self.seq + 1, at: now, fact: Fact::WorktreeSettled { step: step.clone(), fate } })
    }
}

pub(super) fn find_step(ledger: &Ledger, name: &str) -> Result<StepIx, Refusal> {
    if let Some(step) = ledger.step_named(&StepId::new(name)) {
        return Ok(step);
    }
    let steps: Vec<StepIx> = ledger.all_steps().collect();
    let names: Vec<_> = steps.iter().map(|&step| (&ledger[step].id, Placeholders { ledger, step }.label())).collect();
    step_name::position(name, &names).map(|position| steps[position])
}

/// A step that has not started gets a message together with its task, which any backend can take.
pub(super) fn check_hears(ledger: &Ledger, step: StepIx) -> Result<(), Refusal> {
    if !ledger[step].spec.may_use_model() {
        let message = format!("step {} has no model to tell anything", ledger[step].id);
        return Err(Refusal::new("step", message, "leave the message out, or name a child's step"));
    }
    if ledger[step].start.is_none() { Ok(()) } else { ledger[step].spec.require(Ability::Resume, &ledger[step].id) }
}

pub(super) fn check_message(text: &str) -> Result<(), Refusal> {
    if text.trim().is_empty() || text.len() > MAX_MESSAGE_BYTES {
        let message = format!("a message holds 1 byte to {} KiB of text", MAX_MESSAGE_BYTES >> 10);
        return Err(Refusal::new("message", message, "put a long text in a file, and name that"));
    }
    Ok(())
}

fn ended(step: &StepId, status: Status) -> Refusal {
    let state = if status == Status::Running { "ending".to_owned() } else { status.to_string() };
    Refusal::new(
        "step",
        format!("step {step} is {state}"),
        "once the run has ended, `resume` can take a message for it",
    )
}
