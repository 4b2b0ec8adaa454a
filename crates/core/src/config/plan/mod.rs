//! Plans, as their authors write them. A program writes one as JSON too, so a plan's parts are not public.

mod acceptance;
mod action;
mod advice;
mod arguments;
mod limits;
mod options;
mod pick;
mod read;
mod sandbox;
mod script;
mod source;
mod standing;
mod worktree;

use std::num::NonZeroU64;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use self::acceptance::{Acceptance, Command, Criterion, Evidence, Level, Review, Severity};
pub(crate) use self::action::Action;
#[doc(hidden)]
pub use self::arguments::Arguments;
pub(crate) use self::limits::{Attention, DEFAULT_GRACE_TURNS};
pub use self::limits::{Limits, Thresholds, ToolBudget, UsageBudget};
pub(crate) use self::options::{ChildOptions, Context, OutputMode, OutputTarget, Permission};
pub use self::options::{Host, Thinking};
pub(crate) use self::pick::{Judge, Pick};
pub(crate) use self::sandbox::SandboxChoice;
#[doc(hidden)]
pub use self::sandbox::{CHAIN_DIR, Sandbox, SandboxMode};
pub(crate) use self::script::{CallNode, Script};
#[doc(hidden)]
pub use self::source::Written;
#[doc(hidden)]
pub use self::standing::{DailyBudget, LimitFlags};
pub(crate) use self::worktree::{Isolation, WorktreeStart};
pub use crate::config::amount::Amount;
use crate::config::faults::Faults;
pub(crate) use crate::config::input::Names;
use crate::{OutputSchema, Refusal};

/// The largest plan, as text.
pub const MAX_PLAN_BYTES: usize = 8 << 20;
/// How deep a plan's objects may nest, not counting its schemas.
pub const MAX_PLAN_DEPTH: usize = 16;
/// The most steps that a run may have, started or not.
pub(crate) const MAX_STEPS: u64 = 100_000;
pub(crate) const DEFAULT_MAX_CHILDREN: u64 = 64;
pub(crate) const DEFAULT_MAX_CALLS: u64 = 1000;
pub(crate) const DEFAULT_MAX_DEPTH: u64 = 2;

/// What to run: one child, children side by side, a chain, or a script.
#[derive(Clone, Debug, JsonSchema)]
#[non_exhaustive]
pub struct Plan {
    /// The work.
    #[serde(flatten)]
    pub(crate) shape: Shape,
    /// What holds for the whole run.
    #[serde(flatten)]
    pub(crate) options: RunOptions,
    /// Whether it is a saved plan that has been given no task. A `{task}` in it is then no literal text.
    #[serde(skip)]
    pub(crate) awaits_task: bool,
    /// Whether it only adds nodes to a run that is under way.
    #[serde(skip)]
    pub(crate) is_appendix: bool,
    /// The project's file that it was saved in, if any. Its commands then need trust.
    #[serde(skip)]
    pub(crate) project_file: Option<PathBuf>,
    /// What was wrong as it was read. Admission refuses it for these, together with what it finds itself.
    #[serde(skip)]
    pub(crate) faults: Faults,
}

impl Plan {
    /// Reads a plan, in any of its accepted spellings.
    pub fn from_value(value: &Value) -> Result<Self, Refusal> {
        read::plan(value, advice::in_plan)?.if_faultless()
    }

    fn if_faultless(self) -> Result<Self, Refusal> {
        self.faults.clone().conclude(Ok(self))
    }

    /// Has admission refuse it, because the run that its `fromRun` names cannot be used.
    #[doc(hidden)]
    pub fn lacks_earlier_run(&mut self, why: Refusal) {
        // A plan that has too many faults is refused in any case.
        let _ = self.faults.add(Refusal { path: "fromRun".into(), ..why });
        self.faults.doubt("fromRun");
    }

    /// The same plan, known to come from this file of the project's.
    #[doc(hidden)]
    #[must_use]
    pub fn saved_in_project(self, project_file: Option<PathBuf>) -> Self {
        Self { project_file, ..self }
    }

