//! Records a working tree as a git tree: its tracked files and those not ignored, as the bytes on disk.
//!
//! Some files are only noted, by their [`FileState`]: those that a filter looks after, whose plain content must not
//! reach a repository, and those that are large or cannot be read. If such a file is tracked, the tree keeps the
//! entry that the index has for it. The files of nested repositories are part of the tree, like any others.

mod candidates;
mod import;
mod nested;
mod state;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use muster_platform::entries::HAS_MODES;
use serde::{Deserialize, Serialize};

use self::candidates::{Candidates, candidates};
pub(crate) use self::import::{import, read};
pub(crate) use self::state::{FileState, StateReader, Unstored, changed};
use crate::error::GitError;
use crate::name::Name;
use crate::object::{Edit, Mode, Oid};
use crate::repo::{Flag, Repo, Tracked, is_folder};
use crate::scratch::Scratch;

/// A larger file is not stored.
pub(crate) const MAX_STORED_BYTES: u64 = 8 << 20;
/// Of one repository's untracked files, the smallest are stored, up to this much.
const UNTRACKED_BUDGET: u64 = 32 << 20;
/// How deep to follow repositories inside repositories.
const MAX_NESTING: usize = 4;

/// What a scan covers. Paths are from the root of the outermost working tree.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    /// Paths to leave out, with all below them.
    pub without: &'a BTreeSet<Name>,
    /// An earlier scan. Its files still count if they have since become ignored, and its unstored ones stay so.
    pub since: Option<(&'a Oid, &'a Unstored)>,
    pub nested: Nested<'a>,
}

/// Which repositories inside the working tree are scanned too.
#[derive(Clone, Copy)]
pub(crate) enum Nested<'a> {
    /// Submodules, and clones that git does not ignore.
    Visible,
    /// Ignored clones as well.
    All,
    Only(&'a [Member]),
}

/// One repository of a scan: the outermost, or a nested one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Member {
    /// Its root. Empty for the outermost.
    pub path: Name,
    pub head: Option<Oid>,
    /// Its own files, without those of the repositories in it.
    pub files: Oid,
    /// Its filtered files that may have uncommitted changes, from its own root.
    pub edited_filtered: Vec<Name>,
    /// Where its objects are.
    pub objects: Name,
}

pub(crate) struct Scan {
    /// The files of all the members.
    pub files: Oid,
    pub unstored: Unstored,
    /// The outermost working tree's own index, less the paths in conflict.
    pub staged: Oid,
    /// The outermost first.
    pub members: Vec<Member>,
    /// The nested repositories that are not members.
    pub left_out: Vec<PathBuf>,
}

/// Leaves `files` in the scratch's index, and lets the scratch read every member's objects.
pub(crate) fn scan(scratch: &mut Scratch, scope: Scope) -> Result<Scan, GitError> {
    let mut found = scan_repository(scratch, scope, Path::new(""), MAX_NESTING)?;
    let Some((earlier, unstored)) = scope.since else { return Ok(found) };
    let repo = scratch.repo;
    let gone = scratch.differences(earlier, &found.files)?.into_iter().filter(|it| it.new.is_none());
    let earlier_files: BTreeSet<_> = gone.map(|it| it.path).chain(unstored.keys().map(|it| it.0.clone())).collect();
    let is_hidden = |path: &PathBuf| {
        !found.unstored.contains_key(path.as_path()) && repo.has_file(path) && !repo.is_in_another_case(path)
    };
    let hidden: Vec<_> = earlier_files.into_iter().filter(is_hidden).collect();
    if !hidden.is_empty() {
        let (noted, stored): (Vec<_>, Vec<_>) = hidden.into_iter().partition(|it| unstored.contains_key(it.as_path()));
        let (edits, unreadable) = store(scratch, stored)?;
        note(repo, noted.into_iter().chain(unreadable), Path::new(""), &mut found.unstored);
        scratch.edit(&edits)?;
        found.files = scratch.write_tree()?;
    }
    Ok(found)
}

