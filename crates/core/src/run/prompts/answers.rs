//! What a child is told in answer to its own requests.

use std::fmt::Display;
use std::path::Path;

use super::paragraphs;
use crate::Ledger;
use crate::ledger::{FlowIx, Row};
use crate::text::dollars;

pub const BEING_CHECKED: &str = "The work is being checked.";
pub const NOT_NOW: &str = "This request may not be sent.";
pub const TOO_MANY_CALLS: &str = "Too many calls are open at once.";
pub const PROGRESS_NOTED: &str = "Noted.";
pub const NO_SCHEMA: &str = "This task takes no structured output.";
pub const VALUE_ACCEPTED: &str = "Accepted.";
pub const NO_DECISION: &str = "Nobody replied in time. Decide for yourself, and say so in your answer.";
pub const NO_APPROVAL: &str = "This call needs approval, and nobody gave it in time. Go on without it.";
pub const MAY_NOT_DELEGATE: &str = "You may not delegate. Do the work yourself.";

pub fn fewer_tools(calls: u64) -> String {
    format!(
        "You have made {calls} tool calls, which is most of your tool budget. Make only those that you need to finish."
    )
}

pub fn tool_budget_spent(calls: u64, tool: &str) -> String {
    format!("Your toolBudget of {calls} calls is spent, so `{tool}` is refused. Finish with what you have.")
}

pub fn tool_denied(tool: &str) -> String {
    format!("`{tool}` is denied by this agent's permissions. Go on without it.")
}

pub fn not_allowed(reply: &str) -> String {
    format!("The supervisor did not allow this call: {reply}")
}

pub fn too_long_to_approve(max_bytes: usize) -> String {
    format!(
        "This call needs approval, and arguments of over {} KiB are too long to show. Split it up.",
        max_bytes >> 10
    )
}

pub fn question_too_long(max_bytes: usize) -> String {
    format!("A question has at most {} KiB.", max_bytes >> 10)
}

pub fn use_the_worktree(refused: &Path, instead: &Path) -> String {
    format!(
        "{} is in the user's checkout, and you work in a copy of that. Use {} instead.",
        refused.display(),
        instead.display()
    )
}

pub fn plan_refused(why: impl Display) -> String {
    format!("The plan was refused: {why}")
}

/// The result of a child's `subagent` call.
pub fn nested_result(ledger: &Ledger, flow: FlowIx) -> String {
    let error =
        ledger[flow].verdict().and_then(|end| Some(format!("The run is {}: {}", end.status, end.error.as_ref()?)));
    let rows = Row::all_in(ledger, flow).into_iter().map(|row| Some(nested_row(ledger, row)));
    let cost = format!("[Run {}: {}]", ledger[flow].id, dollars(ledger[flow].usage.cost));
    paragraphs([error].into_iter().chain(rows).chain([Some(cost)]))
}

fn nested_row(ledger: &Ledger, row: Row) -> String {
    let verdict = row.verdict(ledger);
    let mut parts = vec![Some(format!("## {} ({})", row.label(ledger), verdict.status)), verdict.error];
    if let Row::Step(step) = row {
        let (worktree, step) = (ledger.shown_worktree(step), &ledger[step]);
        let (shown, is_cut) = match step.whole_answer() {
            Some(answer) => answer.shortened(|part| ledger.workflow.max_output.cut(part)),
            None => (step.output().to_string(), false),
        };
        let file = ledger.dir.step(&step.id).output(step.work.earlier.len());
        let patch = worktree.as_ref().and_then(|worktree| worktree.patch_path.as_ref());
        parts.extend([
            Some(shown),
            is_cut.then(|| format!("The whole answer is in {}", file.display())),
            patch.map(|patch| format!("Its changes are in the patch {}", patch.display())),
        ]);
    }
    paragraphs(parts)
}
