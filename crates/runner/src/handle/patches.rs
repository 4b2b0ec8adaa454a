//! `diff` and `discard`, and what is reported of a run's patches. [`super::apply`] has the third request.

use std::io::Read;
use std::path::PathBuf;

use muster_core::acceptance::Fate;
use muster_core::control::Control;
use muster_core::view::{Document, StepRow};
use muster_core::{Refusal, RunId, Status, StepId};
use schemars::JsonSchema;
use serde::Serialize;

use super::{RunHandle, select_steps};
use crate::blocking::blocking;
use crate::error::Error;
use crate::files::Cannot;
use crate::worktree::{WorktreeError, Worktrees, fate_in_format_1, patch_path, record_fate_in_format_1};

const MAX_INLINE_PATCH_BYTES: u64 = 1 << 20;

/// The worktrees of a run, after a request about them.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Patches {
    /// The run.
    pub run_id: RunId,
    /// One for each step that was asked about.
    pub steps: Vec<PatchReport>,
    /// What the user should know, such as that rejected work was applied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// One step's patch.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PatchReport {
    /// The step.
    pub id: StepId,
    /// The file that holds the whole patch.
    pub patch_path: PathBuf,
    /// What was done with it.
    #[serde(flatten)]
    pub outcome: PatchOutcome,
}

/// What was done with a patch.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's sentence explains its fields")]
pub enum PatchOutcome {
    /// Nothing: this is its first MiB.
    Shown { patch: String, truncated: bool },
    /// These files of the checkout have changed.
    Applied { files: Vec<String> },
    /// The checkout already had it.
    AlreadyApplied,
    /// It changes nothing.
    Empty,
    /// It is gone, and so is its worktree.
    Discarded,
    /// Nothing: this is its size file by file, as `git diff --stat` gives it.
    Measured { stat: String },
    /// The checkout has it, and these files have conflict markers.
    Conflicted { files: Vec<String> },
    /// It is in these commits, the oldest first. They are on no branch if HEAD is detached.
    Committed { branch: Option<String>, commits: Vec<Commit> },
}

/// A commit that `apply` has made.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Commit {
    /// Its hash.
    pub id: String,
    /// The first line of its message.
    pub subject: String,
}

impl RunHandle {
    /// The changes of one step, or of every step that has a worktree.
    pub async fn diff(&self, step: Option<&str>) -> Result<Patches, Error> {
        self.look(step, show).await
    }

    /// The size of those changes, file by file.
    pub async fn diff_stat(&self, step: Option<&str>) -> Result<Patches, Error> {
        self.look(step, measure).await
    }

    async fn look(&self, step: Option<&str>, show: fn(&Worktrees, &StepId) -> Shown) -> Result<Patches, Error> {
        let document = self.document().await?;
        let mut patches = self.no_patches();
        let rows = with_work(document.patch_holders(select_steps(&document, step, |_| true)?))?;
        for row in self.final_results(&document, rows).await {
            let (worktrees, id) = (self.worktrees(), row.worktree_name().clone());
            let (outcome, warning) =
                blocking(move || show(&worktrees, &id)).await.map_err(|error| failure(row, &error))?;
            patches.warnings.extend(warning);
            patches.steps.push(self.patch_report(row, outcome));
        }
        Ok(patches)
    }

    /// Deletes them.
    pub async fn discard(&self, step: Option<&str>) -> Result<Patches, Error> {
        let document = self.document().await?;
        let rows = document.patch_holders(select_steps(&document, step, |_| true)?);
        none_running(&rows)?;
        let mut patches = self.no_patches();
        for row in &rows {
            let (worktrees, id) = (self.worktrees(), row.worktree_name().clone());
            blocking(move || worktrees.discard(&id)).await.map_err(|error| failure(row, &error))?;
            self.settle(row, Fate::Discarded).await?;
            patches.steps.push(self.patch_report(row, PatchOutcome::Discarded));
        }
        if rows.is_empty() { Err(no_work().into()) } else { Ok(patches) }
    }

    pub(crate) fn worktrees(&self) -> Worktrees {
        Worktrees::new(self.config.shim(), &self.config.home, self.dir.clone())
    }

    pub(super) fn no_patches(&self) -> Patches {
        Patches { run_id: self.id.clone(), steps: Vec::new(), warnings: Vec::new() }
    }

