//! What each fact changes. Nothing else writes to a ledger.

mod failures;
mod flows;
mod layout;
mod nodes;
mod resume;
mod script;
mod steps;

pub(super) use self::layout::add_flow;
use super::{FlowIx, Ledger, NodeIx, NodeState, Owner, Start, Step, StepIx, StepState};
use crate::control::SteerState;
use crate::journal::Fact;
use crate::plan::Host;
use crate::{NodeId, Status, StepId, Timestamp, Verdict, workflow};

/// Why a fact does not fit the ledger.
type Problem = String;

pub(super) fn apply(ledger: &mut Ledger, fact: &Fact, at: Timestamp) -> Result<(), Problem> {
    ensure(!ledger.is_over() || may_follow_the_end(fact), "the run has ended")?;
    match fact {
        Fact::RunStarted { .. } => return Err("the run has already started".into()),
        Fact::Warning { message } => ledger.warnings.push(message.clone()),
        Fact::RunWaiting { until } => ledger.waiting_until = *until,
        Fact::RunStopping { verdict } => ledger[FlowIx::ROOT].halt = Some(verdict.clone()),
        Fact::RunCompleted { verdict, .. } => flows::end_run(ledger, verdict, at)?,
        Fact::RunResuming { reset } => {
            ledger.announced_resets = Some(reset.iter().map(|step| known(ledger, step)).collect::<Result<_, _>>()?);
        }
        Fact::RunResumed { pid, usage_budget, follow_up } => {
            let follow_up = follow_up.as_ref().map(|step| known(ledger, step)).transpose()?;
            let is_own = follow_up.is_none_or(|step| ledger.flow_of(step) == FlowIx::ROOT);
            ensure(is_own, "the follow-up is for a nested step")?;
            ledger.pid = *pid;
            ledger.waiting_until = None;
            ledger[FlowIx::ROOT].budget = *usage_budget;
            resume::reopen(ledger, follow_up, at);
        }
        Fact::MaxChildrenSet { max_children } => ledger.max_children = *max_children,
        Fact::MaxItemsSet { node, max_items } => {
            let node = *ledger.node_by_id.get(node).ok_or("there is no such node")?;
            ledger[node].max_items = Some(*max_items);
        }
        Fact::RunAppended { workflow } => {
            ensure_room(ledger, workflow::rows(&workflow.nodes))?;
            ledger.warnings.extend(workflow.warnings.iter().cloned());
            layout::extend_flow(ledger, FlowIx::ROOT, &workflow.nodes);
        }

        Fact::NestedStarted { nested, step, purpose, workflow } => {
            let owner = Owner { step: running(ledger, step)?, purpose: *purpose };
            flows::start_nested(ledger, nested, owner, workflow, at)?;
        }
        Fact::NestedStopping { nested, verdict } => {
            let flow = open_flow(ledger, nested)?;
            ledger[flow].halt = Some(verdict.clone());
        }
        Fact::NestedCompleted { nested, verdict } => flows::close(ledger, open_flow(ledger, nested)?, verdict, at)?,

        Fact::NodeSkipped { node } => nodes::skip(ledger, current(ledger, node)?)?,
        Fact::NodeExpanded { node, items } => nodes::expand(ledger, current(ledger, node)?, items)?,
        Fact::RoundStarted { node, round } => nodes::start_round(ledger, current(ledger, node)?, *round)?,
        Fact::NodeCompleted { node } => nodes::complete(ledger, current(ledger, node)?)?,
        Fact::NodeTolerated { node, verdict } => {
            let node = *ledger.node_by_id.get(node).ok_or("there is no such node")?;
            failures::tolerate(ledger, node, verdict)?;
        }
        Fact::NodeSetAside { node, verdict } => failures::set_aside(ledger, current(ledger, node)?, verdict)?,
        Fact::NodePicked { node, step, reason } => {
            nodes::pick(ledger, current(ledger, node)?, known(ledger, step)?, reason.as_deref())?;
        }
        Fact::NodeFailed { node, verdict } => {
            let node = current(ledger, node)?;
            ledger[node].state = NodeState::Failed(verdict.clone());
        }

        Fact::ScriptAdmitted { child } => script::admit(ledger, child)?,
        Fact::ScriptCalled(called) => script::call(ledger, called, at)?,
        Fact::ScriptAnswered { step } => script::answer(ledger, known(ledger, step)?, at)?,
        Fact::ScriptReplied { digest, reply } => script::reply(ledger, digest, reply, at)?,
        Fact::ScriptNoted { after, notes } => script::note(ledger, *after, notes)?,
        Fact::ScriptReturned { output, unused } => script::finish(ledger, output, unused)?,
        Fact::ScriptRetrying { steps, source, project_file } => {
            script::announce_retry(ledger, steps, source.as_ref())?;
            script::take_in(ledger, project_file.as_ref())?;
        }

        Fact::StepStarted { step, label, host, launch_digest, .. } => {
            let start = Start { at, label: label.clone(), host: *host, launch_digest: launch_digest.clone() };
            nodes::start_step(ledger, known(ledger, step)?, start)?;
        }
        Fact::StepCompleted(end) | Fact::StepFailed(end) => steps::end(ledger, known(ledger, &end.step)?, end, at)?,
        Fact::StepSpent { step, usage, model, text, answer } => {
            let step = running(ledger, step)?;
            steps::charge(ledger, step, *usage);
            let work = &mut ledger[step].work;
            work.answered_by = model.clone().or(work.answered_by.take());
            if usage.turns > 0 || text.is_some() || *answer {
                work.replied(text.as_ref(), *answer);
            }
            // Text with neither a turn nor a model is the start of a reply that broke off.
            if let Some(text) = text.as_ref().filter(|_| usage.turns > 0 || model.is_some()) {
                work.long_replies.add(text);
            }
        }
        Fact::StepCharged { step, usage, .. } => steps::charge_for_another(ledger, known(ledger, step)?, *usage),

        Fact::SteerQueued { step, steer } => step_mut(ledger, step)?.inbox.steers.push(steer.clone()),
        Fact::SteerDelivered { step, id } => step_mut(ledger, step)?.settle_steer(id, SteerState::Delivered)?,
        Fact::SteerFailed { step, id } => step_mut(ledger, step)?.settle_steer(id, SteerState::Failed)?,
        Fact::QuestionAsked { step, question } => step_mut(ledger, step)?.inbox.questions.push(question.clone()),
        Fact::QuestionClosed { step, id, .. } => step_mut(ledger, step)?.inbox.questions.retain(|open| open.id != *id),
        Fact::StepNotice { step, activity_state, .. } => step_mut(ledger, step)?.inbox.activity = *activity_state,
        Fact::StepProgress { step, text } => step_mut(ledger, step)?.inbox.progress = Some(text.clone()),

        Fact::StepPrepared { step, workplace } => steps::prepared(ledger, known(ledger, step)?, workplace),
        Fact::WorktreeWritten { step, path } => drop(step_mut(ledger, step)?.work.written.insert(path.clone())),
        Fact::StepEdited { step, paths } => step_mut(ledger, step)?.work.edited.extend(paths.iter().cloned()),
        Fact::WorktreeSettled { step, fate } => {
            step_mut(ledger, step)?.workplace.worktree.as_mut().ok_or("the step has no worktree")?.settle(*fate);
        }
        Fact::StepPlaced { step, job } => step_mut(ledger, step)?.placed(job),
        Fact::JobChanged { step, job } => step_mut(ledger, step)?.work.job_state = job.clone(),
        Fact::StepMoved { step, .. } => {
            if let Some(start) = &mut step_mut(ledger, step)?.start {
                start.host = Host::Process;
            }
        }

        Fact::AttemptStarted { step, model } => step_mut(ledger, step)?.work.attempt_started(model),
        Fact::AttemptFailed { step, error } => step_mut(ledger, step)?.work.attempt_failed(error)?,
        Fact::StepWrappingUp { step, limit } => step_mut(ledger, step)?.work.told_to_wrap_up(*limit),
        Fact::StepSubmitted { step, value } => step_mut(ledger, step)?.work.submitted(value.clone()),
        Fact::StepDiffed { step, diff } => step_mut(ledger, step)?.work.diff = Some(diff.clone()),
        Fact::StepExited { step, text, value, answer } => {
            let step = running(ledger, step)?;
            ledger[step].work.exited(text, value.clone(), *answer);
        }
        Fact::StepReported { step, report } => step_mut(ledger, step)?.work.report = Some(report.clone()),
        Fact::StepChecked { step, status, round } => step_mut(ledger, step)?.work.checked(*status, round),
    }
    Ok(())
}

