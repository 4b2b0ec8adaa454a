//! What a child is told: its task, its system prompt, and every later message of ours.

use std::path::Path;

use sha2::{Digest, Sha256};

use super::budget;
use super::worktree::Enclosure;
use crate::acceptance::{Changes, ReviewResult, VerifyRun, VerifyStatus};
use crate::agent::PromptMode;
use crate::backend::{Ability, Backend};
use crate::child::{Ambient, Launch, Setup, WorktreeRoots};
use crate::config::template::MAX_EXPANDED_BYTES;
use crate::journal::Purpose;
use crate::ledger::{FlowIx, Scope, StepIx};
use crate::plan::Permission;
use crate::text::{duration, head};
use crate::workflow::ChildSpec;
use crate::{Ledger, StopReason, Verdict};

const DEFAULT_MAX_DEPTH: u64 = 2;
/// How much of a task or an answer a reviewer is shown.
const REVIEW_EXCERPT_BYTES: usize = 100 << 10;

const CONTINUE: &str = "You were interrupted. Continue the task from where you left off, and do not \
    repeat work that is done. If a tool call has no result, check what it did before you run it again.";

pub(super) const NOTHING_CHANGED: &str = "No file has changed, and this task calls for a change. Make it now. If you \
    cannot, say why.";

/// pi has our tool for structured output. Any other child ends with the value.
fn submit(spec: &ChildSpec) -> Option<String> {
    let schema = spec.output_schema.as_ref()?;
    Some(if spec.can(Ability::BeingPi) {
        "When you are done, call the structured_output tool with your result as `value`.".into()
    } else {
        let schema = serde_json::to_string(schema).unwrap_or_default();
        format!("End your final message with your result, as one JSON value that matches this JSON Schema: {schema}")
    })
}

pub(super) fn submit_again(spec: &ChildSpec, faults: Option<&str>) -> String {
    let problem = match faults {
        Some(faults) => format!("The value does not match the schema:\n{faults}\n\nCorrect it."),
        None => "You have not submitted a result.".into(),
    };
    format!("{problem} {}", submit(spec).unwrap_or_default())
}

pub(super) fn wrap_up(why: &str) -> String {
    format!("{why} Wrap up now: start nothing new, and give your final answer, saying what is done and what is left.")
}

pub(super) fn fewer_tools(calls: u64) -> String {
    format!(
        "You have made {calls} tool calls, which is most of your tool budget. Make only those that you need to finish."
    )
}

/// A nested run that ended while the child was away has no tool result, so it is told here.
pub(super) fn continuation(ledger: &Ledger, step: StepIx) -> String {
    let results = ledger[step].work.unreported.iter().map(|flow| {
        Some(format!(
            "Your subagent call has ended, so do not repeat it. Its result:\n\n{}",
            nested_result(ledger, *flow)
        ))
    });
    paragraphs([Some(CONTINUE.into())].into_iter().chain(results))
}

pub(super) fn nested_result(ledger: &Ledger, flow: FlowIx) -> String {
    let error = ledger[flow]
        .end
        .as_ref()
        .and_then(|(end, _)| Some(format!("The run is {}: {}", end.status, end.error.as_ref()?)));
    let rows = ledger.rows_of(flow).into_iter().map(|row| {
        let whole = row.truncated.then(|| format!("The whole answer is in {}", row.output_path.display()));
        let patch = row
            .worktree
            .and_then(|worktree| Some(format!("Its changes are in the patch {}", worktree.patch_path?.display())));
        Some(paragraphs([
            Some(format!("## {} ({})", row.label, row.status)),
            row.error,
            Some(row.output),
            whole,
            patch,
        ]))
    });
    paragraphs([error].into_iter().chain(rows))
}

pub(super) fn command_failed(run: &VerifyRun) -> String {
    let how = match (run.status, run.exit_code) {
        (VerifyStatus::TimedOut, _) => format!("timed out after {}", duration(run.duration_ms)),
        (_, Some(code)) => format!("exited with {code}"),
        (_, None) => "was ended by a signal".into(),
    };
    let streams = [&run.stdout, &run.stderr].into_iter().map(|text| text.trim_end()).filter(|text| !text.is_empty());
    streams.fold(format!("The command `{}` {how}.", run.command), |message, text| message + "\n" + text)
}

/// For the user: the child is not asked to repair this.
pub(super) fn command_did_not_start(run: &VerifyRun, why: &str) -> String {
    format!(
        "The check `{}` could not start: {why}. That is not the child's doing, and its work is unchecked. Provide what \
         is missing and resume the run, or correct the command.",
        run.command
    )
}

