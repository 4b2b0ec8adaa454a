//! Records a working tree as a git tree: its tracked files and those not ignored, as the bytes on disk.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::command::{Oid, records, to_path};
use super::error::GitError;
use super::repo::{Repo, Standing, Tracked};
use super::sandbox::{Edit, Mode, Sandbox};

/// Other children may be writing, and git gives up on a file that vanishes while it reads.
const ATTEMPTS: usize = 3;

#[derive(Clone, Copy, Default)]
pub(super) struct Scope<'a> {
    /// Paths to leave out, with all below them.
    pub without: &'a [PathBuf],
    /// An earlier tree, whose files still count if they have since become ignored.
    pub since: Option<&'a Oid>,
    pub large_files: LargeFiles,
}

/// How to record the untouched files that Git LFS looks after.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum LargeFiles {
    #[default]
    Contents,
    Pointers,
}

pub(super) struct Scan<'a> {
    /// Its index holds `files`.
    pub sandbox: Sandbox<'a>,
    pub files: Oid,
    /// The working tree's own index, less the paths in conflict.
    pub staged: Oid,
    /// Submodules and other repositories inside the working tree. `files` has nothing of them.
    pub nested: Vec<PathBuf>,
}

pub(super) fn scan<'a>(repo: &'a Repo, scope: Scope) -> Result<Scan<'a>, GitError> {
    for _ in 1..ATTEMPTS {
        match scan_once(repo, scope) {
            Err(GitError::Failed { .. }) => {}
            result => return result,
        }
    }
    scan_once(repo, scope)
}

fn scan_once<'a>(repo: &'a Repo, scope: Scope) -> Result<Scan<'a>, GitError> {
    let sandbox = Sandbox::with_index(repo)?;
    let left_out = |path: &PathBuf| scope.without.iter().any(|without| path.starts_with(without));
    let tracked = repo.tracked(&sandbox.index())?;
    let others = repo.git(&["ls-files", "-z", "--others", "--exclude-standard"]).env("GIT_INDEX_FILE", sandbox.index());
    // Git lists a repository as its folder, with a slash.
    let (mut nested, untracked): (Vec<_>, Vec<_>) = (others.listing()?.into_iter())
        .filter(|path| !left_out(path))
        .partition(|path| path.as_os_str().as_bytes().ends_with(b"/"));

    let removal = |file: &Tracked| (file.path.clone(), None);
    let unmerged: Vec<_> = tracked.iter().filter(|file| file.standing == Standing::Unmerged).map(removal).collect();
    sandbox.edit(&unmerged)?;
    let staged = sandbox.write_tree()?;

    let (dropped, kept): (Vec<_>, Vec<_>) =
        tracked.into_iter().partition(|file| file.entry.mode == Mode::Submodule || left_out(&file.path));
    let mut edits = doubtful(&sandbox, &kept, scope.large_files)?;
    edits.extend(dropped.iter().map(removal));
    sandbox.edit(&edits)?;
    sandbox.git(&["add", "--update"]).run()?;
    sandbox.add(&untracked)?;
    let mut files = sandbox.write_tree()?;

    if let Some(earlier) = scope.since {
        let gone = sandbox.differences(earlier, &files)?.into_iter().filter(|found| found.new.is_none());
        let hidden: Vec<_> = gone.map(|found| found.path).filter(|path| repo.has_file(path)).collect();
        if !hidden.is_empty() {
            sandbox.add(&hidden)?;
            files = sandbox.write_tree()?;
        }
    }

    let in_use = |path: &PathBuf| fs::read_dir(repo.root.join(path)).is_ok_and(|mut inside| inside.next().is_some());
    nested.extend(dropped.into_iter().map(|file| file.path).filter(|path| !left_out(path) && in_use(path)));
    let nested = nested.iter().map(|path| path.components().collect()).collect();
    Ok(Scan { sandbox, files, staged, nested })
}

/// The entries that may not hold the bytes on disk even though their timestamps match. Setting them again
/// makes git read the files.
fn doubtful(sandbox: &Sandbox, tracked: &[Tracked], large_files: LargeFiles) -> Result<Vec<Edit>, GitError> {
    let repo = sandbox.repo;
    let converters = converters(repo, tracked)?;
    let oids = tracked.iter().flat_map(|file| file.entry.oid.as_str().bytes().chain(*b"\n")).collect();
    let sizes = sandbox.git(&["cat-file", "--buffer", "--batch-check=%(objectsize)"]).input(oids).output()?;
    let sizes = String::from_utf8_lossy(&sizes);

    let is_doubtful = |file: &Tracked, size: &str| {
        let on_disk = fs::symlink_metadata(repo.root.join(&file.path));
        match (file.standing, converters.get(&file.path)) {
            (Standing::Skipped, _) => on_disk.is_ok(),
            (Standing::Unmerged | Standing::AssumedUnchanged, _) => true,
            (Standing::Plain, Some(name)) => name != b"lfs" || large_files == LargeFiles::Contents,
            // Converting line endings always changes the size.
            (Standing::Plain, None) => on_disk.is_ok_and(|found| size.parse() != Ok(found.len())),
        }
    };
    let doubtful = tracked.iter().zip(sizes.lines()).filter(|(file, size)| is_doubtful(file, size));
    Ok(doubtful.map(|(file, _)| (file.path.clone(), Some(file.entry.clone()))).collect())
}

/// The filter or encoding of each file that has one.
fn converters(repo: &Repo, tracked: &[Tracked]) -> Result<HashMap<PathBuf, Vec<u8>>, GitError> {
    let paths = tracked.iter().map(|file| &file.path);
    let output = repo.git(&["check-attr", "--all", "-z", "--stdin"]).env("GIT_FLUSH", "0").paths(paths).output()?;
    let mut records = records(&output);
    Ok(std::iter::from_fn(|| Some((records.next()?, records.next()?, records.next()?)))
        .filter(|(_, attribute, _)| matches!(*attribute, b"filter" | b"working-tree-encoding"))
        .map(|(path, _, value)| (to_path(path), value.to_vec()))
        .collect())
}
