//! The state machine of a run: `run.handle(now, event)` returns the effects to perform.
//!
//! Perform them in order. A fact is always recorded before the effect that it announces.

mod brief;
mod budget;
mod child;
mod context;
mod fan_out;
mod io;
mod orders;
mod pending;
mod report;
mod schedule;
mod timers;
mod worktree;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::child::Child;
use self::context::Context;
pub use self::io::{Delegation, Effect, Event, KeepIgnored, MachineEvent, Prepare, Save, Saved, Shell, WorktreeOrder};
#[doc(hidden)]
pub use self::pending::{OutcomeKind, Pending};
use self::timers::Timer;
use crate::backend::Backend;
use crate::child::Launch;
use crate::journal::{Entry, FORMAT_VERSION, Fact};
use crate::layout::RunDir;
use crate::ledger::{FlowIx, StepIx};
use crate::view::Document;
use crate::workflow::Workflow;
use crate::{Ledger, RunId, StepId, StopReason, Timestamp, Verdict, text};

/// A busy machine may wake a run this late. Any later, and the run's caller is taken to have been suspended.
const MAX_WAKE_DELAY_MS: u64 = 2000;

/// How each step with `backend: job` is launched, which is also what it takes to cancel its job.
#[doc(hidden)]
pub fn job_launches(ledger: &Ledger) -> Vec<Launch> {
    let jobs = ledger.all_steps().filter(|step| ledger[*step].spec.recipe.backend() == Backend::Job);
    jobs.map(|step| brief::launch(ledger, step)).collect()
}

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
}

impl Run {
    /// Starts a workflow.
    pub fn start(now: Timestamp, identity: Identity, workflow: Workflow) -> (Self, Vec<Effect>) {
        let (Identity { run_id, run_dir, pid }, workflow) = (identity, Arc::new(workflow));
        let mut cx = Context::new(Ledger::new(run_id.clone(), run_dir.clone(), pid, now, workflow.clone()), now);
        let fact = Fact::RunStarted { format_version: FORMAT_VERSION, run_id, run_dir, pid, workflow };
        cx.emit(Effect::Record(Entry { seq: 1, at: now, fact }));
        Self::from(cx).begin()
    }

    fn from(cx: Context) -> Self {
        Self { cx, children: BTreeMap::new() }
    }

    fn begin(mut self) -> (Self, Vec<Effect>) {
        self.cx.ledger.open_flows.clone().into_iter().for_each(|flow| self.cx.set_deadline(flow));
        let effects = self.conclude();
        (self, effects)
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
            Event::Prepared(step, outcome) => self.with_named(&step, |child, cx| child.prepared(cx, outcome)),
            Event::Child(step, event) => self.with_named(&step, |child, cx| child.observe(cx, event)),
            Event::Inspected(step, changes) => self.with_named(&step, |child, cx| child.inspected(cx, changes)),
            Event::Verified(step, outcome) => self.with_named(&step, |child, cx| child.verified(cx, outcome)),
            Event::Admitted(step, request, plan) => {
                self.with_named(&step, |child, cx| child.admitted(cx, &request, plan))
            }
            Event::Saved(step, saved) => self.with_named(&step, |child, cx| child.saved(cx, saved)),
            Event::Machine(step, event) => self.with_named(&step, |child, cx| child.machine_did(cx, event)),
            Event::Warning(message) => self.cx.warn(message),
            Event::Tick => self.tick(),
            Event::StorageFailed(error) => self.cx.halt(FlowIx::ROOT, Verdict::failed(StopReason::StorageError, error)),
        }
        self.conclude()
    }

    /// A caller that has missed the time it was asked to wake at was not running, whether or not it says so.
    fn advance_clock(&mut self, now: Timestamp) {
        if self.cx.timers.next().is_some_and(|due| now.since(due) > MAX_WAKE_DELAY_MS) {
            self.excuse_silence(now);
        }
        self.cx.now = now;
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
        while self.cx.take_news() {
            while let Some(flow) = self.cx.newly_halted.pop() {
                self.cancel_children(flow);
            }
            self.advance();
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

    /// The run document, with what each child is doing now.
    pub fn document(&self) -> Document {
        self.cx.ledger.document_with(&|step| self.children.get(&step)?.current_tool())
    }

    fn with_named(&mut self, step: &StepId, act: impl FnOnce(&mut Child, &mut Context)) {
        if let Some(step) = self.cx.ledger.step_named(step) {
            self.with_child(step, act);
        }
    }

    fn with_child(&mut self, step: StepIx, act: impl FnOnce(&mut Child, &mut Context)) {
        let Some(child) = self.children.get_mut(&step) else { return };
        act(child, &mut self.cx);
        child.carry_on(&mut self.cx);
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
                    self.cx.halt(
                        flow,
                        Verdict::failed(StopReason::Timeout, format!("the run reached its timeoutMs of {limit}")),
                    );
                }
                Timer::Child(step, timer) => self.with_child(step, |child, cx| child.timer(cx, timer)),
            }
        }
    }

    /// Each child in turn halts the plans that run for it, so a halt reaches the whole subtree.
    fn cancel_children(&mut self, flow: FlowIx) {
        let Some(verdict) = self.cx.ledger[flow].halt.clone() else { return };
        let steps: Vec<StepIx> =
            self.children.keys().copied().filter(|step| self.cx.ledger.flow_of(*step) == flow).collect();
        for step in steps {
            self.with_child(step, |child, cx| child.cancel(cx, verdict.clone()));
        }
    }
}
