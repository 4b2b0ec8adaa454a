//! Small helpers for muster's own files.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// An operation on a file or a folder has failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {source}", path.display())]
pub(crate) struct FileError {
    pub action: &'static str,
    pub path: PathBuf,
    pub source: io::Error,
}

/// Adds the action and the path to an I/O error: `fs::read(path).cannot("read", path)`.
pub(crate) trait Cannot<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T, FileError>;
}

impl<T> Cannot<T> for io::Result<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T, FileError> {
        self.map_err(|source| FileError { action, path: path.to_owned(), source })
    }
}

pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Opens a file to append to. One that it creates is for the user alone.
pub(crate) fn append_private(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

pub(crate) fn write_private(path: &Path, text: &str) -> io::Result<()> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?.write_all(text.as_bytes())
}

/// `None` only if there is no such file. One that cannot be read or parsed is an error, since damaged is not absent.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, FileError> {
    match fs::read(path) {
        Ok(bytes) => serde_json::from_slice(&bytes).map_err(io::Error::from).cannot("read", path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => Err(error).cannot("read", path),
    }
    .map(Some)
}

/// A reader sees the old file or the new one, never a part. Returns the size.
pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> io::Result<u64> {
    let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(path.with_file_name(""))?);
    serde_json::to_writer(&mut file, value)?;
    file.write_all(b"\n")?;
    Ok(file.into_inner()?.persist(path)?.metadata()?.len())
}

/// A folder in `above` that only the user can enter, and that goes when it is dropped.
pub(crate) fn private_scratch(above: &Path) -> io::Result<tempfile::TempDir> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    tempfile::Builder::new().prefix("muster-").permissions(private).tempdir_in(above)
}
