//! A plan with every choice made: agents, models, tools and paths.
//!
//! The journal stores it, so a run means the same after an agent file or a setting has changed.

pub(crate) mod caller;
pub(crate) mod seed;
mod spec;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::caller::Caller;
pub use self::seed::Seed;
pub use self::spec::Skill;
pub(crate) use self::spec::{Checks, ChildSpec, OutputFile, ReportTerms, Reviewer, ReviewerKind, Role, WorktreeSpec};
use crate::plan::{Attention, Caption, Collect, Condition, Expand, MaxOutput, UsageBudget};
use crate::script::Source;

/// An admitted plan, ready to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Workflow {
    pub(crate) mode: Mode,
    pub(crate) cwd: PathBuf,
    /// The value of `{task}`.
    pub(crate) task: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    /// With none, `{args.NAME}` is plain text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) args: Option<Arc<Map<String, Value>>>,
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
            name: None,
            args: None,
            seed: Seed::default(),
            nodes: vec![Arc::new(Node::plain(NodeKind::Step(Arc::new(spec))))],
            timeout_ms: None,
            checkpoint_before_deadline_ms: None,
            usage_budget: UsageBudget::default(),
            caller: self.caller.clone(),
            warnings: Vec::new(),
            ..*self
        }
    }

    pub(crate) fn script(&self) -> Option<&Arc<Script>> {
        if let NodeKind::Script(script) = &self.nodes.first()?.kind { Some(script) } else { None }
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
    /// JavaScript that decides which children run.
    Script,
}

impl std::fmt::Display for Mode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        crate::types::outcome::display_as_serialized(self, f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Node {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<Condition>,
    pub caption: Caption,
    pub kind: NodeKind,
    #[serde(default, rename = "allowFailure", skip_serializing_if = "std::ops::Not::not")]
    pub allow_failure: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub always: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pick: Option<Pick>,
}

/// The members of a group or a fan-out compete.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pick {
    /// With none, the first that is complete is picked. Its `task` is what it should focus on.
    pub judge: Option<Arc<ChildSpec>>,
    /// The name of the picked answer.
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum NodeKind {
    Step(Arc<ChildSpec>),
    Group {
        members: Vec<Member>,
        sharing: Sharing,
    },
    FanOut(Box<FanOut>),
    Repeat {
        body: Vec<Arc<Node>>,
        until: Box<Condition>,
        max_rounds: u64,
    },
    /// The only node of its run.
    Script(Arc<Script>),
}

impl NodeKind {
    /// An approval has no answer of its own, so `{previous}` passes through it.
    pub fn is_approval(&self) -> bool {
        matches!(self, Self::Step(spec) if spec.is_approval())
    }
}

impl Node {
    /// A node with nothing but its work.
    pub fn plain(kind: NodeKind) -> Self {
        Self { when: None, caption: Caption::default(), kind, allow_failure: false, always: false, pick: None }
    }

    pub fn judge(&self) -> Option<&Arc<ChildSpec>> {
        self.pick.as_ref()?.judge.as_ref()
    }

    /// The rows that one pass over this node has before anything expands or repeats.
    pub fn rows(&self) -> u64 {
        match &self.kind {
            NodeKind::Step(_) | NodeKind::FanOut(_) => 1,
            NodeKind::Group { members, .. } => members.iter().map(|member| member.count).fold(0, u64::saturating_add),
            NodeKind::Repeat { body, .. } => rows(body),
            NodeKind::Script(_) => 0,
        }
    }

    pub fn sharing(&self) -> Sharing {
        match &self.kind {
            NodeKind::Group { sharing, .. } => *sharing,
            NodeKind::FanOut(fan_out) => fan_out.sharing,
            NodeKind::Script(script) => Sharing { concurrency: script.concurrency, fail_fast: false },
            NodeKind::Step(_) | NodeKind::Repeat { .. } => Sharing { concurrency: 1, fail_fast: false },
        }
    }
}

pub(crate) fn rows(nodes: &[Arc<Node>]) -> u64 {
    nodes.iter().map(|node| node.rows()).fold(0, u64::saturating_add)
}

/// Every kind of child that these nodes can start, apart from reviewers and the calls of a script.
pub(crate) fn specs(nodes: &[Arc<Node>]) -> Vec<&ChildSpec> {
    let each = nodes.iter().map(|node| match &node.kind {
        NodeKind::Step(spec) => vec![&**spec],
        NodeKind::Group { members, .. } => members.iter().map(|member| &*member.spec).collect(),
        NodeKind::FanOut(fan_out) => vec![&*fan_out.spec],
        NodeKind::Repeat { body, .. } => specs(body),
        NodeKind::Script(_) => Vec::new(),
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
    /// How many steps each item gets, if that is more than one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    pub collect: Option<Collect>,
    /// Its own acceptance.
    pub check: Option<Arc<ChildSpec>>,
    pub sharing: Sharing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Script {
    pub source: Source,
    pub args: Option<Value>,
    /// Step fields for each call that does not set them.
    pub defaults: Map<String, Value>,
    /// What those deny. It is a ceiling, so no call gets it back.
    pub denied_tools: Vec<String>,
    pub concurrency: u64,
    pub output_base_dir: Option<PathBuf>,
    /// The project's file that it is in, if any. Its commands then need trust.
    pub project_file: Option<PathBuf>,
}
