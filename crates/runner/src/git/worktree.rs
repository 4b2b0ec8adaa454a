//! Makes a child's worktree, and makes it again from its patch.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::base::Base;
use super::command::{Oid, answer};
use super::error::{Context, GitError};
use super::fingerprint::Fingerprint;
use super::patch::patched;
use super::removal::{discard, loose_ignored_files, remove};
use super::repo::Repo;
use super::sandbox::{Mode, Sandbox};
use super::scan::{Scan, Scope, scan};

/// A child's own checkout. The value stays useful after the folder is removed, until [`discard`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worktree {
    pub(super) base: Base,
    pub(super) path: PathBuf,
    pub(super) id: String,
    /// The files that the child found, which its patch is measured from.
    pub(super) baseline: Oid,
    /// The ignored files that setup left.
    pub(super) ignored: Option<Fingerprint>,
}

/// What [`restore`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restored {
    /// Nothing.
    StillThere,
    /// Made the worktree again, with the child's work uncommitted. Whatever git ignores is missing.
    Rebuilt,
}

impl Worktree {
    fn new(base: &Base, path: PathBuf) -> Self {
        let id = Uuid::new_v4().simple().to_string();
        Self { base: base.clone(), path, id, baseline: base.files.clone(), ignored: None }
    }

    /// The root of the caller's checkout: its true name, and the one that it has above `cwd`.
    pub fn names_of_checkout(&self, cwd: &Path) -> Vec<PathBuf> {
        let as_given =
            cwd.ancestors().nth(self.base.prefix.components().count()).filter(|_| cwd.ends_with(&self.base.prefix));
        [self.base.root.as_path()].into_iter().chain(as_given).map(Path::to_owned).collect()
    }

    /// The worktree's root.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder that stands for the caller's working folder.
    pub fn cwd(&self) -> PathBuf {
        self.path.join(&self.base.prefix).components().collect()
    }

    /// What the worktree was made from.
    #[cfg(test)]
    pub fn base(&self) -> &Base {
        &self.base
    }

    /// Keeps all that is in the worktree now out of its patch. Call it between setup and the child's first turn,
    /// and store the value again. After a [`restore`] it would drop the child's earlier work from the patch.
    pub fn mark_baseline(&mut self) -> Result<(), GitError> {
        let repo = self.open()?;
        self.baseline = self.scan(&repo)?.files;
        self.ignored = Some(Fingerprint::of_paths(loose_ignored_files(self, &repo)?.into_iter()));
        self.pin(&repo)
    }

    pub(super) fn open(&self) -> Result<Repo, GitError> {
        Repo::open_exactly(&self.path)
    }

    pub(super) fn open_caller(&self) -> Result<Repo, GitError> {
        Repo::open_exactly(&self.base.root)
    }

    pub(super) fn scan<'a>(&self, repo: &'a Repo) -> Result<Scan<'a>, GitError> {
        scan(repo, Scope { without: &self.base.links, since: Some(&self.baseline), ..Scope::default() })
    }

    pub(super) fn ref_name(&self) -> String {
        format!("refs/muster/{}", self.id)
    }

    /// Keeps `git gc` from what a later apply or restore needs.
    pub(super) fn pin(&self, repo: &Repo) -> Result<(), GitError> {
        let commit = repo.commit(&self.baseline, Some(&self.base.start), "Baseline of a muster worktree")?;
        repo.git(&["update-ref", &self.ref_name(), commit.as_str()]).run()
    }

    fn check_out(&self, caller: &Repo, files: &Oid) -> Result<(), GitError> {
        let start = self.base.start.as_str();
        {
            // Git can trip over another worktree that is half registered.
            let _lock = caller.lock()?;
            let add = caller.git(&["-c", "core.sparseCheckout=false", "worktree", "add", "--force"]);
            add.arg("--detach").arg("--no-checkout").arg(&self.path).arg(start).run()?;
        }
        let repo = self.open()?;
        let sandbox = Sandbox::new(&repo)?;
        sandbox.read_tree(files)?;
        sandbox.check_out(&self.path)?;
        repo.git(&["read-tree", start]).run()?;
        // This only saves time later, and a broken filter makes it fail.
        answer(repo.git(&["update-index", "-q", "--refresh"]).run())?;

        let submodules = repo.tracked(&repo.index())?.into_iter().filter(|file| file.entry.mode == Mode::Submodule);
        for folder in submodules.map(|file| self.path.join(file.path)).chain([self.cwd()]) {
            if folder.symlink_metadata().is_err() {
                fs::create_dir_all(&folder).cannot("make", &folder)?;
            }
        }
        for link in &self.base.links {
            let path = self.path.join(link);
            std::os::unix::fs::symlink(self.base.root.join(link), &path).cannot("link", &path)?;
        }
        Ok(())
    }
}

/// Makes a detached worktree that holds `base` at `path`, where there must be nothing or an empty folder.
pub fn create(base: &Base, path: &Path) -> Result<Worktree, GitError> {
    let caller = Repo::open_exactly(&base.root)?;
    if !is_vacant(path) {
        return Err(GitError::Occupied(path.to_owned()));
    }
    let path = fs::create_dir_all(path).and_then(|()| path.canonicalize()).cannot("make", path)?;
    let worktree = Worktree::new(base, path);
    let made = worktree.pin(&caller).and_then(|()| worktree.check_out(&caller, &base.files));
    // The first error is the one to report.
    made.inspect_err(|_| drop(discard(&worktree)))?;
    Ok(worktree)
}

/// A worktree that is as if removed. Its files will be on another machine.
pub fn reserve(base: &Base, path: &Path) -> Result<Worktree, GitError> {
    let worktree = Worktree::new(base, path.to_owned());
    worktree.pin(&worktree.open_caller()?).map(|()| worktree)
}

/// Brings a removed worktree back, from its baseline and its patch.
pub fn restore(worktree: &Worktree, patch_file: &Path) -> Result<Restored, GitError> {
    if !is_vacant(&worktree.path) {
        return worktree.open().map(|_| Restored::StillThere);
    }
    let caller = worktree.open_caller()?;
    let files = patched(&caller, worktree, patch_file)?;
    let made = worktree.pin(&caller).and_then(|()| worktree.check_out(&caller, &files));
    // Half a worktree would later pass for the child's work.
    made.inspect_err(|_| drop(remove(worktree, &caller)))?;
    Ok(Restored::Rebuilt)
}

fn is_vacant(path: &Path) -> bool {
    path.symlink_metadata().is_err() || fs::read_dir(path).is_ok_and(|mut inside| inside.next().is_none())
}
