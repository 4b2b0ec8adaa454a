//! Files and folders that only the user can read.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use tempfile::{NamedTempFile, TempDir};

const PRIVATE_FOLDER: u32 = 0o700;
const PRIVATE_FILE: u32 = 0o600;
/// What any program's new file gets, before the umask.
const ORDINARY_FILE: u32 = 0o666;

/// Creates a private folder and those above it, unless they exist.
pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(folder)
}

/// Creates a private folder, and fails if it exists.
pub fn create_new_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().mode(PRIVATE_FOLDER).create(folder)
}

/// Opens a file to append to. A file that this creates is private.
pub fn append_private(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(PRIVATE_FILE).open(path)
}

/// Opens a file to read and write. A file that this creates is private.
pub(crate) fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(PRIVATE_FILE).open(path)
}

/// Replaces a file's content. A file that this creates is private.
pub fn write_private(path: &Path, text: &str) -> io::Result<()> {
    File::options().write(true).create(true).truncate(true).mode(PRIVATE_FILE).open(path)?.write_all(text.as_bytes())
}

/// Shortens the file at `path`, which is open for appending.
pub fn truncate(file: &File, _path: &Path, length: u64) -> io::Result<()> {
    file.set_len(length)
}

/// A private folder in `above`, which is removed when it is dropped.
pub fn private_scratch(above: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("muster-").permissions(Permissions::from_mode(PRIVATE_FOLDER)).tempdir_in(above)
}

/// A temporary file to rename over `path`. It has the permissions of that file, or else those of an ordinary new one.
pub fn replacement_for(path: &Path) -> io::Result<NamedTempFile> {
    let permissions = fs::metadata(path).map_or(Permissions::from_mode(ORDINARY_FILE), |old| old.permissions());
    tempfile::Builder::new().permissions(permissions).tempfile_in(path.parent().unwrap_or(path))
}

/// Renames a temporary file over `path`, even while that is being read.
pub fn persist(draft: NamedTempFile, path: &Path) -> io::Result<File> {
    Ok(draft.persist(path)?)
}

/// Puts a folder's list of names on the disk.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Creates a named pipe. It is opened both ways, so that neither end ever waits for the other to open it.
pub fn create_named_pipe(path: &Path) -> io::Result<File> {
    make_fifo(path)?;
    File::options().read(true).write(true).open(path)
}

#[cfg(target_os = "linux")]
fn make_fifo(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::mkfifoat(rustix::fs::CWD, path, PRIVATE_FILE.into())?)
}

/// The system call has no safe binding on macOS.
#[cfg(not(target_os = "linux"))]
fn make_fifo(path: &Path) -> io::Result<()> {
    let output = std::process::Command::new("mkfifo").args(["-m", "600"]).arg(path).output()?;
    if output.status.success() { Ok(()) } else { Err(io::Error::other(String::from_utf8_lossy(&output.stderr))) }
}
