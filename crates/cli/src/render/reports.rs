//! A run's ending, agents, diagnoses and patches as text.

use console::style;
use muster_core::control::Question;
use muster_core::control::ResumeNeeds;
use muster_core::text::{cache_hits, dollars, duration, excerpt, printable};
use muster_core::view::{AgentList, Document, StepRow};
use muster_core::{RunId, Status, StepId};
use muster_runner::{Collected, Diagnosis, Export, Health, PatchOutcome, Patches, Sweep};

use super::rate_limited;
use super::table::Table;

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
    notes.extend((run.state == Status::Lost).then(|| format!("  muster resume {id}\n")));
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
    format!("\n{}\n{reasons}\n", Table::new(Document::CANDIDATE_COLUMNS, lines.into_iter()).text().trim_end())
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
