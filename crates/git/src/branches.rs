//! The branches of a repository, so that none that a child makes goes unmentioned.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::command::{Command, Git, answer};
use crate::distrust::Author;
use crate::error::GitError;
use crate::repo::Repo;

pub(crate) const LIST: [&str; 3] = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads"];

/// The names of the branches of the repository around `cwd`. `None` if there is no such repository.
pub fn branches(git: &Git, cwd: &Path) -> Result<Option<BTreeSet<String>>, GitError> {
    let command = git.command(cwd, &LIST).writing_only(git.writable_for(cwd, Author::Anyone));
    Ok(answer(list(command))?.map(|branches| branches.into_keys().collect()))
}

/// Each branch's name and commit.
pub(crate) fn list(command: Command) -> Result<BTreeMap<String, String>, GitError> {
    Ok(parse(&command.output()?))
}

pub(crate) fn parse(refs: &[u8]) -> BTreeMap<String, String> {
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
