//! Resuming a run: who gets the message, whose limits begin anew, and which must be raised.

use super::context::Context;
use super::shared::Sharing;
use super::{Effect, Run, budget, orders, script};
use crate::backend::Ability;
use crate::control::{Resume, ResumeNeeds, SteerMode};
use crate::journal::Fact;
use crate::ledger::{Binding, FlowIx, Node, NodeState, Outputs, StepIx};
use crate::script::Source;
use crate::workflow::{self, NodeKind, Role};
use crate::{Ledger, Refusal, Remedy, Status, StopReason, Timestamp};

impl Run {
    /// Continues a run that has no supervisor. `None` if it is complete, and nothing more is asked.
    pub fn resume(
        now: Timestamp,
        pid: u32,
        ledger: Ledger,
        resume: &Resume,
    ) -> Result<Option<(Self, Vec<Effect>)>, Refusal> {
        Self::resume_sharing(now, pid, ledger, resume, None)
    }

    /// As [`Self::resume`]. With `sharing`, the caller must answer each [`Effect::Claim`].
    #[doc(hidden)]
    pub fn resume_sharing(
        now: Timestamp,
        pid: u32,
        ledger: Ledger,
        resume: &Resume,
        sharing: Option<Sharing>,
    ) -> Result<Option<(Self, Vec<Effect>)>, Refusal> {
        let step = resume.step.as_deref().map(|step| orders::find_step(&ledger, step)).transpose()?;
        let source = resume.script.as_deref().map(|text| edited(&ledger, text, resume)).transpose()?;
        let retried = script::calls_to_retry(&ledger, source.is_some());
        let listeners = match &resume.message {
            Some(text) if ledger.script.is_some() => {
                orders::check_message(text).and_then(|()| calls_that_listen(&ledger, step, retried.as_deref()))?
            }
            Some(text) => orders::check_message(text).and_then(|()| listeners(&ledger, step))?,
            None if ledger[FlowIx::ROOT].is_complete() && source.is_none() => return Ok(None),
            None => Vec::new(),
        };
        listeners.iter().try_for_each(|step| orders::check_hears(&ledger, *step))?;
        let usage_budget = resume.usage_budget.unwrap_or_default().over(ledger[FlowIx::ROOT].budget);
        let needs_budget = ledger.is_over() && !(listeners.is_empty() && goes_on_for_free(&ledger, source.is_some()));
        if let Some(spent) = budget::past_hard(&usage_budget, ledger.usage()).filter(|_| needs_budget) {
            return Err(Refusal::new("usageBudget", spent, "resume it with a larger budget").with(Remedy::RaiseBudget));
        }
        let finished = listeners.iter().find(|step| ledger.status(**step) == Status::Complete);
        finished.map_or(Ok(()), |step| check_unapproved(&ledger, *step))?;
        let follow_up = finished.map(|step| ledger[*step].id.clone());
        let max_items = resume.max_items.map(|max_items| max_items_set(&ledger, max_items)).transpose()?;
        let max_children = resume.max_children.map(|max_children| Fact::MaxChildrenSet { max_children });
        let mut cx = Context::new(ledger, now, sharing);
        if let Some(refusal) = cx.gate.shared.reached().filter(|_| needs_budget) {
            return Err(refusal);
        }
        cx.is_unattended = resume.unattended;
        if let Some(retried) = retried {
            let steps = retried.into_iter().map(|step| cx.ledger[step].id.clone()).collect();
            cx.record(Fact::ScriptRetrying { steps, source, project_file: resume.project_file.clone() });
        }
        if let Some(resets) = resets(&cx.ledger) {
            cx.record(resets);
        }
        cx.record(Fact::RunResumed { pid, usage_budget, follow_up });
        max_items.into_iter().chain(max_children).for_each(|fact| cx.record(fact));
        for step in listeners {
            cx.queue_steer(step, resume.message.as_deref().unwrap_or_default(), SteerMode::Steer);
        }
        Ok(Some(Self::begin(cx)))
    }
}

