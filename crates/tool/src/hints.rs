//! What a model is told to do next. Each call that is spelt out here works as it is written, once any "..." is filled in.

use muster_core::admit::Caller;
use muster_core::plan::Thresholds;
use muster_core::text::dollars;
use muster_core::view::{Document, StepRow};
use muster_core::{Refusal, Remedy, Status, StopReason};
use muster_runner::Error;

use crate::parent::{Parent, Program};

const MESSAGE: &str = r#","message":"...""#;

/// The limits that the user has put on all of this caller's plans, if any.
pub fn users_limits(caller: &Caller) -> Option<String> {
    let sandbox = caller.ceiling.sandbox.as_ref().map(|sandbox| format!("every step is in a sandbox ({sandbox})"));
    let tools = caller.ceiling.allowed_tools.as_ref().map(|tools| format!("children have only {}", tools.join(", ")));
    let cost = caller.limit_flags.cost_ceiling.map(|most| format!("a run costs at most {}", dollars(most.0)));
    let limits: Vec<String> = [sandbox, tools, cost].into_iter().flatten().collect();
    (!limits.is_empty()).then(|| format!("The user's limits, which no call can lift: {}.", limits.join("; ")))
}

/// What a call returns that was not carried out.
pub(crate) fn refusal(error: &Error, parent: &Parent, caller: &Caller) -> String {
    let Error::Refused(refusal) = error else { return error.to_string() };
    let faults: Vec<String> = refusal.faults().iter().map(|it| fault(it, parent.program)).collect();
    let text = match faults.as_slice() {
        [only] => format!("Nothing was done. {only}"),
        _ => format!("Nothing was done. Correct all of these, and call again.\n\n{}", faults.join("\n\n")),
    };
    match users_limits(caller).filter(|_| parent.program == Program::Other) {
        Some(limits) => format!("{text}\n{limits} If one of them is the cause, tell the user."),
        None => text,
    }
}

fn fault(Refusal { path, message, hint, remedy, .. }: &Refusal, program: Program) -> String {
    let hint = match (remedy, program) {
        (Some(Remedy::TrustProject), Program::Other) => "start this server in the project, with `--approve`",
        _ => hint,
    };
    let place = match path.as_str() {
        "" => String::new(),
        "runId" => "id: ".into(),
        path => format!("{path}: "),
    };
    let with_the_tool = match remedy {
        Some(Remedy::TrustProject) => ". Only the user can do that, so ask them",
        Some(Remedy::RaiseBudget) => r#", as in "usageBudget":{"costUsd":DOLLARS} or {"tokens":N}, if the user agrees"#,
        Some(Remedy::NameStep) => r#", in "step""#,
        Some(Remedy::RunInBackground) => r#", and put "async":true at the top of the call"#,
        Some(Remedy::GiveTask) => r#", in "task" at the top of the call"#,
        Some(Remedy::GiveArgs) => r#", as in "args":{"NAME":VALUE}"#,
        Some(Remedy::ListAgents) => r#" — action "list" shows them all, and the files that cannot be read"#,
        Some(Remedy::ListFields) => r#" — action "guide" explains them"#,
        Some(Remedy::ListModels) if program == Program::Other => " — or leave it out, for the user's default",
        Some(Remedy::ListModels) => " — or leave it out, and the child uses your model",
        Some(Remedy::ListRuns) => r#" — action "list" shows your runs"#,
        Some(Remedy::ListSteps) => r#" — action "status" shows them"#,
        None => "",
    };
    format!("{place}{message}\nTo correct it: {hint}{with_the_tool}")
}

