//! The commit that a worktree starts at: the checkout's HEAD, or one of the user's uncommitted work on top of that.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::Worktree;
use super::base::Uncommitted;
use crate::command::answer;
use crate::error::GitError;
use crate::object::{Edit, Entry, Mode, Oid};
use crate::repo::Repo;
use crate::scan::{MAX_STORED_BYTES, Member};
use crate::scratch::{Lifetime, UPDATE_INDEX, edit_index};

impl Worktree {
    /// The innermost go first, since a repository's commit names those of its submodules.
    pub(super) fn start_repositories(&mut self, members: &[Member], repos: &[Repo]) -> Result<(), GitError> {
        let mut starts = Vec::new();
        for (member, repo) in members.iter().zip(repos).rev() {
            let nested: Vec<_> = repos.iter().rev().zip(&starts).map(|(inner, start)| (&*inner.root, start)).collect();
            let start = self.start_repository(member, repo, &nested)?;
            starts.push(start);
        }
        starts.reverse();
        // A repository from an earlier time has its start already, and HEAD where the child left it.
        let is_resumed = |repo: &Repo| repo.git_dir.join("logs/HEAD").exists();
        if self.starts.len() != starts.len() || !repos.iter().all(is_resumed) {
            for (repo, start) in repos.iter().zip(&starts).filter_map(|(repo, start)| Some((repo, start.as_ref()?))) {
                repo.git(&["update-ref", "--create-reflog", "--no-deref", "HEAD", start.as_str()]).run()?;
            }
            self.starts = starts;
            return Ok(());
        }
        repos.iter().try_for_each(|repo| repo.git(&["read-tree", "--reset", "HEAD"]).run())
    }

    /// Brings a member's index in line with its HEAD, and gives the commit that has the user's work on top of that.
    fn start_repository(
        &self,
        member: &Member,
        repo: &Repo,
        nested: &[(&Path, &Option<Oid>)],
    ) -> Result<Option<Oid>, GitError> {
        let scratch = self.base.scratch(repo, Lifetime::Temporary)?;
        let head = member.head.clone().map_or_else(|| scratch.empty_tree(), Ok)?;
        let (mut edits, mut uncommitted): (Vec<Edit>, BTreeSet<PathBuf>) = Default::default();
        for difference in scratch.differences(&head, &member.files)? {
            let folder = repo.root.join(&difference.path);
            let mut entry = difference.old.clone();
            if difference.is_of_submodule() && difference.new.is_none() {
                let start = nested.iter().find(|(root, _)| *root == folder).and_then(|(_, start)| (*start).clone());
                entry = start.map(|oid| Entry { mode: Mode::Submodule, oid }).or(entry);
                // One that the user has not checked out is an empty folder.
                let _ = fs::create_dir_all(folder);
            } else {
                uncommitted.insert(difference.path.clone());
            }
            edits.push((difference.path, entry));
        }
        edit_index(repo.git(&UPDATE_INDEX), &repo.object_format, &edits)?;
        if self.base.uncommitted == Uncommitted::Leave {
            return Ok(member.head.clone());
        }

        // The user's own settings apply here, filters and all, so that the child's `git status` starts clean.
        let is_small = |path: &PathBuf| repo.stat(path).is_some_and(|found| found.len() <= MAX_STORED_BYTES);
        uncommitted.extend(member.edited_filtered.iter().map(|path| path.0.clone()).filter(is_small));
        let is_nested = |path: &PathBuf| {
            edits.iter().any(|(above, entry)| {
                entry.as_ref().is_some_and(|entry| entry.mode == Mode::Submodule) && path.starts_with(above)
            })
        };
        if member.objects.as_os_str().is_empty() {
            // On another machine, a submodule's files have come as plain ones.
            uncommitted.retain(|path| !is_nested(path));
        }
        if !uncommitted.is_empty() {
            // With a broken filter git cannot say what it would commit, and the work stays uncommitted.
            let add = repo.git(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
            answer(add.paths(&uncommitted)?.run())?;
        }
        if member.head.is_some() && edits.is_empty() && uncommitted.is_empty() {
            return Ok(member.head.clone());
        }
        let tree = repo.git(&["write-tree", "--missing-ok"]).oid()?;
        if member.head.is_some() && scratch.differences(&head, &tree)?.is_empty() {
            return Ok(member.head.clone());
        }
        let message = "Uncommitted work that this worktree starts from";
        let commit = repo.git(&["commit-tree", "--no-gpg-sign", "-m", message, tree.as_str()]);
        member.head.iter().fold(commit, |commit, parent| commit.arg("-p").arg(parent.as_str())).oid().map(Some)
    }
}