impl Ledger {
    /// `None` unless the run has ended at a node that would fail again, and that a resume can help.
    pub(crate) fn resume_needs(&self) -> Option<ResumeNeeds> {
        let root = &self[FlowIx::ROOT];
        let node = &self[*root.to_resume().front().filter(|_| self.is_over())?];
        let NodeState::Failed(verdict) = &node.state else { return None };
        let (items, max_items, copies) = match (verdict.stop_reason?, &node.spec.kind) {
            (StopReason::InvalidItems, NodeKind::FanOut(fan_out)) => {
                let &Binding::Step(maker) = root.outputs.get(&fan_out.expand.from.output)? else { return None };
                let step = Some(self[maker].id.clone());
                return self[maker].spec.can(Ability::Resume).then(|| ResumeNeeds { step, ..ResumeNeeds::default() });
            }
            (StopReason::MaxItems | StopReason::MaxChildren, NodeKind::FanOut(fan_out)) => {
                let list = Outputs { ledger: self, flow: FlowIx::ROOT }.list(&fan_out.expand)?;
                (list.len() as u64, node.max_items.unwrap_or(fan_out.expand.max_items), fan_out.count.unwrap_or(1))
            }
            // How many more calls it will make is not known.
            (StopReason::MaxChildren, NodeKind::Script(_)) => (self.claimed.max(1), u64::MAX, 1),
            (StopReason::MaxChildren, NodeKind::Step(_) | NodeKind::Group { .. }) => (0, 0, 1),
            _ => return None,
        };
        let waiting: usize =
            root.to_resume().iter().filter(|_| self.script.is_none()).map(|node| self[*node].steps.len()).sum();
        let steps = items.saturating_mul(copies);
        let children = steps.saturating_add(self.claimed + waiting as u64);
        self.has_room_for(steps).then(|| ResumeNeeds {
            max_items: Some(items).filter(|items| *items > max_items),
            max_children: Some(children).filter(|children| *children > self.max_children),
            step: None,
        })
    }
}

/// A new `maxItems` is for the fan-out at which the run has stopped, and for no later one.
fn max_items_set(ledger: &Ledger, max_items: u64) -> Result<Fact, Refusal> {
    let node = ledger[FlowIx::ROOT].to_resume().front().map(|node| &ledger[*node]);
    let fan_out = node.filter(|node| matches!(node.spec.kind, NodeKind::FanOut(_)));
    let node =
        fan_out.ok_or_else(|| Refusal::new("maxItems", "the run has not stopped at a fan-out", "leave it out"))?;
    Ok(Fact::MaxItemsSet { node: node.id.clone(), max_items })
}

/// The steps that are still to come must get what a person has approved, and no later version of it.
fn check_unapproved(ledger: &Ledger, step: StepIx) -> Result<(), Refusal> {
    let started = |step: StepIx| ledger[step].start.as_ref().map(|start| (start.at, step));
    let is_given = |other: &StepIx| ledger[*other].spec.is_approval() && ledger.status(*other) == Status::Complete;
    let approval = ledger.all_steps().filter(is_given).find(|approval| started(*approval) > started(step));
    let Some(approval) = approval.filter(|_| !ledger[FlowIx::ROOT].is_complete()) else { return Ok(()) };
    let message = format!("a person has approved its answer at {}, so that cannot change now", ledger[approval].id);
    Err(Refusal::new("step", message, "give the message to a later step, or start a new run"))
}

fn edited(ledger: &Ledger, text: &str, resume: &Resume) -> Result<Source, Refusal> {
    let script =
        ledger.script.as_ref().ok_or_else(|| Refusal::new("script", "the run is no script", "leave it out"))?;
    Ok(Source::new(text, Some(resume.script_path.as_deref().unwrap_or(&script.source.file))))
}

/// Whether the next node has only commands, or is an approval. An edited script may need no new call.
fn goes_on_for_free(ledger: &Ledger, is_edited: bool) -> bool {
    if ledger.script.is_some() {
        return is_edited;
    }
    let next = ledger[FlowIx::ROOT].to_resume().front().map(|node| std::slice::from_ref(&ledger[*node].spec));
    next.is_some_and(|node| workflow::specs(node).iter().all(|spec| !spec.may_use_model()))
}

