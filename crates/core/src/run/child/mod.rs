//! The life of one child, from its files being set up to its answer being stored.
//!
//! Every child takes this path, wherever it sits in a plan.
//!
//! ```text
//!                    ┌── the pool failed it ──┐   ┌─ a repair, or a steer ─┐
//!                    ▼                        │   ▼                        │
//! Preparing ──▶ Queued ──▶ Starting ──▶ Working ──────────▶ Checking ──────┴─▶ Closing ──▶ Saving
//!     │                       ▲            │                   ▲
//!     │                       └─ fallback ─┘                   │
//!     └── on resume: Awaiting its nested runs; or, if it had answered
//! ```
//!
//! Any phase before `Closing` can lead straight to it.

mod away;
mod checks;
mod ending;
mod nesting;
mod requests;
mod steering;
mod turns;
mod watch;

use std::sync::Arc;

use self::checks::{Checking, Stage};
use self::requests::Waiting;
use self::steering::Sent;
use self::turns::Conversation;
use self::watch::Watch;
use super::context::Context;
use super::timers::{ChildTimer, Timer};
use super::{Effect, Prepare, Shell, brief, budget, worktree};
use crate::child::{ChildCommand, ChildEvent, Exit, Launch};
use crate::journal::{Fact, Workplace};
use crate::ledger::{Scope, StepIx};
use crate::plan::Host;
use crate::workflow::{ChildSpec, Role};
use crate::{StepId, StopReason, Verdict};

const START_LIMIT_MS: u64 = 60_000;
const REDACTED: &str = "[The task is redacted.]\n";

#[derive(Debug)]
pub(super) struct Child {
    step: StepIx,
    id: StepId,
    spec: Arc<ChildSpec>,
    phase: Phase,
    host: Host,
    process: Process,
    /// The effect whose outcome it waits for. It cannot end before that comes.
    job: Option<Job>,
    talk: Conversation,
    /// Its requests that have not been answered.
    asks: Vec<(String, Waiting)>,
    /// Our messages, oldest first, until the child has heard them.
    unheard: Vec<Sent>,
    checking: Checking,
    watch: Watch,
}

