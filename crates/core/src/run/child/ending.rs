//! The end of a child: everything that runs for it is ended, and then its work is stored.

use std::sync::Arc;

use super::{Child, Ending, Job, Phase, Process};
use crate::backend::Backend;
use crate::child::Background;
use crate::journal::StepEnd;
use crate::run::context::Context;
use crate::run::timers::{ChildTimer, Timer};
use crate::run::{Effect, Save, Saved, worktree};
use crate::{Status, StopReason, TimeoutPhase, Verdict};

/// A cancelled child's work is still stored. This limit keeps a git that hangs from holding a stop for ever.
const SAVE_LIMIT_MS: u64 = 15_000;

impl Ending {
    pub(super) fn verdict(&self) -> &Verdict {
        let (Self::Earned(verdict) | Self::Cancelled(verdict)) = self;
        verdict
    }
}

impl Child {
    /// Ends the child with a verdict that its work has earned.
    pub(super) fn finish(&mut self, cx: &mut Context, verdict: Verdict) {
        let background = if self.spec.keep_background { Background::Keep } else { Background::End };
        self.halt_nested(cx, &Verdict::stopped());
        self.close(cx, Ending::Earned(verdict), background);
    }

    /// A child that answered after being told to wrap up is complete, and says which limit told it.
    pub(super) fn complete(&mut self, cx: &mut Context) {
        let stop_reason = cx.ledger[self.step].work.wrap_up.and_then(|told| told.limit);
        self.finish(cx, Verdict { stop_reason, ..Verdict::COMPLETE });
    }

    /// Cuts the child off, unless it has earned a verdict already.
    pub fn cancel(&mut self, cx: &mut Context, mut verdict: Verdict) {
        self.halt_nested(cx, &verdict);
        cx.timers.set_by(Timer::Child(self.step, ChildTimer::Save), cx.now.plus(SAVE_LIMIT_MS));
        if matches!(verdict.stop_reason, Some(StopReason::Timeout | StopReason::ToolTimeout | StopReason::Stalled)) {
            verdict.timeout_phase = Some(match self.phase {
                _ if !cx.ledger[self.step].work.attempts.is_empty() => TimeoutPhase::Running,
                Phase::Queued => TimeoutPhase::Queued,
                Phase::Preparing if self.job == Some(Job::Travel) => TimeoutPhase::Queued,
                Phase::Preparing | Phase::Starting => TimeoutPhase::Starting,
                _ => TimeoutPhase::Running,
            });
        }
        match &mut self.phase {
            Phase::Closing(ending) | Phase::Saving(ending) => {
                if matches!(ending, Ending::Cancelled(earlier) if earlier.status.severity() < verdict.status.severity())
                {
                    *ending = Ending::Cancelled(verdict);
                }
                // A step that failed as it began may still be in its machine's queue.
                if self.job == Some(Job::Travel) {
                    cx.emit(Effect::Interrupt(self.id.clone()));
                }
            }
            Phase::Done => {}
            _ => self.close(cx, Ending::Cancelled(verdict), Background::End),
        }
    }

    fn halt_nested(&self, cx: &mut Context, verdict: &Verdict) {
        for flow in cx.ledger[self.step].flows.clone() {
            cx.halt(flow, Verdict { timeout_phase: None, ..verdict.clone() });
        }
    }

    fn close(&mut self, cx: &mut Context, ending: Ending, background: Background) {
        self.clear_timer(cx, ChildTimer::Start);
        self.clear_timer(cx, ChildTimer::Settle);
        self.forget_asks(cx);
        self.phase = Phase::Closing(ending);
        if self.process == Process::Live {
            cx.emit(Effect::Close(self.id.clone(), background));
        }
        if self.job.is_some() {
            cx.emit(Effect::Interrupt(self.id.clone()));
        }
    }

    pub(super) fn save(&mut self, cx: &mut Context, ending: Ending) {
        let (step, status) = (&cx.ledger[self.step], ending.verdict().status);
        let complete = status == Status::Complete;
        let save = Save {
            text: self.text(cx, complete),
            path: cx.ledger.dir.step(&self.id).output(step.work.earlier.len()),
            // Only a complete answer may replace what the user has in that file.
            output_file: cx.ledger.output_file(self.step).filter(|_| complete),
            output_baseline: step.workplace.output_baseline.clone(),
            worktree: step.workplace.worktree.clone(),
            keep_worktree: match status {
                Status::Paused => Some("the step is paused".into()),
                _ if !complete && self.spec.recipe.backend() == Backend::Job => Some("its job may still use it".into()),
                _ => self.spec.keep_background.then(|| "`keepBackground` may have left processes in it".into()),
            },
            applies_patch: self.spec.worktree.is_none(),
            keep_ignored: worktree::keep_ignored(&cx.ledger, self.step, status),
        };
        cx.emit(Effect::Save(self.id.clone(), save));
        self.phase = Phase::Saving(ending);
        if cx.timers.is_set(Timer::Child(self.step, ChildTimer::Save)) {
            self.set_timer(cx, ChildTimer::Save, SAVE_LIMIT_MS);
        }
    }

    /// The limit counts from the start of the `Save`, so it is set again while that has not begun.
    pub(super) fn interrupt_save(&self, cx: &mut Context) {
        match self.phase {
            Phase::Saving(_) => cx.emit(Effect::Interrupt(self.id.clone())),
            _ => self.set_timer(cx, ChildTimer::Save, SAVE_LIMIT_MS),
        }
    }

    pub fn saved(&mut self, cx: &mut Context, saved: Saved) {
        if let Some(why) = saved.stranded {
            cx.warn(format!("{}: {why}", self.id));
            self.cannot_complete(&Verdict::failed(StopReason::StorageError, why));
        }
        let Phase::Saving(ending) = &self.phase else { return };
        let verdict = ending.verdict().clone();
        let complete = verdict.is_complete();
        for warning in saved.error.iter().chain(&saved.warnings) {
            cx.warn(format!("{}: {warning}", self.id));
        }
        let stand_in = saved.worktree.as_ref().filter(|_| complete && self.spec.worktree.is_none());
        if let Some((path, why)) = stand_in.and_then(|copy| Some((copy.path.display(), copy.kept.as_ref()?))) {
            cx.warn(format!("{}: its copy stays on its machine, in {path}: {why}", self.id));
        }
        let end = StepEnd {
            step: self.id.clone(),
            verdict,
            output: saved.written_by_child.unwrap_or_else(|| self.text(cx, complete)),
            saved_path: cx.ledger.output_file(self.step).filter(|_| complete && saved.error.is_none()),
            output_save_error: saved.error,
            worktree: saved.worktree.map(Box::new),
        };
        cx.end_step(self.step, end);
        self.clear_timer(cx, ChildTimer::Save);
        self.phase = Phase::Done;
    }

    /// A complete child's answer, or any other child's text so far.
    pub(super) fn text(&self, cx: &Context, complete: bool) -> Arc<str> {
        let work = &cx.ledger[self.step].work;
        match &work.structured {
            Some(value) if (complete || work.has_answer()) && !work.text_is_current => format!("{value:#}").into(),
            _ => work.text.clone(),
        }
    }
}
