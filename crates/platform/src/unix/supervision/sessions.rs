//! Records of the sessions that a tree has started, by which its orphans are found where nothing adopts them.
//!
//! macOS hides the environment of its own programs, such as `sleep` and `bash`, so an orphan's marker may not show. But
//! it stays in its session. So a shim, and a pi for each command that it detaches, writes a file that is named for the
//! session, holds the marker, and was last written while the session's leader lived or just as it ended.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::process::geteuid;

use super::Process;
use crate::marker::Marker;

/// Start times are in whole seconds, and on Linux the sum of two such.
pub const CLOCK_ERROR_SECONDS: u64 = 2;

/// The user's folder of records.
pub struct Sessions(PathBuf);

struct Record {
    file: PathBuf,
    marker: Marker,
    /// In seconds since 1970.
    written: u64,
}

/// Some of the records, by session.
#[derive(Default)]
pub(super) struct Recorded(HashMap<u32, Record>);

impl Sessions {
    /// The variable that tells a program where to record the sessions that it starts.
    pub const VARIABLE: &str = "MUSTER_SESSIONS";

    /// `None` unless only the user can write there, since a record decides what is killed.
    pub fn open() -> Option<Self> {
        let user = geteuid().as_raw();
        let folder = std::env::temp_dir().join(format!("muster-sessions-{user}"));
        let _ = DirBuilder::new().mode(0o700).create(&folder);
        let found = folder.symlink_metadata().ok()?;
        (found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0).then_some(Self(folder))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Records the session that this process leads. It repeats that every second or so.
    pub fn record_own(&self, marker: &Marker) {
        let file = self.0.join(std::process::id().to_string());
        let touched = fs::File::options().write(true).open(&file).and_then(|it| it.set_modified(SystemTime::now()));
        if touched.is_err() || read(file.clone()).is_none_or(|record| record.marker != *marker) {
            let _ = fs::write(file, marker.as_str());
        }
    }

    /// Forgets the session that this process leads.
    pub fn forget_own(&self) {
        let _ = fs::remove_file(self.0.join(std::process::id().to_string()));
    }

    /// The marker of a process's session, if the process is old enough to show that the record is of that session.
    pub(super) fn marker_of(&self, session: u32, process: &Process) -> Option<Marker> {
        let record = read(self.0.join(session.to_string()))?;
        record.dates(process).then_some(record.marker)
    }

    /// The records whose markers start with `prefix`.
    pub(super) fn read(&self, prefix: &str) -> Recorded {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let records = files.filter_map(|file| Some((file.file_name().to_str()?.parse().ok()?, read(file.path())?)));
        Recorded(records.filter(|(_, record)| record.marker.as_str().starts_with(prefix)).collect())
    }
}

fn read(file: PathBuf) -> Option<Record> {
    let written = file.metadata().ok()?.mtime().try_into().ok()?;
    Some(Record { marker: Marker::parse(&fs::read_to_string(&file).ok()?)?, written, file })
}

impl Record {
    /// A session's number is used again once it is empty. All members of the later one are younger than the record.
    fn dates(&self, member: &Process) -> bool {
        member.started.0 <= self.written + CLOCK_ERROR_SECONDS
    }
}

impl Recorded {
    /// Those of `all`, a later reading of the whole table, that are in these sessions. Records of ended sessions go.
    pub fn members(&self, all: impl Iterator<Item = (u32, Process)>) -> HashSet<Process> {
        let mut found: HashMap<u32, Vec<Process>> = HashMap::new();
        for (session, process) in all {
            found.entry(session).or_default().push(process);
        }
        let mut members = HashSet::new();
        for (session, record) in &self.0 {
            match found.remove(session).filter(|found| found.iter().any(|member| record.dates(member))) {
                Some(found) => members.extend(found),
                None => drop(fs::remove_file(&record.file)),
            }
        }
        members
    }
}

#[cfg(test)]
mod tests {
    use super::super::StartTime;
    use super::*;

    #[test]
    fn a_record_claims_no_later_session_of_the_same_number() {
        let (folder, marker) = (tempfile::tempdir().unwrap(), Marker::unique());
        let (sessions, file) = (Sessions(folder.path().into()), folder.path().join("7"));
        fs::write(&file, marker.as_str()).unwrap();
        let written = read(file.clone()).unwrap().written;
        let members = |ages: &[u64]| {
            let all = ages
                .iter()
                .map(|later| Process { pid: rustix::process::getpid(), started: StartTime(written + later) });
            sessions.read(marker.as_str()).members(all.map(|process| (7, process))).len()
        };
        assert!(sessions.read(Marker::unique().as_str()).0.is_empty());
        assert_eq!(members(&[0, 3600]), 2);
        assert_eq!(members(&[3600]), 0);
        assert!(!file.exists());
    }
}
