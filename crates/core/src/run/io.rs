//! What goes into a run, and what comes out.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shared::{Balance, Claim};
use crate::acceptance::{Changes, CommandOutcome, Worktree};
use crate::admit::Caller;
use crate::child::{Background, ChildCommand, ChildEvent, Launch};
use crate::journal::{Entry, Live, OutputBaseline, Workplace};
use crate::machine::Machine;
use crate::plan::{Command, Sandbox};
use crate::script::{Order, Turn};
use crate::workflow::Workflow;
use crate::{NodeId, StepId, Timestamp};

/// Something that happened to a run. Only what a step's own machine can report is serialisable.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Event {
    /// The outcome of [`Effect::Prepare`].
    Prepared(StepId, Result<Workplace, String>),
    /// A child did something.
    Child(StepId, ChildEvent),
    /// The outcome of [`Effect::Inspect`].
    Inspected(StepId, Result<Changes, String>),
    /// The outcome of [`Effect::Verify`].
    Verified(StepId, CommandOutcome),
    /// The outcome of [`Effect::Admit`], for that request.
    #[serde(skip)]
    Admitted(StepId, String, Result<Box<Workflow>, String>),
    /// The outcome of [`Effect::Save`].
    Saved(StepId, Saved),
    /// News of a step's machine.
    #[serde(skip)]
    Machine(StepId, MachineEvent),
    /// The time of the last [`Effect::Wake`] has come.
    #[serde(skip)]
    Tick,
    /// Something has gone wrong that changes no verdict, but that the user should know.
    #[serde(skip)]
    Warning(String),
    /// The journal cannot be written, for this reason.
    #[serde(skip)]
    StorageFailed(String),
    /// The run's caller has been suspended since the last event, so that time is no child's silence.
    #[serde(skip)]
    Suspended,
    /// No caller waits for the run, so it can wait longer for a rate limit, and for an approval.
    #[serde(skip)]
    Detached,
    /// The answer to [`Effect::Claim`].
    #[doc(hidden)]
    #[serde(skip)]
    Balance(Balance),
    /// The answer to [`Effect::Script`].
    #[doc(hidden)]
    #[serde(skip)]
    Script(Turn),
}

/// What has become of the way to a step's machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum MachineEvent {
    /// The step has left every queue, and is being prepared there.
    Reached,
    /// It is gone, for this reason. Every effect of the step still gets its outcome, after this.
    Lost(String),
}

/// Something for the run's caller to do. Only what is done on a step's own machine is serialisable.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Effect {
    /// Append this to the journal.
    #[serde(skip)]
    Record(Entry),
    /// Show this to whoever watches.
    #[serde(skip)]
    Show(Live),
    /// Set up a step's files and its workplace, then send [`Event::Prepared`].
    Prepare(StepId, Box<Prepare>),
    /// Start a child, and send its events until it is gone.
    Launch(StepId, Box<Launch>),
    /// Pass this to a child.
    Send(StepId, ChildCommand),
    /// End a child.
    Close(StepId, Background),
    /// Find what has changed in a folder's tree since a baseline, then send [`Event::Inspected`].
    Inspect(StepId, PathBuf, String),
    /// Run a command, then send [`Event::Verified`] once its processes are gone.
    Verify(StepId, Box<Shell>),
    /// Cancel the step's `Prepare`, `Inspect`, `Verify` or `Save`, if one is running. Its outcome is still sent.
    Interrupt(StepId),
    /// Admit a child's own plan, then send [`Event::Admitted`].
    #[serde(skip)]
    Admit(StepId, Box<Delegation>),
    /// Store a step's answer and its patch, then send [`Event::Saved`].
    Save(StepId, Save),
    /// Send [`Event::Tick`] at this time, or never. This replaces any earlier request.
    #[serde(skip)]
    Wake(Option<Timestamp>),
    /// Pass this to the keepers of the run's shared budgets, then send [`Event::Balance`].
    #[doc(hidden)]
    #[serde(skip)]
    Claim(Claim),
    /// Pass this to the interpreter of the run's script, then send [`Event::Script`].
    #[doc(hidden)]
    #[serde(skip)]
    Script(Order),
}

/// What a step needs before its child starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Prepare {
    /// The text for its `input.md`.
    #[serde(skip)]
    pub input: Arc<str>,
    /// The folder that the child will work in, or that its worktree is a copy of.
    pub cwd: PathBuf,
    /// The session to copy as the start of its own, unless it has one.
    pub fork: Option<PathBuf>,
    /// Its `output` file. Note its state in [`Workplace::output_baseline`].
    pub output_file: Option<PathBuf>,
    /// Whether it gets a worktree.
    pub worktree: Option<WorktreeOrder>,
    /// Whether to note the state of its tree.
    pub baseline: bool,
    /// The machine that all of the step's work is done on, unless it is this one.
    #[serde(skip)]
    pub machine: Option<Arc<Machine>>,
    /// The step that it runs for. If that is on another machine, so is this one, whatever `machine` says.
    pub parent: Option<StepId>,
    /// Its verify commands. Note what keeps any from starting, and what could make one load the checkout's code.
    #[doc(hidden)]
    #[serde(default)]
    pub verify: Vec<Shell>,
    /// The setup command of its worktree, for when that has to be made again.
    #[doc(hidden)]
    #[serde(default)]
    pub setup: Option<Shell>,
    /// Set if other steps work in the same worktree. Only the first to ask for that makes it.
    #[doc(hidden)]
    #[serde(default)]
    pub shared: Option<SharedWorktree>,
    /// What a new worktree starts from, if not from the checkout as it is.
    #[doc(hidden)]
    #[serde(default)]
    pub origin: Option<Origin>,
    /// What its child and all of its commands are held to, within what its parent's are.
    #[doc(hidden)]
    #[serde(default)]
    pub sandbox: Option<Sandbox>,
    /// The [`Workplace::remote_copy`] that it has worked in before, if any.
    pub remote_copy: Option<String>,
}