pub(super) fn use_the_worktree(refused: &Path, instead: &Path) -> String {
    format!(
        "{} is in the user's checkout, and you work in a copy of that. Use {} instead.",
        refused.display(),
        instead.display()
    )
}

/// A plain program gets its task on stdin, and would take this for a part of it.
fn worktree_note(ledger: &Ledger, step: StepIx) -> Option<String> {
    if matches!(ledger[step].spec.recipe.backend(), Backend::Command | Backend::Job) {
        return None;
    }
    let Some((worktree, checkout)) = Enclosure::of(ledger, step).and_then(|enclosure| enclosure.roots()) else {
        let note = "You work in a copy of the user's checkout (a git worktree). Your changes go back as a patch.";
        return ledger[step].workplace.worktree.as_ref().map(|_| note.into());
    };
    Some(format!(
        "You work in {}, a copy (git worktree) of the user's checkout {}. Where your task names a path in the checkout, \
         use the same path in the copy, in shell commands too. Your changes go back as a patch, committed or not.",
        worktree.display(),
        checkout.display()
    ))
}

pub(super) fn blockers(review: &ReviewResult) -> String {
    let findings: String = review.findings.iter().map(|finding| format!("\n- {finding}")).collect();
    format!("The reviewer `{}` found blockers:{}", review.agent, head(&findings, REVIEW_EXCERPT_BYTES, usize::MAX))
}

pub(super) fn repair(failures: &[String], spec: &ChildSpec) -> String {
    let parts = [
        Some("Your work was not accepted.".into()),
        Some(failures.join("\n\n")),
        Some("Mend the cause, not the check. Then give your whole final answer again, as it replaces the last.".into()),
        report_request(spec),
        submit(spec).map(|how| format!("If your result has changed, submit it again. {how}")),
    ];
    paragraphs(parts)
}

/// A valid `structured_output` call ends the child's work, so no message can follow it.
fn report_request(spec: &ChildSpec) -> Option<String> {
    let request = spec.checks.as_ref()?.report.as_ref()?.request();
    let place =
        if spec.can(Ability::BeingPi) { "in the message that calls structured_output" } else { "before the value" };
    let place = spec.output_schema.as_ref().map(|_| format!("Write it {place}."));
    Some(paragraphs([Some(request), place]))
}

