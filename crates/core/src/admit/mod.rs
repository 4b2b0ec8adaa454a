//! Admission: a plan becomes a [`Workflow`], or is refused before anything starts.

mod actions;
mod args;
mod backend;
mod chain_acceptance;
mod checks;
mod child;
mod extensions;
mod inherit;
mod machine;
mod model_names;
mod model_scope;
mod models;
mod nodes;
mod pick;
mod powers;
mod restrictions;
mod sandbox;
mod script;
mod standing;
mod templates;
#[doc(hidden)]
pub mod trust;
mod worktrees;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use self::nodes::Scope;
use self::standing::AllDefaults;
pub use self::standing::StatedLimit;
use self::templates::TaskValue;
use crate::Refusal;
use crate::agent::{Catalog, Ceiling};
use crate::child::{Models, Powers};
use crate::config::input::Place;
use crate::plan::{
    DEFAULT_MAX_CALLS, DEFAULT_MAX_CHILDREN, Host, LimitFlags, MAX_STEPS, Plan, RunOptions, Sandbox, Shape,
};
use crate::text::excerpt;
use crate::types::paths::normalized;
pub use crate::workflow::caller::Caller;
use crate::workflow::{self, Mode, Node, NodeKind, Seed, Skill, Workflow};

const MAX_WARNINGS: usize = 100;

/// What admission needs to know of the machine.
pub trait Surroundings {
    /// Whether this is a folder.
    fn is_dir(&self, path: &Path) -> bool;
    /// Whether anything is at this path.
    fn exists(&self, path: &Path) -> bool;
    /// This path, past any links.
    #[doc(hidden)]
    fn real(&self, path: &Path) -> PathBuf {
        path.to_owned()
    }
    /// The user's home folder, for `~`.
    fn home(&self) -> Option<PathBuf>;
    /// The skills in reach of a folder. The first of a name wins.
    fn skills(&self, cwd: &Path) -> Vec<Skill>;
    /// The extensions that pi has installed, by name in lower case: the user's, and those of a `project`.
    fn extensions(&self, _project: Option<&Path>) -> BTreeMap<String, PathBuf> {
        BTreeMap::new()
    }
    /// Whether pi's saved decisions trust the project in this folder.
    fn trusts(&self, cwd: &Path) -> bool;
}

/// Everything that a plan is admitted against.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct World<'a> {
    /// Who hands over the plan.
    pub caller: &'a Caller,
    /// The agents and settings in reach of the run's folder.
    pub catalog: &'a Catalog,
    /// The user's models. Without them, model names pass unchecked.
    pub models: Option<&'a Models>,
    /// The result of the plan's `fromRun`.
    pub seed: &'a Seed,
    /// The host of a step that names none.
    pub default_host: Host,
    /// The machine.
    pub surroundings: &'a dyn Surroundings,
}

impl<'a> World<'a> {
    /// A world with unchecked models and no earlier run, whose children are pooled.
    pub fn new(caller: &'a Caller, catalog: &'a Catalog, surroundings: &'a dyn Surroundings) -> Self {
        static NO_SEED: Seed = Seed { previous: None, outputs: BTreeMap::new(), worktree: None, args: None };
        Self { caller, catalog, models: None, seed: &NO_SEED, default_host: Host::default(), surroundings }
    }
}

/// A plan that may run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Admitted {
    /// What would run.
    pub workflow: Workflow,
    /// Set if the plan names models and [`World::models`] was `None`. Ask a child with these
    /// powers for its models, and admit the plan again.
    pub models_wanted: Option<Powers>,
    /// The limits on the run, and who set each.
    pub budget: Vec<StatedLimit>,
}

/// The folder that a plan runs in, which decides the agents that it can use.
pub fn run_cwd(plan: &Plan, caller: &Caller, surroundings: &dyn Surroundings) -> Result<PathBuf, Refusal> {
    let base = caller.cwd.as_deref().unwrap_or(Path::new("/"));
    folder(base, plan.options.cwd.as_deref(), &Place::default().key("cwd"), surroundings)
}

