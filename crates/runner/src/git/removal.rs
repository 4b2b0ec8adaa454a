//! Removes a worktree: on request, or once its patch is known to hold all that matters in it.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::command::{answer, to_path};
use super::error::{Context, GitError};
use super::fingerprint::Fingerprint;
use super::patch::patched;
use super::repo::Repo;
use super::sandbox::Mode;
use super::worktree::Worktree;

/// What [`remove_if_rebuildable`] did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Removal {
    /// The folder is gone, and `restore` can bring it back.
    Removed,
    /// The folder stays, for this reason.
    Kept(String),
}

/// Removes the worktree's folder if its baseline and `patch_file` give back its files. Any doubt keeps it.
///
/// Folders that git ignores whole count as build output, and go. A new ignored file elsewhere, such as `.env`,
/// may be work, and keeps the worktree.
pub fn remove_if_rebuildable(worktree: &Worktree, patch_file: &Path) -> Removal {
    let attempt = || {
        if worktree.path.exists()
            && let Some(reason) = reason_to_keep(worktree, patch_file)?
        {
            return Ok(Removal::Kept(reason));
        }
        remove(worktree, &worktree.open_caller()?).map(|()| Removal::Removed)
    };
    attempt().unwrap_or_else(|error: GitError| Removal::Kept(error.to_string()))
}

/// Removes the worktree, whatever it holds, and the ref that `apply` and `restore` rely on. Safe to repeat.
pub fn discard(worktree: &Worktree) -> Result<(), GitError> {
    if !worktree.base.root.join(".git").exists() {
        return remove_folder(&worktree.path);
    }
    let caller = worktree.open_caller()?;
    remove(worktree, &caller)?;
    // Deleting a ref takes git's lock on all packed refs.
    let _lock = caller.lock()?;
    caller.git(&["update-ref", "-d", &worktree.ref_name()]).run()
}

fn reason_to_keep(worktree: &Worktree, patch_file: &Path) -> Result<Option<String>, GitError> {
    let repo = worktree.open()?;
    let found = worktree.scan(&repo)?;
    if let Some(path) = found.nested.first() {
        return Ok(Some(format!("{path:?} is a submodule or a repository of its own, which a patch cannot carry")));
    }
    let staged = found.sandbox.differences(&worktree.base.start, &found.staged)?;
    if let Some(it) = staged.iter().find(|it| it.old.iter().chain(&it.new).any(|entry| entry.mode == Mode::Submodule)) {
        return Ok(Some(format!("the submodule {:?} was changed, which a patch cannot carry", it.path)));
    }
    let rebuilt = patched(&repo, worktree, patch_file)?;
    if let Some(it) = found.sandbox.differences(&rebuilt, &found.files)?.first() {
        return Ok(Some(format!("the patch does not give {:?} as it is in the worktree", it.path)));
    }
    if let Some(commit) = abandoned_commit(&repo)? {
        return Ok(Some(format!("the child made commit {commit} and then checked out another, so the patch lacks it")));
    }
    let ignored = loose_ignored_files(worktree, &repo)?;
    let as_set_up = worktree.ignored == Some(Fingerprint::of_paths(ignored.iter().cloned()));
    let example = ignored.first().filter(|_| !as_set_up);
    Ok(example.map(|path| format!("the patch leaves out files that git ignores, such as {path:?}")))
}

/// The ignored files that are not in a folder that is ignored whole, as full paths.
pub(super) fn loose_ignored_files(worktree: &Worktree, repo: &Repo) -> Result<Vec<PathBuf>, GitError> {
    let files = ignored(worktree, repo)?.into_iter().filter(|path| !is_folder(path));
    Ok(files.map(|path| repo.root.join(path)).collect())
}

/// The first folder in the worktree that git ignores whole.
pub fn ignored_folder(worktree: &Worktree) -> Result<Option<PathBuf>, GitError> {
    Ok(ignored(worktree, &worktree.open()?)?.into_iter().find(|path| is_folder(path)))
}

fn ignored(worktree: &Worktree, repo: &Repo) -> Result<Vec<PathBuf>, GitError> {
    let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    let mut paths = repo.git(&list).listing()?;
    paths.retain(|path| !worktree.base.links.iter().any(|link| path.starts_with(link)));
    Ok(paths)
}

fn is_folder(listed: &Path) -> bool {
    listed.as_os_str().as_bytes().ends_with(b"/")
}

/// A commit made in the worktree that a checkout left behind. One that was amended or reset was meant to go.
fn abandoned_commit(repo: &Repo) -> Result<Option<String>, GitError> {
    let log = answer(repo.git(&["log", "--walk-reflogs", "--format=%H %gs", "HEAD", "--"]).output())?;
    let log = String::from_utf8_lossy(log.as_deref().unwrap_or_default());
    let newest_first: Vec<_> = log.lines().filter_map(|line| line.split_once(' ')).collect();
    let made: HashSet<_> = newest_first.iter().filter(|(_, how)| how.starts_with("commit")).map(|it| it.0).collect();
    for ((_, how), (left, _)) in newest_first.iter().zip(newest_first.iter().skip(1)) {
        if how.starts_with("checkout:")
            && made.contains(left)
            && answer(repo.git(&["merge-base", "--is-ancestor", left, "HEAD"]).run())?.is_none()
        {
            return Ok(Some((*left).to_owned()));
        }
    }
    Ok(None)
}

/// Removes the folder and git's record of it. `git worktree remove` refuses a damaged worktree, and
/// `git worktree prune` would also forget the user's own, if they are on a disk that is not mounted.
pub(super) fn remove(worktree: &Worktree, caller: &Repo) -> Result<(), GitError> {
    // Moved aside first, so that a removal that is cut short never looks like files that the child deleted.
    let mut doomed = worktree.path.clone().into_os_string();
    doomed.push(".removing");
    let doomed = Path::new(&doomed);
    remove_folder(doomed)?;
    if worktree.path.symlink_metadata().is_ok() {
        fs::rename(&worktree.path, doomed).cannot("remove", &worktree.path)?;
    }
    {
        let _lock = caller.lock()?;
        for record in fs::read_dir(caller.common_dir.join("worktrees")).into_iter().flatten().flatten() {
            let target = fs::read(record.path().join("gitdir")).unwrap_or_default();
            if to_path(target.trim_ascii_end()) == worktree.path.join(".git") {
                remove_folder(&record.path())?;
            }
        }
    }
    remove_folder(doomed)
}

fn remove_folder(path: &Path) -> Result<(), GitError> {
    if path.symlink_metadata().is_err() || fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    // Some build tools leave read-only folders.
    for folder in WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_dir()) {
        fs::set_permissions(folder.path(), Permissions::from_mode(0o700)).cannot("remove", folder.path())?;
    }
    fs::remove_dir_all(path).cannot("remove", path)
}
