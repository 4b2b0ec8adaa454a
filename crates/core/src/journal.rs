//! The journal: the facts of a run, in order. Everything else is a fold over them.
//!
//! A fact records what was decided, not what led to it, so an old journal means the same after a
//! policy has changed.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::acceptance::{AcceptanceStatus, Fate, Round, Worktree};
use crate::child::Job;
use crate::child::job::JobState;
use crate::control::{Activity, NoticeReason, Question, Steer};
use crate::layout::RunDir;
use crate::plan::{Caption, Host, UsageBudget};
use crate::script::{Links, Note, Reply, Source};
use crate::workflow::{ChildSpec, Workflow};
use crate::{NodeId, RunId, Status, StepId, StopReason, Timestamp, Usage, Verdict};

/// The version of the journal, the run document and the run folder.
pub const FORMAT_VERSION: u32 = 1;

/// How a warning begins that a resume makes untrue, and takes back.
pub(crate) const OVERSPENT: &str = "the run ended over its budget";
/// How one ends that it takes back if every child that was told goes on without the note.
pub(crate) const WRAPPED_UP: &str = "so children were told to wrap up, and may have left work undone";

/// One line of the journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Entry {
    /// Its position, from 1, with no gaps.
    pub seq: u64,
    /// When it was recorded.
    pub at: Timestamp,
    /// What happened.
    #[serde(flatten)]
    pub fact: Fact,
}

/// Something that happened in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's sentence explains its fields")]
#[allow(clippy::large_enum_variant, reason = "to box a field would break the released API")]
pub enum Fact {
    /// Always first.
    #[serde(rename = "run.started")]
    RunStarted {
        format_version: u32,
        run_id: RunId,
        run_dir: RunDir,
        pid: u32,
        #[schemars(with = "Value")]
        workflow: Arc<Workflow>,
    },
    /// Something that the user should know.
    #[serde(rename = "run.warning")]
    Warning { message: String },
    /// No more children start, and those that are cut off get this verdict.
    #[serde(rename = "run.stopping")]
    RunStopping {
        #[serde(flatten)]
        verdict: Verdict,
    },
    /// The run has ended, well or badly.
    #[serde(rename = "run.completed")]
    RunCompleted {
        #[serde(flatten)]
        verdict: Verdict,
        usage: Usage,
    },

    /// The run goes on under a new supervisor. Every step that is not complete is pending again,
    /// and so is `followUp`.
    #[serde(rename = "run.resumed")]
    RunResumed {
        pid: u32,
        usage_budget: UsageBudget,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        follow_up: Option<StepId>,
    },
    /// This workflow's nodes now follow the chain's last.
    #[serde(rename = "run.appended")]
    RunAppended {
        #[schemars(with = "Value")]
        workflow: Arc<Workflow>,
    },

    /// A plan starts on behalf of a step. Its nodes' IDs begin with `nested`.
    #[serde(rename = "nested.started")]
    NestedStarted {
        nested: NodeId,
        step: StepId,
        purpose: Purpose,
        #[schemars(with = "Value")]
        workflow: Arc<Workflow>,
    },
    /// As `run.stopping`, for that plan alone.
    #[serde(rename = "nested.stopping")]
    NestedStopping {
        nested: NodeId,
        #[serde(flatten)]
        verdict: Verdict,
    },
    /// That plan has ended.
    #[serde(rename = "nested.completed")]
    NestedCompleted {
        nested: NodeId,
        #[serde(flatten)]
        verdict: Verdict,
    },

    /// A node's `when` did not hold.
    #[serde(rename = "node.skipped")]
    NodeSkipped { node: NodeId },
    /// A fan-out has one step for each of these items.
    #[serde(rename = "node.expanded")]
    NodeExpanded { node: NodeId, items: Vec<Item> },
    /// A loop begins a round; the first is 1.
    #[serde(rename = "node.round")]
    RoundStarted { node: NodeId, round: u64 },
    /// The next node may start.
    #[serde(rename = "node.completed")]
    NodeCompleted { node: NodeId },
    /// A node failed, and no step is to blame.
    #[serde(rename = "node.failed")]
    NodeFailed {
        node: NodeId,
        #[serde(flatten)]
        verdict: Verdict,
    },

