//! What the executor needs to prepare a step and to start its child.

use std::collections::BTreeMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::worktree::{self, Enclosure};
use super::{Prepare, SharedWorktree, Shell, WorktreeOrder, budget, prompts};
use crate::agent::PromptMode;
use crate::backend::Backend;
use crate::child::{Ambient, ForkSetup, Launch, Providers, Setup, WorktreeRoots};
use crate::journal::Purpose;
use crate::ledger::StepIx;
use crate::plan::{Command, DEFAULT_MAX_DEPTH, Permission};
use crate::{Ledger, NodeId, StepId};

/// With less to save, a fork is better off with a system prompt and a list of tools of its own.
const MIN_SHARED_TOKENS: u64 = 8000;
const REDACTED: &str = "[The task is redacted.]\n";

pub(super) fn prepare(ledger: &Ledger, step: StepIx, task: &Arc<str>) -> Prepare {
    let spec = &ledger[step].spec;
    // The step's folder may be a worktree that is not made yet, so these start from wherever that will be.
    let relative = |command: &Command| Shell::of(command, "".as_ref());
    let origin = worktree::origin(ledger, step);
    let setup = worktree::setup(ledger, step, origin.as_ref()).map(relative);
    let plans_folder = || ledger[ledger.flow_of(step)].workflow.cwd.clone();
    Prepare {
        input: if ledger.workflow.redact_tasks { REDACTED.into() } else { Arc::clone(task) },
        cwd: spec.cwd.clone(),
        fork: spec.fork.clone(),
        output_file: ledger.output_file(step),
        worktree: worktree_order(ledger, step, setup.clone()),
        parent: parent(ledger, step),
        baseline: spec.baseline && ledger[step].workplace.baseline.is_none(),
        machine: spec.machine.clone(),
        verify: spec.checks().verify.iter().map(relative).collect(),
        setup,
        shared: ledger.shared_worktree(step).map(|name| SharedWorktree { name, cwd: plans_folder() }),
        origin,
        sandbox: spec.powers.sandbox.clone(),
        remote_copy: ledger[step].workplace.remote_copy.clone(),
    }
}

fn worktree_order(ledger: &Ledger, ix: StepIx, setup: Option<Shell>) -> Option<WorktreeOrder> {
    let step = &ledger[ix];
    if ledger.made_worktree(ix).is_some() {
        Some(WorktreeOrder::Restore)
    } else if step.spec.worktree.is_some() {
        // A script's calls come one after another, and each starts from the checkout as it is then.
        let group = ledger.call(ix).map_or(ledger[step.node].id.as_str(), |_| step.id.as_str());
        Some(WorktreeOrder::Create { group: NodeId::new(group), setup })
    } else {
        (ledger.machine_owner(ix) == Some(ix) && ledger.works_in_copy(ix)).then_some(WorktreeOrder::StandIn)
    }
}

fn parent(ledger: &Ledger, step: StepIx) -> Option<StepId> {
    ledger.with_owners(step).nth(1).map(|owner| ledger[owner].id.clone())
}

