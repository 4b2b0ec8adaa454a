//! The life of one child, from its files being set up to its answer being stored.
//!
//! Every child takes this path, wherever it sits in a plan. [`Child::handle`] passes each input to the helper that it
//! concerns. A helper changes only its own state, and returns a [`Transition`] when the child should move on.
//! `lifecycle.rs` has the table of those, and is the only place where the phase changes.

mod acceptance;
mod approval;
mod context;
mod ending;
mod lifecycle;
mod nested;
mod phase;
mod session;
mod shell;

use std::sync::Arc;

use self::acceptance::{Acceptance, Watchdog};
use self::context::StepContext;
use self::phase::{Ending, Phase, Stage, Transition};
use self::session::Session;
use super::context::Context;
use super::gate::Decision;
use super::timers::{ChildTimer, Timer};
use super::{Effect, MachineEvent, Saved, budget, launch, prompts, worktree};
use crate::acceptance::{Changes, CommandOutcome};
use crate::child::{ChildEvent, Exit, ToolCall};
use crate::journal::{Fact, Purpose, Workplace};
use crate::ledger::{FlowIx, Placeholders, StepIx};
use crate::plan::Host;
use crate::text::excerpt;
use crate::workflow::{Role, Workflow};
use crate::{StopReason, Verdict};

/// How often a child moves from an outdated pi to a new one. After that, its host counts as lost.
const MAX_RESTARTS: u8 = 3;

#[derive(Debug)]
pub(super) struct Child {
    step: StepIx,
    phase: Phase,
    host: Host,
    restarts: u8,
    process: Process,
    /// The effect whose outcome it waits for. It cannot end before that comes.
    awaited: Option<Awaited>,
    session: Session,
    acceptance: Acceptance,
    watchdog: Watchdog,
}

/// Whether the child's program is there: from [`Effect::Launch`] to [`ChildEvent::Gone`].
#[derive(Clone, Copy, Debug, PartialEq)]
enum Process {
    Absent,
    Live,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Awaited {
    /// [`Effect::Prepare`], while the step is still in its machine's queue.
    Machine,
    Prepare,
    Inspect,
    Verify,
}

/// Everything that can happen to a child.
pub(super) enum Input {
    Prepared(Result<Workplace, String>),
    Event(ChildEvent),
    Inspected(Result<Changes, String>),
    Verified(CommandOutcome),
    /// The outcome of admitting the plan of this request.
    Admitted(String, Result<Box<Workflow>, String>),
    Saved(Saved),
    Machine(MachineEvent),
    Timer(ChildTimer),
    /// The answer to its request to a model.
    Gate(Decision),
    /// Whether a rate limit now holds back a reviewer or a nested child that it waits for.
    NestedRateLimited(bool),
    NestedEnded(FlowIx, Purpose),
    /// The reply to its oldest question.
    Reply(String),
    /// The ledger has a new steer for it.
    SteerQueued,
    Cancel(Verdict),
}

impl Child {
    /// Records the step's start, and has its workplace prepared. `None` if the ledger refuses the start.
    pub fn start(run: &mut Context, step: StepIx) -> Option<Self> {
        let ledger = &run.ledger;
        let (id, spec) = (ledger[step].id.clone(), &ledger[step].spec);
        let enforceable = budget::check_enforceable(ledger, step, run.gate.shared.unit());
        let (task, phase) = match enforceable.and_then(|()| prompts::task(ledger, step)) {
            Ok(task) => (Arc::from(task), Phase::Preparing),
            Err(verdict) => (Arc::from(""), Phase::Closing(Ending::Earned(verdict))),
        };
        let prepare = launch::prepare(ledger, step, &task);
        let started = Fact::StepStarted {
            step: id.clone(),
            agent: spec.agent.clone(),
            label: Placeholders { ledger, step }.fresh_label(),
            host: spec.host,
            launch_digest: launch::digest(ledger, step, &task),
        };
        let child = Self {
            step,
            phase,
            host: spec.host,
            restarts: 0,
            process: Process::Absent,
            awaited: Some(if ledger.machine_owner(step) == Some(step) { Awaited::Machine } else { Awaited::Prepare }),
            session: Session::new(&ledger[step], task),
            acceptance: Acceptance::default(),
            watchdog: Watchdog::default(),
        };
        for part in (Placeholders { ledger, step }).missing_parts() {
            run.warn(format!("{id}: `{part}` is left empty, since that output has no such part"));
        }
        run.record(started);
        run.fault.is_none().then(|| {
            run.emit(Effect::Prepare(id, Box::new(prepare)));
            child
        })
    }

    pub fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }

    pub fn is_prepared(&self) -> bool {
        self.phase != Phase::Preparing
    }

