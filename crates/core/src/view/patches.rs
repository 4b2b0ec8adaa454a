//! Which worktrees' patches are on offer, and what is said of each.

use super::{Document, StepRow};
use crate::Status;
use crate::acceptance::{AcceptanceStatus, VerifyRun, VerifyStatus};

impl Document {
    /// The steps that are complete and have lost no `pick`, as have those that they run for.
    #[doc(hidden)]
    pub fn complete_steps(&self) -> Vec<&StepRow> {
        let mut rows = Vec::new();
        let mut stack: Vec<_> = self.steps.iter().rev().collect();
        while let Some(row) = stack.pop() {
            if row.status == Status::Complete && row.picked != Some(false) {
                stack.extend(row.children.iter().rev());
                rows.push(row);
            }
        }
        rows
    }

    /// The steps whose patches a hint may offer: complete work that is neither applied nor discarded.
    #[doc(hidden)]
    pub fn patches_on_offer(&self) -> Vec<&StepRow> {
        let mut rows = self.complete_steps();
        rows.retain(|row| row.worktree.as_ref().is_some_and(|it| it.is_pending()) && !self.is_for_a_worktree(row));
        rows
    }

    /// Whether a step's patch is for the worktree of the child that started it, and so not for the user's checkout.
    #[doc(hidden)]
    pub fn is_for_a_worktree(&self, row: &StepRow) -> bool {
        let checkout = row.worktree.as_ref().and_then(|worktree| worktree.checkout.as_ref());
        checkout.is_some_and(|checkout| checkout.starts_with(self.run_dir.path()))
    }

    /// Whether a step is a candidate that was not picked, or has run for one.
    #[doc(hidden)]
    pub fn has_lost(&self, row: &StepRow) -> bool {
        let is_under = |outer: &StepRow| {
            row.id.as_str().strip_prefix(outer.id.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
        };
        self.all_steps().into_iter().any(|outer| outer.picked == Some(false) && is_under(outer))
    }

    /// Whether a step's work is unfinished or was rejected, so that applying it needs a second thought.
    #[doc(hidden)]
    pub fn is_unaccepted(&self, row: &StepRow) -> bool {
        !self.complete_steps().iter().any(|complete| complete.id == row.id)
    }

    /// What the user should know once a step's patch is in the checkout.
    #[doc(hidden)]
    pub fn warnings_on_applying(&self, row: &StepRow) -> Vec<String> {
        let reason = row.stop_reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        let whose = match row.status {
            _ if self.has_lost(row) => "was not picked".into(),
            Status::Complete => "ran for a step that is not complete".into(),
            status => format!("is {status}{reason}"),
        };
        let unaccepted =
            format!("{} {whose}, and its work is applied all the same; `only: complete` leaves such work out", row.id);
        let kept = row.worktree.iter().filter_map(|tree| Some((tree.path.display(), tree.kept.as_ref()?)));
        let kept = kept.map(|(path, why)| format!("{}: its worktree stays in {path}: {why}", row.id));
        self.is_unaccepted(row).then_some(unaccepted).into_iter().chain(kept).collect()
    }
}

impl StepRow {
    /// Its patch in a few words, as in `2 files, +5 -1, applied`.
    #[doc(hidden)]
    pub fn patch_summary(&self) -> Option<String> {
        let (tree, size) = (self.worktree.as_ref()?, self.patch_size()?);
        let fate = match self.status {
            _ if tree.applied => ", applied",
            _ if tree.discarded => ", discarded",
            _ if tree.branched => ", on a branch",
            Status::Complete if self.picked == Some(false) => ", not picked",
            Status::Complete => "",
            _ => ", not accepted",
        };
        Some(format!("{size}{fate}"))
    }

    pub(super) fn patch_size(&self) -> Option<String> {
        let tree = self.worktree.as_ref().filter(|tree| tree.files_changed > 0)?;
        let files = if tree.files_changed == 1 { "file" } else { "files" };
        Some(format!("{} {files}, +{} -{}", tree.files_changed, tree.insertions, tree.deletions))
    }

    /// The commands that failed in the round that accepted its work, which `allowFailure` let pass.
    #[doc(hidden)]
    pub fn allowed_failures(&self) -> Vec<&VerifyRun> {
        let Some(checks) = self.acceptance.as_ref().filter(|it| it.status != AcceptanceStatus::Rejected) else {
            return Vec::new();
        };
        let last_round = checks.verify_runs.iter().filter(|run| run.round == checks.rounds.len() as u64);
        last_round.filter(|run| run.status == VerifyStatus::AllowedFailure).collect()
    }
}
