//! Turns a worktree into a patch file, and a patch file back into a tree.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::command::{Oid, answer};
use super::error::{Context, GitError};
use super::listed;
use super::merge::{Merged, merge};
use super::repo::Repo;
use super::sandbox::Sandbox;
use super::scan::Scan;
use super::worktree::Worktree;

/// What a patch file holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Patch {
    /// The changed files, from the repository root. A rename gives both names.
    pub files: Vec<String>,
    /// How many there are, listed or not.
    pub files_changed: u64,
    /// Lines added.
    pub insertions: u64,
    /// Lines removed.
    pub deletions: u64,
}

/// Writes how the worktree's files differ from its baseline, committed or not, to `patch_file`.
/// The file is replaced whole or not at all, and is empty if nothing changed.
pub fn capture(worktree: &Worktree, patch_file: &Path) -> Result<Patch, GitError> {
    let repo = worktree.open()?;
    let found = worktree.scan(&repo)?;
    let files = with_callers_work(worktree, &found)?;
    let diff = found.sandbox.diff(&worktree.baseline, &files);

    let patch_file = &std::path::absolute(patch_file).cannot("write", patch_file)?;
    let folder = patch_file.parent().unwrap_or(patch_file);
    let draft = fs::create_dir_all(folder).and_then(|()| NamedTempFile::new_in(folder)).cannot("write in", folder)?;
    diff.arg("--binary").arg("--full-index").stdout_to(draft.reopen().cannot("write", patch_file)?)?;
    // It may soon be the only copy of the work.
    draft.as_file().sync_all().cannot("write", patch_file)?;
    draft.persist(patch_file).map_err(|failure| failure.error).cannot("write", patch_file)?;
    File::open(folder).and_then(|folder| folder.sync_all()).cannot("write in", folder)?;
    describe(&found.sandbox, &worktree.baseline, &files)
}

/// What `patch_file` holds. The worktree's folder need not exist.
pub fn summary(worktree: &Worktree, patch_file: &Path) -> Result<Patch, GitError> {
    let repo = worktree.open_caller()?;
    describe(&Sandbox::new(&repo)?, &worktree.baseline, &patched(&repo, worktree, patch_file)?)
}

fn describe(sandbox: &Sandbox, baseline: &Oid, files: &Oid) -> Result<Patch, GitError> {
    if baseline == files {
        return Ok(Patch::default());
    }
    let differences = sandbox.differences(baseline, files)?;
    let summary = String::from_utf8_lossy(&sandbox.diff(baseline, files).arg("--shortstat").output()?).into_owned();
    let count = |what: &str| {
        let part = summary.split(',').find(|part| part.contains(what));
        part.and_then(|part| part.split_whitespace().next()?.parse().ok()).unwrap_or(0)
    };
    Ok(Patch {
        files: listed(differences.iter().map(|found| &found.path)),
        files_changed: differences.len() as u64,
        insertions: count("insertion"),
        deletions: count("deletion"),
    })
}

/// A child that moves HEAD off the commit of the caller's uncommitted work drops that work from its files.
/// This puts it back, since the patch would otherwise undo it in the caller's checkout.
fn with_callers_work(worktree: &Worktree, found: &Scan) -> Result<Oid, GitError> {
    let (base, sandbox) = (&worktree.base, &found.sandbox);
    let on_start = sandbox.repo.git(&["merge-base", "--is-ancestor", base.start.as_str(), "HEAD"]);
    if base.head.as_ref() == Some(&base.start) || answer(on_start.run())?.is_some() {
        return Ok(found.files.clone());
    }
    let head = base.head.clone().map_or_else(|| sandbox.empty_tree(), Ok)?;
    let uncommitted: HashSet<_> = sandbox.differences(&head, &base.start)?.into_iter().map(|it| it.path).collect();
    let mut wanted = sandbox.differences(&head, &worktree.baseline)?;
    wanted.retain(|difference| uncommitted.contains(&difference.path));
    // Where the two conflict, the child has rewritten those lines, and its version stands.
    let Merged { edits, .. } = merge(sandbox, &head, &found.files, wanted)?;
    sandbox.edit(&edits)?;
    sandbox.write_tree()
}

/// The tree that `patch_file` makes of the worktree's baseline.
pub(super) fn patched(repo: &Repo, worktree: &Worktree, patch_file: &Path) -> Result<Oid, GitError> {
    let patch_file = &patch_file.canonicalize().cannot("read", patch_file)?;
    let sandbox = Sandbox::new(repo)?;
    if !sandbox.has(&worktree.baseline)? {
        return Err(GitError::BaselineGone(worktree.path.clone()));
    }
    sandbox.read_tree(&worktree.baseline)?;
    if patch_file.metadata().cannot("read", patch_file)?.len() > 0 {
        sandbox.git(&["apply", "--cached", "--whitespace=nowarn"]).arg(patch_file).run()?;
    }
    sandbox.write_tree()
}
