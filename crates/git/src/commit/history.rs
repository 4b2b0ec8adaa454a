//! The commits that a child made in its worktree's repository.

use std::collections::HashSet;

use crate::command::{answer, records};
use crate::distrust::Author;
use crate::error::GitError;
use crate::object::Oid;
use crate::repo::Repo;
use crate::worktree::Worktree;

/// Past this many, the rest become one commit.
const MAX_COMMITS: usize = 500;
/// Three records for each commit.
const LOG: [&str; 7] = [
    "log",
    "-z",
    "--first-parent",
    "--no-notes",
    "--encoding=UTF-8",
    "--date=raw",
    "--format=%T%x00%an <%ae> %ad%x00%B",
];

#[derive(Default)]
pub(super) struct History {
    /// The commit or the tree that the first is compared with.
    pub start: Option<Oid>,
    /// Each with its tree, the oldest first.
    pub commits: Vec<(Oid, Commit)>,
}

/// What a commit keeps when it gets another tree and another parent.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Commit {
    /// The user, if there is none.
    author: Option<Vec<u8>>,
    message: Vec<u8>,
}

impl Commit {
    pub fn of(message: &str) -> Self {
        Self { author: None, message: message.replace('\0', "").into() }
    }

    pub fn subject(&self) -> String {
        String::from_utf8_lossy(&self.message).lines().next().unwrap_or_default().to_owned()
    }

    /// As `git hash-object` takes it.
    pub fn text(&self, tree: &Oid, parent: Option<&Oid>, [user, committer]: &[Vec<u8>; 2]) -> Vec<u8> {
        let parent = parent.map(|parent| format!("parent {}\n", parent.as_str())).unwrap_or_default();
        let start = format!("tree {}\n{parent}author ", tree.as_str());
        [start.as_bytes(), self.author.as_ref().unwrap_or(user), b"\ncommitter ", committer, b"\n\n", &self.message]
            .concat()
    }
}

/// Empty if the worktree's repository is not on this machine.
pub(super) fn of(worktree: &Worktree, checkout: &Repo) -> Result<History, GitError> {
    if !worktree.git_dir().join("HEAD").exists() {
        return Ok(History::default());
    }
    let start = worktree.start().cloned();
    let range = start.as_ref().map_or("HEAD".into(), |start| format!("{}..HEAD", start.as_str()));
    let log = checkout.git(&LOG).env("GIT_DIR", worktree.git_dir()).arg("--reverse").arg(range).arg("--");
    let log = log.writing_only(checkout.git.writable_for(worktree.path(), Author::Anyone));
    Ok(History { start, commits: parse(&log.output()?).take(MAX_COMMITS).collect() })
}

/// Leaves out the first commits, as far as an earlier `apply` has put them under `tip`.
pub(super) fn skip_those_in(history: &mut History, repo: &Repo, tip: Option<&Oid>) -> Result<(), GitError> {
    let Some(tip) = tip.filter(|_| !history.commits.is_empty()) else { return Ok(()) };
    let log = repo.git(&LOG).arg(format!("--max-count={}", 2 * MAX_COMMITS)).arg(tip.as_str()).arg("--");
    let there: HashSet<_> = parse(&answer(log.output())?.unwrap_or_default()).map(|(_, commit)| commit).collect();
    if let Some(last) = history.commits.iter().rposition(|(_, commit)| there.contains(commit)) {
        history.start = history.commits.drain(..=last).next_back().map(|(tree, _)| tree);
    }
    Ok(())
}

fn parse(log: &[u8]) -> impl Iterator<Item = (Oid, Commit)> {
    let mut records = records(log);
    std::iter::from_fn(move || {
        let (tree, author, message) = (records.next()?, records.next()?, records.next()?);
        Some((Oid::from_output(tree), Commit { author: Some(author.to_vec()), message: message.to_vec() }))
    })
}
