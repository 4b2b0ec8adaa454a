//! Every transition of a child.
//!
//! ```text
//!                  ┌─ the pool is lost, or a stall ┐ ┌────── a repair, or a follow-up ──────┐
//!                  ▼                               │ ▼                                      │
//! Preparing ─▶ Prepared ─▶ Queued ─▶ Starting ─▶ Working ─▶ Answered ─▶ Checking ───────────┴─▶ Closing ─▶ Saving ─▶ Done
//!                  │                     ▲         │           ▲
//!                  │                     └fallback─┘           │
//!                  └───── it had answered before a resume ─────┘
//! ```
//!
//! An approval goes from `Prepared` to `Asking`, and from there to `Closing`.
//! A stall that a fallback model takes over passes through `Restarting`.
//! Any phase before `Closing` can lead straight to it. A prompt for a child whose program is gone leads to `Queued`.

use super::context::StepContext;
use super::phase::{Ending, Phase, Prompt, Stage, Transition};
use super::{Awaited, Child, Process, approval, ending, nested, shell};
use crate::child::{Background, Launch};
use crate::run::{Effect, claims, launch};
use crate::{StopReason, TimeoutPhase, Verdict};

impl Child {
    pub(super) fn transition(&mut self, cx: &mut StepContext, transition: Transition) {
        use Phase::*;
        use Transition as T;
        self.phase = match (self.phase.clone(), transition) {
            (Preparing, T::Prepared) => {
                // Nested plans that were resumed with the step can go on now.
                cx.run.request_scheduling();
                Prepared
            }
            (Prepared, T::AwaitApproval) => Asking,
            (Prepared, T::Launch) => self.launch(cx),
            (Queued | Starting | Working, T::AwaitReady) => {
                self.session.await_ready(cx);
                Starting
            }
            (Working, T::Restart) => {
                self.close_program(cx, background(cx));
                Restarting
            }
            (Queued | Starting | Working | Restarting, T::Relaunch) => {
                self.session.interrupt();
                Prepared
            }
            (Prepared | Starting | Working | Answered | Checking(_), T::Prompt(prompt)) => self.prompt(cx, prompt),

            (Prepared | Working, T::Answered) | (Answered | Checking(_), T::Accepted)
                if self.session.follow_up(cx).is_some() =>
            {
                self.prompt(cx, Prompt::Steers)
            }
            (Prepared | Working, T::Answered) => Answered,
            // The watchdog looks while the child works on.
            (Working, T::Inspect(cwd, baseline)) => {
                self.ask_for(cx, Awaited::Inspect, Effect::Inspect(cx.id(), cwd, baseline));
                Working
            }
            (Answered, T::Inspect(cwd, baseline)) => {
                self.ask_for(cx, Awaited::Inspect, Effect::Inspect(cx.id(), cwd, baseline));
                Checking(Stage::Inspecting)
            }
            (Answered | Checking(_), T::Verify(mut shell)) => {
                shell.env.extend(claims::variables(cx.run, cx.step));
                self.ask_for(cx, Awaited::Verify, Effect::Verify(cx.id(), shell));
                Checking(Stage::Verifying)
            }
            (Answered | Checking(_), T::Review) => Checking(Stage::Reviewing),
            (Answered | Checking(_), T::Accepted) => self.finish(cx, ending::complete(cx)),

            (Closing(ending), T::Cancel(verdict)) => Closing(self.cancel_again(cx, ending, verdict)),
            (Saving(ending), T::Cancel(verdict)) => Saving(self.cancel_again(cx, ending, verdict)),
            (Closing(ending), T::MachineLost(cause)) => {
                Closing(self.cancel_again(cx, ending.with_work_lost(&cause), cause))
            }
            (Saving(ending), T::MachineLost(cause)) => {
                Saving(self.cancel_again(cx, ending.with_work_lost(&cause), cause))
            }
            (phase, T::Cancel(verdict) | T::MachineLost(verdict)) if !phase.is_ending() => self.cancel(cx, verdict),
            (phase, T::Finish(verdict)) if !phase.is_ending() => self.finish(cx, verdict),
            (Closing(ending), T::Closed) => {
                ending::save(cx, ending.verdict());
                Saving(ending)
            }
            (Saving(ending), T::Saved(saved)) => {
                ending::record(cx, ending, *saved);
                Done
            }

            (phase, transition) => {
                cx.run.fail(format!("step {} is {phase:?}, and cannot take {transition:?}", cx.id()));
                phase
            }
        };
    }