    pub(super) fn patch_report(&self, row: &StepRow, outcome: PatchOutcome) -> PatchReport {
        PatchReport { id: row.id.clone(), patch_path: patch_path(&self.dir.step(row.worktree_name())), outcome }
    }

    /// Records what has become of a step's patch.
    pub(super) async fn settle(&self, row: &StepRow, fate: Fate) -> Result<(), Error> {
        let recorded = self.control(Control::Settle { step: row.id.clone(), fate }).await;
        if recorded.is_err() && is_of_format_1(row) {
            let dir = self.dir.step(&row.id);
            let written = blocking(move || record_fate_in_format_1(&dir, fate)).await;
            return written.map_err(|error| Error::storage(&error.path, &error.source));
        }
        recorded.map(drop)
    }
}

fn is_of_format_1(row: &StepRow) -> bool {
    row.worktree.as_ref().is_some_and(|worktree| worktree.checkout.is_none())
}

/// Adds what format 1 records beside the journal.
pub(super) async fn with_fates_of_format_1(mut document: Document) -> Document {
    fn add(rows: &mut [StepRow], run: &muster_core::layout::RunDir) {
        for row in rows {
            let fate = is_of_format_1(row).then(|| fate_in_format_1(&run.step(&row.id))).flatten();
            row.worktree.iter_mut().zip(fate).for_each(|(worktree, fate)| worktree.settle(fate));
            add(&mut row.children, run);
        }
    }
    if !document.all_steps().into_iter().any(is_of_format_1) {
        return document;
    }
    blocking(move || {
        add(&mut document.steps, &document.run_dir);
        document
    })
    .await
}

/// Those of the rows that have a worktree which was not discarded. There must be one.
pub(super) fn with_work(mut rows: Vec<&StepRow>) -> Result<Vec<&StepRow>, Refusal> {
    rows.retain(|row| row.worktree.as_ref().is_some_and(|worktree| !worktree.discarded));
    if rows.is_empty() { Err(no_work()) } else { Ok(rows) }
}

fn no_work() -> Refusal {
    Refusal::new("step", "there is no worktree's work here", "it was discarded, or the plan has no `worktree: true`")
}

pub(super) fn none_running(rows: &[&StepRow]) -> Result<(), Refusal> {
    let running = rows.iter().find(|row| row.status_of_work() == Status::Running);
    running.map_or(Ok(()), |row| {
        Err(Refusal::new(
            "step",
            format!(
                "{} is still running",
                if row.status == Status::Running {
                    row.id.to_string()
                } else {
                    format!("the chain or loop of {}", row.id)
                }
            ),
            "wait for it, or stop it",
        ))
    })
}

/// With a warning if the patch may be out of date.
type Shown = Result<(PatchOutcome, Option<String>), WorktreeError>;

fn measure(worktrees: &Worktrees, step: &StepId) -> Shown {
    let worktree = worktrees.reopen(step)?;
    worktree.refresh_patch()?;
    let stat = worktree.tree().stat(&worktrees.git, &worktree.patch_files())?;
    Ok((if stat.is_empty() { PatchOutcome::Empty } else { PatchOutcome::Measured { stat } }, None))
}

fn show(worktrees: &Worktrees, step: &StepId) -> Shown {
    let path = patch_path(&worktrees.step_dir(step));
    let warning = match worktrees.reopen(step).and_then(|worktree| worktree.refresh_patch()) {
        Err(error) if !path.exists() => return Err(error),
        refreshed => refreshed.err().map(|error| format!("{step}: this is its patch as it was last taken: {error}")),
    };
    let mut start = Vec::new();
    let read = std::fs::File::open(&path).and_then(|file| file.take(MAX_INLINE_PATCH_BYTES).read_to_end(&mut start));
    let truncated = read.cannot("read", &path)? as u64 == MAX_INLINE_PATCH_BYTES;
    Ok((PatchOutcome::Shown { patch: String::from_utf8_lossy(&start).into_owned(), truncated }, warning))
}

fn failure(row: &StepRow, error: &WorktreeError) -> Error {
    Error::Failed(Refusal::new(&row.id, error.to_string(), "its files are in the run's folder, under steps/"))
}
