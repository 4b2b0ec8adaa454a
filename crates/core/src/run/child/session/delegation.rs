//! A child's `subagent` call: what its plan may do, where it may run, and what comes back.

use serde_json::Value;

use super::requests::Response;
use crate::admit::Caller;
use crate::agent::Ceiling;
use crate::child::{Ambient, ModelChoice};
use crate::journal::Purpose;
use crate::ledger::FlowIx;
use crate::machine::Files;
use crate::plan::{Arguments, Permission};
use crate::run::child::context::StepContext;
use crate::run::child::nested;
use crate::run::prompts::answers;
use crate::run::worktree::Enclosure;
use crate::run::{Delegation, Effect, launch};
use crate::workflow::{self, ChildSpec, Workflow};
use crate::{Ledger, Refusal};

/// Has the plan in a call's arguments admitted.
pub(super) fn request(cx: &mut StepContext, request: &str, arguments: Value, model: &ModelChoice) -> Response {
    if !launch::may_delegate(cx.ledger(), cx.step) {
        return Response::deny(answers::MAY_NOT_DELEGATE);
    }
    let plan = match Arguments::read(arguments).and_then(Arguments::into_nested_plan) {
        Ok(plan) => plan,
        Err(refusal) => return Response::deny(answers::plan_refused(refusal)),
    };
    let delegation = Delegation { request: request.to_owned(), plan, caller: as_caller(cx, model) };
    cx.run.emit(Effect::Admit(cx.id(), Box::new(delegation)));
    Response::AwaitAdmission
}

/// Starts a plan that has been admitted, if it fits the run.
pub(super) fn start(cx: &mut StepContext, admitted: Result<Box<Workflow>, String>) -> Response {
    let refuse = |why: &str| Response::deny(answers::plan_refused(why));
    let plan = match admitted {
        Ok(plan) => *plan,
        Err(refusal) => return refuse(&refusal),
    };
    if let Some(refusal) =
        outside_worktree(cx, &plan).or_else(|| off_machine(cx, &plan)).or_else(|| leaves_sandbox(cx, &plan))
    {
        return refuse(&refusal.to_string());
    }
    if !cx.ledger().has_room_for(workflow::rows(&plan.nodes)) {
        return refuse("the run has too many steps");
    }
    nested::start(cx, Purpose::Delegation, plan).map_or_else(|| refuse("the run is ending"), Response::AwaitNested)
}

pub(super) fn result(ledger: &Ledger, flow: FlowIx) -> Response {
    let text = answers::nested_result(ledger, flow);
    if ledger[flow].is_complete() { Response::grant_with(text) } else { Response::deny(text) }
}

/// A child's own children get no tool, agent or extension that the child lacks.
fn as_caller(cx: &StepContext, model: &ModelChoice) -> Caller {
    let (ledger, spec, powers) = (cx.ledger(), cx.spec, &cx.spec.powers);
    let guarded = spec.permissions.iter().filter(|(_, rule)| **rule != Permission::Allow).map(|(tool, _)| tool);
    let is_inherited = |source: &String| ledger.workflow.caller.extensions.contains(source);
    let its_own = Ceiling {
        allowed_tools: powers.tools.clone().map(|tools| [tools, vec!["subagent".into()]].concat()),
        denied_tools: powers.exclude_tools.iter().chain(guarded).cloned().collect(),
        allowed_agents: Some(spec.spawns.clone()),
        deny_extensions: powers.ambient_extensions == Ambient::Off && powers.extensions.iter().all(is_inherited),
        max_thinking: None,
        sandbox: None,
    };
    // Its sandbox is within its ceiling's already.
    let ceiling = its_own.narrowed_by(&powers.ceiling.clone().unwrap_or_default());
    Caller {
        // A plan is admitted on the supervisor's machine, which cannot see a copy on another.
        cwd: Some(if ledger.works_in_copy(cx.step) { &spec.cwd } else { ledger[cx.step].cwd() }.to_owned()),
        model: cx.work().attempts.last().map(|attempt| attempt.model.clone()),
        thinking: model.thinking,
        session_file: Some(ledger.dir.step(&cx.id()).session()),
        project_trusted: powers.project_trusted,
        ceiling: Ceiling { sandbox: powers.sandbox.clone(), ..ceiling },
        is_child: true,
        ..ledger.workflow.caller.clone()
    }
}

/// The children of a child in a worktree work in that worktree, not in the user's checkout.
fn outside_worktree(cx: &StepContext, plan: &Workflow) -> Option<Refusal> {
    let enclosure = Enclosure::of(cx.ledger(), cx.step)?;
    let instead = workflow::specs(&plan.nodes).iter().find_map(|spec| enclosure.counterpart(&spec.cwd))?;
    let message = "it is in the user's checkout, and your children work in your copy of that";
    Some(Refusal::new("cwd", message, format!("use {}", instead.display())))
}

/// Another machine knows nothing of what a sandboxed child may write here.
fn leaves_sandbox(cx: &StepContext, plan: &Workflow) -> Option<Refusal> {
    let is_held_here = cx.spec.powers.sandbox.is_some() && cx.ledger().machine_owner(cx.step).is_none();
    let leaves = is_held_here && workflow::specs(&plan.nodes).iter().any(|spec| spec.machine.is_some());
    leaves.then(|| Refusal::new("machine", "your children run with you, in your sandbox", "set it to `local`"))
}

/// The children of a child on another machine run on that machine, in the same files.
fn off_machine(cx: &StepContext, plan: &Workflow) -> Option<Refusal> {
    let owner = &cx.ledger()[cx.ledger().machine_owner(cx.step)?].spec;
    let machine = owner.machine.as_ref()?;
    let fault = |spec: &ChildSpec| {
        let here = format!("your children run with you on machine `{}`", machine.name);
        if spec.machine.as_ref().is_some_and(|other| other.name != machine.name) {
            Some(Refusal::new("machine", here, "leave it out"))
        } else if spec.worktree.is_some() && machine.files == Files::Copied {
            Some(Refusal::new("worktree", format!("{here}, in your copy of the files"), "leave it out"))
        } else {
            machine.obstacle(spec, &owner.cwd)
        }
    };
    workflow::specs(&plan.nodes).into_iter().find_map(fault)
}
