//! Bounded walks through the folders that hold users' files.

use std::io;
use std::path::{Path, PathBuf};

use muster_platform::RealPath;
use walkdir::{DirEntry, WalkDir};

use super::files;

const MAX_ENTRIES: usize = 10_000;
const MAX_DEPTH: usize = 8;

/// Why a walk has left files out.
#[derive(Debug, thiserror::Error)]
pub(super) enum WalkError {
    #[error("{}: only its first {MAX_ENTRIES} files are read", .0.display())]
    TooManyEntries(PathBuf),
    #[error("{}: {}", .0.display(), files::unreadable(.1))]
    Unreadable(PathBuf, io::Error),
}

/// The files under a folder, sorted by name.
pub(super) fn walk(
    folder: &Path,
    enter: impl Fn(&DirEntry) -> bool,
) -> impl Iterator<Item = Result<PathBuf, WalkError>> {
    let walk = WalkDir::new(folder).follow_links(true).max_depth(MAX_DEPTH).sort_by_file_name().into_iter();
    let hidden =
        |entry: &DirEntry| entry.file_name().to_string_lossy().starts_with('.') || entry.file_name() == "node_modules";
    let entries = walk.filter_entry(move |entry| entry.depth() == 0 || (!hidden(entry) && enter(entry)));
    entries.take(MAX_ENTRIES + 1).enumerate().filter_map(move |(count, entry)| match entry {
        _ if count == MAX_ENTRIES => Some(Err(WalkError::TooManyEntries(folder.to_owned()))),
        Ok(entry) => entry.file_type().is_file().then(|| Ok(entry.into_path())),
        Err(error) => {
            let path = error.path().unwrap_or(folder).to_owned();
            let cause = error.into_io_error().unwrap_or_else(|| io::Error::other("it links to a folder above it"));
            Some(Err(WalkError::Unreadable(path, cause)))
        }
    })
}

/// What is directly in a folder, sorted by name.
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().take(MAX_ENTRIES);
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Whether `path` is under `folder`, once links are followed. `None` if either does not exist.
pub(super) fn is_inside(path: &Path, folder: &Path) -> Option<bool> {
    Some(path.real_path().ok()?.starts_with(folder.real_path().ok()?))
}