    /// A child is about to be started.
    #[serde(rename = "step.started")]
    StepStarted { step: StepId, agent: String, label: String, host: Host, launch_digest: String },
    /// A child's worktree is ready, or the state of its tree has been noted.
    #[serde(rename = "step.prepared")]
    StepPrepared {
        step: StepId,
        #[serde(flatten)]
        workplace: Workplace,
    },
    /// A scheduler has taken a step's work, or has given it a node.
    #[serde(rename = "step.placed")]
    StepPlaced { step: StepId, job: Job },
    /// A child continues in a process of its own, because of this trouble with the pool.
    #[serde(rename = "step.moved")]
    StepMoved { step: StepId, reason: String },
    /// A child works on this model from here on.
    #[serde(rename = "step.attempt")]
    AttemptStarted { step: StepId, model: String },
    /// That model has failed it.
    #[serde(rename = "step.attempt_failed")]
    AttemptFailed { step: StepId, error: String },
    /// A child has paid for something. A reply that has text names it, and the model that gave it.
    #[serde(rename = "step.spent")]
    StepSpent {
        step: StepId,
        usage: Usage,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        model: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        text: Option<Arc<str>>,
        /// Whether the reply is a full answer, which a resumed run need not pay for again.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        answer: bool,
    },
    /// A run that the child started from its shell has paid for something, which counts for this step too.
    #[serde(rename = "step.charged")]
    StepCharged { step: StepId, run_id: RunId, usage: Usage },
    /// A child has been told to wrap up: by this limit of its own, or else by one of the run's.
    #[serde(rename = "step.wrapping_up")]
    StepWrappingUp { step: StepId, limit: Option<StopReason> },
    /// A child's reply held a report block.
    #[serde(rename = "step.reported")]
    StepReported { step: StepId, report: Arc<Value> },
    /// A round of acceptance has ended.
    #[serde(rename = "step.checked")]
    StepChecked { step: StepId, status: AcceptanceStatus, round: Round },
    /// A child may be worth a look; with no `activityState`, it no longer is.
    #[serde(rename = "step.notice")]
    StepNotice { step: StepId, activity_state: Option<Activity>, reason: Option<NoticeReason> },
    /// A child says how it is getting on.
    #[serde(rename = "step.progress")]
    StepProgress { step: StepId, text: String },
    /// A child waits for a reply.
    #[serde(rename = "question.asked")]
    QuestionAsked { step: StepId, question: Question },
    /// It has its reply, or waits no longer.
    #[serde(rename = "question.closed")]
    QuestionClosed { step: StepId, id: String, reply: Option<String> },
    /// A message waits for a child.
    #[serde(rename = "steer.queued")]
    SteerQueued { step: StepId, steer: Steer },
    /// It is in the child's conversation.
    #[serde(rename = "steer.delivered")]
    SteerDelivered { step: StepId, id: String },
    /// The child has ended without it.
    #[serde(rename = "steer.failed")]
    SteerFailed { step: StepId, id: String },
    /// A child's structured output matches its schema.
    #[serde(rename = "step.submitted")]
    StepSubmitted { step: StepId, value: Arc<Value> },
    /// A step is complete.
    #[serde(rename = "step.completed")]
    StepCompleted(StepEnd),
    /// A step has ended in any other way; `status` says which.
    #[serde(rename = "step.failed")]
    StepFailed(StepEnd),
    /// A file tool writes this path in a step's worktree, which keeps the file even if git ignores it.
    #[serde(rename = "worktree.written")]
    WorktreeWritten { step: StepId, path: PathBuf },
    /// A step's patch has been applied or discarded. This may follow the end of the run.
    #[serde(rename = "worktree.settled")]
    WorktreeSettled { step: StepId, fate: Fate },
    /// The job of a step with `backend: job` is in this state.
    #[doc(hidden)]
    #[serde(rename = "job.changed")]
    JobChanged { step: StepId, job: JobState },
    /// With the `run.resumed` that follows, the limits and repairs of these failed steps begin anew.
    #[serde(rename = "run.resuming")]
    RunResuming { reset: Vec<StepId> },
    /// A rate limit holds children back until then; with no `until`, it no longer does.
    #[serde(rename = "run.waiting")]
    RunWaiting { until: Option<Timestamp> },
    /// A node has failed, or some of its steps have, and `allowFailure` lets the next start. If it is a loop, the rest
    /// of its round is skipped, but for `always` nodes.
    #[serde(rename = "node.tolerated")]
    NodeTolerated {
        node: NodeId,
        #[serde(flatten)]
        verdict: Verdict,
    },
    /// A node has failed, and so will its plan. Only `always` nodes still run.
    #[serde(rename = "node.set_aside")]
    NodeSetAside {
        node: NodeId,
        #[serde(flatten)]
        verdict: Verdict,
    },
    /// Of a group's candidates, this one goes on.
    #[serde(rename = "node.picked")]
    NodePicked { node: NodeId, step: StepId, reason: Option<String> },
    /// A candidate has changed this, which its judge will be shown.
    #[serde(rename = "step.diffed")]
    StepDiffed { step: StepId, diff: Arc<str> },
    /// A shell step's command has ended. If that is its `answer`, a resumed run does not run it again.
    #[serde(rename = "step.exited")]
    StepExited { step: StepId, text: Arc<str>, value: Option<Arc<Value>>, answer: bool },
    /// A child that has no worktree has changed these files. Those under the run's `cwd` are named from there.
    #[serde(rename = "step.edited")]
    StepEdited { step: StepId, paths: BTreeSet<String> },
    /// A resume has replaced the run's `maxChildren`.
    #[serde(rename = "run.max_children")]
    MaxChildrenSet { max_children: u64 },
    /// A resume has replaced this fan-out's `maxItems`.
    #[serde(rename = "node.max_items")]
    MaxItemsSet { node: NodeId, max_items: u64 },

