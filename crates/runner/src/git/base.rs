//! The state of the caller's checkout that a group of worktrees starts from.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::command::{Oid, answer};
use super::error::GitError;
use super::repo::Repo;
use super::sandbox::{Mode, Sandbox};
use super::scan::{Scan, Scope, scan};

/// The caller's HEAD with its uncommitted and untracked work. `Display` and `FromStr` turn it into a token and back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Base {
    pub(super) root: PathBuf,
    pub(super) prefix: PathBuf,
    pub(super) head: Option<Oid>,
    /// What a worktree's HEAD starts at: `head`, or a commit of the caller's work on top of it. Being committed,
    /// that work is safe from a child's `git stash`, `git clean` or `git checkout .`.
    pub(super) start: Oid,
    /// The files, as the bytes on disk.
    pub(super) files: Oid,
    /// The `node_modules` folders to link, from the root.
    pub(super) links: Vec<PathBuf>,
}

impl Base {
    /// The same files, with the caller's work as uncommitted as it is in the checkout.
    pub fn uncommitted(self) -> Self {
        Self { start: self.head.clone().unwrap_or(self.start), ..self }
    }
}

/// Records the checkout that contains `cwd`.
pub fn base(cwd: &Path) -> Result<Base, GitError> {
    let repo = Repo::open(cwd)?;
    let place = repo.root.join(&repo.prefix);
    if place.to_str().is_none() {
        return Err(GitError::NotUtf8(place));
    }
    let head = repo.head()?;
    let links = links(&repo)?;
    let found = scan(&repo, Scope { without: &links, ..Scope::default() })?;
    // With a broken filter git cannot say what it would commit. The bytes on disk will do.
    let tree = answer(as_committed(&repo, &found))?.unwrap_or_else(|| found.files.clone());
    let start = match &head {
        Some(head) if found.sandbox.differences(head, &tree)?.is_empty() => head.clone(),
        _ => repo.commit(&tree, head.as_ref(), "Uncommitted work that this worktree starts from")?,
    };
    Ok(Base { root: repo.root.clone(), prefix: repo.prefix.clone(), head, start, files: found.files, links })
}

fn links(repo: &Repo) -> Result<Vec<PathBuf>, GitError> {
    let mut links = Vec::new();
    for path in repo.prefix.ancestors().map(|folder| folder.join("node_modules")) {
        let tracked = repo.git(&["--literal-pathspecs", "ls-files", "--"]).arg(&path);
        if repo.root.join(&path).is_dir() && tracked.first_bytes(0)?.is_empty() {
            links.push(path);
        }
    }
    Ok(links)
}

/// The tree that the user's own git would commit, filters and all, so that a child's `git status` starts clean.
fn as_committed(repo: &Repo, found: &Scan) -> Result<Oid, GitError> {
    let sandbox = Sandbox::new(repo)?;
    let (mut written, mut deleted) = (Vec::new(), Vec::new());
    for difference in found.sandbox.differences(&found.staged, &found.files)? {
        match (difference.old, difference.new) {
            (_, Some(_)) => written.push(difference.path),
            (Some(old), None) if old.mode == Mode::Submodule => {}
            (_, None) => deleted.push((difference.path, None)),
        }
    }
    sandbox.read_tree(&found.staged)?;
    sandbox.edit(&deleted)?;
    let add = repo.git(&["update-index", "--add", "--replace", "-z", "--stdin"]);
    add.env("GIT_INDEX_FILE", sandbox.index()).paths(&written).run()?;
    sandbox.write_tree()
}

impl fmt::Display for Base {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Base {
    type Err = GitError;

    fn from_str(token: &str) -> Result<Self, GitError> {
        Ok(serde_json::from_str(token)?)
    }
}