#[derive(Clone, Debug, PartialEq)]
enum Phase {
    Preparing,
    Awaiting,
    Queued,
    Starting,
    Working,
    Checking(Stage),
    Closing(Ending),
    Saving(Ending),
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Process {
    None,
    Live,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Job {
    /// `Prepare`, until its machine has been reached.
    Travel,
    Prepare,
    Inspect,
    Verify,
}

#[derive(Clone, Debug, PartialEq)]
enum Ending {
    /// The child's own work earned this. A cancellation that comes later changes nothing.
    Earned(Verdict),
    /// It was cut off. A graver cancellation replaces this.
    Cancelled(Verdict),
}

impl Child {
    pub fn start(cx: &mut Context, step: StepIx) -> Self {
        let ledger = &cx.ledger;
        let (id, spec, workplace) = (ledger[step].id.clone(), ledger[step].spec.clone(), &ledger[step].workplace);
        let (task, phase) = match budget::check_enforceable(ledger, step).and_then(|()| brief::task(ledger, step)) {
            Ok(task) => (Arc::from(task), Phase::Preparing),
            Err(verdict) => (Arc::from(""), Phase::Closing(Ending::Earned(verdict))),
        };
        let prepare = Prepare {
            input: if ledger.workflow.redact_tasks { REDACTED.into() } else { Arc::clone(&task) },
            cwd: spec.cwd.clone(),
            fork: spec.fork.clone(),
            output_file: ledger.output_file(step),
            worktree: away::worktree_order(ledger, step),
            parent: ledger[ledger.flow_of(step)].owner.map(|owner| ledger[owner.step].id.clone()),
            baseline: spec.baseline && workplace.baseline.is_none(),
            machine: spec.machine.clone(),
            verify: spec.checks.iter().flat_map(|checks| &checks.verify).map(|it| Shell::of(it, "".as_ref())).collect(),
            setup: spec.worktree.as_ref().and_then(|it| it.setup.as_ref()).map(|setup| Shell::of(setup, "".as_ref())),
            remote_copy: workplace.remote_copy.clone(),
        };
        let job = Some(if ledger.traveller(step) == Some(step) { Job::Travel } else { Job::Prepare });
        let talk = Conversation::of(&ledger[step], task.clone());
        cx.record(Fact::StepStarted {
            step: id.clone(),
            agent: spec.agent.clone(),
            label: Scope { ledger, step }.label(),
            host: spec.host,
            launch_digest: brief::digest(ledger, step, &task),
        });
        cx.emit(Effect::Prepare(id.clone(), Box::new(prepare)));
        Self {
            step,
            id,
            phase,
            host: spec.host,
            spec,
            process: Process::None,
            job,
            talk,
            asks: Vec::new(),
            unheard: Vec::new(),
            checking: Checking::default(),
            watch: Watch::default(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }

    pub fn is_prepared(&self) -> bool {
        self.phase != Phase::Preparing
    }

    /// Whether it can still be told something.
    pub fn listens(&self) -> bool {
        !matches!(self.phase, Phase::Closing(_) | Phase::Saving(_) | Phase::Done)
    }

    /// Does whatever was only waiting for the event that has just been taken.
    pub fn carry_on(&mut self, cx: &mut Context) {
        if self.phase == Phase::Awaiting && self.is_unhindered(cx) {
            self.begin(cx);
        }
        if self.phase == Phase::Checking(Stage::Waiting) && self.is_unhindered(cx) {
            self.begin_checks(cx);
        }
        if self.phase == Phase::Working {
            self.send_steers(cx);
        }
        if let Phase::Closing(ending) = &self.phase
            && self.process == Process::None
            && self.is_unhindered(cx)
        {
            self.save(cx, ending.clone());
        }
        self.set_watch(cx);
    }

    fn is_unhindered(&self, cx: &Context) -> bool {
        self.job.is_none() && cx.ledger[self.step].flows.iter().all(|flow| cx.ledger[*flow].end.is_some())
    }

    pub fn prepared(&mut self, cx: &mut Context, outcome: Result<Workplace, String>) {
        self.job = None;
        match outcome {
            Ok(mut workplace) => {
                for warning in std::mem::take(&mut workplace.warnings) {
                    cx.warn(format!("{}: {warning}", self.id));
                }
                workplace.baseline = workplace.baseline.or_else(|| cx.ledger[self.step].workplace.baseline.clone());
                workplace.output_baseline = cx.ledger[self.step].output_baseline(workplace.output_baseline);
                if workplace != cx.ledger[self.step].workplace {
                    cx.record(Fact::StepPrepared { step: self.id.clone(), workplace });
                }
                if self.phase == Phase::Preparing {
                    self.phase = Phase::Awaiting;
                    cx.reconsider();
                }
            }
            Err(error) if self.phase == Phase::Preparing => {
                self.finish(cx, Verdict::failed(StopReason::SpawnError, error))
            }
            Err(_) => {}
        }
    }

    /// An answer from before a crash or a pause is judged as it is, and not paid for again.
    fn begin(&mut self, cx: &mut Context) {
        if self.spec.role == Role::GroupCheck {
            self.phase = Phase::Checking(Stage::Waiting);
        } else if self.talk.holds_answer() {
            self.answered(cx);
        } else {
            self.launch(cx);
        }
    }

    fn launch(&mut self, cx: &mut Context) {
        let launch = Launch { host: self.host, model: self.model().clone(), ..brief::launch(&cx.ledger, self.step) };
        (self.phase, self.process) = (Phase::Queued, Process::Live);
        self.watch.queued_at = cx.now;
        cx.emit(Effect::Launch(self.id.clone(), Box::new(launch)));
    }

    pub fn observe(&mut self, cx: &mut Context, event: ChildEvent) {
        if let ChildEvent::Placed(job) = event {
            return cx.record(Fact::StepPlaced { step: self.id.clone(), job });
        }
        if self.process == Process::None {
            return;
        }
        self.note_activity(cx, &event);
        match (&self.phase, event) {
            (_, ChildEvent::Gone(exit)) => self.gone(cx, exit),
            (_, ChildEvent::Warning(text)) => cx.warn(format!("{}: {text}", self.id)),
            (_, ChildEvent::Writing(path)) => worktree::note_written(cx, self.step, &path),
            (_, ChildEvent::JobChanged(job)) => cx.record(Fact::JobChanged { step: self.id.clone(), job }),
            (Phase::Queued, ChildEvent::Spawned) => self.await_ready(cx),
            // A busy pool reports progress, and the time that a child waits for it is not the child's start-up.
            (Phase::Starting, ChildEvent::Progress) => self.await_ready(cx),
            (_, event) => self.converse(cx, event),
        }
    }

    fn await_ready(&mut self, cx: &mut Context) {
        self.phase = Phase::Starting;
        self.set_timer(cx, ChildTimer::Start, START_LIMIT_MS);
    }

    pub fn timer(&mut self, cx: &mut Context, timer: ChildTimer) {
        match timer {
            ChildTimer::Start => {
                let limit = crate::text::duration(START_LIMIT_MS);
                let backend = self.spec.recipe.backend();
                let error =
                    format!("{backend} did not start within {limit}; run `muster doctor`, and check its extensions");
                self.cancel(cx, Verdict::failed(StopReason::Timeout, error));
            }
            ChildTimer::Settle => {
                self.give_up_on_unheard();
                self.converse(cx, ChildEvent::Settled);
            }
            ChildTimer::Watch => self.check_watch(cx),
            ChildTimer::Save => self.interrupt_save(cx),
        }
    }

    fn gone(&mut self, cx: &mut Context, exit: Exit) {
        self.process = Process::None;
        self.clear_timer(cx, ChildTimer::Start);
        self.clear_timer(cx, ChildTimer::Settle);
        self.forget_tools(cx);
        self.keep_draft(cx);
        self.forget_asks(cx);
        self.unheard.clear();
        let lost_pool = matches!(exit, Exit::Declined(_) | Exit::HostLost(_)) && self.host == Host::Pooled;
        let (reason, error) = match exit {
            Exit::Unstartable(error) | Exit::Declined(error) => (StopReason::SpawnError, error),
            Exit::Died(error) | Exit::HostLost(error) => (StopReason::Crashed, error),
            Exit::Closed => (StopReason::Crashed, "the child ended before it answered".into()),
        };
        if lost_pool && self.listens() {
            self.move_out(cx, &error);
        }
        match self.phase {
            Phase::Working
                if self.talk.ends_in_answer()
                    && (lost_pool || !self.has_more_to_hear(cx))
                    && self.find_value(cx).is_ok() =>
            {
                self.answered(cx);
            }
            Phase::Queued | Phase::Starting | Phase::Working if lost_pool => {
                self.talk.interrupt();
                self.phase = Phase::Awaiting;
            }
            Phase::Queued | Phase::Starting | Phase::Working => {
                self.fail_attempt(cx, &error);
                self.finish(cx, Verdict::failed(reason, error));
            }
            // Checks need no child. It is started again if there is something to repair.
            _ => {}
        }
    }

    /// The pool has failed this child. Its session goes on in a process, which has no such way out.
    fn move_out(&mut self, cx: &mut Context, reason: &str) {
        cx.warn(format!("children ran in processes of their own, not in the pool: {reason} (see `muster doctor`)"));
        cx.record(Fact::StepMoved { step: self.id.clone(), reason: reason.to_owned() });
        self.host = Host::Process;
    }

    fn send(&self, cx: &mut Context, command: ChildCommand) {
        cx.emit(Effect::Send(self.id.clone(), command));
    }

    fn set_timer(&self, cx: &mut Context, timer: ChildTimer, after_ms: u64) {
        cx.timers.set(Timer::Child(self.step, timer), cx.now.plus(after_ms));
    }

    fn clear_timer(&self, cx: &mut Context, timer: ChildTimer) {
        cx.timers.clear(Timer::Child(self.step, timer));
    }
}