    /// Its source, if it is a script.
    #[doc(hidden)]
    pub fn script(&self) -> Option<crate::script::Source> {
        let Shape::Script(script) = &self.shape else { return None };
        Some(crate::script::Source::new(script.script.as_deref()?, script.script_path.as_deref()))
    }

    /// Gives it the name that its script's header has, unless it has its own.
    #[doc(hidden)]
    pub fn name_by_default(&mut self, name: Option<String>) {
        self.options.name = self.options.name.take().or(name);
    }

    /// Its `fromRun`: the run whose result is needed as [`crate::admit::World::seed`].
    pub fn earlier_run(&self) -> Option<&str> {
        self.options.from_run.as_deref()
    }

    /// The refusal of a plan that nests too deep, for parsers that give up before it is read.
    pub fn too_deep() -> Refusal {
        let message = format!("the plan is more than {MAX_PLAN_DEPTH} levels deep");
        Refusal::new("", message, "flatten it, or split it into several runs")
    }

    /// The refusal of a plan past [`MAX_PLAN_BYTES`].
    pub fn too_large() -> Refusal {
        let message = format!("the plan is larger than {} MiB", MAX_PLAN_BYTES >> 20);
        Refusal::new("", message, "put long text in files, and name them in `reads`")
    }
}

/// The four shapes of a plan.
#[derive(Clone, Debug, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub(crate) enum Shape {
    /// Nodes in order.
    Chain {
        /// Only a complete or skipped node lets the next one start.
        chain: Vec<Node>,
        /// The value of `{task}`.
        task: Option<String>,
        /// One git worktree for all of its steps, and one patch.
        worktree: Option<Isolation>,
        /// What each step that can edit files must pass, unless it has its own. If none can, the last node must.
        acceptance: Option<Acceptance>,
    },
    /// Children side by side.
    Tasks {
        /// The children.
        tasks: Vec<Member>,
        /// How they share the run.
        #[serde(flatten)]
        group: GroupOptions,
        /// The value of `{task}`, if one of them uses that.
        task: Option<String>,
        /// The run is complete if one of them is.
        #[serde(rename = "allowFailure")]
        allow_failure: Option<bool>,
    },
    /// JavaScript that decides which children run.
    Script(Box<Script>),
    /// One child.
    Single(Box<Step>),
}

/// What holds for a whole run.
#[derive(Clone, Debug, Default, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunOptions {
    /// The plan's name, for lists.
    pub name: Option<String>,
    /// What the plan is for.
    pub description: Option<String>,
    /// The values of `{args.NAME}`, which a caller can replace. One that is null must be given. A script takes any JSON.
    #[schemars(with = "Option<Value>")]
    pub args: Option<Map<String, Value>>,
    /// The folder to work in. Default: the caller's.
    pub cwd: Option<PathBuf>,
    /// The run fails when this much time has passed.
    pub timeout_ms: Option<NonZeroU64>,
    /// This long before `timeoutMs`, children are told to hand their work off.
    pub checkpoint_before_deadline_ms: Option<NonZeroU64>,
    /// What the run may spend, with every reviewer and nested run.
    pub usage_budget: Option<UsageBudget>,
    /// How deep delegation may go. The run's own children are at depth 1. Default 2.
    pub max_depth: Option<NonZeroU64>,
    /// When a child asks for attention.
    pub control: Option<Attention>,
    /// How many children the run may start in all. Default 64, or 1,000 for a script.
    pub max_children: Option<NonZeroU64>,
    /// The folder for relative `output` paths.
    pub output_base_dir: Option<PathBuf>,
    /// Where the document cuts an answer. The file at `outputPath` is always whole.
    pub max_output: Option<MaxOutput>,
    /// A complete run, whose output and named outputs this plan starts from.
    pub from_run: Option<String>,
    /// Keeps tasks out of each step's `input.md`.
    pub redact_tasks: Option<bool>,
}

