//! The branches that a child has made or moved in its worktree's own repository.

use std::fs;

use super::Worktree;
use super::repository::FIRST_REFS;
use crate::branches::{LIST, list, parse};
use crate::command::Git;
use crate::distrust::Author;
use crate::error::GitError;

impl Worktree {
    /// Those that differ from the ones it started with.
    pub fn own_branches(&self, git: &Git) -> Result<Vec<String>, GitError> {
        let git_dir = self.git_dir();
        let Ok(first) = fs::read(git_dir.join(FIRST_REFS)).map(|refs| parse(&refs)) else { return Ok(Vec::new()) };
        let command = git.command(&git_dir, &LIST).writing_only(git.writable_for(&self.path, Author::Anyone));
        let now = list(command.env("GIT_DIR", &git_dir))?;
        Ok(now.into_iter().filter(|(name, oid)| first.get(name) != Some(oid)).map(|(name, _)| name).collect())
    }
}
