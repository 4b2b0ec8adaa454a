//! Finds the tracked files whose entries in the index may not be the bytes on disk.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use muster_platform::paths::from_bytes;

use crate::command::{answer, records};
use crate::error::GitError;
use crate::object::Oid;
use crate::repo::{Flag, Repo, Tracked};
use crate::scratch::Scratch;

/// With more stale timestamps than this, most are probably of unchanged files, as in a checkout that was copied.
const MANY_STALE: usize = 500;

pub(super) struct Candidates {
    /// Git would have to look at these again.
    pub edited: BTreeSet<PathBuf>,
    /// Git takes these for unchanged, but what it has stored is, or may soon be, something else.
    pub doubtful: BTreeSet<PathBuf>,
    /// The files, tracked or not, that a filter such as Git LFS or git-crypt looks after.
    pub filtered: HashSet<PathBuf>,
}

pub(super) fn candidates(
    scratch: &Scratch,
    head: Option<&Oid>,
    tracked: &[Tracked],
    untracked: &[PathBuf],
) -> Result<Candidates, GitError> {
    let repo = scratch.repo;
    let paths = tracked.iter().map(|file| &file.path).chain(untracked);
    let (converted, sizes, edited) = std::thread::scope(|threads| {
        let sizes = threads.spawn(|| blob_sizes(scratch, tracked));
        let (converted, edited) = (converted(repo, paths), edited(scratch));
        (converted, sizes.join().unwrap_or(Err(GitError::Cancelled)), edited)
    });
    let (converted, sizes) = (converted?, sizes?);
    // Only the index holds a blob that is staged, so `git gc` may prune it later.
    let staged: HashSet<_> = match head {
        Some(head) => {
            let diff = scratch.git(&["diff-index", "--cached", "--name-only", "-z", head.as_str()]);
            diff.listing()?.into_iter().collect()
        }
        None => tracked.iter().map(|file| file.path.clone()).collect(),
    };
    let is_doubtful = |file: &Tracked, size: Option<u64>| {
        let on_disk = fs::symlink_metadata(repo.root.join(&file.path));
        match file.flag {
            Flag::SkipWorktree => on_disk.is_ok(),
            Flag::Unmerged | Flag::AssumeUnchanged => true,
            Flag::None if converted.contains_key(&file.path) || staged.contains(&file.path) => true,
            // Converting line endings always changes the size.
            Flag::None => on_disk.is_ok_and(|found| size != Some(found.len())),
        }
    };
    let doubtful = tracked.iter().zip(sizes).filter(|(file, size)| is_doubtful(file, *size));
    let doubtful = doubtful.map(|(file, _)| file.path.clone()).collect();
    let filtered = converted.into_iter().filter(|(_, how)| *how == Conversion::Filter).map(|(path, _)| path).collect();
    Ok(Candidates { edited: edited?, doubtful, filtered })
}

fn edited(scratch: &Scratch) -> Result<BTreeSet<PathBuf>, GitError> {
    let list = || scratch.git(&["diff-files", "--name-only", "-z"]).listing();
    let mut stale = list()?;
    if stale.len() > MANY_STALE {
        answer(scratch.git(&["update-index", "-q", "--refresh"]).run())?;
        stale = list()?;
    }
    Ok(stale.into_iter().collect())
}

/// `None` for a blob that a partial clone lacks.
fn blob_sizes(scratch: &Scratch, tracked: &[Tracked]) -> Result<Vec<Option<u64>>, GitError> {
    let oids: Vec<u8> = tracked.iter().flat_map(|file| file.entry.oid.as_str().bytes().chain(*b"\n")).collect();
    let sizes = scratch.git(&["cat-file", "--buffer", "--batch-check=%(objectsize)"]).input(&oids)?.output()?;
    Ok(String::from_utf8_lossy(&sizes).lines().map(|size| size.parse().ok()).collect())
}

#[derive(PartialEq)]
enum Conversion {
    Filter,
    Encoding,
}

fn converted<'a>(
    repo: &Repo,
    paths: impl Iterator<Item: AsRef<Path>> + 'a,
) -> Result<HashMap<PathBuf, Conversion>, GitError> {
    let output = repo.git(&["check-attr", "--all", "-z", "--stdin"]).env("GIT_FLUSH", "0").paths(paths)?.output()?;
    let mut records = records(&output);
    let mut converted = HashMap::new();
    while let (Some(path), Some(attribute), Some(value)) = (records.next(), records.next(), records.next()) {
        match (attribute, value) {
            (_, b"unset") => {}
            (b"filter", _) => drop(converted.insert(from_bytes(path), Conversion::Filter)),
            (b"working-tree-encoding", _) => drop(converted.entry(from_bytes(path)).or_insert(Conversion::Encoding)),
            _ => {}
        }
    }
    Ok(converted)
}
