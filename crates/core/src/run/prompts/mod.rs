//! Everything that a child is told: its task, its system prompt and our later messages. `answers` has the rest.

pub(super) mod answers;
mod judge;

use std::collections::BTreeSet;
use std::path::Path;

use super::budget::WrapUpCause;
use super::report::{CRITERIA, TAG};
use super::worktree::Enclosure;
use crate::acceptance::{Changes, ReviewResult, VerifyRun, VerifyStatus};
use crate::agent::PromptMode;
use crate::backend::{Ability, Backend};
use crate::config::template::MAX_EXPANDED_BYTES;
use crate::ledger::{Placeholders, StepIx};
use crate::plan::{Evidence, Severity};
use crate::text::{duration, head};
use crate::workflow::{ChildSpec, ReportTerms, Role};
use crate::{Ledger, StopReason, Verdict};

/// How much of a task or an answer a reviewer is shown.
const REVIEW_EXCERPT_BYTES: usize = 100 << 10;

const CONTINUE: &str = "You were interrupted. Continue the task from where you left off, and do not \
    repeat work that is done. If a tool call has no result, check what it did before you run it again.";

pub(super) const FORK_NOTICE: &str = "The conversation above is your parent agent's, copied for you as background. You \
    are now the child that it has delegated to. Do only the task that follows: do not carry on your parent's work or \
    repeat its delegation. Your final message goes back to your parent, not to the user.";

pub(super) const PARENTS_OPEN_CALL: &str = "Your parent made this call and gets its result. You need not repeat it.";

pub(super) const NOTHING_CHANGED: &str = "No file has changed, and this task calls for a change. Make it now. If you \
    cannot, say why.";

/// A child that lacks our `structured_output` tool ends its message with the value.
fn submit(spec: &ChildSpec) -> Option<String> {
    let schema = spec.output_schema.as_ref()?;
    Some(if spec.can(Ability::OurTools) {
        "When you are done, call the structured_output tool with your result as `value`.".into()
    } else {
        let schema = serde_json::to_string(schema).unwrap_or_default();
        format!("End your final message with your result, as one JSON value that matches this JSON Schema: {schema}")
    })
}

pub(super) fn wrap_up(spec: &ChildSpec, cause: WrapUpCause) -> String {
    let why = match cause {
        WrapUpCause::OwnLimit { replies_left, .. } => {
            format!("You have reached your limit, and have {replies_left} more replies at most.")
        }
        WrapUpCause::SoftBudget | WrapUpCause::HardBudget => "The run's budget is nearly spent.".into(),
        WrapUpCause::Deadline => "The run's deadline is near.".into(),
    };
    let how = "Wrap up now: start nothing new, and give your final answer, saying what is done and what is left.";
    paragraphs([Some(format!("{why} {how}")), submit(spec)])
}

pub(super) fn submit_again(spec: &ChildSpec, faults: Option<&str>) -> String {
    let problem = match faults {
        Some(faults) => format!("The value does not match the schema:\n{faults}\n\nCorrect it."),
        None => "You have not submitted a result.".into(),
    };
    format!("{problem} {}", submit(spec).unwrap_or_default())
}

