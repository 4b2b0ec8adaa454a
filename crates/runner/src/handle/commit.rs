//! `apply --branch`, and the words of the commits that `apply` makes.

use std::collections::BTreeMap;
use std::iter::successors;

use muster_core::acceptance::Fate;
use muster_core::text::{excerpt, head};
use muster_core::view::{Document, StepRow};
use muster_core::{Refusal, StepId};
use muster_git::{CommitError, Series};
use tokio_util::sync::CancellationToken;

use super::{Commit, PatchOutcome, Patches, RunHandle};
use crate::blocking::blocking;
use crate::error::Error;
use crate::worktree::WorktreeError;

/// In a branch's name, this gives each step a branch of its own.
const STEP: &str = "{step}";
/// So does this, if their labels differ.
const LABEL: &str = "{label}";
const MAX_SUBJECT_BYTES: usize = 72;

/// The message of the commit for what a child has left uncommitted.
pub(super) struct Message {
    /// The step's label, if it was given one.
    label: Option<String>,
    /// The step's `input.md`.
    task: std::path::PathBuf,
    body: String,
}

impl Message {
    pub fn of(document: &Document, row: &StepRow) -> Self {
        // The first step in a worktree says what the work is. Later ones review or mend it.
        let rows = document.all_steps();
        let first = |name: &StepId| rows.iter().copied().find(|row| row.worktree_name() == name);
        let sources = successors(first(row.worktree_name()), |row| first(row.worktree.as_ref()?.from.as_ref()?));
        let first = sources.take(rows.len()).last().unwrap_or(row);
        Self {
            label: (first.id == row.id && row.label != row.agent).then(|| row.label.clone()),
            task: document.run_dir.step(&first.id).input(),
            body: format!("From {} ({}) of muster run {}.", row.id, row.agent, document.run_id),
        }
    }

    /// It blocks.
    pub fn text(&self) -> String {
        let about = self.label.clone().or_else(|| std::fs::read_to_string(&self.task).ok()).unwrap_or_default();
        let subject = about.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or("Apply a child's work");
        format!("{}\n\n{}\n", head(subject, MAX_SUBJECT_BYTES, 1).replace(char::is_control, " "), self.body)
    }
}

pub(super) fn committed(branch: Option<String>, commits: Vec<(String, String)>) -> PatchOutcome {
    let commits = commits.into_iter().map(|(id, subject)| Commit { id, subject: excerpt(&subject, 200).to_string() });
    PatchOutcome::Committed { branch, commits: commits.collect() }
}

impl RunHandle {
    /// No branch is made until every patch has become commits.
    pub(super) async fn branch(
        &self,
        document: &Document,
        rows: &[&StepRow],
        name: &str,
        cancel: &CancellationToken,
    ) -> Result<Patches, Error> {
        let mut branches = BTreeMap::<String, Series>::new();
        let mut made = Vec::new();
        for &row in rows {
            let name = name.replace(STEP, row.id.as_str()).replace(LABEL, &slug(&row.label));
            let (worktrees, id) = (self.worktrees().cancelled_by(cancel), row.worktree_name().clone());
            let (series, branch, message) = (branches.remove(&name), name.clone(), Message::of(document, row));
            let added = blocking(move || {
                let worktree = worktrees.reopen(&id)?;
                worktree.refresh_patch()?;
                let new = || Series::on_branch(&worktrees.git, worktree.tree(), &branch);
                let mut series = series.map_or_else(new, Ok)?;
                let commits = worktree.add_to_branch(&mut series, &message.text())?;
                Ok::<_, WorktreeError>((series, worktree, commits))
            });
            let (series, worktree, commits) = added.await.map_err(|error| no_branch(row, &error))?;
            branches.insert(name.clone(), series);
            made.push((row, name, worktree, commits));
        }

        let mut patches = self.no_patches();
        let mut published = Vec::new();
        for (name, mut series) in branches {
            let (outcome, warnings) = blocking(move || (series.publish(), series.warnings)).await;
            let branch = outcome.map_err(|error| {
                let others = if published.is_empty() { "no branch".into() } else { published.join(", ") };
                Error::Failed(Refusal::new("branch", format!("Made: {others}. {name}: {error}"), "try another name"))
            })?;
            patches.warnings.extend(warnings.iter().map(|warning| format!("{name}: {warning}")));
            patches.warnings.extend(branch.is_none().then(|| format!("{name} was not made, as it would add nothing")));
            published.extend(branch);
        }
        for (row, name, worktree, commits) in made {
            let outcome = if commits.is_empty() { PatchOutcome::Empty } else { committed(Some(name.clone()), commits) };
            if published.contains(&name) {
                blocking(move || worktree.note(Fate::Branched)).await;
                let unrecorded = self.settle_with_sources(document, row, Fate::Branched).await.err();
                patches
                    .warnings
                    .extend(unrecorded.map(|error| format!("{}: its branch is not on record: {error}", row.id)));
                patches.warnings.extend(document.warnings_on_applying(row));
            }
            patches.steps.push(self.patch_report(row, outcome));
        }
        Ok(patches)
    }
}

/// A label may be a model's text, so only its letters and digits go into a branch's name.
fn slug(label: &str) -> String {
    let words = head(label, 60, 1).split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}

fn no_branch(row: &StepRow, error: &WorktreeError) -> Error {
    let hint = match error {
        WorktreeError::Commit(CommitError::BadName(_) | CommitError::BranchExists(_)) => {
            return Refusal::new("branch", error.to_string(), "choose another name").into();
        }
        WorktreeError::Commit(CommitError::Conflict { .. } | CommitError::OtherRepository(_)) => {
            format!("put `{STEP}` in the name, for a branch of each step's own")
        }
        _ => "the patch is kept, and a plain `apply` puts it in your files".into(),
    };
    Error::Failed(Refusal::new("", format!("No branch was made. {}: {error}", row.id), hint))
}
