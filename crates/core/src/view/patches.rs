//! Which worktrees' patches are on offer, and what is said of each.

use super::{Document, StepRow};
use crate::acceptance::{AcceptanceStatus, VerifyRun, VerifyStatus};
use crate::workflow::Mode;
use crate::{Status, StepId};

impl Document {
    /// The steps whose work is complete and has lost no `pick`, as has that of those that they run for.
    #[doc(hidden)]
    pub fn complete_steps(&self) -> Vec<&StepRow> {
        let mut rows = Vec::new();
        let mut stack: Vec<_> = self.steps.iter().rev().collect();
        while let Some(row) = stack.pop() {
            if row.status == Status::Complete && !row.is_passed_over() {
                stack.extend(row.children.iter().rev());
            }
            if row.status_of_work() == Status::Complete && (!row.is_passed_over() || row.shares_worktree()) {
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

    /// The steps that have the patches of these: each itself, or the last in the worktree that it shares.
    #[doc(hidden)]
    pub fn patch_holders<'a>(&'a self, mut rows: Vec<&'a StepRow>) -> Vec<&'a StepRow> {
        rows.retain(|row| row.worktree.is_some());
        let holder = |row: &'a StepRow| row.worktree.as_ref().and_then(|it| it.patch_step.as_ref()).unwrap_or(&row.id);
        let holders: std::collections::HashSet<_> = rows.into_iter().map(holder).collect();
        self.all_steps().into_iter().filter(|row| holders.contains(&row.id)).collect()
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
        let has_lost_a_race = |row: &StepRow| self.mode == Mode::Script && row.excused && row.status == Status::Stopped;
        let is_loser = |row: &StepRow| row.is_passed_over() && !row.shares_worktree() || has_lost_a_race(row);
        self.all_steps().into_iter().any(|outer| is_loser(outer) && is_under(outer))
    }

    /// Whether a step's work is unfinished or was rejected, so that applying it needs a second thought.
    #[doc(hidden)]
    pub fn is_unaccepted(&self, row: &StepRow) -> bool {
        !self.complete_steps().iter().any(|complete| complete.id == row.id)
    }

    /// What the user should know once a step's patch is in the checkout.
    #[doc(hidden)]
    pub fn warnings_on_applying(&self, row: &StepRow) -> Vec<String> {
        let whose = if self.has_lost(row) && !row.excused { "was not picked".into() } else { row.standing() };
        let unaccepted =
            format!("{} {whose}, and its work is applied all the same; `only: complete` leaves such work out", row.id);
        let kept = row.worktree.iter().filter_map(|tree| Some((tree.path.display(), tree.kept.as_ref()?)));
        let kept = kept.map(|(path, why)| format!("{}: its worktree stays in {path}: {why}", row.id));
        let went_on_from_it =
            |later: &&StepRow| later.worktree.as_ref().is_some_and(|it| it.from.as_ref() == Some(row.worktree_name()));
        let failed =
            self.all_steps().into_iter().filter(went_on_from_it).filter(|later| later.status != Status::Complete);
        let failed =
            failed.map(|later| format!("{} started from the work of {}, and {}", later.id, row.id, later.standing()));
        self.is_unaccepted(row).then_some(unaccepted).into_iter().chain(failed).chain(kept).collect()
    }
}

impl StepRow {
    /// The name of its worktree's folder, among those of the steps.
    #[doc(hidden)]
    pub fn worktree_name(&self) -> &StepId {
        self.worktree.as_ref().and_then(|worktree| worktree.shared.as_ref()).unwrap_or(&self.id)
    }

    /// Whether it has lost a `pick`, or is a complete call that its script has done without.
    fn is_passed_over(&self) -> bool {
        self.picked == Some(false) || self.excused && self.status == Status::Complete
    }

    fn shares_worktree(&self) -> bool {
        self.worktree_name() != &self.id
    }

    /// Its own status, or that of the chain or loop whose worktree it shares.
    #[doc(hidden)]
    pub fn status_of_work(&self) -> Status {
        self.worktree.as_ref().and_then(|worktree| worktree.shared_status).unwrap_or(self.status)
    }

    /// Why its work is not accepted, as in `is failed (timeout)`.
    #[doc(hidden)]
    pub fn standing(&self) -> String {
        let reason = self.stop_reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        match (self.status, self.status_of_work()) {
            (_, Status::Complete) if self.picked == Some(false) => "was not picked".into(),
            (Status::Complete, _) if self.excused => "is not used by the script".into(),
            (_, Status::Complete) => "ran for a step that is not complete".into(),
            (own, work) if own == work => format!("is {own}{reason}"),
            (_, work) => format!("shares the worktree of a chain or loop that is {work}"),
        }
    }

    /// Its patch in a few words, as in `2 files, +5 -1, applied`.
    #[doc(hidden)]
    pub fn patch_summary(&self) -> Option<String> {
        let (tree, size) = (self.worktree.as_ref()?, self.patch_size()?);
        let fate = match self.status_of_work() {
            _ if tree.applied => ", applied",
            _ if tree.discarded => ", discarded",
            _ if tree.branched => ", on a branch",
            Status::Complete if self.picked == Some(false) && !self.shares_worktree() => ", not picked",
            Status::Complete if self.is_passed_over() && self.picked.is_none() => ", not used",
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