/// A nested run that ended while the child was away has no tool result, so it is told here.
pub(super) fn continuation(ledger: &Ledger, step: StepIx) -> String {
    let results = ledger[step].work.unreported.iter().map(|flow| {
        Some(format!(
            "Your subagent call has ended, so do not repeat it. Its result:\n\n{}",
            answers::nested_result(ledger, *flow)
        ))
    });
    paragraphs([Some(CONTINUE.into())].into_iter().chain(results))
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

/// Only for an agent. A plain program gets its prompts on stdin, and would take this note for a part of its task.
fn worktree_note(ledger: &Ledger, step: StepIx) -> Option<String> {
    if !ledger[step].spec.recipe.backend().is_agent() {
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
    let request = report_block(spec.checks().report.as_ref()?);
    let place =
        if spec.can(Ability::OurTools) { "in the message that calls structured_output" } else { "before the value" };
    let place = spec.output_schema.as_ref().map(|_| format!("Write it {place}."));
    Some(paragraphs([Some(request), place]))
}

fn report_block(terms: &ReportTerms) -> String {
    let mut asked: BTreeSet<Evidence> =
        terms.criteria.iter().flat_map(|criterion| criterion.evidence.clone()).collect();
    asked.extend(terms.evidence.iter().chain(&terms.also_asked));
    if asked.is_empty() {
        asked.extend([Evidence::ChangedFiles, Evidence::ManualNotes]);
    }
    let each = r#"[{"id": "…", "status": "satisfied | not-satisfied", "evidence": "…"}]"#;
    let fields = (!terms.criteria.is_empty())
        .then_some((CRITERIA, each))
        .into_iter()
        .chain(asked.into_iter().map(Evidence::field));
    let fields: Vec<String> = fields.map(|(name, shape)| format!("  \"{name}\": {shape}")).collect();
    let criteria: String =
        terms.criteria.iter().map(|criterion| format!("- {}: {}\n", criterion.id, criterion.must)).collect();
    let criteria =
        if criteria.is_empty() { criteria } else { format!("Your work must meet these criteria:\n{criteria}\n") };
    format!(
        "{criteria}End your final message with this block, filled in truthfully. It is checked against git.\n```{TAG}\n{{\n{}\n}}\n```",
        fields.join(",\n")
    )
}

/// A reviewer's task. With no `answer`, the work is still going on.
pub(super) fn review(
    ledger: &Ledger,
    step: StepIx,
    focus: Option<&str>,
    answer: Option<&str>,
    changes: Option<&Changes>,
    earlier_findings: &[String],
) -> String {
    let quoted = |tag: &str, text: &str| {
        format!("<{tag}>\n{}\n</{tag}>", head(text.trim_end(), REVIEW_EXCERPT_BYTES * 2, usize::MAX))
    };
    let stage = if answer.is_some() {
        "has finished this task"
    } else {
        "is still working on this task, so ignore what is merely unfinished"
    };
    let task = match ledger[step].spec.command() {
        Some(command) => format!("Run this command: {command}"),
        None => Placeholders { ledger, step }.task().unwrap_or_default(),
    };
    let criteria = ledger[step].spec.checks().report.iter().flat_map(|terms| &terms.criteria).map(|criterion| {
        let weight = if criterion.severity == Severity::Required { "" } else { " (recommended, so no blocker)" };
        format!("- {}{weight}\n", criterion.must)
    });
    let findings = earlier_findings.iter().map(|finding| format!("- {finding}\n"));
    let commands =
        ledger[step].spec.checks().verify.iter().map(|verify| {
            format!("- `{}` {}\n", verify.command, if verify.allow_failure { "may fail" } else { "passed" })
        });
    let listed =
        |lead: &str, tag: &str, lines: String| (!lines.is_empty()).then(|| format!("{lead}\n{}", quoted(tag, &lines)));
    let parts = [
        Some(format!("Review the work of another agent, which {stage}. Check its claims against the files. Change nothing.")),
        focus.map(|focus| format!("Focus on: {focus}")),
        Some(quoted("task", &task)),
        listed("The finished work must meet these criteria. Check each.", "criteria", criteria.collect()),
        listed(
            "Earlier reviews found these blockers, and the agent was told. Check whether each is mended.",
            "earlier-findings",
            findings.collect(),
        ),
        answer.and_then(|_| listed("These commands have been run on it, so you need not run them.", "commands", commands.collect())),
        answer.map(|answer| quoted("answer", answer)),
        changes.map(|changes| quoted("diff", if changes.changed { &changes.diff } else { "No file has changed." })),
        Some("Submit `verdict` as \"blockers\" only for defects that must be mended, and list each in `findings`. Otherwise submit \"no-blockers\".".into()),
    ];
    paragraphs(parts)
}

/// The first message: the expanded task, and what the step's settings add to it.
pub(super) fn task(ledger: &Ledger, step: StepIx) -> Result<String, Verdict> {
    let spec = &ledger[step].spec;
    if spec.role == Role::Judge {
        return Ok(judge::task(ledger, step));
    }
    let task = Placeholders { ledger, step }.task().ok_or_else(|| {
        let limit = MAX_EXPANDED_BYTES >> 20;
        let error =
            format!("the task expands to more than {limit} MiB; pass long answers with `outputMode: file-only`");
        Verdict::failed(StopReason::SpawnError, error)
    })?;
    if spec.command().is_some() || spec.is_approval() {
        return Ok(task);
    }
    // A fan-out's check has its items' task, and a command needs none.
    if task.trim().is_empty() && spec.role != Role::GroupCheck {
        return Err(Verdict::failed(StopReason::SpawnError, "the task is empty once its placeholders are filled in"));
    }
    // In a worktree, the project's files are the worktree's.
    let in_worktree = |path: &Path| {
        // An `output` file is written to the checkout, and a worktree that is older lacks it.
        let is_output = || ledger.all_steps().any(|step| ledger.output_file(step).as_deref() == Some(path));
        spec.worktree.as_ref().filter(|worktree| !worktree.needs_other_steps() || !is_output())?;
        Some(path.strip_prefix(&spec.cwd).ok()?.to_owned())
    };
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

/// What follows the system prompt.
pub(super) fn system_additions(ledger: &Ledger, step: StepIx) -> String {
    let spec = &ledger[step].spec;
    let persona = spec.persona(PromptMode::Append).map(|text| text.to_string());
    let skills = spec.skills.iter().map(|skill| {
        Some(format!("Use the skill \"{}\", from {}:\n\n{}", skill.name, skill.path.display(), skill.text.trim()))
    });
    // Only a pi child takes notes after its task.
    let notes = if spec.recipe.backend() == Backend::Pi { Vec::new() } else { notes(ledger, step) };
    paragraphs([persona].into_iter().chain(skills).chain([submit(spec)]).chain(notes.into_iter().map(Some)))
}

/// What a child must keep in mind that its siblings need not.
pub(super) fn notes(ledger: &Ledger, step: StepIx) -> Vec<String> {
    worktree_note(ledger, step).into_iter().chain(ledger.output_file(step).map(|path| output_note(&path))).collect()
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
