//! A plan with every choice made: agents, models, tools and paths.
//!
//! The journal stores it, so a run means the same after an agent file or a setting has changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::OutputSchema;
use crate::admit::Caller;
use crate::backend::Recipe;
use crate::child::{ModelChoice, Persona, Powers};
use crate::machine::Machine;
use crate::plan::{
    Attention, Caption, Collect, Command, Condition, Criterion, Evidence, Expand, Host, Level, Limits, MaxOutput,
    OutputMode, Permission, UsageBudget,
};
use crate::view::NamedOutput;

/// The most rows that a run may have, started or not.
pub(crate) const MAX_STEPS: u64 = 100_000;

/// An admitted plan, ready to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Workflow {
    pub(crate) mode: Mode,
    pub(crate) cwd: PathBuf,
    /// The value of `{task}`.
    pub(crate) task: Option<Arc<str>>,
    pub(crate) seed: Seed,
    pub(crate) nodes: Vec<Arc<Node>>,
    pub(crate) timeout_ms: Option<u64>,
    pub(crate) checkpoint_before_deadline_ms: Option<u64>,
    pub(crate) usage_budget: UsageBudget,
    pub(crate) attention: Attention,
    pub(crate) max_depth: Option<u64>,
    pub(crate) max_children: u64,
    pub(crate) max_output: MaxOutput,
    pub(crate) redact_tasks: bool,
    /// What appended nodes and nested runs inherit.
    pub(crate) caller: Caller,
    pub(crate) warnings: Vec<String>,
}

impl Workflow {
    /// The folder that the run works in.
    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// A plan that is just this child, run on behalf of a step of this workflow.
    pub(crate) fn for_one(&self, spec: ChildSpec, task: String) -> Self {
        Self {
            mode: Mode::Single,
            cwd: spec.cwd.clone(),
            task: Some(task.into()),
            seed: Seed::default(),
            nodes: vec![Arc::new(Node {
                when: None,
                caption: Caption::default(),
                kind: NodeKind::Step(Arc::new(spec)),
            })],
            timeout_ms: None,
            checkpoint_before_deadline_ms: None,
            usage_budget: UsageBudget::default(),
            caller: self.caller.clone(),
            warnings: Vec::new(),
            ..*self
        }
    }

    /// What admission found that the user should know.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// The shape of the plan that a run came from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Mode {
    /// One child.
    Single,
    /// Children side by side.
    Parallel,
    /// Nodes in order.
    Chain,
}

impl std::fmt::Display for Mode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        crate::outcome::display_as_serialized(self, f)
    }
}

