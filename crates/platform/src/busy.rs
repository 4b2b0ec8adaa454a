//! Lock files which show that a program is writing something that must not be cut off.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The starts of the locks' paths. A program is not ended while one exists, for up to [`Self::LIMIT`].
#[derive(Clone, Debug, Default)]
pub(crate) struct BusyLocks(pub Vec<PathBuf>);

impl BusyLocks {
    /// An older lock has been abandoned.
    pub const LIMIT: Duration = Duration::from_secs(16);
    pub const POLL: Duration = Duration::from_millis(20);

    /// The shim's variable for the lock at this index. Arguments would confuse the shim of another release.
    fn variable(index: usize) -> String {
        format!("MUSTER_SHIM_LOCK_{index}")
    }

    pub fn to_env(&self) -> impl Iterator<Item = (String, OsString)> {
        self.0.iter().enumerate().map(|(index, path)| (Self::variable(index), path.into()))
    }

    pub fn from_env() -> Self {
        Self((0..).map_while(|index| std::env::var_os(Self::variable(index))).map(PathBuf::from).collect())
    }

    /// It reads folders, so it blocks.
    pub fn any_held(&self) -> bool {
        self.0.iter().filter_map(|start| start.parent().zip(start.file_name())).any(is_held)
    }
}

fn is_held((folder, start): (&Path, &OsStr)) -> bool {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let locks = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(start.as_encoded_bytes()));
    let mut taken = locks.filter_map(|lock| lock.metadata().ok()?.modified().ok());
    taken.any(|time| time.elapsed().unwrap_or_default() < BusyLocks::LIMIT)
}
