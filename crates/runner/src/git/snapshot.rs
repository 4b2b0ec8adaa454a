//! What has changed in a working tree since an earlier moment.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::command::{Oid, answer};
use super::error::{Context, GitError};
use super::fingerprint::Fingerprint;
use super::listed;
use super::repo::Repo;
use super::sandbox::{Entry, Mode, Sandbox};
use super::scan::{LargeFiles, Scan, Scope, scan};

/// How deep to follow repositories inside repositories.
const MAX_NESTING: usize = 3;
const CUT_MARKER: &str = "\n[the rest of the diff is cut]\n";

/// The state of a working tree at one moment. `Display` and `FromStr` turn it into a token and back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot(State);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum State {
    Git { head: Option<Oid>, files: Oid, staged: Oid },
    Folder(Fingerprint),
}

/// What happened after a [`Snapshot`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    /// Whether a file changed or HEAD moved.
    pub changed: bool,
    /// The changed files from the repository root, or `None` where git cannot tell. A rename gives both names.
    pub files: Option<Vec<String>>,
    /// The working folder from the repository root, with no final slash; empty at the root.
    pub prefix: String,
    /// The files that are staged now, and were not staged like this before.
    pub newly_staged: Vec<String>,
    /// The changes as a text diff.
    pub diff: String,
}

/// Records the working tree that contains `cwd`, or just a fingerprint of `cwd` if git does not watch it.
pub fn snapshot(cwd: &Path) -> Result<Snapshot, GitError> {
    let repo = match Repo::open(cwd) {
        Ok(repo) if !is_ignored(&repo)? => repo,
        Ok(_) | Err(GitError::NotARepository(_) | GitError::NotInstalled) => return fingerprint(cwd),
        Err(error) => return Err(error),
    };
    let Scan { files, staged, .. } = scan_nested(&repo, None, MAX_NESTING)?;
    Ok(Snapshot(State::Git { head: repo.head()?, files, staged }))
}

/// Compares the working tree with `before`. A diff longer than `max_diff_bytes` is cut there, and says so.
pub fn changes_since(cwd: &Path, before: &Snapshot, max_diff_bytes: usize) -> Result<Changes, GitError> {
    let State::Git { head, files, staged } = &before.0 else {
        return Ok(Changes { changed: fingerprint(cwd)? != *before, ..Changes::default() });
    };
    let repo = Repo::open(cwd)?;
    let prefix = repo.prefix.to_string_lossy().into_owned();
    let head_now = repo.head()?;
    // No ref holds a snapshot, so `git gc --prune=now` can take all of it but its name.
    let intact = Sandbox::new(&repo)?.has(files)?;
    let now = scan_nested(&repo, intact.then_some(files), MAX_NESTING)?;
    let changed = now.files != *files || head_now != *head;
    let differences = answer(now.sandbox.differences(files, &now.files))?;
    Ok(Changes {
        changed,
        files: differences.map(|all| listed(all.iter().map(|found| &found.path))),
        prefix,
        newly_staged: answer(newly_staged(&now, staged, head_now))?.unwrap_or_default(),
        diff: answer(text_diff(&now, files, max_diff_bytes))?.unwrap_or_default(),
    })
}

fn fingerprint(cwd: &Path) -> Result<Snapshot, GitError> {
    let dir = cwd.canonicalize().cannot("open", cwd)?;
    Ok(Snapshot(State::Folder(Fingerprint::of_folder(&dir))))
}

fn is_ignored(repo: &Repo) -> Result<bool, GitError> {
    if repo.prefix.as_os_str().is_empty() {
        return Ok(false);
    }
    Ok(answer(repo.git(&["check-ignore", "--quiet"]).arg(Path::new(".").join(&repo.prefix)).run())?.is_some())
}

/// A scan in which each nested repository is one entry, which changes when any of its files does.
fn scan_nested<'a>(repo: &'a Repo, since: Option<&Oid>, depth: usize) -> Result<Scan<'a>, GitError> {
    let mut found = scan(repo, Scope { since, large_files: LargeFiles::Pointers, ..Scope::default() })?;
    if depth == 0 || found.nested.is_empty() {
        return Ok(found);
    }
    let mut edits = Vec::new();
    for path in &found.nested {
        if let Ok(inner) = Repo::open_exactly(&repo.root.join(path)) {
            let oid = scan_nested(&inner, None, depth - 1)?.files;
            edits.push((path.clone(), Some(Entry { mode: Mode::Submodule, oid })));
        }
    }
    found.sandbox.edit(&edits)?;
    found.files = found.sandbox.write_tree()?;
    Ok(found)
}

fn newly_staged(now: &Scan, before: &Oid, head: Option<Oid>) -> Result<Vec<String>, GitError> {
    let touched = now.sandbox.differences(before, &now.staged)?;
    if touched.is_empty() {
        return Ok(Vec::new());
    }
    let committed = head.map_or_else(|| now.sandbox.empty_tree(), Ok)?;
    let staged: HashSet<_> = now.sandbox.differences(&committed, &now.staged)?.into_iter().map(|it| it.path).collect();
    Ok(listed(touched.iter().map(|found| &found.path).filter(|path| staged.contains(*path))))
}

fn text_diff(now: &Scan, before: &Oid, max_bytes: usize) -> Result<String, GitError> {
    if max_bytes == 0 || now.files == *before {
        return Ok(String::new());
    }
    let bytes = now.sandbox.diff(before, &now.files).arg("--patch").first_bytes(max_bytes)?;
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes));
        text.push_str(CUT_MARKER);
    }
    Ok(text)
}

impl fmt::Display for Snapshot {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Snapshot {
    type Err = GitError;

    fn from_str(token: &str) -> Result<Self, GitError> {
        Ok(serde_json::from_str(token)?)
    }
}