/// What a run starts from: the result of an earlier one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seed {
    pub(crate) previous: Option<Arc<str>>,
    pub(crate) outputs: BTreeMap<String, NamedOutput>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Node {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<Condition>,
    pub caption: Caption,
    pub kind: NodeKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum NodeKind {
    Step(Arc<ChildSpec>),
    Group { members: Vec<Member>, sharing: Sharing },
    FanOut(Box<FanOut>),
    Repeat { body: Vec<Arc<Node>>, until: Condition, max_rounds: u64 },
}

impl Node {
    /// The rows that one pass over this node has before anything expands or repeats.
    pub fn rows(&self) -> u64 {
        match &self.kind {
            NodeKind::Step(_) | NodeKind::FanOut(_) => 1,
            NodeKind::Group { members, .. } => members.iter().map(|member| member.count).fold(0, u64::saturating_add),
            NodeKind::Repeat { body, .. } => rows(body),
        }
    }

    pub fn sharing(&self) -> Sharing {
        match &self.kind {
            NodeKind::Group { sharing, .. } => *sharing,
            NodeKind::FanOut(fan_out) => fan_out.sharing,
            NodeKind::Step(_) | NodeKind::Repeat { .. } => Sharing { concurrency: 1, fail_fast: false },
        }
    }
}

pub(crate) fn rows(nodes: &[Arc<Node>]) -> u64 {
    nodes.iter().map(|node| node.rows()).fold(0, u64::saturating_add)
}

/// Every kind of child that these nodes can start, reviewers apart.
pub(crate) fn specs(nodes: &[Arc<Node>]) -> Vec<&ChildSpec> {
    let each = nodes.iter().map(|node| match &node.kind {
        NodeKind::Step(spec) => vec![&**spec],
        NodeKind::Group { members, .. } => members.iter().map(|member| &*member.spec).collect(),
        NodeKind::FanOut(fan_out) => vec![&*fan_out.spec],
        NodeKind::Repeat { body, .. } => specs(body),
    });
    each.flatten().collect()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub spec: Arc<ChildSpec>,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sharing {
    pub concurrency: u64,
    pub fail_fast: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FanOut {
    pub expand: Expand,
    pub spec: Arc<ChildSpec>,
    pub collect: Option<Collect>,
    /// Its own acceptance.
    pub check: Option<Arc<ChildSpec>>,
    pub sharing: Sharing,
}

/// One child. A relative path in it is under the run's shared folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ChildSpec {
    pub role: Role,
    pub agent: String,
    pub task: String,
    pub name: Option<String>,
    pub caption: Caption,
    pub cwd: PathBuf,
    pub reads: Vec<PathBuf>,
    pub progress: bool,
    /// The session that its conversation is a copy of.
    pub fork: Option<PathBuf>,
    pub persona: Option<Persona>,
    pub skills: Vec<Skill>,
    pub model: ModelChoice,
    pub fallbacks: Vec<ModelChoice>,
    pub powers: Powers,
    pub permissions: BTreeMap<String, Permission>,
    pub output: Option<OutputFile>,
    pub output_schema: Option<OutputSchema>,
    /// Patterns of the agents that it may delegate to.
    pub spawns: Vec<String>,
    pub max_depth: Option<u64>,
    pub limits: Limits,
    pub checks: Option<Checks>,
    pub completion_guard: bool,
    /// Whether the state of its tree is noted before it starts.
    pub baseline: bool,
    pub worktree: Option<WorktreeSpec>,
    pub keep_background: bool,
    pub host: Host,
    pub recipe: Recipe,
    pub machine: Option<Arc<Machine>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Role {
    #[default]
    Child,
    /// A fan-out's acceptance: checks, with no child to run or to repair.
    GroupCheck,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorktreeSpec {
    pub setup: Option<Command>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Checks {
    pub verify: Vec<Command>,
    pub report: Option<ReportTerms>,
    pub reviewers: Vec<Reviewer>,
    pub stop_rules: Vec<String>,
    pub max_repairs: u64,
}

impl Checks {
    pub fn can_reject(&self) -> bool {
        !self.verify.is_empty() || self.needs_changes()
    }

    pub fn needs_changes(&self) -> bool {
        self.report.is_some() || !self.reviewers.is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ReportTerms {
    pub level: Level,
    pub criteria: Vec<Criterion>,
    pub evidence: Vec<Evidence>,
    /// Evidence that the fan-out needs from at least one of its children.
    pub also_asked: Vec<Evidence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reviewer {
    pub spec: Arc<ChildSpec>,
    pub focus: Option<String>,
    /// Set for a watchdog.
    pub every_tools: Option<u64>,
}

/// A skill that a child gets in its system prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skill {
    /// Its name.
    pub name: String,
    /// Its file, which its relative paths start from.
    pub path: PathBuf,
    /// The file's contents.
    pub text: Arc<str>,
}

impl Skill {
    /// The skill of this name, whose file at `path` holds `text`.
    pub fn new(name: String, path: PathBuf, text: Arc<str>) -> Self {
        Self { name, path, text }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OutputFile {
    pub path: PathBuf,
    pub mode: OutputMode,
    /// Children side by side name this file, so each gets one with its step's ID in the name.
    pub contested: bool,
}
