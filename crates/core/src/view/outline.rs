//! What a plan would run: the answer of `muster check`.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;

use super::GraphNodeKind;
use crate::admit::StatedLimit;
use crate::backend::Backend;
use crate::layout::RunDir;
use crate::ledger::{FlowIx, NodeIx};
use crate::plan::{Condition, Expand, Host, Limits, Sandbox, SandboxMode, Thinking, WorktreeStart};
use crate::workflow::{ChildSpec, Mode, NodeKind, Workflow};
use crate::{Ledger, NodeId, RunId, Timestamp, text};

/// What a plan would run.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outline {
    /// The plan's shape.
    pub mode: Mode,
    /// The folder that it would work in.
    pub cwd: PathBuf,
    /// The limits on the run, and who set each.
    pub budget: Vec<StatedLimit>,
    /// Its nodes, with the IDs that a run would give them.
    pub nodes: Vec<OutlineNode>,
    /// What the user should know.
    pub warnings: Vec<String>,
}

/// One node of a plan.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct OutlineNode {
    /// Its ID.
    pub id: NodeId,
    /// What it is.
    pub kind: GraphNodeKind,
    /// Its label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The name of its output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_name: Option<String>,
    /// It is skipped unless this holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(default, schema_with = "as_written::<Option<Condition>>")]
    pub when: Option<Condition>,
    /// Whether the plan would go on if it failed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_failure: bool,
    /// Whether it would run after a failure too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub always: bool,
    /// How one of its members would be picked: `first`, or `judge`. A judge is the last of its `children`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pick: Option<&'static str>,
    /// A group's or a fan-out's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<u64>,
    /// A fan-out's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(default, schema_with = "as_written::<Option<Expand>>")]
    pub expand: Option<Expand>,
    /// How many steps each of a fan-out's items gets, if that is more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// A loop's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(default, schema_with = "as_written::<Option<Condition>>")]
    pub until: Option<Condition>,
    /// A loop's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rounds: Option<u64>,
    /// The child, if the node is one.
    #[serde(flatten)]
    pub child: Option<OutlineChild>,
    /// The nodes inside it. A loop shows one round, and a fan-out one item.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<OutlineNode>,
}

/// A field that a plan may leave out is still always written here, with its default.
fn as_written<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    let settings = generator.settings().clone().for_serialize().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().subschema_for::<T>()
}

/// How a child would be started.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct OutlineChild {
    /// Who would do the work.
    pub agent: String,
    /// The start of its task.
    pub task: String,
    /// A shell step's command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// Whether it is an approval, whose question is `task`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub approval: bool,
    /// Its model; null if pi will pick one.
    pub model: Option<String>,
    /// Its thinking level; null is pi's default.
    pub thinking: Option<Thinking>,
    /// The models that would take over.
    pub fallback_models: Vec<String>,
    /// Its only tools; null is pi's default set.
    pub tools: Option<Vec<String>>,
    /// The tools that it would never get.
    pub exclude_tools: Vec<String>,
    /// The folder that it would work in.
    pub cwd: PathBuf,
    /// Where it would run.
    pub host: Host,
    /// The kind of program that it would be.
    pub backend: Backend,
    /// The machine that it would run on; null is this one.
    pub machine: Option<String>,
    /// Whether it would get a worktree.
    pub worktree: bool,
    /// `chain` or `loop`, if all the steps of that would share the worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree_shared_by: Option<String>,
    /// The step whose result the worktree would start from, or the ref.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree_start: Option<String>,
    /// What its commands and file tools would be held to.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Sandbox>,
    /// What it could spend.
    pub limits: Limits,
    /// The commands that its work would have to pass.
    pub verify: Vec<String>,
    /// The agents that would review it.
    pub reviewers: Vec<String>,
}

impl Outline {
    /// The outline of an admitted plan. `default_model` is shown for a child that names none.
    pub fn of(workflow: Workflow, default_model: Option<&str>) -> Self {
        let workflow = Arc::new(workflow);
        let ledger = Ledger::new(RunId::new(""), RunDir::new(""), 0, Timestamp::default(), workflow.clone());
        let mut nodes: Vec<_> = ledger[FlowIx::ROOT].nodes.iter().map(|node| outline(&ledger, *node)).collect();
        fill_in_model(&mut nodes, default_model);
        let mut warnings = workflow.warnings.clone();
        warn_of_writers(&ledger, &ledger[FlowIx::ROOT].nodes, &mut warnings);
        Self { mode: workflow.mode, cwd: workflow.cwd.clone(), budget: Vec::new(), nodes, warnings }
    }
}

fn warn_of_writers(ledger: &Ledger, nodes: &[NodeIx], warnings: &mut Vec<String>) {
    for node in nodes.iter().map(|node| &ledger[*node]) {
        node.rounds.iter().for_each(|round| warn_of_writers(ledger, round, warnings));
        let specs: Vec<&ChildSpec> = match &node.spec.kind {
            NodeKind::FanOut(fan_out) => {
                vec![&fan_out.spec; fan_out.expand.max_items.saturating_mul(fan_out.count.unwrap_or(1)).min(2) as usize]
            }
            _ => node.steps.iter().map(|step| &*ledger[*step].spec).collect(),
        };
        let writers = specs
            .into_iter()
            .filter(|spec| spec.may_use_model())
            .filter(|spec| spec.powers.sandbox.as_ref().is_none_or(|it| it.mode == SandboxMode::Workspace))
            .filter(|spec| spec.worktree.is_none() && ["edit", "write"].iter().any(|tool| spec.powers.allow(tool)));
        let mut folders: Vec<_> = writers.map(|spec| &spec.cwd).collect();
        folders.sort();
        if node.spec.pick.is_none()
            && node.spec.sharing().concurrency > 1
            && folders.windows(2).any(|pair| pair[1].starts_with(pair[0]))
        {
            let fix = "set `worktree: true`, or give them read-only tools";
            warnings.push(format!("{}: children that can write run side by side in one checkout; {fix}", node.id));
        }
    }
}