pub(super) fn launch(ledger: &Ledger, step: StepIx) -> Launch {
    let (id, spec) = (&ledger[step].id, &ledger[step].spec);
    let mut powers = spec.powers.clone();
    let subagent = may_delegate(ledger, step).then(|| spec.spawns.join(", "));
    match (&subagent, &mut powers.tools) {
        (Some(_), tools) => tools.iter_mut().for_each(|tools| tools.push("subagent".into())),
        // Another runner's tool of this name would delegate outside our limits.
        (None, _) => powers.exclude_tools.push("subagent".into()),
    }
    if spec.recipe.backend() == Backend::Pi {
        powers.keep_listed_built_ins();
        // Of pi's two shells, only `bash` is put in the sandbox.
        powers.exclude_tools.extend(spec.powers.sandbox.as_ref().map(|_| "powershell".into()));
    }
    let roots = Enclosure::of(ledger, step).and_then(|enclosure| enclosure.roots());
    let tool_budget = spec.limits.tool_budget.as_ref();
    Launch {
        cwd: ledger[step].cwd().to_owned(),
        parent: parent(ledger, step),
        host: spec.host,
        recipe: spec.recipe.clone(),
        session: Some(ledger.dir.step(id).session()),
        model: spec.model.clone(),
        powers,
        setup: Setup {
            replace_prompt: spec.persona(PromptMode::Replace),
            append_prompt: prompts::system_additions(ledger, step),
            output_schema: spec.output_schema.clone(),
            ask_before_tools: tool_budget.is_some() || spec.permissions.values().any(|rule| *rule != Permission::Allow),
            ask_before_model: budget::is_limited(ledger, step)
                || tool_budget.is_some_and(|budget| budget.soft.is_some()),
            subagent,
            mcp_tools: spec.powers.mcp_tools_to_offer(),
            providers: Providers::default(),
            // Another machine has providers of its own.
            required_providers: match ledger.machine_owner(step) {
                None => spec.providers.registered.clone(),
                Some(_) => BTreeMap::new(),
            },
            worktree: roots.map(|(path, checkout)| WorktreeRoots {
                path: path.to_owned(),
                checkout: checkout.to_owned(),
                context_files: spec.powers.context_files == Ambient::On,
            }),
            notes: prompts::notes(ledger, step),
            has_own_folder: roots.is_some() || ledger.works_in_copy(step) || spec.cwd != ledger.workflow.cwd,
            fork: spec.fork.as_ref().filter(|_| !spec.continues).map(|_| ForkSetup {
                notice: prompts::FORK_NOTICE.into(),
                open_call_result: prompts::PARENTS_OPEN_CALL.into(),
                // The parent's system prompt has the project's instructions, which this child may be denied.
                min_shared_tokens: (spec.powers.context_files == Ambient::On).then_some(MIN_SHARED_TOKENS),
            }),
            sandbox: None,
        },
        env: Vec::new(),
        job: ledger[step].work.job_state.clone(),
    }
}

/// How each step with `backend: job` is launched, which is also what it takes to cancel its job.
#[doc(hidden)]
pub fn job_launches(ledger: &Ledger) -> Vec<Launch> {
    let jobs = ledger.all_steps().filter(|step| ledger[*step].spec.recipe.backend() == Backend::Job);
    jobs.map(|step| launch(ledger, step)).collect()
}

/// A run's own children are at depth 1. A plan or an agent further in can lower the limit, never raise it.
pub(super) fn may_delegate(ledger: &Ledger, step: StepIx) -> bool {
    let flows: Vec<_> = ledger.lineage(ledger.flow_of(step)).map(|flow| &ledger[flow]).collect();
    let owners = flows.iter().filter_map(|flow| flow.owner);
    let of_agents = owners.clone().map(|owner| owner.step).chain([step]).filter_map(|step| ledger[step].spec.max_depth);
    let limits = flows.iter().filter_map(|flow| flow.workflow.max_depth).chain(of_agents);
    let depth = 1 + owners.filter(|owner| owner.purpose == Purpose::Delegation).count() as u64;
    !ledger[step].spec.spawns.is_empty()
        && depth < limits.fold(ledger.workflow.max_depth.unwrap_or(DEFAULT_MAX_DEPTH), u64::min)
}

/// SHA-256 of all that shapes a child's work. The same step in another run has the same digest.
pub(super) fn digest(ledger: &Ledger, step: StepIx, task: &str) -> String {
    let task = task.replace(&*ledger.dir.path().to_string_lossy(), "");
    sha256(serde_json::json!({"spec": ledger[step].spec, "task": task}))
}

pub(super) fn sha256(mut value: serde_json::Value) -> String {
    value.sort_all_objects();
    Sha256::digest(value.to_string()).iter().map(|byte| format!("{byte:02x}")).collect()
}
