//! How a script ends, and what a resume tries again.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Pass, State, fail};
use crate::journal::Fact;
use crate::ledger::{FlowIx, Row, StepIx};
use crate::run::context::Context;
use crate::run::failure;
use crate::run::schedule::Next;
use crate::script::Wanted;
use crate::text::excerpt;
use crate::{Ledger, StopReason, Verdict};

/// Only the losers of a race may be left behind. Any other call that was not awaited is a mistake.
pub(super) fn returned(pass: &mut Pass, cx: &mut Context, output: Arc<str>, forgotten: &[String]) {
    let calls = |count| if count == 1 { "a call".to_owned() } else { format!("{count} calls") };
    if let Some(place) = forgotten.first() {
        let advice = "put `await` before each, and use `parallel` or `Promise.all` in place of `forEach`";
        return fail(cx, format!("{place}: it returned without waiting for {}; {advice}", calls(forgotten.len())));
    }
    let unmade = pass.requests.waiting.drain(..).filter(|request| matches!(request.wants, Wanted::Call(_))).count();
    let open = unmade + pass.queued.len() + pass.deferred.len() + pass.answers.untold().count();
    if open > 0 {
        cx.warn(format!("the script returned after a race, so it does without {}", calls(open)));
    }
    pass.state = State::Returned(output);
}

/// Once nothing is at work any more.
pub(super) fn conclude(pass: &Pass, cx: &mut Context, output: &Arc<str>) -> Next {
    let unstarted = pass.queued.iter().chain(&pass.deferred).map(|(request, _)| *request);
    let untold: BTreeSet<_> = pass.answers.untold().chain(unstarted).collect();
    let used: BTreeSet<StepIx> = pass.calls.iter().filter(|it| !untold.contains(it.0)).map(|(_, step)| *step).collect();
    let unused = cx.ledger[pass.node].steps.iter().filter(|step| !used.contains(step));
    let unused = unused.map(|step| cx.ledger[*step].id.clone()).collect();
    cx.record(Fact::ScriptReturned { output: Arc::clone(output), unused });

    let blame = |step: StepIx| failure::blame(&Row::Step(step).verdict(&cx.ledger), &cx.ledger[step].id);
    let (allowed, failed): (Vec<_>, Vec<_>) = cx.ledger.failed_calls().partition(|it| cx.ledger.is_call_excused(*it));
    let first_error = failed.first().and_then(|step| blame(*step).error).unwrap_or_default();
    for verdict in allowed.into_iter().map(blame).collect::<Vec<_>>() {
        cx.warn(failure::tolerated_warning(&verdict));
    }
    if failed.is_empty() {
        return Next::Record(Fact::NodeCompleted { node: cx.ledger[pass.node].id.clone() });
    }
    let error = format!(
        "it returned, but {} of its {} calls failed, which a resume tries again. The first was {}",
        failed.len(),
        used.len(),
        excerpt(&first_error, 400)
    );
    Next::Fail(Verdict::partial(StopReason::FailedChildren, error))
}

pub(super) fn stuck(ledger: &Ledger) -> Verdict {
    let error = format!("{}: it waits for a promise that can never settle, as no call is under way", file(ledger));
    Verdict::failed(StopReason::ScriptError, error)
}

fn file(ledger: &Ledger) -> &str {
    ledger.script.as_ref().map_or("", |script| &script.source.file)
}

/// A script that was only interrupted hears of the same failures again, and so takes the same branches.
/// `None` for such a one.
pub(in crate::run) fn calls_to_retry(ledger: &Ledger, is_edited: bool) -> Option<Vec<StepIx>> {
    let reason = ledger[FlowIx::ROOT].verdict().and_then(|verdict| verdict.stop_reason);
    let has_failed = matches!(reason, Some(StopReason::FailedChildren | StopReason::ScriptError));
    let calls = ledger.script.iter().flat_map(|script| &script.calls).filter(|(_, call)| call.told.is_some());
    let failed = calls.map(|(step, _)| *step).filter(|step| {
        ledger[*step].end().is_some_and(|end| !end.verdict.is_complete()) && !ledger[*step].spec.allow_failure
    });
    (is_edited || has_failed).then(|| failed.collect())
}
