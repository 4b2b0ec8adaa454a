//! Worktrees that start from something other than the checkout as it is: a ref, or another worktree's result.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use muster_platform::RealPath;
use walkdir::WalkDir;

use super::{Base, Worktree};
use crate::command::{Git, answer};
use crate::error::{Context, GitError};
use crate::scan::Member;
use crate::scratch::Lifetime;

impl Base {
    /// The same checkout at another commit, with none of the user's uncommitted work and no submodule's files.
    pub fn at(self, git: &Git, revision: &str) -> Result<Self, GitError> {
        let repo = self.open(git)?;
        let find = repo.git(&["rev-parse", "--quiet", "--verify", "--end-of-options"]);
        let commit = answer(find.arg(format!("{revision}^{{commit}}")).oid())?;
        let commit = commit.ok_or_else(|| GitError::UnknownRef(revision.into(), self.root.clone()))?;
        let scratch = self.scratch(&repo, Lifetime::Stored)?;
        scratch.copy_index()?;
        let diff = repo.git(&[
            "diff",
            "--name-only",
            "--no-renames",
            "--ignore-submodules=dirty",
            "-z",
            commit.as_str(),
            "--",
        ]);
        let differing: HashSet<_> = diff.env("GIT_INDEX_FILE", scratch.index()).listing()?.into_iter().collect();

        // A file that is the same in that commit stays as it is on disk, with its line endings and past its filter.
        let mut edits = Vec::new();
        for difference in scratch.differences(&self.files, &commit)? {
            if difference.is_of_submodule() {
                edits.push((difference.path, None));
            } else if difference.old.is_none() || difference.new.is_none() || differing.contains(&difference.path) {
                edits.push((difference.path, difference.new));
            }
        }
        scratch.read_tree(&self.files)?;
        scratch.edit(&edits)?;
        let files = scratch.write_tree()?;
        scratch.secure([&files].into_iter(), [&commit].into_iter())?;
        let (mut unstored, held) = (self.unstored.clone(), scratch.entries(&files)?);
        unstored.retain(|path| held.contains_key(&path.0) && !differing.contains(&path.0));
        let head = Some(commit);
        let member = |outermost: &Member| Member {
            head: head.clone(),
            files: files.clone(),
            edited_filtered: Vec::new(),
            ..outermost.clone()
        };
        let members = self.members.first().map(member).into_iter().collect();
        Ok(Self { head, files, unstored, members, unreadable: Vec::new(), ..self })
    }
}

impl Worktree {
    /// A second record of this worktree, at `path`, with a copy of its repository. `cwd` is the user's working folder
    /// for it. [`Self::restore`] then makes its files, from a copy of the patch.
    pub fn copy_to(&self, git: &Git, path: &Path, cwd: &Path, has_setup: bool) -> Result<Self, GitError> {
        if self.linked_id.is_some() {
            return Err(GitError::BaselineGone(self.path.clone()));
        }
        let prefix = self.relocate(cwd).and_then(|inside| Some(inside.strip_prefix(&self.path).ok()?.to_owned()));
        let prefix = prefix.ok_or_else(|| GitError::OutsideCheckout(cwd.to_owned(), self.base.root.clone()))?;
        let path = fs::create_dir_all(path).and_then(|()| path.real_path()).cannot("make", path)?;
        let mut copy = Self { path, base: Base { prefix, ..self.base.clone() }, ..self.clone() };
        copy.contents.has_setup_output = has_setup;

        // A worktree that was on another machine has no repository here.
        let (from, to) = (self.git_dir(), copy.git_dir());
        for entry in WalkDir::new(&from).into_iter().filter(|_| from.exists()) {
            git.check_cancelled()?;
            let entry = entry.map_err(std::io::Error::from).cannot("read", &from)?;
            let target = to.join(entry.path().strip_prefix(&from).unwrap_or(entry.path()));
            if entry.file_type().is_dir() {
                fs::create_dir_all(&target).cannot("make", &target)?;
            } else if entry.path().is_file() {
                fs::copy(entry.path(), &target).cannot("write", &target)?;
            }
        }
        Ok(copy)
    }
}
