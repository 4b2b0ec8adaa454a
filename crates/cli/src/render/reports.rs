//! Runs, agents and diagnoses as text.

use console::style;
use muster_core::control::Question;
use muster_core::control::ResumeNeeds;
use muster_core::text::{cache_hits, dollars, duration, excerpt, printable};
use muster_core::view::{AgentList, Document, RunList, StepRow};
use muster_core::{RunId, StepId};
use muster_core::{Status, Timestamp};
use muster_runner::{Collected, Diagnosis, Export, Health, PatchOutcome, Patches, Sweep};

use super::table::{table, table_with_optional};
use super::{local_time, rate_limited, status_word};

/// Of a script's log, `status` shows this many of the last.
const LOG_LINES: usize = 5;

fn took(start: Option<Timestamp>, end: Option<Timestamp>) -> String {
    start.zip(end).map(|(start, end)| duration(end.since(start))).unwrap_or_default()
}

/// A question, and how to answer it from any terminal.
pub fn asks(run: &RunId, step: &StepId, question: &Question) -> String {
    let answer = if question.approval { "yes|no" } else { "TEXT" };
    format!("{step} asks: {}\n  muster reply {run} --step {step} {answer}", printable(&question.text))
}

/// How a run stands, what it cost, why, and where its files are.
pub fn ending(run: &Document) -> String {
    let reason = run.stop_reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let time = run.ended_at.map(|end| format!("{}, ", duration(end.since(run.started_at)))).unwrap_or_default();
    let (tokens, cost) = (run.usage.tokens(), dollars(run.usage.cost) + &cache_hits(run.cache_hit_rate));
    let mut notes = run.error.as_ref().map(|error| format!("{}\n", printable(error))).unwrap_or_default();
    notes.extend(run.waiting_until.map(|until| rate_limited(until) + "\n"));
    notes += &candidates(run);
    let (folder, id) = (run.run_dir.path().display(), &run.run_id);
    for row in run.all_steps() {
        if let Some(question) = &row.question {
            notes += &(asks(id, &row.id, question) + "\n");
        }
        for failure in row.allowed_failures() {
            notes += &format!("{}: `{}` failed, which allowFailure permits\n", row.id, excerpt(&failure.command, 200));
        }
        notes += &patch_notes(run, row);
    }
    notes.extend(run.resume_needs.as_ref().map(|needs| format!("  muster resume {id}{}\n", resume_flags(needs))));
    format!("run {} {}{reason}: {time}{tokens} tokens, {cost}\n{notes}files: {folder}", run.run_id, run.state)
}

fn resume_flags(needs: &ResumeNeeds) -> String {
    let flags = [
        needs.max_items.map(|items| format!(" --max-items {items}")),
        needs.max_children.map(|children| format!(" --max-children {children}")),
        needs.step.as_ref().map(|step| format!(" --step {step} --message TEXT")),
    ];
    flags.into_iter().flatten().collect()
}

/// Once a run has ended, its candidates side by side.
fn candidates(run: &Document) -> String {
    let lines = run.candidates();
    if lines.is_empty() || !run.state.is_over() {
        return String::new();
    }
    let reasons: String = run.pick_reasons().map(|reason| reason + "\n").collect();
    format!("\n{}\n{reasons}\n", table(Document::CANDIDATE_COLUMNS, lines.into_iter()).trim_end())
}

/// A step's patch, with the command that comes next. Only complete work is offered for `apply`.
fn patch_notes(run: &Document, row: &StepRow) -> String {
    let is_tabled = row.picked == Some(false) && run.success;
    let Some(worktree) = row.worktree.as_ref().filter(|tree| !is_tabled || tree.kept.is_some()) else {
        return String::new();
    };
    let (id, step) = (&run.run_id, &row.id);
    let mut notes = row.patch_summary().map(|patch| format!("{step} patch: {patch}\n")).unwrap_or_default();
    if worktree.is_pending() {
        notes += &format!(
            "  muster {} {id} --step {step}\n",
            if run.is_unaccepted(row) || run.is_for_a_worktree(row) { "diff" } else { "apply" }
        );
    }
    if let Some(why) = &worktree.kept {
        notes += &format!("{step} keeps its worktree: {}\n  {}\n", printable(why), worktree.path.display());
    }
    notes
}

/// A step's machine and its job, if it has either.
fn place(row: &StepRow) -> String {
    let waits = row.machine.is_some() && row.status == Status::Running;
    let job =
        row.job.as_ref().map(|job| if waits && job.node.is_none() { format!("{job} queued") } else { job.to_string() });
    row.machine.iter().cloned().chain(job).collect::<Vec<_>>().join(", ")
}

