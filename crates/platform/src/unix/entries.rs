//! What one entry of a folder is, and ways to make or replace one that the standard library lacks.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

/// Whether the file system says which files are executable, and anyone may make a symbolic link.
pub const HAS_MODES: bool = true;

/// Whether the owner may run the file.
pub fn is_executable(file: &Metadata) -> bool {
    file.mode() & 0o100 != 0
}

/// A file's size, permissions and time of last write.
pub fn outline(file: &Metadata) -> (u64, u32, i64, i64) {
    (file.len(), file.mode(), file.mtime(), file.mtime_nsec())
}

/// A number that a file keeps when it is renamed or written, and that no other file of its file system has.
pub fn identity(path: &Path) -> io::Result<u64> {
    Ok(path.symlink_metadata()?.ino())
}

/// When a file was last made, written, moved or linked, in nanoseconds. No program can set this back.
pub fn changed_at(file: &Metadata) -> i64 {
    file.ctime().saturating_mul(1_000_000_000).saturating_add(file.ctime_nsec())
}

/// Makes a symbolic link at `link`.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Creates a file that must not exist yet, with the permissions of another.
pub fn create_like(path: &Path, other: &Metadata) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(other.mode() & 0o777).open(path)
}

/// Gives `new` the permissions of the file that it replaces, but leaves it executable if and only if it is so now.
pub fn inherit_permissions(old: &Metadata, new: &Path) -> io::Result<()> {
    let mode = match (is_executable(old), is_executable(&new.metadata()?)) {
        (false, true) => old.mode() | (old.mode() & 0o444) >> 2,
        (true, false) => old.mode() & !0o111,
        _ => old.mode(),
    };
    fs::set_permissions(new, Permissions::from_mode(mode))
}

/// Lets the owner list and change a folder.
pub fn unlock_folder(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o700))
}

/// Makes two files trade places in one step. Fails as `Unsupported` on a file system that cannot, such as NFS.
pub fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    rename_with(one, other, RenameFlags::EXCHANGE)
}

/// Renames a file, but fails as `AlreadyExists` rather than replace another.
pub fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    match rename_with(from, to, RenameFlags::NOREPLACE) {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => {
            if to.symlink_metadata().is_ok() {
                Err(io::ErrorKind::AlreadyExists.into())
            } else {
                fs::rename(from, to)
            }
        }
        done => done,
    }
}

fn rename_with(from: &Path, to: &Path, flags: RenameFlags) -> io::Result<()> {
    renameat_with(CWD, from, CWD, to, flags).map_err(|error| match error {
        Errno::INVAL | Errno::NOSYS | Errno::NOTSUP => io::ErrorKind::Unsupported.into(),
        other => other.into(),
    })
}
