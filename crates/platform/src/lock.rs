//! Locks between processes. A lock is held on a file and ends with its holder, so none is ever stale.

use std::fs::{File, TryLockError};
use std::io::{self, Seek, Write};
use std::path::Path;

use crate::files::open_private;

/// An exclusive lock, held until it is dropped.
#[derive(Debug)]
pub struct Lock {
    file: File,
}

impl Lock {
    /// Blocks until the lock is free, and takes it. The file is created if it is missing.
    pub fn acquire(path: &Path) -> io::Result<Self> {
        let file = open_private(path)?;
        file.lock()?;
        Ok(Self { file })
    }

    /// As [`Self::acquire`], but gives `None` at once if the lock is held.
    pub fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        let file = open_private(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Leaves a note in the file, for the next holder.
    pub fn write_note(&self, note: &str) -> io::Result<()> {
        self.file.set_len(0)?;
        (&self.file).rewind()?;
        (&self.file).write_all(note.as_bytes())
    }

    /// The latest note, which is empty if no holder has left one.
    pub fn read_note(&self) -> io::Result<String> {
        // On Windows the lock keeps out every other handle, also those of its holder.
        (&self.file).rewind()?;
        io::read_to_string(&self.file)
    }
}

impl Drop for Lock {
    /// Closing the file is not enough: a program that another thread is just starting shares it for a moment.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

/// Whether someone holds the lock. Asking shares the lock for an instant.
pub fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Blocks until no one holds the lock.
pub fn wait_until_free(path: &Path) -> io::Result<()> {
    File::open(path)?.lock_shared()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_lock_is_free_though_its_file_is_still_open_elsewhere() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let lock = Lock::acquire(&path).unwrap();
        let _inherited = lock.file.try_clone().unwrap();
        assert!(is_held(&path));
        drop(lock);
        assert!(!is_held(&path));
    }
}