impl RunOptions {
    /// These fields, with `weaker`'s wherever they set none.
    pub fn or(self, weaker: &Self) -> Self {
        let weaker = weaker.clone();
        Self {
            name: self.name.or(weaker.name),
            description: self.description.or(weaker.description),
            args: self.args.or(weaker.args),
            cwd: self.cwd.or(weaker.cwd),
            timeout_ms: self.timeout_ms.or(weaker.timeout_ms),
            checkpoint_before_deadline_ms: self.checkpoint_before_deadline_ms.or(weaker.checkpoint_before_deadline_ms),
            usage_budget: self.usage_budget.into_iter().chain(weaker.usage_budget).reduce(UsageBudget::or),
            max_depth: self.max_depth.or(weaker.max_depth),
            control: self.control.into_iter().chain(weaker.control).reduce(Attention::or),
            max_children: self.max_children.or(weaker.max_children),
            output_base_dir: self.output_base_dir.or(weaker.output_base_dir),
            max_output: self.max_output.or(weaker.max_output),
            from_run: self.from_run.or(weaker.from_run),
            redact_tasks: self.redact_tasks.or(weaker.redact_tasks),
        }
    }
}

/// Where the document cuts an answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct MaxOutput {
    /// At most this many bytes.
    pub bytes: u64,
    /// At most this many lines.
    pub lines: u64,
}

impl MaxOutput {
    pub fn max_bytes(self) -> usize {
        usize::try_from(self.bytes).unwrap_or(usize::MAX)
    }

    pub fn cut(self, whole: &str) -> &str {
        crate::text::head(whole, self.max_bytes(), usize::try_from(self.lines).unwrap_or(usize::MAX))
    }
}

impl Default for MaxOutput {
    fn default() -> Self {
        Self { bytes: 200 << 10, lines: 5000 }
    }
}

/// One link of a chain.
#[derive(Clone, Debug, JsonSchema)]
pub(crate) struct Node {
    /// The node is skipped unless this holds.
    pub when: Option<Condition>,
    /// Its failure is a warning, and the chain goes on. A group still needs one complete member.
    #[serde(rename = "allowFailure")]
    pub allow_failure: Option<bool>,
    /// It runs after a failure too, but not after a stop or past the budget.
    pub always: Option<bool>,
    /// What it does.
    #[serde(flatten)]
    pub kind: NodeKind,
}

impl Default for Node {
    fn default() -> Self {
        Self { when: None, allow_failure: None, always: None, kind: NodeKind::Step(Box::default()) }
    }
}

/// What a node does.
#[derive(Clone, Debug, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub(crate) enum NodeKind {
    /// One child for each item of an earlier structured output.
    FanOut(Box<FanOut>),
    /// Children side by side.
    Group {
        /// The children.
        parallel: Vec<Member>,
        /// How they share the run.
        #[serde(flatten)]
        group: GroupOptions,
        /// How views name the group.
        #[serde(flatten)]
        caption: Caption,
    },
    /// Nodes that run again until a condition holds.
    Repeat(Repeat),
    /// One child.
    Step(Box<Step>),
}

/// How views name a step or a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Caption {
    /// A short name. It may hold placeholders.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The stage of the workflow that this belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
}

/// One child.
#[derive(Clone, Debug, Default, JsonSchema)]
pub(crate) struct Step {
    /// Who does the work. Default `delegate`.
    pub agent: Option<String>,
    /// What to do. In a chain the default is `{task}` for the first node, then `{previous}`.
    pub task: Option<String>,
    /// What it does, if that is not an agent's work.
    #[serde(flatten)]
    pub action: Action,
    /// Takes the place of its agent's own prompt.
    #[serde(rename = "systemPrompt")]
    pub system_prompt: Option<String>,
    /// Names the answer, for `{outputs.NAME}` and conditions.
    #[serde(rename = "as")]
    pub name: Option<String>,
    /// How views name the step.
    #[serde(flatten)]
    pub caption: Caption,
    /// Everything that an agent file can also set.
    #[serde(flatten)]
    pub options: ChildOptions,
}

/// A step in a group.
#[derive(Clone, Debug, Default, JsonSchema)]
pub(crate) struct Member {
    /// The step.
    #[serde(flatten)]
    pub step: Step,
    /// How many copies run. Default 1.
    pub count: Option<NonZeroU64>,
    /// Its failure is a warning, and does not fail the group.
    #[serde(rename = "allowFailure")]
    pub allow_failure: Option<bool>,
}