/// Scans the repository whose root is at `at`, and then those in it.
fn scan_repository(scratch: &mut Scratch, scope: Scope, at: &Path, depth: usize) -> Result<Scan, GitError> {
    let (mut found, mut nested) = scan_own_files(scratch, scope, at)?;
    let repo = scratch.repo;
    if matches!(scope.nested, Nested::All) && at.as_os_str().is_empty() {
        nested.extend(nested::ignored_clones(repo)?);
    }
    for path in nested {
        let whole = at.join(&path);
        let is_wanted = match scope.nested {
            Nested::Only(members) => members.iter().any(|member| *member.path == whole),
            Nested::Visible | Nested::All => depth > 0,
        };
        let inner = is_wanted.then(|| Repo::open_exactly(&repo.git, &repo.root.join(&path))).and_then(Result::ok);
        repo.git.check_cancelled()?;
        // Another worktree of the same repository is somebody else's work.
        if inner.as_ref().is_some_and(|inner| inner.common_dir == repo.common_dir) {
            continue;
        }
        let Some(inner) = inner.filter(|inner| inner.object_format == repo.object_format) else {
            found.left_out.push(whole);
            continue;
        };
        let mut theirs = scratch.sibling(&inner)?;
        let part = scan_repository(&mut theirs, scope, &whole, depth.saturating_sub(1))?;
        scratch.borrowed.append(&mut theirs.borrowed);
        let files = scratch.entries(&part.files)?.into_iter().map(|(file, entry)| (path.join(file), Some(entry)));
        scratch.edit(&files.collect::<Vec<_>>())?;
        found.unstored.extend(part.unstored);
        found.members.extend(part.members);
        found.left_out.extend(part.left_out);
    }
    if found.members.len() > 1 {
        found.files = scratch.write_tree()?;
    }
    Ok(found)
}

/// Also gives the roots of the repositories in it.
fn scan_own_files(scratch: &Scratch, scope: Scope, at: &Path) -> Result<(Scan, BTreeSet<PathBuf>), GitError> {
    let (repo, head) = (scratch.repo, scratch.repo.head()?);
    let home = repo.git.home();
    let home = home.strip_prefix(&repo.root).ok().filter(|home| !home.as_os_str().is_empty());
    let is_left_out = |path: &Path| {
        home.is_some_and(|home| path.starts_with(home))
            || (!scope.without.is_empty() && at.join(path).ancestors().any(|above| scope.without.contains(above)))
    };
    let removal = |file: &Tracked| (file.path.clone(), None);

    scratch.copy_index()?;
    let tracked = repo.tracked(&scratch.index())?;
    let unmerged: Vec<_> = tracked.iter().filter(|file| file.flag == Flag::Unmerged).map(removal).collect();
    scratch.edit(&unmerged)?;
    let staged = scratch.write_tree()?;
    let (dropped, tracked): (Vec<_>, Vec<_>) =
        tracked.into_iter().partition(|file| file.entry.mode == Mode::Submodule || is_left_out(&file.path));
    scratch.edit(&dropped.iter().map(removal).collect::<Vec<_>>())?;

    let others = repo.git(&["ls-files", "-z", "--others", "--exclude-standard"]).env("GIT_INDEX_FILE", scratch.index());
    // Git lists a repository as a folder.
    let (nested, untracked): (Vec<_>, Vec<_>) =
        others.listing()?.into_iter().filter(|path| !is_left_out(path)).partition(|path| is_folder(path));
    let submodules = dropped.into_iter().map(|file| file.path).filter(|path| !is_left_out(path));
    let submodules = submodules.filter(|path| repo.root.join(path).join(".git").exists());
    let nested = nested.iter().map(|path| path.components().collect()).chain(submodules).collect();

    let Candidates { edited, doubtful, filtered } = candidates(scratch, head.as_ref(), &tracked, &untracked)?;
    let stays_unstored = |path: &PathBuf| {
        filtered.contains(path)
            || scope.since.is_some_and(|(_, unstored)| unstored.contains_key(at.join(path).as_path()))
    };
    let (present, absent): (Vec<_>, Vec<_>) = edited.union(&doubtful).cloned().partition(|path| repo.has_file(path));
    let (mut noted, mut stored): (Vec<_>, Vec<_>) = present.into_iter().partition(stays_unstored);
    let (untracked_noted, untracked): (Vec<_>, Vec<_>) = untracked.into_iter().partition(stays_unstored);
    let (affordable, too_many) = smallest_first(repo, untracked);
    stored.extend(affordable);
    let edited_filtered = noted.iter().filter(|path| edited.contains(*path)).chain(&untracked_noted);
    let edited_filtered = edited_filtered.filter(|path| filtered.contains(*path)).cloned().map(Name).collect();

    let (mut edits, unreadable) = store(scratch, stored)?;
    if !HAS_MODES {
        keep_modes(&mut edits, &tracked);
    }
    edits.extend(absent.into_iter().map(|path| (path, None)));
    scratch.edit(&edits)?;
    noted.extend(untracked_noted.into_iter().chain(too_many).chain(unreadable));
    let mut unstored = Unstored::new();
    note(repo, noted.into_iter(), at, &mut unstored);

    let files = scratch.write_tree()?;
    let member = Member {
        path: Name(at.to_owned()),
        head,
        files: files.clone(),
        edited_filtered,
        objects: Name(repo.objects()),
    };
    Ok((Scan { files, unstored, staged, members: vec![member], left_out: Vec::new() }, nested))
}

