//! A child on another machine: the copy that it works in, what may run for it there, and losing it.

use super::{Child, Ending, Job, Phase};
use crate::ledger::StepIx;
use crate::machine::Files;
use crate::run::context::Context;
use crate::run::worktree::Enclosure;
use crate::run::{MachineEvent, Shell, WorktreeOrder};
use crate::workflow::{self, Workflow};
use crate::{Ledger, Refusal, StopReason, Verdict};

pub(super) fn worktree_order(ledger: &Ledger, ix: StepIx) -> Option<WorktreeOrder> {
    let step = &ledger[ix];
    if step.workplace.worktree.is_some() {
        return Some(WorktreeOrder::Restore);
    }
    let Some(worktree) = &step.spec.worktree else {
        return (ledger.traveller(ix) == Some(ix) && ledger.works_in_copy(ix)).then_some(WorktreeOrder::StandIn);
    };
    let setup = worktree.setup.as_ref().map(|setup| Shell::of(setup, "".as_ref()));
    Some(WorktreeOrder::Create { group: ledger[step.node].id.clone(), setup })
}

impl Ledger {
    /// The step whose machine this one is on: the outermost that has one, of itself and those that it runs for.
    pub(crate) fn traveller(&self, step: StepIx) -> Option<StepIx> {
        let outwards = std::iter::successors(Some(step), |step| Some(self[self.flow_of(*step)].owner?.step));
        outwards.filter(|step| self[*step].spec.machine.is_some()).last()
    }

    pub(crate) fn works_in_copy(&self, step: StepIx) -> bool {
        let machine = self.traveller(step).and_then(|step| self[step].spec.machine.as_ref());
        machine.is_some_and(|machine| machine.files == Files::Copied)
    }
}

impl Child {
    pub fn machine_did(&mut self, cx: &mut Context, event: MachineEvent) {
        match event {
            MachineEvent::Reached => self.job = self.job.map(|_| Job::Prepare),
            MachineEvent::Lost(why) => {
                let verdict = Verdict::failed(StopReason::Crashed, why);
                self.cannot_complete(&verdict);
                self.cancel(cx, verdict);
            }
        }
    }

    /// Work that has not come back is no success. A crash is better explained by this cause than by its symptom.
    pub(super) fn cannot_complete(&mut self, cause: &Verdict) {
        if let Phase::Closing(ending) | Phase::Saving(ending) = &mut self.phase
            && (ending.verdict().is_complete() || ending.verdict().stop_reason == Some(StopReason::Crashed))
        {
            *ending = Ending::Cancelled(cause.clone());
        }
    }

    /// A child's own plan runs on that child's machine, and in its files.
    pub(super) fn may_run_here(&self, cx: &Context, plan: &Workflow) -> Result<(), Refusal> {
        if let Some(enclosure) = Enclosure::of(&cx.ledger, self.step)
            && let Some(instead) = workflow::specs(&plan.nodes).iter().find_map(|it| enclosure.counterpart(&it.cwd))
        {
            let message = "it is in the user's checkout, and your children work in your copy of that";
            return Err(Refusal::new("cwd", message, format!("use {}", instead.display())));
        }
        let Some(traveller) = cx.ledger.traveller(self.step).map(|step| &cx.ledger[step].spec) else { return Ok(()) };
        let Some(machine) = &traveller.machine else { return Ok(()) };
        let fault = |spec: &workflow::ChildSpec| {
            let here = format!("your children run with you on machine `{}`", machine.name);
            if spec.machine.as_ref().is_some_and(|other| other.name != machine.name) {
                Some(Refusal::new("machine", here, "leave it out"))
            } else if spec.worktree.is_some() && machine.files == Files::Copied {
                Some(Refusal::new("worktree", format!("{here}, in your copy of the files"), "leave it out"))
            } else {
                machine.obstacle(spec, &traveller.cwd)
            }
        };
        workflow::specs(&plan.nodes).into_iter().find_map(fault).map_or(Ok(()), Err)
    }
}