    /// A script's calls can be this child, each with a task of its own. They name it by its position among these facts.
    #[doc(hidden)]
    #[serde(rename = "script.admitted")]
    ScriptAdmitted {
        #[schemars(with = "Value")]
        child: Admitted,
    },
    /// A script has made a call, which is a new step.
    #[doc(hidden)]
    #[serde(rename = "script.called")]
    ScriptCalled(Box<Called>),
    /// A script hears how this step has ended. A replay tells it of results in the order of these facts and the next.
    #[serde(rename = "script.answered")]
    ScriptAnswered { step: StepId },
    /// A script hears the answer to a steer, a look at a status, or the load of another script.
    #[doc(hidden)]
    #[serde(rename = "script.replied")]
    ScriptReplied {
        digest: String,
        #[schemars(with = "Value")]
        reply: Reply,
    },
    /// Of what a script has logged and emitted, the first `after` notes stay, and these follow.
    #[doc(hidden)]
    #[serde(rename = "script.noted")]
    ScriptNoted {
        after: usize,
        #[schemars(with = "Vec<Value>")]
        notes: Vec<Note>,
    },
    /// A script has returned this, without the results of the `unused` steps.
    #[serde(rename = "script.returned")]
    ScriptReturned { output: Arc<str>, unused: Vec<StepId> },
    /// With the `run.resumed` that follows, these failed calls are tried again, and any `source` replaces the script's.
    #[doc(hidden)]
    #[serde(rename = "script.retrying")]
    ScriptRetrying {
        steps: Vec<StepId>,
        #[schemars(with = "Value")]
        source: Option<Source>,
        project_file: Option<PathBuf>,
    },
}

/// What admission has made of a script's call.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Admitted(pub(crate) Arc<ChildSpec>);

/// One call of a script's.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Called {
    pub step: StepId,
    /// The same for all calls with the same content.
    pub(crate) digest: String,
    #[schemars(with = "Value")]
    pub kind: Result<usize, Refused>,
    pub(crate) task: String,
    #[serde(flatten)]
    pub(crate) caption: Caption,
    #[serde(flatten)]
    #[schemars(skip)]
    pub(crate) links: Links,
}

/// A call that admission has refused. Its step has failed.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Refused {
    pub(crate) agent: String,
    pub(crate) allow_failure: bool,
    pub error: String,
}

impl Fact {
    pub(crate) fn step_ended(end: StepEnd) -> Self {
        if end.verdict.status == Status::Complete { Self::StepCompleted(end) } else { Self::StepFailed(end) }
    }
}

/// Why a plan runs on behalf of a step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Purpose {
    /// The child has called `subagent`.
    Delegation,
    /// Its finished work is reviewed.
    Review,
    /// Its edits so far are reviewed.
    Watchdog,
}

/// Where a child works, and what it found there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Workplace {
    /// Its worktree, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Worktree>,
    /// The state of its tree before it started, in the runner's own terms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<String>,
    /// What kept verify commands from starting before the child set to work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub obstacles: Vec<String>,
    /// What the user should know of it. The journal has these as the run's warnings.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub warnings: Vec<String>,
    /// The state of its `output` file before it started.
    #[serde(default, rename = "outputBaseline", skip_serializing_if = "Option::is_none")]
    pub output_baseline: Option<OutputBaseline>,
    /// Whether its child has ended without touching that file. A change until it goes on is then someone else's.
    #[serde(default, rename = "outputIsUntouched", skip_serializing_if = "std::ops::Not::not")]
    pub output_is_untouched: bool,
    /// The name of the latest copy of its files, on a machine that shares none.
    #[serde(default, rename = "remoteCopy", skip_serializing_if = "Option::is_none")]
    pub remote_copy: Option<String>,
}

/// What a step found at the path of its `output` file. A file that differs from this was written by the child.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "state", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's sentence explains its fields")]
pub enum OutputBaseline {
    /// There was no file.
    Absent,
    /// There was a file, which the answer may replace. `stamp` is in the runner's own terms.
    Present { stamp: String },
    /// The file was first noted after the child had run. It may be the child's work, so nothing may replace it.
    Unattributed { stamp: String },
}

/// One item of a fan-out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Item {
    /// Its unique key.
    pub key: String,
    /// The item.
    pub value: Arc<Value>,
}

/// How a step ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StepEnd {
    /// The step.
    pub step: StepId,
    /// The judgement.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// Its whole answer, or the text so far.
    pub output: Arc<str>,
    /// What it wrote before, if `output` is only a short remark after that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub long_reply: Option<Arc<str>>,
    /// The `output` file that holds the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved_path: Option<PathBuf>,
    /// Why the answer is not in its file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_save_error: Option<String>,
    /// Its worktree, with the patch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Box<Worktree>>,
}

/// News of a running child. It is shown as it happens, and never stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type")]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's sentence explains its fields")]
pub enum Live {
    /// The next piece of a reply.
    #[serde(rename = "step.text")]
    Text { step: StepId, text: String },
    /// The tool that is running now, if any, and its main argument.
    #[serde(rename = "step.tool")]
    Tool { step: StepId, tool: Option<String>, summary: Option<String> },
}