fn may_follow_the_end(fact: &Fact) -> bool {
    match fact {
        Fact::RunCompleted { verdict, .. } => verdict.status == Status::Stopped,
        Fact::RunResuming { .. } | Fact::ScriptRetrying { .. } | Fact::RunResumed { .. } => true,
        Fact::Warning { .. } | Fact::WorktreeSettled { .. } => true,
        _ => false,
    }
}

fn known(ledger: &Ledger, id: &StepId) -> Result<StepIx, Problem> {
    ledger.step_named(id).ok_or_else(|| format!("there is no step `{id}`"))
}

fn step_mut<'a>(ledger: &'a mut Ledger, id: &StepId) -> Result<&'a mut Step, Problem> {
    let step = known(ledger, id)?;
    Ok(&mut ledger[step])
}

fn running(ledger: &Ledger, id: &StepId) -> Result<StepIx, Problem> {
    let step = ledger.step_named(id).filter(|step| matches!(ledger[*step].state, StepState::Running));
    step.ok_or_else(|| format!("step `{id}` is not running"))
}

fn open_flow(ledger: &Ledger, id: &NodeId) -> Result<FlowIx, Problem> {
    let mut nested = ledger.open_flows.iter().copied().filter(|flow| *flow != FlowIx::ROOT);
    nested.find(|flow| ledger[*flow].id == *id).ok_or_else(|| format!("`{id}` is not running"))
}

fn current(ledger: &Ledger, id: &NodeId) -> Result<NodeIx, Problem> {
    let node = ledger.node_by_id.get(id).copied();
    let node = node.filter(|node| ledger[ledger[*node].flow].current_node() == Some(*node));
    node.ok_or_else(|| format!("it is not the turn of node `{id}`"))
}

fn ensure(holds: bool, otherwise: &str) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn ensure_room(ledger: &Ledger, rows: u64) -> Result<(), Problem> {
    ensure(ledger.has_room_for(rows), "it has more steps than a run can")
}

fn ensure_is_an_end(verdict: &Verdict) -> Result<(), Problem> {
    let ends = [Status::Complete, Status::Partial, Status::Failed, Status::Paused, Status::Stopped];
    ensure(ends.contains(&verdict.status), "nothing ends with that status")
}