/// For a child that seems stuck.
pub(crate) fn how_to_intervene(run: &Document, step: &StepRow, parent: &Parent) -> String {
    let to_step = format!(r#","step":"{}""#, step.id);
    let stop = parent.call(&run.run_id, "stop", &to_step);
    if !step.takes_messages() {
        return format!("Leave it, or call {stop}.");
    }
    format!("Leave it, or call {} or {stop}.", parent.call(&run.run_id, "steer", &(to_step + MESSAGE)))
}

pub(crate) fn how_to_apply(run: &Document, parent: &Parent) -> Option<String> {
    (!run.patches_on_offer().is_empty()).then(|| {
        let apply = parent.call(&run.run_id, "apply", r#","only":"complete""#);
        format!(
            "A worktree's changes reach the checkout only through {apply}. \"diff\" shows them, \"discard\" deletes \
             them, and \"step\" picks one child's."
        )
    })
}

/// For the only child of a complete run, whose answer may well be a question.
pub(crate) fn how_to_follow_up(run: &Document, only: &StepRow, parent: &Parent) -> Option<String> {
    (only.takes_messages() && larger_budget(run, parent).is_none())
        .then(|| format!("To follow up: {}", parent.call(&run.run_id, "resume", MESSAGE)))
}

pub(crate) fn how_to_resume(run: &Document, parent: &Parent) -> Option<String> {
    if run.success {
        return None;
    }
    let is_interrupted = |step: &&StepRow| step.started_at.is_some() && step.status != Status::Complete;
    let interrupted: Vec<&StepRow> = run.steps.iter().filter(is_interrupted).collect();
    let (mut fields, mut more) = (String::new(), "");
    match (&run.resume_needs, run.stop_reason) {
        (Some(needs), _) => {
            fields.extend(needs.max_items.map(|items| format!(r#","maxItems":{items}"#)));
            fields.extend(needs.max_children.map(|children| format!(r#","maxChildren":{children}"#)));
            fields.extend(needs.step.as_ref().map(|step| format!(r#","step":"{step}"{MESSAGE}"#)));
            more = match needs.step {
                Some(_) => " In the message, tell that child how to correct its list.",
                None => " That raises the limit, so more children are paid for.",
            };
        }
        (None, Some(StopReason::ContextOverflow)) => {
            return Some("A resume would overflow again. Start a new run, with smaller tasks or another model.".into());
        }
        (
            None,
            Some(
                StopReason::MaxItems | StopReason::InvalidItems | StopReason::MaxChildren | StopReason::SchemaMismatch,
            ),
        ) if interrupted.is_empty() => {
            return Some(
                "A resume would end in the same way. Correct the plan, and start a new run for the rest.".into(),
            );
        }
        (None, Some(StopReason::ScriptError)) => {
            fields += r#","script":"...""#;
            more = " Give the whole corrected script. Every call that is unchanged is reused, at no cost.";
        }
        (None, Some(StopReason::FailedChildren)) => more = " That tries only the failed calls again.",
        (None, Some(StopReason::UsageBudget)) if larger_budget(run, parent).is_none() => {
            more = " That works only once the budget that stopped it has room again, so tell the user first."
        }
        (None, Some(StopReason::Declined)) => more = " That asks the user again, so do it only if they want that.",
        (None, Some(StopReason::RateLimited)) => more = " That helps only once the limit has passed.",
        (None, Some(StopReason::SpawnError)) => {
            more = " Remove the cause first, or correct the plan and start a new run."
        }
        _ if !interrupted.is_empty() && interrupted.iter().all(|step| step.takes_messages()) => {
            more = r#" Add "message" to tell a child what to do differently."#;
        }
        _ => {}
    }
    if let Some(most) = parent.cost_ceiling.filter(|most| run.usage.cost >= most.0) {
        return Some(format!(
            "The user lets one run cost at most {}, so tell them. They can go on with `muster resume {} --max-cost DOLLARS`.",
            dollars(most.0),
            run.run_id
        ));
    }
    if let Some(budget) = larger_budget(run, parent) {
        fields += &budget;
        more = " That raises the budget, so ask the user first.";
    }
    Some(format!("To continue, with finished work kept: {}.{more}", parent.call(&run.run_id, "resume", &fields)))
}

/// A resume is refused while a hard budget is spent. This field allows as much again.
fn larger_budget(run: &Document, parent: &Parent) -> Option<String> {
    let budget = run.usage_budget?;
    let doubled = |levels: Thresholds, spent: f64| levels.hard.filter(|hard| spent >= hard.0).map(|_| spent * 2.0);
    let raised = [
        doubled(budget.cost_usd, run.usage.cost).map(|cost| match parent.cost_ceiling {
            Some(most) if cost + 0.01 > most.0 => format!(r#""costUsd":{}"#, most.0),
            _ => format!(r#""costUsd":{:.2}"#, cost.max(0.01)),
        }),
        doubled(budget.tokens, run.usage.tokens() as f64).map(|tokens| format!(r#""tokens":{tokens}"#)),
    ];
    let raised: Vec<String> = raised.into_iter().flatten().collect();
    (!raised.is_empty()).then(|| format!(r#","usageBudget":{{{}}}"#, raised.join(",")))
}