/// A step carries its spend and its repairs over, unless it would only reach the same verdict again.
/// `None` if no step has failed for any reason, so that there is nothing to decide.
fn resets(ledger: &Ledger) -> Option<Fact> {
    use StopReason::{AcceptanceRejected, MaxCost, MaxTokens, MaxTurns, NoChanges};
    let ends = ledger.all_steps().filter_map(|step| ledger[step].end()).filter(|end| !end.verdict.is_complete());
    let failed: Vec<_> = ends.filter_map(|end| Some((&end.step, end.verdict.stop_reason?))).collect();
    let used_up = failed
        .iter()
        .filter(|(_, reason)| matches!(reason, MaxTurns | MaxTokens | MaxCost | AcceptanceRejected | NoChanges));
    (!failed.is_empty()).then(|| Fact::RunResuming { reset: used_up.map(|&(step, _)| step.clone()).collect() })
}

/// The steps that get a resume's message.
fn listeners(ledger: &Ledger, named: Option<StepIx>) -> Result<Vec<StepIx>, Refusal> {
    let is_own_child = |step: &StepIx| ledger.flow_of(*step) == FlowIx::ROOT && ledger[*step].spec.role == Role::Child;
    if let Some(step) = named {
        return if !is_own_child(&step) {
            let hint = "give the message to the step that it works for";
            Err(Refusal::new("step", "it is not one of the run's own children", hint))
        } else if ledger.is_given_up(step) && ledger.status(step) != Status::Complete {
            Err(Refusal::new(
                "step",
                "the run has gone on without it",
                "name a step that is complete, or start a new run",
            ))
        } else if ledger.is_bypassed(ledger[step].node) {
            Err(Refusal::new("step", "it was skipped, as its `when` did not hold", "name a step that runs"))
        } else {
            Ok(vec![step])
        };
    }
    let interrupted = |step: &StepIx| {
        let is_unfinished = ledger[*step].start.is_some() && ledger.status(*step) != Status::Complete;
        is_unfinished && !ledger.is_given_up(*step) && ledger[*step].spec.may_use_model()
    };
    let steps: Vec<StepIx> = ledger.all_steps().filter(is_own_child).filter(interrupted).collect();
    let speakers = |node: &Node| node.picked.as_ref().map_or(node.steps.clone(), |picked| vec![picked.step]);
    match ledger[FlowIx::ROOT].last_ran.map(|node| speakers(&ledger[node])).as_deref() {
        _ if !steps.is_empty() => Ok(steps),
        Some(&[last]) if !ledger[last].is_excused => Ok(vec![last]),
        _ => Err(Refusal::new("step", "it is not clear which child the message is for", "name its step")
            .with(Remedy::NameStep)),
    }
}

/// A script has acted on the answers that it has heard, so only a call that is still to end takes a message.
fn calls_that_listen(
    ledger: &Ledger,
    named: Option<StepIx>,
    retried: Option<&[StepIx]>,
) -> Result<Vec<StepIx>, Refusal> {
    let goes_on = |step: &StepIx| {
        let is_retried = retried.is_some_and(|steps| steps.binary_search(step).is_ok());
        let call = ledger.call(*step).filter(|call| !call.is_refused && !call.is_unused);
        call.is_some_and(|call| call.told.is_none() || is_retried) && ledger.status(*step) != Status::Complete
    };
    let has_begun = |step: &StepIx| ledger[*step].start.is_some() && ledger[*step].spec.may_use_model();
    let steps: Vec<StepIx> = match named {
        Some(step) => [step].into_iter().filter(goes_on).collect(),
        None => ledger.all_steps().filter(goes_on).filter(has_begun).collect(),
    };
    if steps.is_empty() {
        let hint = "leave it out; to ask for more, add a call to the script, and resume with that `script`";
        return Err(Refusal::new("message", "only a script's unfinished calls take a message", hint));
    }
    Ok(steps)
}
