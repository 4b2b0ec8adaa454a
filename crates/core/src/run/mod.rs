//! The state machine of a run: `run.handle(now, event)` returns the effects to perform.
//!
//! Perform them in order. A fact is always recorded before the effect that it announces.

mod budget;
mod child;
mod claims;
mod context;
mod edits;
mod failure;
mod fan_out;
mod gate;
mod io;
mod keys;
mod launch;
mod orders;
mod pending;
mod pick;
mod prompts;
mod report;
mod resume;
mod schedule;
mod script;
#[doc(hidden)]
pub mod shared;
#[cfg(test)]
mod tests;
mod timers;
mod waiting;
mod worktree;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::child::{Child, Input};
use self::context::Context;
pub use self::io::{Delegation, Effect, Event, KeepIgnored, MachineEvent, Prepare, Save, Saved, Shell, WorktreeOrder};
#[doc(hidden)]
pub use self::io::{Origin, SharedWorktree, Vacated};
#[doc(hidden)]
pub use self::launch::job_launches;
#[doc(hidden)]
pub use self::pending::{OutcomeKind, Pending};
use self::shared::Sharing;
use self::timers::Timer;
pub use self::waiting::WaitReason;
use self::waiting::Waiting;
#[doc(hidden)]
pub use self::worktree::vacated_worktrees;
use crate::child::ToolCall;
use crate::journal::{Entry, FORMAT_VERSION, Fact};
use crate::layout::RunDir;
use crate::ledger::{FlowIx, StepIx};
use crate::workflow::Workflow;
use crate::{Ledger, RunId, StepId, StopReason, Timestamp, Verdict, text};

/// A busy machine may wake a run this late. Any later, and the run's caller is taken to have been suspended.
const MAX_WAKE_DELAY_MS: u64 = 2000;

/// Who runs a workflow, and where its files go.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Identity {
    /// The run's ID.
    pub run_id: RunId,
    /// Its folder.
    pub run_dir: RunDir,
    /// The supervisor's process.
    pub pid: u32,
}

impl Identity {
    /// The run with this ID and folder, under the supervisor `pid`.
    pub fn new(run_id: RunId, run_dir: RunDir, pid: u32) -> Self {
        Self { run_id, run_dir, pid }
    }
}

/// A run in progress.
#[derive(Debug)]
pub struct Run {
    cx: Context,
    children: BTreeMap<StepIx, Child>,
    waiting: Waiting,
    script: Option<script::Pass>,
}

impl Run {
    /// Starts a workflow.
    pub fn start(now: Timestamp, identity: Identity, workflow: Workflow) -> (Self, Vec<Effect>) {
        Self::start_sharing(now, identity, workflow, None)
    }

    /// As [`Self::start`]. With `sharing`, the caller must answer each [`Effect::Claim`].
    #[doc(hidden)]
    pub fn start_sharing(
        now: Timestamp,
        identity: Identity,
        workflow: Workflow,
        sharing: Option<Sharing>,
    ) -> (Self, Vec<Effect>) {
        let (Identity { run_id, run_dir, pid }, workflow) = (identity, Arc::new(workflow));
        let mut cx =
            Context::new(Ledger::new(run_id.clone(), run_dir.clone(), pid, now, workflow.clone()), now, sharing);
        let fact = Fact::RunStarted { format_version: FORMAT_VERSION, run_id, run_dir, pid, workflow };
        cx.emit(Effect::Record(Entry { seq: 1, at: now, fact }));
        Self::begin(cx)
    }

    fn begin(mut cx: Context) -> (Self, Vec<Effect>) {
        for flow in cx.ledger.open_flows.clone() {
            cx.set_deadline(flow);
        }
        let script = script::Pass::start(&mut cx);
        let mut run = Self { cx, children: BTreeMap::new(), waiting: Waiting::default(), script };
        let effects = run.conclude();
        (run, effects)
    }

