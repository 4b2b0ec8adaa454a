//! The file in a run's folder through which processes that have one conversation open take turns.

use std::io;

use muster_core::layout::RunDir;
use muster_platform::lock::Lock;

/// The file, locked until this is dropped. Every method blocks.
pub struct AccountFile(Lock);

impl AccountFile {
    /// Waits for any other holder.
    pub fn lock(dir: &RunDir) -> io::Result<Self> {
        Lock::acquire(&dir.account()).map(Self)
    }

    /// Empty if nothing has been written.
    pub fn read(&self) -> io::Result<String> {
        self.0.read_note()
    }

    /// Replaces its text.
    pub fn write(&self, text: &str) -> io::Result<()> {
        self.0.write_note(text)
    }
}
