//! The branches of a repository, so that none that a child makes goes unmentioned.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::command::{Command, Git, answer};
use crate::error::GitError;
use crate::repo::Repo;
use crate::worktree::Worktree;

const LIST: [&str; 3] = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads"];
/// In a worktree's git directory: the refs that it started with.
pub(crate) const FIRST_REFS: &str = "first-refs";

/// The names of the branches of the repository around `cwd`. `None` if there is no such repository.
pub fn branches(git: &Git, cwd: &Path) -> Result<Option<BTreeSet<String>>, GitError> {
    Ok(answer(list(git.command(cwd, &LIST)))?.map(|branches| branches.into_keys().collect()))
}

/// Each branch's name and commit.
fn list(command: Command) -> Result<BTreeMap<String, String>, GitError> {
    Ok(parse(&command.output()?))
}

fn parse(refs: &[u8]) -> BTreeMap<String, String> {
    let refs = String::from_utf8_lossy(refs);
    refs.lines()
        .filter_map(|line| line.split_once(" refs/heads/"))
        .map(|(oid, name)| (name.into(), oid.into()))
        .collect()
}

impl Repo {
    pub fn branches(&self) -> Result<BTreeMap<String, String>, GitError> {
        list(self.git(&LIST))
    }

    /// `None` if HEAD is detached.
    pub fn current_branch(&self) -> Result<Option<String>, GitError> {
        let name = answer(self.git(&["symbolic-ref", "--quiet", "HEAD"]).output())?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&name).trim_end().strip_prefix("refs/heads/").map(str::to_owned))
    }
}

impl Worktree {
    /// The branches that were made or moved in its own repository.
    pub fn own_branches(&self, git: &Git) -> Result<Vec<String>, GitError> {
        let git_dir = self.git_dir();
        let Ok(first) = fs::read(git_dir.join(FIRST_REFS)).map(|refs| parse(&refs)) else { return Ok(Vec::new()) };
        let now = list(git.command(&git_dir, &LIST).env("GIT_DIR", &git_dir))?;
        Ok(now.into_iter().filter(|(name, oid)| first.get(name) != Some(oid)).map(|(name, _)| name).collect())
    }
}