fn fill_in_model(nodes: &mut [OutlineNode], model: Option<&str>) {
    for node in nodes {
        if let Some(child) = node.child.as_mut().filter(|child| child.model.is_none() && child.backend == Backend::Pi) {
            child.model = model.map(str::to_owned);
        }
        fill_in_model(&mut node.children, model);
    }
}

fn outline(ledger: &Ledger, ix: NodeIx) -> OutlineNode {
    let node = &ledger[ix];
    let base = |kind| OutlineNode { label: node.spec.caption.label.clone(), ..blank(node.id.as_str(), kind) };
    let concurrency = Some(node.spec.sharing().concurrency);
    let mut outlined = match &node.spec.kind {
        NodeKind::Step(spec) => leaf(node.id.as_str(), GraphNodeKind::Step, spec),
        NodeKind::Group { .. } => {
            let steps = node.steps.iter().map(|step| &ledger[*step]);
            let children = steps.map(|step| leaf(step.id.as_str(), GraphNodeKind::Agent, &step.spec)).collect();
            OutlineNode { concurrency, children, ..base(GraphNodeKind::ParallelGroup) }
        }
        NodeKind::FanOut(fan_out) => OutlineNode {
            concurrency,
            expand: Some(fan_out.expand.clone()),
            count: fan_out.count,
            output_name: fan_out.collect.as_ref().map(|collect| collect.name.clone()),
            children: vec![leaf(&format!("{}-item-N", node.id), GraphNodeKind::Agent, &fan_out.spec)],
            ..base(GraphNodeKind::DynamicParallelGroup)
        },
        NodeKind::Repeat { until, max_rounds, .. } => OutlineNode {
            until: Some((**until).clone()),
            max_rounds: Some(*max_rounds),
            children: node.rounds.iter().flatten().map(|node| outline(ledger, *node)).collect(),
            ..base(GraphNodeKind::Repeat)
        },
        NodeKind::Script(script) => OutlineNode {
            concurrency,
            label: ledger.workflow.name.clone().or_else(|| Some(script.source.file.clone())),
            ..base(GraphNodeKind::Script)
        },
    };
    if let Some(pick) = &node.spec.pick {
        outlined.pick = Some(if pick.judge.is_some() { "judge" } else { "first" });
        outlined.output_name.clone_from(&pick.name);
        outlined
            .children
            .extend(pick.judge.iter().map(|judge| leaf(&format!("{}-judge", node.id), GraphNodeKind::Agent, judge)));
    }
    OutlineNode {
        when: node.spec.when.clone(),
        allow_failure: node.spec.allow_failure,
        always: node.spec.always,
        ..outlined
    }
}

fn blank(id: &str, kind: GraphNodeKind) -> OutlineNode {
    OutlineNode {
        id: NodeId::new(id),
        kind,
        label: None,
        output_name: None,
        when: None,
        allow_failure: false,
        always: false,
        pick: None,
        concurrency: None,
        expand: None,
        count: None,
        until: None,
        max_rounds: None,
        child: None,
        children: Vec::new(),
    }
}

fn leaf(id: &str, kind: GraphNodeKind, spec: &ChildSpec) -> OutlineNode {
    let excluded = &spec.powers.exclude_tools;
    let child = OutlineChild {
        agent: spec.agent.clone(),
        task: text::excerpt(&spec.task, 200),
        run: spec.command().map(str::to_owned),
        approval: spec.is_approval(),
        model: spec.model.id.clone(),
        thinking: spec.model.thinking,
        fallback_models: spec.fallbacks.iter().filter_map(|model| model.id.clone()).collect(),
        tools: spec
            .powers
            .tools
            .as_ref()
            .map(|tools| tools.iter().filter(|tool| spec.powers.allow(tool)).cloned().collect()),
        exclude_tools: excluded.clone(),
        cwd: spec.cwd.clone(),
        host: spec.host,
        backend: spec.recipe.backend(),
        machine: spec.machine.as_ref().map(|machine| machine.name.clone()),
        worktree: spec.worktree.is_some(),
        worktree_shared_by: (spec.worktree.as_ref().and_then(|worktree| worktree.shared_at_depth))
            .map(|depth| if depth == 0 { "chain" } else { "loop" }.into()),
        worktree_start: spec.worktree.as_ref().and_then(|worktree| match worktree.start.as_ref()? {
            WorktreeStart::From(start) | WorktreeStart::BaseRef(start) => Some(start.clone()),
        }),
        sandbox: spec.powers.sandbox.clone(),
        limits: spec.limits.clone(),
        verify: spec.checks.iter().flat_map(|checks| &checks.verify).map(|verify| verify.command.clone()).collect(),
        reviewers: spec
            .checks
            .iter()
            .flat_map(|checks| &checks.reviewers)
            .map(|reviewer| reviewer.spec.agent.clone())
            .collect(),
    };
    OutlineNode {
        label: spec.caption.label.clone(),
        output_name: spec.name.clone(),
        allow_failure: spec.allow_failure,
        child: Some(child),
        ..blank(id, kind)
    }
}
