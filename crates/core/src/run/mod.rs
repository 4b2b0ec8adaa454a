//! The state machine of a run: `run.handle(now, event)` returns the effects to perform.
//!
//! Perform them in order. A fact is always recorded before the effect that it announces.

mod brief;
mod context;
mod fan_out;
mod life;
mod requests;
mod schedule;
mod timers;
mod turns;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use self::context::Context;
use self::life::Child;
use self::timers::Timer;
use crate::child::{Background, ChildCommand, ChildEvent, Launch};
use crate::journal::{Entry, FORMAT_VERSION, Fact, Live};
use crate::layout::RunDir;
use crate::ledger::StepIx;
use crate::view::Document;
use crate::workflow::Workflow;
use crate::{Ledger, RunId, StepId, StopReason, Timestamp, Verdict, text};

/// Who runs a workflow, and where its files go.
#[derive(Clone, Debug)]
pub struct Identity {
    /// The run's ID.
    pub run_id: RunId,
    /// Its folder.
    pub run_dir: RunDir,
    /// The supervisor's process.
    pub pid: u32,
}

/// Something that happened to a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// The outcome of [`Effect::Prepare`].
    Prepared(StepId, Result<(), String>),
    /// A child did something.
    Child(StepId, ChildEvent),
    /// The outcome of [`Effect::Save`].
    Saved(StepId, Saved),
    /// The time of the last [`Effect::Wake`] has come.
    Tick,
    /// Someone wants the run stopped.
    Stop,
    /// The journal cannot be written, for this reason.
    StorageFailed(String),
}

/// Something for the run's caller to do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Effect {
    /// Append this to the journal.
    Record(Entry),
    /// Show this to whoever watches.
    Show(Live),
    /// Set up a step's files, then send [`Event::Prepared`].
    Prepare(StepId, Prepare),
    /// Start a child, and send its events until it is gone.
    Launch(StepId, Box<Launch>),
    /// Pass this to a child.
    Send(StepId, ChildCommand),
    /// End a child.
    Close(StepId, Background),
    /// Store a step's answer, then send [`Event::Saved`].
    Save(StepId, Save),
    /// Send [`Event::Tick`] at this time, or never. This replaces any earlier request.
    Wake(Option<Timestamp>),
}

/// The files that a step needs before its child starts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prepare {
    /// The text for its `input.md`.
    pub input: Arc<str>,
    /// The folder that the child will work in.
    pub cwd: PathBuf,
    /// The session to copy as the start of its own.
    pub fork: Option<PathBuf>,
    /// Its `output` file. Note its state, to tell later whether the child wrote it.
    pub output_file: Option<PathBuf>,
}

/// A step's answer, to be stored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Save {
    /// The answer.
    pub text: Arc<str>,
    /// A file that gets it too. If the child wrote that file itself, its contents are the answer.
    pub output_file: Option<PathBuf>,
}

/// How storing an answer went.
#[derive(Clone, Debug, Default)]
pub struct Saved {
    /// What the child wrote to its `output` file.
    pub written_by_child: Option<Arc<str>>,
    /// What could not be stored, and why.
    pub error: Option<String>,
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
        let ledger = Ledger::new(run_id.clone(), run_dir.clone(), pid, now, workflow.clone());
        let mut cx = Context::new(ledger, now);
        if let Some(timeout) = workflow.timeout_ms {
            cx.timers.set(Timer::Deadline, now.plus(timeout));
        }
        let fact = Fact::RunStarted { format_version: FORMAT_VERSION, run_id, run_dir, pid, workflow };
        cx.emit(Effect::Record(Entry { seq: 1, at: now, fact }));
        let mut run = Self { cx, children: BTreeMap::new() };
        run.advance();
        let effects = run.cx.take_effects();
        (run, effects)
    }

    /// Takes one event. An event that no longer matters has no effects.
    pub fn handle(&mut self, now: Timestamp, event: Event) -> Vec<Effect> {
        if self.is_over() {
            return Vec::new();
        }
        self.cx.now = now;
        match event {
            Event::Prepared(step, outcome) => self.with_child(&step, |child, cx| child.prepared(cx, outcome)),
            Event::Child(step, event) => self.with_child(&step, |child, cx| child.observe(cx, event)),
            Event::Saved(step, saved) => self.with_child(&step, |child, cx| child.saved(cx, saved)),
            Event::Tick => self.tick(),
            Event::Stop => self.halt(Verdict::stopped()),
            Event::StorageFailed(error) => self.halt(Verdict::failed(StopReason::StorageError, error)),
        }
        self.advance();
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

    fn with_child(&mut self, step: &StepId, act: impl FnOnce(&mut Child, &mut Context)) {
        let Some(step) = self.cx.ledger.step_named(step) else { return };
        let Some(child) = self.children.get_mut(&step) else { return };
        act(child, &mut self.cx);
        if child.is_done() {
            self.children.remove(&step);
        }
    }

    fn tick(&mut self) {
        while let Some(timer) = self.cx.timers.pop_due(self.cx.now) {
            match timer {
                Timer::Deadline => {
                    let limit = text::duration(self.cx.ledger.workflow.timeout_ms.unwrap_or_default());
                    self.halt(Verdict::failed(
                        StopReason::Timeout,
                        format!("the run reached its timeoutMs of {limit}"),
                    ));
                }
                Timer::Child(step, timer) => {
                    let step = self.cx.ledger[step].id.clone();
                    self.with_child(&step, |child, cx| child.timer(cx, timer));
                }
            }
        }
    }

    /// Cancellation only escalates: a graver reason replaces a lighter one, never the reverse.
    fn halt(&mut self, verdict: Verdict) {
        if self.cx.ledger.halt.as_ref().is_some_and(|halt| halt.status.severity() >= verdict.status.severity()) {
            return;
        }
        self.cx.record(Fact::RunStopping { verdict: verdict.clone() });
        for child in self.children.values_mut() {
            child.cancel(&mut self.cx, verdict.clone());
        }
    }
}