    /// Whether it can still be told something.
    pub fn listens(&self) -> bool {
        !self.phase.is_ending()
    }

    /// Its latest tool calls, and then any verify command that is running.
    pub fn latest_calls(&self) -> Vec<ToolCall> {
        self.session.latest_calls().into_iter().chain(self.acceptance.running_command().cloned()).collect()
    }

    pub fn current_tool(&self) -> Option<&str> {
        self.session.current_tool()
    }

    /// Takes time that muster was suspended for off the stall, tool and start-up clocks. Limits on the whole count it.
    pub fn excuse_silence(&mut self, run: &mut Context, ms: u64) {
        self.session.excuse_silence(ms);
        for timer in [ChildTimer::Start, ChildTimer::Settle, ChildTimer::Save] {
            run.timers.postpone(Timer::Child(self.step, timer), ms);
        }
    }

    pub fn handle(&mut self, run: &mut Context, input: Input) {
        let spec = run.ledger[self.step].spec.clone();
        let cx = &mut StepContext { run, step: self.step, spec: &spec };
        if let Some(transition) = self.react(cx, input) {
            self.transition(cx, transition);
        }
        self.proceed(cx);
    }

    fn react(&mut self, cx: &mut StepContext, input: Input) -> Option<Transition> {
        if matches!(input, Input::Prepared(_) | Input::Inspected(_) | Input::Verified(_)) {
            self.awaited = None;
        }
        match (&self.phase, input) {
            (_, Input::Prepared(Ok(workplace))) => {
                record_workplace(cx, workplace);
                return (self.phase == Phase::Preparing).then_some(Transition::Prepared);
            }
            (Phase::Preparing, Input::Prepared(Err(error))) => {
                return Some(Transition::Finish(Verdict::failed(StopReason::SpawnError, error)));
            }
            (_, Input::Event(event)) => return self.observe(cx, event),
            (_, Input::Timer(ChildTimer::Start)) => return Some(session::failed_to_start(cx.spec)),
            (_, Input::Timer(ChildTimer::Settle)) => return self.session.failed_to_settle(cx, &self.phase),
            (_, Input::Timer(ChildTimer::Alarm)) => return self.session.alarm(cx, &self.phase),
            (_, Input::Cancel(verdict)) => return Some(Transition::Cancel(verdict)),
            (_, Input::Machine(MachineEvent::Lost(why))) => {
                return Some(Transition::MachineLost(Verdict::failed(StopReason::Crashed, why)));
            }
            (Phase::Checking(Stage::Inspecting), Input::Inspected(changes)) => {
                return Some(self.acceptance.inspected(cx, changes));
            }
            (Phase::Checking(Stage::Verifying), Input::Verified(outcome)) => {
                return self.acceptance.verified(cx, outcome);
            }
            (Phase::Checking(Stage::Reviewing), Input::NestedEnded(flow, Purpose::Review)) => {
                return Some(self.acceptance.reviewed(cx, flow));
            }
            (Phase::Asking, Input::Reply(text)) => return Some(approval::replied(cx, text)),
            (Phase::Saving(_), Input::Saved(saved)) => return Some(Transition::Saved(Box::new(saved))),

            // The rest leave the phase as it is.
            (Phase::Working, Input::Inspected(Ok(changes))) => self.watchdog.inspected(cx, changes),
            (Phase::Working, Input::NestedEnded(flow, Purpose::Watchdog)) => Watchdog::reviewed(cx, flow),
            (_, Input::NestedEnded(flow, Purpose::Delegation)) => self.session.delegation_ended(cx, flow),
            (_, Input::Admitted(request, plan)) => self.session.admitted(cx, &request, plan),
            (_, Input::Gate(decision)) => self.session.gate_decided(cx, decision),
            (_, Input::NestedRateLimited(is_limited)) => self.session.nested_is_rate_limited(cx, is_limited),
            (_, Input::Reply(text)) => self.session.close_question(cx, Some(text)),
            (_, Input::Machine(MachineEvent::Reached)) => self.awaited = self.awaited.map(|_| Awaited::Prepare),
            (Phase::Saving(_), Input::Timer(ChildTimer::Save)) => cx.run.emit(Effect::Interrupt(cx.id())),
            (_, Input::Timer(ChildTimer::Save)) => ending::limit_save(cx),
            // `proceed` sends a steer.
            (_, Input::SteerQueued) => {}
            // An outcome that comes after the phase that asked for it.
            (_, Input::Prepared(_) | Input::Inspected(_) | Input::Verified(_)) => {}
            (_, Input::NestedEnded(..) | Input::Saved(_)) => {}
        }
        None
    }