    fn launch(&mut self, cx: &mut StepContext) -> Phase {
        let recipe = match shell::recipe(cx.ledger(), cx.step) {
            Ok(recipe) => recipe,
            Err(verdict) => return self.finish(cx, verdict),
        };
        let model = self.session.model(cx.spec).clone();
        let env = claims::variables(cx.run, cx.step);
        let mut launch = Launch { host: self.host, recipe, model, env, ..launch::launch(cx.ledger(), cx.step) };
        launch.setup.ask_before_model |= cx.run.gate.shared.unit().is_some();
        self.process = Process::Live;
        self.session.queued(cx);
        cx.run.emit(Effect::Launch(cx.id(), Box::new(launch)));
        Phase::Queued
    }

    fn prompt(&mut self, cx: &mut StepContext, prompt: Prompt) -> Phase {
        if self.process == Process::Absent {
            self.session.hold_prompt(prompt);
            return self.launch(cx);
        }
        self.session.send_prompt(cx, prompt);
        Phase::Working
    }

    fn ask_for(&mut self, cx: &mut StepContext, awaited: Awaited, effect: Effect) {
        self.awaited = Some(awaited);
        cx.run.emit(effect);
    }

    fn finish(&mut self, cx: &mut StepContext, verdict: Verdict) -> Phase {
        nested::halt_all(cx, &Verdict::stopped());
        self.close(cx, background(cx));
        Phase::Closing(Ending::Earned(verdict))
    }

    fn cancel(&mut self, cx: &mut StepContext, verdict: Verdict) -> Phase {
        nested::halt_all(cx, &verdict);
        ending::limit_save(cx);
        let verdict = self.with_timeout_phase(cx, verdict);
        self.close(cx, Background::End);
        Phase::Closing(Ending::Cancelled(verdict))
    }

    /// Cancels a child that is already ending.
    fn cancel_again(&self, cx: &mut StepContext, ending: Ending, verdict: Verdict) -> Ending {
        nested::halt_all(cx, &verdict);
        ending::limit_save(cx);
        // A step that failed as it began may still be in its machine's queue.
        if self.awaited == Some(Awaited::Machine) {
            cx.run.emit(Effect::Interrupt(cx.id()));
        }
        ending.cancelled(self.with_timeout_phase(cx, verdict))
    }

    fn close(&mut self, cx: &mut StepContext, background: Background) {
        self.close_program(cx, background);
        if self.phase == Phase::Asking {
            approval::close_question(cx, None);
        }
        if self.awaited.is_some() {
            cx.run.emit(Effect::Interrupt(cx.id()));
        }
    }

    fn close_program(&mut self, cx: &mut StepContext, background: Background) {
        self.session.close(cx);
        if self.process == Process::Live && self.phase != Phase::Restarting {
            cx.run.emit(Effect::Close(cx.id(), background));
        }
    }

    /// A timeout says what the child was doing.
    fn with_timeout_phase(&self, cx: &StepContext, mut verdict: Verdict) -> Verdict {
        if matches!(verdict.stop_reason, Some(StopReason::Timeout | StopReason::ToolTimeout | StopReason::Stalled)) {
            verdict.timeout_phase = Some(match self.phase {
                _ if !cx.work().attempts.is_empty() => TimeoutPhase::Running,
                Phase::Queued => TimeoutPhase::Queued,
                Phase::Preparing if self.awaited == Some(Awaited::Machine) => TimeoutPhase::Queued,
                Phase::Preparing | Phase::Starting => TimeoutPhase::Starting,
                _ => TimeoutPhase::Running,
            });
        }
        verdict
    }
}

fn background(cx: &StepContext) -> Background {
    if cx.spec.keep_background { Background::Keep } else { Background::End }
}