/// A worktree for all the steps of a chain or a loop.
#[doc(hidden)]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedWorktree {
    /// Its folder, among those of the steps.
    pub name: StepId,
    /// The plan's folder, which it is a copy of.
    pub cwd: PathBuf,
}

/// What a worktree starts from.
#[doc(hidden)]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Origin {
    /// A commit of the user's repository.
    Ref(String),
    /// The result in the worktree of this name.
    Worktree(StepId),
}

/// A shared worktree whose steps have ended. It goes as a step's own does at its [`Save`].
#[doc(hidden)]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vacated {
    /// Its folder, among those of the steps.
    pub name: StepId,
    /// As [`Save::keep_worktree`].
    pub keep: Option<String>,
    /// As [`Save::keep_ignored`].
    pub keep_ignored: KeepIgnored,
}

/// How a step comes by its worktree.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs, reason = "a variant's sentence explains its fields")]
pub enum WorktreeOrder {
    /// Make one, and run `setup` in it. All of one `group` start from the same state of the checkout.
    Create { group: NodeId, setup: Option<Shell> },
    /// Make one that stands in for the checkout, on a machine that cannot see that. What is uncommitted stays so.
    StandIn,
    /// Bring back the one that it had.
    Restore,
}

/// A shell command to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shell {
    /// The text for `sh -c`.
    pub script: String,
    /// Its folder. A relative one starts at the step's.
    pub cwd: PathBuf,
    /// Variables to add.
    pub env: Vec<(String, String)>,
    /// Its time limit.
    pub timeout_ms: u64,
    /// How much to keep of the end of each of its streams.
    pub tail_bytes: usize,
}

impl Shell {
    pub(super) fn of(command: &Command, cwd: &std::path::Path) -> Self {
        Self {
            script: command.command.clone(),
            cwd: command.cwd.as_ref().map_or_else(|| cwd.to_owned(), |inner| cwd.join(inner)),
            env: command.env.clone().into_iter().collect(),
            timeout_ms: command.timeout_ms.map_or(120_000, std::num::NonZero::get),
            tail_bytes: 12_000,
        }
    }
}

/// A child's own plan.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Delegation {
    /// The child's request.
    pub request: String,
    /// The plan.
    pub plan: Value,
    /// The child, as the caller.
    pub caller: Caller,
}

/// A step's answer, to be stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Save {
    /// The answer.
    pub text: Arc<str>,
    /// Its file in the run's folder.
    pub path: PathBuf,
    /// A file that gets it too. If the child wrote that file itself, its contents are the answer.
    pub output_file: Option<PathBuf>,
    /// The state of that file before the child first started.
    pub output_baseline: Option<OutputBaseline>,
    /// The `output` file of a step that is not complete. It is only compared with its baseline.
    #[doc(hidden)]
    #[serde(default)]
    pub unsaved_output_file: Option<PathBuf>,
    /// The same path in the worktree, if the child wrote its `output` file there instead.
    #[doc(hidden)]
    #[serde(default)]
    pub output_file_in_worktree: Option<PathBuf>,
    /// The worktree to take the patch of.
    pub worktree: Option<Worktree>,
    /// Why the worktree must stay. Otherwise it goes, once the patch is known to rebuild it.
    pub keep_worktree: Option<String>,
    /// Whether the worktree stands in for the checkout, which then gets its patch.
    pub applies_patch: bool,
    /// Which of the files that git ignores keep the worktree from going.
    #[doc(hidden)]
    #[serde(default)]
    pub keep_ignored: KeepIgnored,
    /// The name of the worktree, if other steps share it. Its patch is then taken, and it stays.
    #[doc(hidden)]
    #[serde(default)]
    pub shared: Option<StepId>,
    /// The shared worktrees of its nested plans.
    #[doc(hidden)]
    #[serde(default)]
    pub vacated: Vec<Vacated>,
    /// Its [`Prepare::cwd`], if it may have run commands, and so have made branches in that repository.
    #[doc(hidden)]
    #[serde(default)]
    pub commands_ran_in: Option<PathBuf>,
}

/// The ignored files in a worktree that count as its child's work. Tools' caches never do.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeepIgnored {
    /// These, from the worktree's root, wherever they lie.
    pub written: Vec<PathBuf>,
    /// Whether new files in folders that git ignores whole count too. Otherwise those are build output.
    pub in_folders: bool,
}

/// How storing an answer went.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Saved {
    /// What the child wrote to its `output` file.
    pub written_by_child: Option<Arc<str>>,
    /// Whether [`Save::unsaved_output_file`] is still as in its baseline.
    #[doc(hidden)]
    #[serde(default)]
    pub output_is_untouched: bool,
    /// What could not be stored, and why.
    pub error: Option<String>,
    /// The worktree, with its patch.
    pub worktree: Option<Worktree>,
    /// Why its patch could not be taken, or is not in the checkout though it should be.
    pub stranded: Option<String>,
    /// What the user should know of its worktree.
    #[doc(hidden)]
    #[serde(default)]
    pub warnings: Vec<String>,
}
