//! Copies files that git does not hold from the checkout into a worktree.
//!
//! A copy shares nothing with its original that a write could reach: it is never a hard link, and its symbolic links
//! lead into the worktree.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use muster_platform::RealPath;
use muster_platform::entries::{create_like, symlink};
use walkdir::WalkDir;

use super::relocation::Relocation;
use super::rewrite::{holds_paths, rewrite};
use crate::command::Git;
use crate::error::{Context, GitError};

pub(super) struct Copier<'a> {
    git: &'a Git,
    pub relocation: Relocation,
    /// Whether the file system has refused a copy-on-write clone, and so is not asked again.
    must_copy: bool,
    /// How many more bytes may be copied. Clones take no room, and are not counted.
    pub allowance: u64,
    /// The originals that could not be read, or did not fit the allowance.
    pub missed: Vec<PathBuf>,
}

impl<'a> Copier<'a> {
    pub fn new(git: &'a Git, relocation: Relocation) -> Self {
        Self { git, relocation, must_copy: false, allowance: u64::MAX, missed: Vec::new() }
    }

    /// Copies a file, a link or a whole folder. Whatever is at a copy's place already stays.
    pub fn copy(&mut self, from: &Path, to: &Path) -> Result<(), GitError> {
        self.copy_tree(from, to, |_| false)
    }

    /// Copies installed packages, and points the paths that their installer recorded at the worktree.
    pub fn copy_packages(&mut self, from: &Path, to: &Path) -> Result<(), GitError> {
        // Through a link, an install in the worktree would change the packages that the checkout uses.
        let real = from.real_path().unwrap_or_else(|_| from.to_owned());
        self.relocation.add(real.clone(), to.to_owned());
        self.copy_tree(&real, to, holds_paths)
    }

    fn copy_tree(&mut self, from: &Path, to: &Path, is_rewritten: fn(&Path) -> bool) -> Result<(), GitError> {
        to.parent().map(fs::create_dir_all).transpose().cannot("make", to)?;
        let home = self.git.home();
        let walk = WalkDir::new(from).follow_root_links(false).into_iter();
        for entry in walk.filter_entry(|entry| entry.path() != home && !is_agents_worktrees(entry.path())) {
            self.git.check_cancelled()?;
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    self.missed.push(error.path().unwrap_or(from).to_owned());
                    continue;
                }
            };
            let inside = entry.path().strip_prefix(from).unwrap_or(Path::new(""));
            let copy = if entry.depth() == 0 { to.to_owned() } else { to.join(inside) };
            let made = match entry.file_type() {
                kind if kind.is_dir() => fs::create_dir(&copy),
                kind if kind.is_symlink() => self.copy_link(entry.path(), &copy),
                kind if kind.is_file() => self
                    .copy_file(entry.path(), &copy)
                    .and_then(|()| if is_rewritten(inside) { rewrite(&copy, &mut self.relocation) } else { Ok(()) }),
                _ => Ok(()),
            };
            match made.map_err(|error| (error.kind(), error)) {
                Ok(()) | Err((io::ErrorKind::AlreadyExists, _)) => {}
                Err((io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded, error)) => {
                    return Err(error).cannot("write", &copy);
                }
                Err(_) => self.missed.push(entry.into_path()),
            }
        }
        Ok(())
    }

    fn copy_link(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        symlink(&self.relocation.link(from, to, &fs::read_link(from)?), to)
    }

    /// The copy keeps its original's time, by which Python and build tools know that their caches still hold.
    fn copy_file(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let original = File::open(from)?;
        let found = original.metadata()?;
        if !self.must_copy {
            match reflink_copy::reflink(from, to) {
                Ok(()) => return finish_clone(to, &found),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Err(error),
                Err(_) => self.must_copy = true,
            }
        }
        self.allowance = self.allowance.checked_sub(found.len()).ok_or(io::ErrorKind::FileTooLarge)?;
        let mut copy = create_like(to, &found)?;
        // No more than it had when it was opened, as a log may grow as fast as it is read.
        let copied =
            io::copy(&mut original.take(found.len()), &mut copy).and_then(|_| copy.set_modified(found.modified()?));
        copied.inspect_err(|_| drop(fs::remove_file(to)))
    }
}

fn finish_clone(clone: &Path, original: &Metadata) -> io::Result<()> {
    File::open(clone)?.set_modified(original.modified()?)?;
    fs::set_permissions(clone, original.permissions())
}

/// Some agents keep whole worktrees of their own beside their settings.
fn is_agents_worktrees(path: &Path) -> bool {
    path.ends_with("worktrees") && path.parent().is_some_and(crate::folders::is_agent_file)
}
