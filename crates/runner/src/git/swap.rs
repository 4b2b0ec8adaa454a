//! Changes many files of a working tree at once, and puts them back if any change fails.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::error::{ApplyError, Context, GitError};
use super::repo::Repo;
use super::sandbox::{Edit, Sandbox};

/// How to take back one step.
enum Undo {
    PutBack { backup: PathBuf, path: PathBuf },
    RemoveFile(PathBuf),
    RemoveFolder(PathBuf),
    MakeFolder(PathBuf),
}

struct Swap<'a> {
    repo: &'a Repo,
    new: PathBuf,
    old: PathBuf,
    done: Vec<Undo>,
}

/// Writes every new file aside first, so that only renames are left to fail.
pub(super) fn swap_in(repo: &Repo, edits: &[Edit]) -> Result<(), ApplyError> {
    // In the working tree, because a rename cannot cross file systems.
    let stage =
        tempfile::Builder::new().prefix(".muster-apply-").tempdir_in(&repo.root).cannot("write in", &repo.root)?;
    let mut swap = Swap { repo, new: stage.path().join("new"), old: stage.path().join("old"), done: Vec::new() };
    fs::write(stage.path().join(".gitignore"), "*\n").cannot("write in", stage.path())?;
    fs::create_dir(&swap.new).cannot("make", &swap.new)?;
    let (writes, deletions): (Vec<_>, Vec<_>) = edits.iter().cloned().partition(|(_, entry)| entry.is_some());
    let sandbox = Sandbox::new(repo)?;
    sandbox.edit(&writes)?;
    sandbox.check_out(&swap.new)?;

    if let Err(cause) = swap.run(&deletions, &writes) {
        return Err(match swap.undo() {
            Ok(()) => cause.into(),
            Err(_) => ApplyError::Partial { cause, backup: stage.keep().join("old") },
        });
    }
    for (path, _) in &deletions {
        remove_empty_folders_above(repo, path);
    }
    Ok(())
}

impl Swap<'_> {
    fn run(&mut self, deletions: &[Edit], writes: &[Edit]) -> Result<(), GitError> {
        for (path, _) in deletions {
            self.delete(path).cannot("delete", &self.repo.root.join(path))?;
        }
        for (path, _) in writes {
            self.write(path).cannot("write", &self.repo.root.join(path))?;
        }
        Ok(())
    }

    fn delete(&mut self, name: &Path) -> io::Result<()> {
        let (path, backup) = (self.repo.root.join(name), self.backup_for(name)?);
        fs::rename(&path, &backup)?;
        self.done.push(Undo::PutBack { backup, path });
        Ok(())
    }

    fn write(&mut self, name: &Path) -> io::Result<()> {
        let (path, new) = (self.repo.root.join(name), self.new.join(name));
        match self.repo.stat(name) {
            Some(old) if !old.is_dir() => {
                if old.is_file() && !new.is_symlink() {
                    keep_permissions(&old.permissions(), &new)?;
                }
                // With a link for a backup, the file is never missing, even after a crash.
                let backup = self.backup_for(name)?;
                fs::hard_link(&path, &backup).or_else(|_| fs::rename(&path, &backup))?;
                self.done.push(Undo::PutBack { backup, path: path.clone() });
                return fs::rename(new, path);
            }
            Some(_) => self.remove_emptied_folder(&path)?,
            None => self.make_folders_above(&path)?,
        }
        fs::rename(new, &path)?;
        self.done.push(Undo::RemoveFile(path));
        Ok(())
    }

    fn backup_for(&self, name: &Path) -> io::Result<PathBuf> {
        let backup = self.old.join(name);
        backup.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(backup)
    }

    fn remove_emptied_folder(&mut self, path: &Path) -> io::Result<()> {
        for folder in WalkDir::new(path).contents_first(true) {
            let folder = folder?.into_path();
            fs::remove_dir(&folder)?;
            self.done.push(Undo::MakeFolder(folder));
        }
        Ok(())
    }

    fn make_folders_above(&mut self, path: &Path) -> io::Result<()> {
        let missing: Vec<_> = path.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
        for folder in missing.into_iter().rev() {
            fs::create_dir(folder)?;
            self.done.push(Undo::RemoveFolder(folder.to_owned()));
        }
        Ok(())
    }

    /// Takes back as much as it can, and gives the first failure.
    fn undo(self) -> io::Result<()> {
        let undo = |step| match step {
            Undo::PutBack { backup, path } => fs::rename(backup, path),
            Undo::RemoveFile(path) => fs::remove_file(path),
            Undo::RemoveFolder(path) => fs::remove_dir(path),
            Undo::MakeFolder(path) => fs::create_dir(path),
        };
        let results: Vec<_> = self.done.into_iter().rev().map(undo).collect();
        results.into_iter().collect()
    }
}

/// Git knows only whether a file is executable. A private file must stay private.
fn keep_permissions(old: &Permissions, new: &Path) -> io::Result<()> {
    let old = old.mode();
    let mode = match (old & 0o100 != 0, new.metadata()?.permissions().mode() & 0o100 != 0) {
        (false, true) => old | (old & 0o444) >> 2,
        (true, false) => old & !0o111,
        _ => old,
    };
    fs::set_permissions(new, Permissions::from_mode(mode))
}

fn remove_empty_folders_above(repo: &Repo, name: &Path) {
    for folder in name.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
        if repo.stat(folder).is_none() || fs::remove_dir(repo.root.join(folder)).is_err() {
            break;
        }
    }
}
