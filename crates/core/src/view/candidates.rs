//! The candidates of each `pick`, side by side.

use super::{Document, StepRow};
use crate::Status;
use crate::acceptance::{AcceptanceStatus, VerifyStatus};
use crate::text::{dollars, duration, excerpt};

impl Document {
    /// The headings of [`Self::candidates`].
    #[doc(hidden)]
    pub const CANDIDATE_COLUMNS: [&str; 8] = ["STEP", "LABEL", "RESULT", "MODEL", "COST", "TIME", "CHECKS", "PATCH"];

    /// A line of a table for each candidate. Its cells are short, and hold no control characters.
    #[doc(hidden)]
    pub fn candidates(&self) -> Vec<[String; 8]> {
        let line = |row: &StepRow| {
            let took = row.started_at.zip(row.ended_at).map(|(start, end)| duration(end.since(start)));
            [
                row.id.to_string(),
                excerpt(&row.label, 32),
                result(row),
                excerpt(row.model.as_deref().unwrap_or_default(), 60),
                dollars(row.usage.cost),
                took.unwrap_or_default(),
                row.checks_summary(),
                row.patch_size().unwrap_or_default(),
            ]
        };
        self.steps.iter().filter(|row| row.picked.is_some()).map(line).collect()
    }

    /// Why each pick was made, where a reason was given.
    #[doc(hidden)]
    pub fn pick_reasons(&self) -> impl Iterator<Item = String> {
        let reason =
            |row: &StepRow| Some(format!("{} was picked: {}", row.id, excerpt(row.pick_reason.as_ref()?, 1000)));
        self.steps.iter().filter_map(reason)
    }
}

fn result(row: &StepRow) -> String {
    match (row.picked, row.status, row.stop_reason) {
        (Some(true), ..) => "picked".into(),
        (_, Status::Failed | Status::Partial, Some(reason)) => reason.to_string(),
        (_, status, _) => status.to_string(),
    }
}

impl StepRow {
    /// How its last round of acceptance went, as in `2/2 passed, reviewed`.
    #[doc(hidden)]
    pub fn checks_summary(&self) -> String {
        let Some(checks) = &self.acceptance else { return String::new() };
        let runs: Vec<_> = checks.verify_runs.iter().filter(|run| run.round == checks.rounds.len() as u64).collect();
        let passed = runs.iter().filter(|run| run.status == VerifyStatus::Passed).count();
        let commands = (!runs.is_empty()).then(|| format!("{passed}/{} passed", runs.len()));
        let review = match checks.status {
            AcceptanceStatus::Reviewed => Some("reviewed".into()),
            AcceptanceStatus::Rejected if passed == runs.len() => Some("rejected".into()),
            _ => None,
        };
        commands.into_iter().chain(review).collect::<Vec<_>>().join(", ")
    }
}