/// A reviewer's task. With no `answer`, the work is still going on.
pub(super) fn review(
    ledger: &Ledger,
    step: StepIx,
    focus: Option<&str>,
    answer: Option<&str>,
    changes: Option<&Changes>,
) -> String {
    let quoted = |tag: &str, text: &str| {
        format!("<{tag}>\n{}\n</{tag}>", head(text.trim_end(), REVIEW_EXCERPT_BYTES * 2, usize::MAX))
    };
    let stage = if answer.is_some() {
        "has finished this task"
    } else {
        "is still working on this task, so ignore what is merely unfinished"
    };
    let task = Scope { ledger, step }.expand(&ledger[step].spec.task).unwrap_or_default();
    let parts = [
        Some(format!("Review the work of another agent, which {stage}. Check its claims against the files. Change nothing.")),
        focus.map(|focus| format!("Focus on: {focus}")),
        Some(quoted("task", &task)),
        answer.map(|answer| quoted("answer", answer)),
        changes.map(|changes| quoted("diff", if changes.changed { &changes.diff } else { "No file has changed." })),
        Some("Submit `verdict` as \"blockers\" only for defects that must be mended, and list each in `findings`. Otherwise submit \"no-blockers\".".into()),
    ];
    paragraphs(parts)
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

/// The first message: the expanded task, and what the step's settings add to it.
pub(super) fn task(ledger: &Ledger, step: StepIx) -> Result<String, Verdict> {
    let spec = &ledger[step].spec;
    let task = Scope { ledger, step }.expand(&spec.task).ok_or_else(|| {
        let limit = MAX_EXPANDED_BYTES >> 20;
        let error =
            format!("the task expands to more than {limit} MiB; pass long answers with `outputMode: file-only`");
        Verdict::failed(StopReason::SpawnError, error)
    })?;
    if task.trim().is_empty() {
        return Err(Verdict::failed(StopReason::SpawnError, "the task is empty once its placeholders are filled in"));
    }
    // In a worktree, the project's files are the worktree's.
    let in_worktree =
        |path: &Path| spec.worktree.as_ref().and_then(|_| Some(path.strip_prefix(&spec.cwd).ok()?.to_owned()));
    let reads = spec.reads.iter().map(|path| in_worktree(path).unwrap_or_else(|| ledger.dir.shared().join(path)));
    let reads: Vec<String> = reads.map(|path| path.display().to_string()).collect();
    let checks = spec.checks.as_ref();
    let list =
        |title: &str, lines: Vec<&str>| (!lines.is_empty()).then(|| format!("{title}\n- {}", lines.join("\n- ")));
    let progress = ledger.dir.progress();
    let parts = [
        (!reads.is_empty()).then(|| format!("[Read from: {}]", reads.join(", "))),
        Some(task),
        spec.progress.then(|| {
            format!(
                "As you work, append short notes on your progress to {}. Other agents share it.",
                progress.display()
            )
        }),
        ledger.output_file(step).map(|path| output_note(&path)),
        checks.and_then(|checks| {
            list(
                "When you have answered, these commands must pass:",
                checks.verify.iter().filter(|it| !it.allow_failure).map(|it| it.command.as_str()).collect(),
            )
        }),
        checks.and_then(|checks| {
            list("Stop, and say why, if any of these holds:", checks.stop_rules.iter().map(String::as_str).collect())
        }),
        report_request(spec),
    ];
    Ok(paragraphs(parts))
}

pub(super) fn launch(ledger: &Ledger, step: StepIx) -> Launch {
    let (id, spec) = (&ledger[step].id, &ledger[step].spec);
    let persona =
        |mode| spec.persona.as_ref().filter(|persona| persona.mode == mode).map(|persona| persona.text.clone());
    let skills = spec.skills.iter().map(|skill| {
        Some(format!("Use the skill \"{}\", from {}:\n\n{}", skill.name, skill.path.display(), skill.text.trim()))
    });
    let notes = [worktree_note(ledger, step), ledger.output_file(step).map(|path| output_note(&path)), submit(spec)];
    let append = [persona(PromptMode::Append).map(|text| text.to_string())].into_iter().chain(skills).chain(notes);
    let mut powers = spec.powers.clone();
    let subagent = may_delegate(ledger, step).then(|| spec.spawns.join(", "));
    match (&subagent, &mut powers.tools) {
        (Some(_), tools) => tools.iter_mut().for_each(|tools| tools.push("subagent".into())),
        // Another runner's tool of this name would delegate outside our limits.
        (None, _) => powers.exclude_tools.push("subagent".into()),
    }
    let roots = Enclosure::of(ledger, step).and_then(|enclosure| enclosure.roots());
    let tool_budget = spec.limits.tool_budget.as_ref();
    Launch {
        cwd: ledger.cwd(step).to_owned(),
        parent: ledger[ledger.flow_of(step)].owner.map(|owner| ledger[owner.step].id.clone()),
        host: spec.host,
        recipe: spec.recipe.clone(),
        session: Some(ledger.dir.step(id).session()),
        model: spec.model.clone(),
        powers,
        setup: Setup {
            replace_prompt: persona(PromptMode::Replace),
            append_prompt: paragraphs(append),
            output_schema: spec.output_schema.clone(),
            ask_before_tools: tool_budget.is_some() || spec.permissions.values().any(|rule| *rule != Permission::Allow),
            ask_before_model: budget::is_limited(ledger, step)
                || tool_budget.is_some_and(|budget| budget.soft.is_some()),
            subagent,
            worktree: roots.map(|(path, checkout)| WorktreeRoots {
                path: path.to_owned(),
                checkout: checkout.to_owned(),
                context_files: spec.powers.context_files == Ambient::On,
            }),
        },
        env: Vec::new(),
        job: ledger[step].work.job_state.clone(),
    }
}

fn output_note(path: &Path) -> String {
    format!(
        "Your output file is {}, whatever other file is named elsewhere. Your final message is saved there, unless you \
         write that file yourself.",
        path.display()
    )
}

fn paragraphs(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

/// SHA-256 of all that shapes a child's work. The same step in another run has the same digest.
pub(super) fn digest(ledger: &Ledger, step: StepIx, task: &str) -> String {
    let task = task.replace(&*ledger.dir.path().to_string_lossy(), "");
    let mut launched = serde_json::json!({"spec": ledger[step].spec, "task": task});
    launched.sort_all_objects();
    Sha256::digest(launched.to_string()).iter().map(|byte| format!("{byte:02x}")).collect()
}
