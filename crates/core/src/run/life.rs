//! The life of one child, from its files being set up to its answer being stored.
//!
//! Every child takes this path, wherever it sits in a plan. `turns` covers the `Working` phase.
//!
//! ```text
//! Preparing → Queued → Starting → Working → Closing → Saving → Done
//!               ↑________↓__________↓
//!        the pool failed it; or, Working → Starting, another model takes over
//! ```

use std::sync::Arc;

use super::context::Context;
use super::timers::{ChildTimer, Timer};
use super::turns::Conversation;
use super::{Effect, Prepare, Save, Saved, brief};
use crate::child::{Background, ChildCommand, ChildEvent, Exit, Launch};
use crate::journal::{Fact, StepEnd};
use crate::ledger::{Scope, StepIx};
use crate::plan::Host;
use crate::workflow::ChildSpec;
use crate::{StepId, StopReason, TimeoutPhase, Verdict, text};

const START_LIMIT_MS: u64 = 60_000;
const REDACTED: &str = "[The task is redacted.]\n";

#[derive(Debug)]
pub(super) struct Child {
    pub step: StepIx,
    pub id: StepId,
    pub spec: Arc<ChildSpec>,
    pub phase: Phase,
    pub talk: Conversation,
    host: Host,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Phase {
    /// With an ending, it will not be launched.
    Preparing(Option<Ending>),
    Queued,
    Starting,
    Working,
    Closing(Ending),
    Saving(Ending),
    Done,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Ending {
    /// The child's own work earned this. A cancellation that comes later changes nothing.
    Earned(Verdict),
    /// It was cut off. A graver cancellation replaces this.
    Cancelled(Verdict),
}

impl Ending {
    fn verdict(&self) -> &Verdict {
        let (Self::Earned(verdict) | Self::Cancelled(verdict)) = self;
        verdict
    }
}

impl Child {
    pub fn start(cx: &mut Context, step: StepIx) -> Self {
        let ledger = &cx.ledger;
        let (id, spec) = (ledger[step].id.clone(), ledger[step].spec.clone());
        let (task, ending) = match brief::task(ledger, step) {
            Ok(task) => (Arc::from(task), None),
            Err(verdict) => (Arc::from(""), Some(Ending::Earned(verdict))),
        };
        let prepare = Prepare {
            input: if ledger.workflow.redact_tasks { REDACTED.into() } else { Arc::clone(&task) },
            cwd: spec.cwd.clone(),
            fork: spec.fork.clone(),
            output_file: ledger.output_file(step),
        };
        cx.record(Fact::StepStarted {
            step: id.clone(),
            agent: spec.agent.clone(),
            label: Scope { ledger, step }.label(),
            host: spec.host,
            launch_digest: brief::digest(ledger, step, &task),
        });
        cx.emit(Effect::Prepare(id.clone(), prepare));
        Self {
            step,
            id,
            host: spec.host,
            spec,
            phase: Phase::Preparing(ending),
            talk: Conversation::opening_with(task),
        }
    }

    pub fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }

    pub fn prepared(&mut self, cx: &mut Context, outcome: Result<(), String>) {
        match (self.phase.clone(), outcome) {
            (Phase::Preparing(Some(ending)), _) => self.save(cx, ending),
            (Phase::Preparing(None), Ok(())) => self.launch(cx),
            (Phase::Preparing(None), Err(error)) => {
                self.save(cx, Ending::Earned(Verdict::failed(StopReason::SpawnError, error)));
            }
            _ => {}
        }
    }

    fn launch(&mut self, cx: &mut Context) {
        let launch = Launch { host: self.host, model: self.model().clone(), ..brief::launch(&cx.ledger, self.step) };
        self.phase = Phase::Queued;
        cx.emit(Effect::Launch(self.id.clone(), Box::new(launch)));
    }

    pub fn observe(&mut self, cx: &mut Context, event: ChildEvent) {
        match (&self.phase, event) {
            (Phase::Preparing(_) | Phase::Saving(_) | Phase::Done, _) => {}
            (_, ChildEvent::Gone(exit)) => self.gone(cx, exit),
            (Phase::Queued, ChildEvent::Spawned) => self.await_ready(cx),
            (_, event) => self.converse(cx, event),
        }
    }

    pub fn await_ready(&mut self, cx: &mut Context) {
        self.phase = Phase::Starting;
        self.set_timer(cx, ChildTimer::Start, START_LIMIT_MS);
    }

    pub fn timer(&mut self, cx: &mut Context, timer: ChildTimer) {
        match timer {
            ChildTimer::Start => {
                let limit = text::duration(START_LIMIT_MS);
                let error = format!("pi did not start within {limit}; run `muster doctor`, and check pi's extensions");
                self.cancel(cx, Verdict::failed(StopReason::Timeout, error));
            }
            ChildTimer::Settle => self.converse(cx, ChildEvent::Settled),
        }
    }

    /// Ends the child with a verdict that its work has earned.
    pub fn finish(&mut self, cx: &mut Context, verdict: Verdict) {
        let background = if self.spec.keep_background { Background::Keep } else { Background::End };
        self.close(cx, Ending::Earned(verdict), background);
    }

    /// Cuts the child off, unless it has earned a verdict already.
    pub fn cancel(&mut self, cx: &mut Context, mut verdict: Verdict) {
        if verdict.stop_reason == Some(StopReason::Timeout) {
            verdict.timeout_phase = Some(match self.phase {
                Phase::Queued => TimeoutPhase::Queued,
                Phase::Preparing(_) | Phase::Starting if cx.ledger[self.step].attempts.is_empty() => {
                    TimeoutPhase::Starting
                }
                _ => TimeoutPhase::Running,
            });
        }
        match &mut self.phase {
            Phase::Preparing(ending @ None) => *ending = Some(Ending::Cancelled(verdict)),
            Phase::Queued | Phase::Starting | Phase::Working => {
                self.close(cx, Ending::Cancelled(verdict), Background::End)
            }
            Phase::Preparing(Some(ending)) | Phase::Closing(ending) | Phase::Saving(ending) => {
                if matches!(ending, Ending::Cancelled(earlier) if earlier.status.severity() < verdict.status.severity())
                {
                    *ending = Ending::Cancelled(verdict);
                }
            }
            Phase::Done => {}
        }
    }

    fn close(&mut self, cx: &mut Context, ending: Ending, background: Background) {
        cx.timers.clear_child(self.step);
        self.phase = Phase::Closing(ending);
        cx.emit(Effect::Close(self.id.clone(), background));
    }

    fn gone(&mut self, cx: &mut Context, exit: Exit) {
        cx.timers.clear_child(self.step);
        self.forget_tools(cx);
        if let Phase::Closing(ending) = &self.phase {
            return self.save(cx, ending.clone());
        }
        if self.has_answered(cx) {
            return self.save(cx, Ending::Earned(Verdict::COMPLETE));
        }
        let (reason, error) = match exit {
            Exit::Declined(reason) | Exit::HostLost(reason) if self.host == Host::Pooled => {
                return self.move_out(cx, reason);
            }
            Exit::Unstartable(error) | Exit::Declined(error) => (StopReason::SpawnError, error),
            Exit::Died(error) | Exit::HostLost(error) => (StopReason::Crashed, error),
            Exit::Closed => (StopReason::Crashed, "the child ended before it answered".into()),
        };
        self.fail_attempt(cx, &error);
        self.save(cx, Ending::Earned(Verdict::failed(reason, error)));
    }

    /// The pool has failed this child. Its session goes on in a process, which has no such way out.
    fn move_out(&mut self, cx: &mut Context, reason: String) {
        cx.warn(format!("children ran in processes of their own, not in the pool: {reason} (see `muster doctor`)"));
        cx.record(Fact::StepMoved { step: self.id.clone(), reason });
        self.host = Host::Process;
        self.talk.interrupt();
        self.launch(cx);
    }

    fn save(&mut self, cx: &mut Context, ending: Ending) {
        let complete = ending.verdict().is_complete();
        // Only a complete answer may replace what the user has in that file.
        let output_file = cx.ledger.output_file(self.step).filter(|_| complete);
        cx.emit(Effect::Save(self.id.clone(), Save { text: self.text(cx, complete), output_file }));
        self.phase = Phase::Saving(ending);
    }

    pub fn saved(&mut self, cx: &mut Context, saved: Saved) {
        let Phase::Saving(ending) = &self.phase else { return };
        let verdict = ending.verdict().clone();
        let complete = verdict.is_complete();
        if let Some(error) = &saved.error {
            cx.warn(format!("{}: {error}", self.id));
        }
        cx.record(Fact::step_ended(StepEnd {
            step: self.id.clone(),
            verdict,
            output: saved.written_by_child.unwrap_or_else(|| self.text(cx, complete)),
            saved_path: cx.ledger.output_file(self.step).filter(|_| complete && saved.error.is_none()),
            output_save_error: saved.error,
        }));
        self.phase = Phase::Done;
    }

    pub fn send(&self, cx: &mut Context, command: ChildCommand) {
        cx.emit(Effect::Send(self.id.clone(), command));
    }

    pub fn set_timer(&self, cx: &mut Context, timer: ChildTimer, after_ms: u64) {
        cx.timers.set(Timer::Child(self.step, timer), cx.now.plus(after_ms));
    }

    pub fn clear_timer(&self, cx: &mut Context, timer: ChildTimer) {
        cx.timers.clear(Timer::Child(self.step, timer));
    }
}
