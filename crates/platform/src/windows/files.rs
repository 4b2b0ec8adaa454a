//! Files and folders that only the user can read. Each takes its permissions from the folder above it, so they are
//! private inside the user's profile, where muster's home and the folder for temporary files are.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempDir};

/// How long another program, such as a virus scanner, may keep a file from being replaced.
const IN_USE_LIMIT: Duration = Duration::from_secs(2);
const IN_USE_RETRY: Duration = Duration::from_millis(10);
const ERROR_ACCESS_DENIED: i32 = 5;
const ERROR_SHARING_VIOLATION: i32 = 32;

/// Creates a private folder and those above it, unless they exist.
pub fn create_private(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)
}

/// Creates a private folder, and fails if it exists.
pub fn create_new_private(folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)
}

/// Opens a file to append to. A file that this creates is private.
pub fn append_private(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

/// Opens a file to read and write. A file that this creates is private.
pub(crate) fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

/// Replaces a file's content. A file that this creates is private.
pub fn write_private(path: &Path, text: &str) -> io::Result<()> {
    fs::write(path, text)
}

/// Shortens the file at `path`, which is open for appending. That does not give the right to, so it is opened again.
pub fn truncate(_: &File, path: &Path, length: u64) -> io::Result<()> {
    File::options().write(true).open(path)?.set_len(length)
}

/// A private folder in `above`, which is removed when it is dropped.
pub fn private_scratch(above: &Path) -> io::Result<TempDir> {
    TempDir::with_prefix_in("muster-", above)
}

/// A temporary file to rename over `path`.
pub fn replacement_for(path: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::new_in(path.parent().unwrap_or(path))
}

/// Renames a temporary file over `path`, even while that is being read, which `NamedTempFile::persist` cannot.
pub fn persist(draft: NamedTempFile, path: &Path) -> io::Result<File> {
    let (file, draft) = draft.keep()?;
    let is_in_use =
        |error: &io::Error| matches!(error.raw_os_error(), Some(ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION));
    let began = Instant::now();
    loop {
        match fs::rename(&draft, path) {
            Ok(()) => return Ok(file),
            Err(error) if is_in_use(&error) && began.elapsed() < IN_USE_LIMIT => std::thread::sleep(IN_USE_RETRY),
            Err(error) => {
                let _ = fs::remove_file(draft);
                return Err(error);
            }
        }
    }
}

/// Puts a folder's list of names on the disk. NTFS does that through its own journal.
pub fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Fails: a pipe cannot be a file in a folder here.
pub fn create_named_pipe(_: &Path) -> io::Result<File> {
    Err(super::not_ported("holding another agent's requests at a gate"))
}
