//! What a script's facts change.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Problem, ensure, ensure_room, known, layout, steps};
use crate::journal::{Admitted, Called};
use crate::ledger::script::{Call, GivenReply};
use crate::ledger::{FlowIx, Ledger, NodeState, Script, StepIx, StepState};
use crate::plan::WorktreeStart;
use crate::script::{Note, Reply, Source};
use crate::workflow::ChildSpec;
use crate::{StepId, StopReason, Timestamp, Verdict};

fn script(ledger: &mut Ledger) -> Result<&mut Script, Problem> {
    ledger.script.as_mut().ok_or_else(|| "the run has no script".into())
}

fn all_known(ledger: &Ledger, steps: &[StepId]) -> Result<Vec<StepIx>, Problem> {
    steps.iter().map(|step| known(ledger, step)).collect()
}

pub(super) fn admit(ledger: &mut Ledger, admitted: &Admitted) -> Result<(), Problem> {
    script(ledger).map(|script| script.kinds.push(Arc::clone(&admitted.0)))
}

pub(super) fn call(ledger: &mut Ledger, called: &Called, at: Timestamp) -> Result<(), Problem> {
    ensure_room(ledger, 1)?;
    ensure(called.step == ledger.next_call_id(), "the call is out of turn")?;
    let script = script(ledger)?;
    let (node, mut spec) = match &called.kind {
        Ok(kind) => (script.node, ChildSpec::clone(script.kinds.get(*kind).ok_or("no such call was admitted")?)),
        Err(refused) => {
            let (agent, allow_failure) = (refused.agent.clone(), refused.allow_failure);
            (script.node, ChildSpec { agent, allow_failure, ..ChildSpec::default() })
        }
    };
    spec.task.clone_from(&called.task);
    spec.caption = called.caption.clone();
    if let Some((from, worktree)) = called.links.from.as_ref().zip(spec.worktree.as_mut()) {
        worktree.start = Some(WorktreeStart::From(from.to_string()));
    }
    if let Some(earlier) = &called.links.continues {
        spec.fork = Some(ledger.dir.step(&ledger[known(ledger, earlier)?].id).session());
        spec.continues = true;
    }
    let step = layout::add_named_step(ledger, node, called.step.clone(), Arc::new(spec), None);
    ledger[node].open();
    ledger.claimed += 1;
    if let Err(refused) = &called.kind {
        let end = ledger[step].cut_off(Verdict::failed(StopReason::SpawnError, &refused.error));
        steps::set_state(ledger, step, StepState::Ended(Box::new(end), at));
    }
    let call = Call {
        digest: called.digest.clone(),
        is_refused: called.kind.is_err(),
        made_at: at,
        told: None,
        first_told_at: None,
        retries: 0,
        is_unused: false,
    };
    self::script(ledger)?.calls.insert(step, call);
    Ok(())
}

pub(super) fn answer(ledger: &mut Ledger, step: StepIx, at: Timestamp) -> Result<(), Problem> {
    ensure(ledger[step].end().is_some(), "the step has not ended")?;
    let told = ledger.told_at(ledger.call(step).and_then(|call| call.first_told_at).unwrap_or(at));
    let call = script(ledger)?.calls.get_mut(&step).ok_or("the step is no call")?;
    (call.told, call.first_told_at) = (Some(told), Some(told.moment.now));
    Ok(())
}

pub(super) fn reply(ledger: &mut Ledger, digest: &str, reply: &Reply, at: Timestamp) -> Result<(), Problem> {
    let told = ledger.told_at(at);
    if let Reply::Loaded { project_file, .. } = reply {
        take_in(ledger, project_file.as_ref())?;
    }
    script(ledger)?.replies.push(GivenReply { digest: digest.to_owned(), reply: reply.clone(), told });
    Ok(())
}

/// Code from this file of the project's has joined the script.
pub(super) fn take_in(ledger: &mut Ledger, project_file: Option<&PathBuf>) -> Result<(), Problem> {
    script(ledger).map(|script| script.project_file = script.project_file.take().or(project_file.cloned()))
}

pub(super) fn note(ledger: &mut Ledger, after: usize, notes: &[Note]) -> Result<(), Problem> {
    let script = script(ledger)?;
    script.notes.truncate(after);
    script.notes.extend_from_slice(notes);
    Ok(())
}

pub(super) fn finish(ledger: &mut Ledger, output: &Arc<str>, unused: &[StepId]) -> Result<(), Problem> {
    let mut unused = all_known(ledger, unused)?;
    unused.sort_unstable();
    let script = script(ledger)?;
    script.output = Some(Arc::clone(output));
    script.calls.iter_mut().for_each(|(step, call)| call.is_unused = unused.binary_search(step).is_ok());
    let node = script.node;
    ledger[node].open();
    ledger[FlowIx::ROOT].last_ran = Some(node);
    Ok(())
}

pub(super) fn announce_retry(ledger: &mut Ledger, steps: &[StepId], source: Option<&Source>) -> Result<(), Problem> {
    let steps = all_known(ledger, steps)?;
    script(ledger).map(|script| script.retry = Some((steps, source.cloned())))
}

/// The script will start again. What it is to try anew, it has now never heard of.
pub(super) fn rewind(ledger: &mut Ledger) {
    let Some(script) = &mut ledger.script else { return };
    script.output = None;
    if let Some((steps, source)) = script.retry.take() {
        for step in steps {
            script.calls.entry(step).and_modify(|call| (call.told, call.retries) = (None, call.retries + 1));
        }
        script.replies.retain(|given| match given.reply {
            Reply::Value(_) => true,
            Reply::Loaded { .. } => source.is_none(),
            Reply::Refused(_) => false,
        });
        script.source = source.unwrap_or_else(|| script.source.clone());
    }
    let node = script.node;
    if ledger[node].state == NodeState::Complete {
        ledger[node].open();
        ledger[FlowIx::ROOT].remaining.push_front(node);
    }
}
