//! The task of the judge of a `pick`.

use super::paragraphs;
use crate::Ledger;
use crate::acceptance::VerifyStatus;
use crate::ledger::{Placeholders, StepIx};
use crate::run::pick;
use crate::text::{dollars, head};

/// Shared among the candidates' tasks, answers and diffs.
const ROOM_BYTES: usize = 240_000;
const MIN_PART_BYTES: usize = 1000;

pub(super) fn task(ledger: &Ledger, judge: StepIx) -> String {
    let candidates: Vec<StepIx> = pick::complete_candidates(ledger, ledger[judge].node).collect();
    let room = (ROOM_BYTES / 2 / candidates.len().max(1)).max(MIN_PART_BYTES);
    let task_of = |step: StepIx| Placeholders { ledger, step }.task().unwrap_or_default();
    let first_task = candidates.first().map(|step| task_of(*step)).unwrap_or_default();
    let is_shared = candidates.iter().all(|step| task_of(*step) == first_task);
    let focus = task_of(judge);
    let opening = [
        Some("Pick the best of these attempts. Each has passed its own checks. Change nothing.".to_owned()),
        (!focus.trim().is_empty()).then(|| format!("Focus on: {focus}")),
        is_shared.then(|| quoted("task", &first_task, room)),
    ];
    let each = candidates.iter().map(|step| Some(candidate(ledger, *step, (!is_shared).then(|| task_of(*step)), room)));
    let closing = "Submit the ID of the best as `pick`, and say why in a sentence or two as `reason`.";
    paragraphs(opening.into_iter().chain(each).chain([Some(closing.to_owned())]))
}

fn candidate(ledger: &Ledger, ix: StepIx, task: Option<String>, room: usize) -> String {
    let (step, work) = (&ledger[ix], &ledger[ix].work);
    let last_round = work.rounds.last().into_iter();
    let commands = last_round.clone().flat_map(|round| &round.verify_runs).map(|run| {
        format!(
            "`{}` {}",
            run.command,
            if run.status == VerifyStatus::Passed { "passed" } else { "failed, which is allowed" }
        )
    });
    let findings = last_round.flat_map(|round| &round.reviews).map(|review| {
        format!("{} found no blockers. {}", review.agent, review.findings.join(" ")).trim_end().to_owned()
    });
    let checks = commands.chain(findings).collect::<Vec<_>>().join("\n");
    let patch = step.shown_worktree().and_then(|tree| tree.patch_path.as_ref());
    let diff = work.diff.as_deref().map(|diff| if diff.is_empty() { "No file has changed." } else { diff });
    let (label, cost) = (Placeholders { ledger, step: ix }.label(), dollars(work.usage.cost));
    let parts = [
        Some(format!("ID: {}\nLabel: {label}\nCost: {cost}", step.id)),
        task.map(|task| quoted("task", &task, room)),
        Some(quoted("checks", if checks.is_empty() { "None were set." } else { &checks }, room)),
        Some(quoted("answer", &step.handed_on(), room)),
        diff.map(|diff| quoted("diff", diff, room)),
        patch.map(|patch| format!("Its whole patch is in {}", patch.display())),
    ];
    format!("<candidate>\n{}\n</candidate>", paragraphs(parts))
}

fn quoted(tag: &str, text: &str, room: usize) -> String {
    let shown = head(text.trim_end(), room, usize::MAX);
    let cut = if shown.len() < text.trim_end().len() { "\n[cut short]" } else { "" };
    format!("<{tag}>\n{shown}{cut}\n</{tag}>")
}