/// How children side by side share the run.
#[derive(Clone, Debug, Default, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GroupOptions {
    /// How many run at once. Default 8.
    pub concurrency: Option<NonZeroU64>,
    /// After one does not complete, those not yet started are skipped.
    pub fail_fast: Option<bool>,
    /// Gives each a git worktree, unless it says otherwise itself.
    pub worktree: Option<Isolation>,
    /// They compete, and only one's answer and patch go on.
    pub pick: Option<Pick>,
    /// With `pick`: names the answer of the one that is picked.
    #[serde(rename = "as")]
    pub name: Option<String>,
}

/// One child for each item of an earlier structured output.
#[derive(Clone, Debug, JsonSchema)]
pub(crate) struct FanOut {
    /// Where the items come from.
    pub expand: Expand,
    /// The step that each item gets.
    pub parallel: Member,
    /// Names the list of results.
    pub collect: Option<Collect>,
    /// What the children's work must pass together, once all are complete.
    pub acceptance: Option<Acceptance>,
    /// How the children share the run.
    #[serde(flatten)]
    pub group: GroupOptions,
    /// How views name the fan-out.
    #[serde(flatten)]
    pub caption: Caption,
}

/// Where a fan-out's items come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Expand {
    /// Where the list is, unless `items` is given.
    #[serde(default)]
    pub from: Source,
    /// The list itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub items: Option<Vec<Value>>,
    /// The item's name in templates. `{item}` always works.
    pub item: Option<String>,
    /// A JSON Pointer to each item's unique key. Default: its index.
    pub key: Option<String>,
    /// With more items than this the fan-out fails, and starts none. A list that is known beforehand needs no limit.
    #[serde(default)]
    pub max_items: u64,
    /// What an empty list means.
    #[serde(default)]
    pub on_empty: OnEmpty,
}

/// What an empty fan-out means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnEmpty {
    /// The chain goes on, with an empty collection.
    #[default]
    Skip,
    /// The run fails.
    Fail,
}

/// A place in a named output, or in an argument.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Source {
    /// The output's name, unless `arg` is given.
    #[serde(default)]
    pub output: String,
    /// The argument's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arg: Option<String>,
    /// A JSON Pointer into it. Default: all of it.
    #[serde(default)]
    pub path: String,
}

/// Names a fan-out's list of results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Collect {
    /// The name.
    #[serde(rename = "as")]
    pub name: String,
    /// What the list must match.
    pub output_schema: Option<OutputSchema>,
}

/// Nodes that run again until a condition holds.
#[derive(Clone, Debug, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Repeat {
    /// One round.
    pub repeat: Vec<Node>,
    /// Tested after each round, on the latest outputs.
    pub until: Condition,
    /// The run fails if `until` does not hold after this many rounds.
    pub max_rounds: u64,
    /// One git worktree for all of its steps and rounds, and one patch.
    pub worktree: Option<Isolation>,
    /// How views name the loop.
    #[serde(flatten)]
    pub caption: Caption,
}

/// Holds when a place has a given value, or has another. It never holds for a place that has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Condition {
    /// Where to look.
    #[serde(flatten)]
    pub source: Source,
    /// The value, unless `notEquals` is given.
    #[serde(default)]
    pub equals: Value,
    /// The value that it must not have.
    #[serde(default, rename = "notEquals", deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub not_equals: Option<Value>,
}

/// Null is a value to compare with, which serde would take for none.
fn even_null<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(value).map(Some)
}

impl Expand {
    /// The list's name, for people.
    #[doc(hidden)]
    pub fn list_name(&self) -> String {
        if self.items.is_some() { "expand.items".into() } else { self.from.to_string() }
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.arg {
            Some(arg) => write!(f, "args.{arg}{}", self.path),
            None => write!(f, "{}{}", self.output, self.path),
        }
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.not_equals {
            Some(other) => write!(f, "{} != {other}", self.source),
            None => write!(f, "{} = {}", self.source, self.equals),
        }
    }
}