    /// Takes one event. An event that no longer matters has no effects.
    pub fn handle(&mut self, now: Timestamp, event: Event) -> Vec<Effect> {
        if self.is_over() {
            return Vec::new();
        }
        if matches!(event, Event::Suspended) {
            self.excuse_silence(now);
        }
        self.advance_clock(now);
        match event {
            Event::Suspended => {}
            Event::Detached => self.detach(),
            Event::Prepared(step, outcome) => self.tell_named(&step, Input::Prepared(outcome)),
            Event::Child(step, event) => self.tell_named(&step, Input::Event(event)),
            Event::Inspected(step, changes) => self.tell_named(&step, Input::Inspected(changes)),
            Event::Verified(step, outcome) => self.tell_named(&step, Input::Verified(outcome)),
            Event::Script(turn) => {
                if let Some(pass) = &mut self.script {
                    pass.take_turn(&mut self.cx, turn);
                }
            }
            Event::Admitted(step, _, plan)
                if let Some(pass) = self.script.as_mut().filter(|_| step.as_str() == Ledger::SCRIPT_ID) =>
            {
                pass.take_admission(&mut self.cx, plan);
            }
            Event::Admitted(step, request, plan) => self.tell_named(&step, Input::Admitted(request, plan)),
            Event::Saved(step, saved) => self.tell_named(&step, Input::Saved(saved)),
            Event::Machine(step, event) => self.tell_named(&step, Input::Machine(event)),
            Event::Warning(message) => self.cx.warn(message),
            Event::Balance(balance) => self.take_balance(balance),
            Event::Tick => self.tick(),
            Event::StorageFailed(error) => self.cx.halt(FlowIx::ROOT, Verdict::failed(StopReason::StorageError, error)),
        }
        self.conclude()
    }

    fn detach(&mut self) {
        self.cx.is_unattended = false;
        self.waiting.detach();
    }

    /// A caller that has missed the time it was asked to wake at was not running, whether or not it says so.
    fn advance_clock(&mut self, now: Timestamp) {
        if self.cx.timers.next().is_some_and(|due| now.since(due) > MAX_WAKE_DELAY_MS) {
            self.excuse_silence(now);
        }
        self.cx.now = now;
        self.cx.gate.shared.expire(now);
    }

    /// No child could be heard during a suspension. When that began is unknown, so all since the last event is excused.
    fn excuse_silence(&mut self, now: Timestamp) {
        let unheard_ms = now.since(self.cx.now);
        self.cx.now = now;
        for child in self.children.values_mut() {
            child.excuse_silence(&mut self.cx, unheard_ms);
        }
    }

    /// Draws every consequence of what has just been decided.
    fn conclude(&mut self) -> Vec<Effect> {
        while self.cx.take_scheduling_request() {
            while let Some(flow) = self.cx.newly_halted.pop() {
                self.cancel_children(flow);
            }
            self.advance();
            self.open_gate();
        }
        self.cx.take_effects()
    }

    /// Whether the run has ended. No child is left by then.
    pub fn is_over(&self) -> bool {
        self.cx.ledger.is_over()
    }

    /// What the journal says so far.
    pub fn ledger(&self) -> &Ledger {
        &self.cx.ledger
    }

    pub(crate) fn current_tool(&self, step: StepIx) -> Option<&str> {
        self.children.get(&step)?.current_tool()
    }

    pub(crate) fn latest_calls(&self, step: StepIx) -> Vec<ToolCall> {
        self.children.get(&step).map(Child::latest_calls).unwrap_or_default()
    }

    pub(crate) fn waiting_for(&self, step: StepIx) -> Option<WaitReason> {
        self.waiting.held_requests.get(&step).copied()
    }

    fn tell_named(&mut self, step: &StepId, input: Input) {
        if let Some(step) = self.cx.ledger.step_named(step) {
            self.tell(step, input);
        }
    }

    /// Passes an input to a step's child, if it has one.
    fn tell(&mut self, step: StepIx, input: Input) {
        let Some(child) = self.children.get_mut(&step) else { return };
        child.handle(&mut self.cx, input);
        if child.is_done() {
            self.children.remove(&step);
        }
    }

    fn tick(&mut self) {
        self.cx.woken();
        while let Some(timer) = self.cx.timers.pop_due(self.cx.now) {
            match timer {
                Timer::Deadline(flow) => {
                    let limit = text::duration(self.cx.ledger[flow].workflow.timeout_ms.unwrap_or_default());
                    let wait = self.cx.ledger.waiting_until.map_or("", |_| " while a provider's rate limit held it up");
                    let error = format!("the run reached its timeoutMs of {limit}{wait}");
                    self.cx.halt(flow, Verdict::failed(StopReason::Timeout, error));
                }
                Timer::Gate | Timer::Script => self.cx.request_scheduling(),
                Timer::Claim => self.cx.gate.shared.claim_again(),
                Timer::Child(step, timer) => self.tell(step, Input::Timer(timer)),
            }
        }
    }

    /// Each child in turn halts the plans that run for it, so a halt reaches the whole subtree.
    fn cancel_children(&mut self, flow: FlowIx) {
        let Some(verdict) = self.cx.ledger[flow].halt.clone() else { return };
        let steps: Vec<StepIx> =
            self.children.keys().copied().filter(|step| self.cx.ledger.flow_of(*step) == flow).collect();
        for step in steps {
            self.tell(step, Input::Cancel(verdict.clone()));
        }
    }
}
