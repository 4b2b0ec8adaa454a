//! Storing a child's work once nothing runs for it, and recording how it ended.

use std::sync::Arc;

use super::context::StepContext;
use super::phase::Ending;
use crate::backend::Recipe;
use crate::journal::{Fact, StepEnd, Workplace};
use crate::ledger::WholeAnswer;
use crate::run::timers::{ChildTimer, Timer};
use crate::run::{Effect, Save, Saved, worktree};
use crate::{StopReason, Verdict};

/// A cancelled child's work is still stored. This limit keeps a git that hangs from holding a stop for ever.
const SAVE_LIMIT_MS: u64 = 15_000;

/// A child that answered after being told to wrap up is complete, and says which limit told it.
pub(super) fn complete(cx: &StepContext) -> Verdict {
    Verdict { stop_reason: cx.work().wrap_up.and_then(|told| told.limit), ..Verdict::COMPLETE }
}

/// From now on the child's `Save` has a time limit, which counts from its start if that is still to come.
pub(super) fn limit_save(cx: &mut StepContext) {
    cx.run.timers.set_by(Timer::Child(cx.step, ChildTimer::Save), cx.run.now.plus(SAVE_LIMIT_MS));
}

pub(super) fn save(cx: &mut StepContext, verdict: &Verdict) {
    let ledger = cx.ledger();
    // A pi child that has called a tool has had a second turn, or was cut off.
    let may_have_run_commands = cx.spec.recipe != Recipe::Pi || cx.work().usage.turns > 1 || !verdict.is_complete();
    let save = Save {
        text: file_text(cx, &text(cx, verdict)),
        path: ledger.dir.step(&cx.id()).output(cx.work().earlier.len()),
        // Only a complete answer may replace what the user has in that file.
        output_file: ledger.output_file(cx.step).filter(|_| verdict.is_complete()),
        output_baseline: cx.state().workplace.output_baseline.clone(),
        unsaved_output_file: ledger
            .output_file(cx.step)
            .filter(|_| !verdict.is_complete() && !ledger.works_in_copy(cx.step)),
        output_file_in_worktree: worktree::misplaced_output_file(ledger, cx.step),
        worktree: cx.state().workplace.worktree.clone(),
        keep_worktree: worktree::reason_to_keep(cx.spec, verdict.status).map(str::to_owned),
        applies_patch: cx.spec.worktree.is_none(),
        keep_ignored: worktree::keep_ignored(ledger, cx.step, verdict.status),
        shared: ledger.shared_worktree(cx.step),
        vacated: worktree::vacated_under(ledger, Some(cx.step)),
        commands_ran_in: may_have_run_commands.then(|| cx.spec.cwd.clone()),
    };
    cx.run.emit(Effect::Save(cx.id(), save));
    if cx.run.timers.is_set(Timer::Child(cx.step, ChildTimer::Save)) {
        cx.set_timer(ChildTimer::Save, SAVE_LIMIT_MS);
    }
}

/// Records the step's end, given how storing its work went.
pub(super) fn record(cx: &mut StepContext, mut ending: Ending, saved: Saved) {
    if let Some(why) = saved.stranded {
        cx.warn(&why);
        ending = ending.with_work_lost(&Verdict::failed(StopReason::StorageError, why));
    }
    let verdict = ending.verdict().clone();
    for warning in saved.error.iter().chain(&saved.warnings) {
        cx.warn(warning);
    }
    if let Some(copy) = &saved.worktree
        && let Some(why) = &copy.kept
        && verdict.is_complete()
        && cx.spec.worktree.is_none()
    {
        cx.warn(&format!("its copy stays on its machine, in {}: {why}", copy.path.display()));
    }
    if saved.output_is_untouched {
        let workplace = Workplace { output_is_untouched: true, ..cx.state().workplace.clone() };
        cx.record(Fact::StepPrepared { step: cx.id(), workplace });
    }
    let last_text = text(cx, &verdict);
    // After a crash, the file that we saved just before it passes for the child's.
    let written_by_child = saved.written_by_child.filter(|written| *written != file_text(cx, &last_text));
    let end = StepEnd {
        step: cx.id(),
        long_reply: cx.work().long_replies.closed_by(&last_text).filter(|_| written_by_child.is_none()),
        output: written_by_child.unwrap_or(last_text),
        saved_path: cx.ledger().output_file(cx.step).filter(|_| verdict.is_complete() && saved.error.is_none()),
        output_save_error: saved.error,
        worktree: saved.worktree.map(Box::new),
        verdict,
    };
    cx.run.end_step(cx.step, end);
    cx.clear_timer(ChildTimer::Save);
}

/// The child's answer if it has given one, and otherwise its text so far.
fn text(cx: &StepContext, verdict: &Verdict) -> Arc<str> {
    if verdict.is_complete() || cx.work().has_answer() { cx.work().answer() } else { cx.work().text.clone() }
}

/// What its files get: the whole answer that ends in `output`.
fn file_text(cx: &StepContext, output: &str) -> Arc<str> {
    let long_reply = cx.work().long_replies.closed_by(output);
    let value = cx.state().value_in_answer();
    WholeAnswer { long_reply: long_reply.as_deref(), output, value }.for_programs().into()
}