    fn observe(&mut self, cx: &mut StepContext, event: ChildEvent) -> Option<Transition> {
        match event {
            ChildEvent::Placed(job) => cx.record(Fact::StepPlaced { step: cx.id(), job }),
            _ if self.process == Process::Absent => {}
            ChildEvent::Gone(exit) => return self.gone(cx, exit),
            ChildEvent::Warning(text) => cx.warn(&text),
            ChildEvent::RunWarning(text) => cx.run.warn(text),
            ChildEvent::Writing(path) => worktree::note_written(cx.run, cx.step, &path),
            ChildEvent::JobChanged(job) => cx.record(Fact::JobChanged { step: cx.id(), job }),
            ChildEvent::ToolEnded { .. } if self.phase == Phase::Working => {
                self.session.observe(cx, &self.phase, event);
                return self.watchdog.tool_ended(cx, self.is_idle(cx));
            }
            event => return self.session.observe(cx, &self.phase, event),
        }
        None
    }

    fn gone(&mut self, cx: &mut StepContext, exit: Exit) -> Option<Transition> {
        let during = self.current_tool().map(|tool| format!("during a call of `{}`, ", excerpt(tool, 100)));
        self.process = Process::Absent;
        self.session.process_ended(cx, &self.phase);
        let restarts = matches!(exit, Exit::Outdated(_)) && self.restarts < MAX_RESTARTS;
        self.restarts += u8::from(restarts);
        let is_lost = matches!(exit, Exit::Declined(_) | Exit::HostLost(_) | Exit::Outdated(_));
        let lost_pool = is_lost && !restarts && self.host == Host::Pooled;
        let (reason, error) = match exit {
            Exit::Unstartable(error) | Exit::Declined(error) => (StopReason::SpawnError, error),
            Exit::Died(error) | Exit::HostLost(error) | Exit::Outdated(error) => (StopReason::Crashed, error),
            Exit::Closed => (StopReason::Crashed, "the child ended before it answered".into()),
        };
        if lost_pool && self.listens() {
            self.leave_pool(cx, &error);
        }
        let error = during.unwrap_or_default() + &error;
        let goes_on = lost_pool || restarts;
        // A child that goes on is started again for its steers. For any other, they would be lost.
        let may_stop_here = goes_on || !self.session.has_unsent_steers(cx);
        match self.phase {
            Phase::Working if may_stop_here && self.session.has_whole_answer(cx) => Some(Transition::Answered),
            Phase::Queued | Phase::Starting | Phase::Working if goes_on => Some(Transition::Relaunch),
            Phase::Restarting => Some(Transition::Relaunch),
            Phase::Queued | Phase::Starting | Phase::Working => Some(self.session.crashed(cx, reason, error)),
            // Checks need no process. One is started again if there is something to repair.
            _ => None,
        }
    }

    /// The session goes on in a process of its own. That happens once, since a process has no pool to lose.
    fn leave_pool(&mut self, cx: &mut StepContext, reason: &str) {
        cx.run.warn(format!("children ran in processes of their own, not in the pool: {reason} (see `muster doctor`)"));
        cx.record(Fact::StepMoved { step: cx.id(), reason: reason.to_owned() });
        self.host = Host::Process;
    }

    /// Does whatever was only waiting for the input that has just been taken.
    fn proceed(&mut self, cx: &mut StepContext) {
        if self.phase == Phase::Prepared && self.is_idle(cx) {
            let transition = match cx.spec.role {
                Role::GroupCheck => Transition::Answered,
                Role::Child if cx.spec.is_approval() => approval::ask(cx),
                Role::Child | Role::Judge => self.session.begin(cx),
            };
            self.transition(cx, transition);
        }
        if self.phase == Phase::Answered && self.is_idle(cx) {
            let transition = self.session.follow_up(cx).unwrap_or_else(|| self.acceptance.begin(cx));
            self.transition(cx, transition);
        }
        if self.phase == Phase::Working {
            self.session.send_steers(cx);
        }
        if matches!(self.phase, Phase::Closing(_)) && self.process == Process::Absent && self.is_idle(cx) {
            self.transition(cx, Transition::Closed);
        }
        self.session.set_alarm(cx, &self.phase);
    }

    /// Whether it waits for no effect and no nested plan.
    fn is_idle(&self, cx: &StepContext) -> bool {
        self.awaited.is_none() && cx.state().flows.iter().all(|flow| cx.ledger()[*flow].end.is_some())
    }
}

fn record_workplace(cx: &mut StepContext, mut workplace: Workplace) {
    for warning in std::mem::take(&mut workplace.warnings) {
        cx.warn(&warning);
    }
    workplace.baseline = workplace.baseline.or_else(|| cx.state().workplace.baseline.clone());
    workplace.output_baseline = cx.state().output_baseline(workplace.output_baseline);
    if workplace != cx.state().workplace {
        cx.record(Fact::StepPrepared { step: cx.id(), workplace });
    }
}