/// Checks a plan and makes every choice that it leaves open.
pub fn admit(plan: &Plan, world: World) -> Result<Admitted, Refusal> {
    examine(plan, world).0
}

/// As [`admit`], with [`Admitted::models_wanted`] for a refused plan too, since a model's name may be among its faults.
#[doc(hidden)]
pub fn examine(plan: &Plan, world: World) -> (Result<Admitted, Refusal>, Option<Powers>) {
    let root = Place::gathering(plan.faults.clone());
    let cwd = root.tolerate(run_cwd(plan, world.caller, world.surroundings)).ok().flatten();
    let cwd = cwd.or_else(|| world.caller.cwd.clone()).unwrap_or_default();
    let standing = match AllDefaults::of(world.catalog, || trust::is_trusted(world.caller, &cwd, world.surroundings)) {
        Ok(standing) => standing,
        Err(fault) => return (root.into_faults().conclude(Err(fault)), None),
    };
    // A plan that joins a run is already under that run's fields.
    let (options, budget) = &if plan.is_appendix || world.caller.is_child || world.caller.in_script.is_some() {
        (
            RunOptions {
                args: plan.options.args.clone().or(world.seed.args.as_deref().cloned()),
                ..plan.options.clone()
            },
            Vec::new(),
        )
    } else {
        standing.run_options(&plan.options, world.caller.limit_flags)
    };
    let ceilings = world.catalog.settings.iter().map(|settings| &settings.ceiling);
    let mut admission = Admission {
        world,
        run: options,
        project_file: plan.project_file.as_deref().or_else(|| world.caller.in_script.as_ref()?.project_file.as_deref()),
        standing: &standing,
        ceiling: ceilings.fold(world.caller.ceiling.clone(), |ceiling, other| ceiling.narrowed_by(other)),
        outer_sandbox: None,
        output_base: options.output_base_dir.as_deref().map(|dir| resolve(&cwd, dir, world.surroundings)),
        scope: Scope::new(world.seed, &plan.faults),
        task: TaskValue::of(plan, world.caller),
        cwd,
        warnings: standing.warnings.iter().cloned().collect(),
        models_wanted: None,
        is_appendix: plan.is_appendix,
        shared_worktree: world.seed.worktree.clone(),
    };
    if let Err(lowered) = world.caller.limit_flags.check_budget(plan.options.usage_budget.unwrap_or_default()) {
        admission.warn(format!("{}: {}, so that is its budget", lowered.path, lowered.message));
    }
    let workflow = admission.workflow(&plan.shape, &root);
    let models_wanted = admission.models_wanted;
    let admitted = |workflow| Admitted { workflow, models_wanted: models_wanted.clone(), budget: budget.clone() };
    (root.into_faults().conclude(workflow).map(admitted), models_wanted)
}

/// One walk over a plan. It goes on past a fault with a stand-in, so that all of the faults are found.
struct Admission<'a> {
    world: World<'a>,
    run: &'a RunOptions,
    /// The project's file that the plan was saved in, if any.
    project_file: Option<&'a Path>,
    standing: &'a AllDefaults<'a>,
    cwd: PathBuf,
    ceiling: Ceiling,
    /// That of the step whose reviewers or judge are being admitted.
    outer_sandbox: Option<Sandbox>,
    output_base: Option<PathBuf>,
    scope: Scope,
    task: TaskValue,
    warnings: BTreeSet<String>,
    models_wanted: Option<Powers>,
    is_appendix: bool,
    /// That of the chain or loop whose steps are being admitted.
    shared_worktree: Option<workflow::WorktreeSpec>,
}

