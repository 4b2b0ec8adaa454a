//! Where one step has started from another's result, the later patch stands for both.

use muster_core::acceptance::Fate;
use muster_core::view::{Document, StepRow};

use super::RunHandle;
use crate::blocking::blocking;
use crate::error::Error;
use crate::worktree::Lineage;

impl RunHandle {
    /// None at all in a run in which no step starts from another.
    async fn lineages(&self, document: &Document, rows: &[&StepRow]) -> Vec<Option<Lineage>> {
        let is_linked = document.all_steps().iter().flat_map(|row| &row.worktree).any(|tree| tree.from.is_some());
        let names: Vec<_> = rows.iter().map(|row| is_linked.then(|| row.worktree_name().clone())).collect();
        let worktrees = self.worktrees();
        blocking(move || names.iter().map(|name| worktrees.lineage(name.as_ref()?)).collect()).await
    }

    /// The rows whose work is in no other's patch. A step that has added nothing gives way to its source.
    pub(super) async fn final_results<'a>(&self, document: &Document, rows: Vec<&'a StepRow>) -> Vec<&'a StepRow> {
        let lineages = self.lineages(document, &rows).await;
        let mut kept: Vec<(&StepRow, Option<Lineage>)> = Vec::new();
        for (row, lineage) in rows.into_iter().zip(lineages).rev() {
            let holder = kept.iter_mut().find_map(|(later, theirs)| {
                let (theirs, ours) = theirs.as_ref().zip(lineage.as_ref())?;
                theirs.holds(ours).then(|| (later, theirs.is_same(ours)))
            });
            match holder {
                Some((later, true)) => *later = row,
                Some((_, false)) => {}
                None => kept.push((row, lineage)),
            }
        }
        kept.into_iter().rev().map(|(row, _)| row).collect()
    }

    /// Records the fate of a step's patch, and of those that it holds.
    pub(super) async fn settle_with_sources(
        &self,
        document: &Document,
        row: &StepRow,
        fate: Fate,
    ) -> Result<(), Error> {
        self.settle(row, fate).await?;
        let mut others = document.patch_holders(document.all_steps());
        others.retain(|other| other.id != row.id && other.status_of_work() != muster_core::Status::Running);
        others.push(row);
        let mut lineages = self.lineages(document, &others).await;
        let Some(ours) = lineages.pop().flatten() else { return Ok(()) };
        for (other, _) in others.iter().zip(lineages).filter(|(_, it)| it.as_ref().is_some_and(|it| ours.holds(it))) {
            let (worktrees, name) = (self.worktrees(), other.worktree_name().clone());
            blocking(move || worktrees.reopen(&name).iter().for_each(|worktree| worktree.note(fate))).await;
            self.settle(other, fate).await?;
        }
        Ok(())
    }
}