/// Gives a plain file the mode that the index has for it, as git does where the disk cannot show modes.
fn keep_modes(edits: &mut [Edit], tracked: &[Tracked]) {
    let modes: HashMap<_, _> = tracked.iter().map(|file| (&file.path, file.entry.mode)).collect();
    for (path, entry) in edits {
        if let Some((entry, mode)) = entry.as_mut().filter(|entry| entry.mode == Mode::File).zip(modes.get(&*path)) {
            entry.mode = *mode;
        }
    }
}

/// The untracked files that fit the budget, and the rest.
fn smallest_first(repo: &Repo, untracked: Vec<PathBuf>) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let size = |path: &PathBuf| repo.root.join(path).symlink_metadata().map_or(0, |found| found.len());
    let mut sized: Vec<_> = untracked.into_iter().map(|path| (size(&path), path)).collect();
    sized.sort();
    let mut total = 0;
    let fitting = sized.iter().take_while(|(size, _)| {
        total += size;
        total <= UNTRACKED_BUDGET
    });
    let rest = sized.split_off(fitting.count());
    let paths = |files: Vec<(u64, PathBuf)>| files.into_iter().map(|(_, path)| path).collect();
    (paths(sized), paths(rest))
}

/// The edits that put these files in the index, and the files that could not be stored.
fn store(scratch: &Scratch, paths: Vec<PathBuf>) -> Result<(Vec<Edit>, HashSet<PathBuf>), GitError> {
    let files: Vec<_> = paths.iter().map(|path| scratch.repo.root.join(path)).collect();
    let entries = import(scratch, &files, MAX_STORED_BYTES)?;
    let (edits, failed): (Vec<_>, Vec<_>) = paths.into_iter().zip(entries).partition(|(_, entry)| entry.is_some());
    Ok((edits, failed.into_iter().map(|(path, _)| path).collect()))
}

fn note(repo: &Repo, paths: impl Iterator<Item = PathBuf>, at: &Path, unstored: &mut Unstored) {
    let mut states = StateReader::new();
    // In order, so that two scans hash the same files.
    for path in paths.collect::<BTreeSet<_>>() {
        unstored.extend(states.read(&repo.root.join(&path)).map(|state| (Name(at.join(path)), state)));
    }
}