pub fn status(run: &Document) -> String {
    let rows = run.all_steps().into_iter().map(|row| {
        let note = row.current_tool.as_deref().or(row.error.as_deref()).unwrap_or(&row.output);
        [
            row.id.to_string(),
            excerpt(&row.label, 32),
            status_word(row.status).to_string(),
            excerpt(&place(row), 60),
            excerpt(row.model.as_deref().unwrap_or_default(), 40),
            took(row.started_at, row.ended_at),
            dollars(row.usage.cost),
            row.cache_hit_rate.map(|rate| format!("{:.0}%", rate * 100.0)).unwrap_or_default(),
            excerpt(note, 60),
        ]
    });
    let warnings: String = run.warnings.iter().map(|text| format!("warning: {}\n", printable(text))).collect();
    let latest = run.log.iter().skip(run.log.len().saturating_sub(LOG_LINES));
    let log: String = latest.map(|line| format!("script: {}\n", excerpt(line, 400))).collect();
    format!(
        "{}\n{warnings}{log}\n{}",
        ending(run),
        table_with_optional(
            ["STEP", "LABEL", "STATUS", "WHERE", "MODEL", "TIME", "COST", "CACHE", "LATEST"],
            &["WHERE", "CACHE"],
            rows
        )
    )
}

pub fn runs(list: &RunList) -> String {
    if list.runs.is_empty() {
        return "No runs yet. Start one with `muster run -t TASK`.".into();
    }
    let rows = list.runs.iter().map(|run| {
        [
            run.run_id.to_string(),
            status_word(run.state).to_string(),
            excerpt(run.name.as_deref().unwrap_or_default(), 40),
            run.mode.to_string(),
            local_time(run.started_at, "%F %R"),
            took(Some(run.started_at), run.ended_at),
            dollars(run.usage.cost),
            excerpt(&run.cwd.to_string_lossy(), 80),
        ]
    });
    table_with_optional(["RUN", "STATE", "NAME", "MODE", "STARTED", "TIME", "COST", "FOLDER"], &["NAME"], rows)
}

pub(super) fn tools(allowed: Option<&[String]>, excluded: &[String]) -> String {
    match allowed {
        Some([]) => "none".into(),
        Some(tools) => tools.join(", "),
        None if excluded.is_empty() => "pi's default".into(),
        None => format!("pi's default, without {}", excluded.join(", ")),
    }
}

pub fn agents(list: &AgentList) -> String {
    let mut text = String::new();
    for agent in &list.agents {
        text += &format!("{}  {}\n", style(excerpt(&agent.name, 100)).bold(), excerpt(&agent.description, 120));
        let details = [
            ("from", agent.path.display().to_string()),
            ("tools", tools(agent.tools.as_deref(), &agent.exclude_tools)),
        ];
        let model = agent.model.clone().map(|model| ("model", model));
        for (name, value) in
            details.into_iter().chain(model).chain(agent.ignored.iter().map(|note| ("ignored", note.clone())))
        {
            text += &format!("  {name}: {}\n", excerpt(&value, 300));
        }
    }
    text.extend((!list.plans.is_empty()).then_some("\nSaved plans:\n"));
    for plan in &list.plans {
        text += format!("{}  {}", style(plan.signature()).bold(), excerpt(&plan.description, 120)).trim_end();
        text.push('\n');
    }
    text
}

pub fn diagnosis(diagnosis: &Diagnosis) -> String {
    let line = |check: &muster_runner::Check| {
        let health = match check.health {
            Health::Ok => style("ok").green(),
            Health::Warning => style("warning").yellow(),
            Health::Failed => style("failed").red(),
        };
        format!("{health:8}{:8}{}\n", check.name, printable(&check.detail))
    };
    diagnosis.checks.iter().map(line).collect()
}

pub fn patches(patches: &Patches) -> String {
    let line = |step: &muster_runner::PatchReport| match &step.outcome {
        PatchOutcome::Applied { files } if files.len() > 20 => {
            format!("{}: applied to {} files\n", step.id, files.len())
        }
        PatchOutcome::Applied { files } => format!("{}: applied to {}\n", step.id, printable(&files.join(", "))),
        PatchOutcome::Conflicted { files } => {
            format!("{}: applied, with conflict markers in {}\n", step.id, printable(&files.join(", ")))
        }
        PatchOutcome::Committed { branch, commits } => {
            let commits = commits.iter().map(|commit| format!("  {:.12} {}\n", commit.id, printable(&commit.subject)));
            let branch = printable(branch.as_deref().unwrap_or("the detached HEAD"));
            format!("{}: committed to {branch}\n{}", step.id, commits.collect::<String>())
        }
        PatchOutcome::Measured { stat } => format!("{}:\n{stat}", step.id),
        PatchOutcome::AlreadyApplied => format!("{}: already applied\n", step.id),
        PatchOutcome::Empty => format!("{}: no changes\n", step.id),
        PatchOutcome::Discarded => format!("{}: discarded\n", step.id),
        _ => format!("{}: {}\n", step.id, step.patch_path.display()),
    };
    patches.steps.iter().map(line).collect()
}

pub fn export(export: &Export) -> String {
    format!("{}\n{}", export.path.display(), printable(export.url.as_deref().unwrap_or_default()))
}

pub fn collected(collected: &Collected, sweep: Sweep) -> String {
    let kept: String =
        collected.kept.iter().map(|kept| format!("kept {}: {}\n", kept.run_id, printable(&kept.reason))).collect();
    format!(
        "{kept}{} {} runs",
        if sweep == Sweep::DryRun { "would remove" } else { "removed" },
        collected.removed.len()
    )
}