impl Admission<'_> {
    fn workflow(&mut self, shape: &Shape, root: &Place) -> Result<Workflow, Refusal> {
        let (options, world) = (self.run, self.world);
        self.check_required_args(root)?;
        let (mode, task, nodes) = self.shape(shape, root)?;
        self.check_worktrees(mode, &nodes, root)?;
        let by_default = if mode == Mode::Script { DEFAULT_MAX_CALLS } else { DEFAULT_MAX_CHILDREN };
        let max_children = options.max_children.map_or(by_default, NonZeroU64::get);
        root.tolerate(check_size(&nodes, max_children))?;
        let [timeout_ms, checkpoint] =
            [options.timeout_ms, options.checkpoint_before_deadline_ms].map(|ms| ms.map(NonZeroU64::get));
        if checkpoint.is_some() && checkpoint >= timeout_ms && !root.key("timeoutMs").is_doubted() {
            let hint = "set `timeoutMs`, and make this smaller than it";
            root.report(Refusal::new("checkpointBeforeDeadlineMs", "there is no such time in this run", hint))?;
        }
        let mut caller = Caller {
            cwd: Some(self.cwd.clone()),
            project_trusted: self.trust_given(&self.cwd),
            limit_flags: LimitFlags::default(),
            plan_awaits_task: false,
            ..self.caller_within_ceiling()
        };
        // Later steps are admitted with the run's folder as their caller's.
        caller.ceiling.sandbox = self.sandbox_outside_callers_folder(&self.cwd).or(caller.ceiling.sandbox);
        Ok(Workflow {
            mode,
            cwd: self.cwd.clone(),
            task: task.map(|task| self.with_args(&task).into()),
            name: options.name.as_deref().map(|name| excerpt(name, 100)),
            args: options.args.clone().map(Into::into),
            seed: world.seed.clone(),
            nodes,
            timeout_ms,
            checkpoint_before_deadline_ms: checkpoint,
            usage_budget: options.usage_budget.unwrap_or_default(),
            attention: options.control.unwrap_or_default(),
            max_depth: options.max_depth.map(NonZeroU64::get),
            caller,
            max_children,
            max_output: options.max_output.unwrap_or_default(),
            redact_tasks: options.redact_tasks.unwrap_or_default(),
            warnings: self.warnings.iter().cloned().collect(),
        })
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.insert(warning);
        }
    }
}

/// A plan that is sure to run out of children is refused before the first is paid for.
fn check_size(nodes: &[std::sync::Arc<Node>], max_children: u64) -> Result<(), Refusal> {
    fn certain(nodes: &[std::sync::Arc<Node>]) -> u64 {
        let each = nodes.iter().filter(|node| node.when.is_none()).map(|node| match &node.kind {
            NodeKind::FanOut(fan_out) if fan_out.expand.items.is_some() || fan_out.expand.from.arg.is_some() => {
                fan_out.expand.max_items.saturating_mul(fan_out.count.unwrap_or(1))
            }
            NodeKind::FanOut(_) | NodeKind::Script(_) => 0,
            NodeKind::Repeat { body, .. } => certain(body),
            NodeKind::Step(_) | NodeKind::Group { .. } => node.rows(),
        });
        each.fold(0, u64::saturating_add)
    }
    let (needed, rows) = (certain(nodes), workflow::rows(nodes));
    if rows > MAX_STEPS {
        let message = format!("the plan has {rows} steps, and no `maxChildren` allows more than {MAX_STEPS}");
        return Err(Refusal::new("", message, "split it into several runs"));
    }
    if needed > max_children {
        let message = format!("the plan starts {needed} children, and the limit is {max_children}");
        return Err(Refusal::new("maxChildren", message, format!("set `maxChildren` to {needed} or more")));
    }
    Ok(())
}

fn folder(
    base: &Path,
    path: Option<&Path>,
    place: &Place,
    surroundings: &dyn Surroundings,
) -> Result<PathBuf, Refusal> {
    let folder = resolve(base, path.unwrap_or(Path::new("")), surroundings);
    if surroundings.is_dir(&folder) {
        return Ok(folder);
    }
    let hint = format!("create it, or correct the path; a relative one starts at {}", base.display());
    Err(Refusal::new(place, format!("{} is not a folder", folder.display()), hint))
}

/// `path` from `base`, with `~`, `.` and `..` worked out, so that equal places compare equal.
fn resolve(base: &Path, path: &Path, surroundings: &dyn Surroundings) -> PathBuf {
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(surroundings.home()?.join(rest)));
    normalized(&in_home.unwrap_or_else(|| base.join(path)))
}
