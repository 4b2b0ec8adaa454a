//! What has changed in a working tree since an earlier moment.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use muster_platform::RealPath;
use serde::{Deserialize, Serialize};

use crate::command::{Git, answer};
use crate::error::{Context, GitError};
use crate::fingerprint::Fingerprint;
use crate::name::Name;
use crate::object::Oid;
use crate::repo::Repo;
use crate::scan::{FileState, Nested, Scan, Scope, Unstored, changed, scan};
use crate::scratch::{Lifetime, Scratch};
use crate::{listed, named};

const CUT_MARKER: &str = "\n[the rest of the diff is cut]\n";
/// A snapshot goes into the journal. With more unstored files than this, it has one digest for them all.
const MAX_UNSTORED: usize = 5000;

/// The state of a working tree at one moment. `Display` and `FromStr` turn it into a token and back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot(State);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum State {
    Git {
        head: Option<Oid>,
        files: Oid,
        staged: Oid,
        #[serde(default, skip_serializing_if = "Unstored::is_empty")]
        unstored: Unstored,
    },
    Folder(Fingerprint),
}

/// What happened after a [`Snapshot`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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

/// Records the working tree that contains `cwd`. Where git cannot do that, it takes a fingerprint of `cwd`.
pub fn snapshot(git: &Git, cwd: &Path) -> Result<Snapshot, GitError> {
    let repo = match Repo::open(git, cwd) {
        Ok(repo) if !is_ignored(&repo)? => repo,
        Err(error @ (GitError::Cancelled | GitError::Io { .. })) => return Err(error),
        _ => return fingerprint(cwd),
    };
    let mut scratch = Scratch::new(&repo, Lifetime::Stored)?;
    match scan_all(&mut scratch, None) {
        Ok(Scan { files, staged, unstored, .. }) => {
            Ok(Snapshot(State::Git { head: repo.head()?, files, staged, unstored }))
        }
        Err(GitError::Failed { .. } | GitError::TooManyFiles(_)) => fingerprint(cwd),
        Err(error) => Err(error),
    }
}

/// Compares the working tree with `before`. A diff longer than `max_diff_bytes` is cut there, and says so.
pub fn changes_since(git: &Git, cwd: &Path, before: &Snapshot, max_diff_bytes: usize) -> Result<Changes, GitError> {
    let State::Git { head, files, staged, unstored } = &before.0 else {
        return Ok(Changes { changed: fingerprint(cwd)? != *before, ..Changes::default() });
    };
    let repo = Repo::open(git, cwd)?;
    let head_now = repo.head()?;
    let mut scratch = Scratch::new(&repo, Lifetime::Temporary)?;
    // A snapshot that was taken on another machine has left nothing here but its name.
    let is_intact = scratch.has(files)?;
    let now = scan_all(&mut scratch, is_intact.then_some((files, unstored)))?;
    let unshown: Vec<_> = changed(unstored, &now.unstored).map(|path| path.0.clone()).collect();
    let mut changes = Changes {
        changed: now.files != *files || head_now != *head || !unshown.is_empty(),
        prefix: repo.prefix.to_string_lossy().into_owned(),
        newly_staged: answer(newly_staged(&scratch, staged, &now.staged, head_now))?.unwrap_or_default(),
        ..Changes::default()
    };
    let Some(differences) = answer(scratch.differences(files, &now.files))? else { return Ok(changes) };

    // The trees' entries for unstored files say nothing of the disk, so they stay out of the diff.
    let is_unstored = |path: &Path| unstored.contains_key(path) || now.unstored.contains_key(path);
    let (unrelated, shown): (Vec<_>, Vec<_>) = differences.into_iter().partition(|it| is_unstored(&it.path));
    scratch.edit(&unrelated.into_iter().map(|it| (it.path, it.old)).collect::<Vec<_>>())?;
    changes.diff = answer(text_diff(&scratch, files, max_diff_bytes))?.unwrap_or_default();
    let are_all_named = unshown.iter().all(|path| path != Path::new(ALL_UNSTORED));
    if !unshown.is_empty() && max_diff_bytes > 0 {
        changes.diff += &format!("[changed too, but large or filtered, so not shown: {}]\n", named(&unshown));
    }
    let paths: BTreeSet<PathBuf> = shown.into_iter().map(|it| it.path).chain(unshown).collect();
    changes.files = are_all_named.then(|| listed(&paths));
    Ok(changes)
}

/// The name under which one digest stands for all unstored files.
const ALL_UNSTORED: &str = ".";

fn scan_all(scratch: &mut Scratch, since: Option<(&Oid, &Unstored)>) -> Result<Scan, GitError> {
    let mut found = scan(scratch, Scope { without: &BTreeSet::new(), since, nested: Nested::All })?;
    if found.unstored.len() > MAX_UNSTORED {
        let digest = Fingerprint::of_bytes(&serde_json::to_vec(&found.unstored)?);
        found.unstored = [(Name(ALL_UNSTORED.into()), FileState::of_many(digest))].into();
    }
    for path in &found.left_out {
        let files = Fingerprint::of_folder(&scratch.repo.root.join(path));
        found.unstored.insert(Name(path.clone()), FileState::of_many(files));
    }
    Ok(found)
}

fn fingerprint(cwd: &Path) -> Result<Snapshot, GitError> {
    let dir = cwd.real_path().cannot("open", cwd)?;
    Ok(Snapshot(State::Folder(Fingerprint::of_folder(&dir))))
}

fn is_ignored(repo: &Repo) -> Result<bool, GitError> {
    if repo.prefix.as_os_str().is_empty() {
        return Ok(false);
    }
    Ok(answer(repo.git(&["check-ignore", "--quiet"]).arg(Path::new(".").join(&repo.prefix)).run())?.is_some())
}

fn newly_staged(scratch: &Scratch, before: &Oid, now: &Oid, head: Option<Oid>) -> Result<Vec<String>, GitError> {
    let touched = scratch.differences(before, now)?;
    if touched.is_empty() {
        return Ok(Vec::new());
    }
    let committed = head.map_or_else(|| scratch.empty_tree(), Ok)?;
    let staged: HashSet<_> = scratch.differences(&committed, now)?.into_iter().map(|it| it.path).collect();
    Ok(listed(touched.iter().map(|found| &found.path).filter(|path| staged.contains(*path))))
}

/// From `before` to the scratch's index.
fn text_diff(scratch: &Scratch, before: &Oid, max_bytes: usize) -> Result<String, GitError> {
    if max_bytes == 0 {
        return Ok(String::new());
    }
    let diff = scratch.git(&["diff-index", "--cached", "-M", "--patch", before.as_str()]);
    let mut text = String::from_utf8_lossy(&diff.first_bytes(max_bytes)?).into_owned();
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
