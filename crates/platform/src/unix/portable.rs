//! Systems without `/proc`, such as macOS. Parents, process groups and markers are as `ps` shows them.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::process::{self, Pid, Signal};

use crate::marker::{MARKER, Marker};

/// Whether a shim becomes the parent of orphans, so that no descendant can leave its tree.
pub const ADOPTS_ORPHANS: bool = false;

/// Only Linux can do this.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

/// A time on the clock that dates processes. Here there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StartTime;

impl StartTime {
    /// The start time of a process that started now.
    pub fn now() -> Self {
        Self
    }
}

/// One process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Process(Pid);

impl Process {
    /// The live process with this pid.
    pub fn find(pid: u32) -> Option<Self> {
        Pid::from_raw(pid.try_into().ok()?).map(Self).filter(Self::is_alive)
    }

    /// Whether it is still running.
    pub fn is_alive(&self) -> bool {
        process::test_kill_process(self.0).is_ok()
    }

    /// Whether it is known to have started before this time.
    pub fn started_before(&self, _: StartTime) -> bool {
        false
    }

    /// Whether a signal has stopped it.
    pub fn is_stopped(&self) -> bool {
        table().iter().any(|row| row.process == *self && row.is_stopped)
    }

    /// The process that started it, or that has adopted it.
    pub fn parent(&self) -> Option<Self> {
        table().into_iter().find(|row| row.process == *self)?.parent
    }

    /// Its live children, and the other members of the group that it leads.
    pub fn children(&self) -> Vec<Self> {
        let below = |row: &Row| row.process != *self && (row.parent == Some(*self) || row.group == Some(*self));
        table().into_iter().filter(below).map(|row| row.process).collect()
    }

    /// The value of [`MARKER`] that it was started with.
    pub fn marker(&self) -> Option<Marker> {
        table().into_iter().find(|row| row.process == *self)?.marker
    }

    /// Signals it, unless it has ended.
    pub(super) fn signal(&self, signal: Signal) {
        let _ = process::kill_process(self.0, signal);
    }
}

/// Every process on the machine whose marker starts with `prefix`.
pub fn marked(prefix: &str) -> Vec<Process> {
    let matches = |row: &Row| row.marker.as_ref().is_some_and(|marker| marker.as_str().starts_with(prefix));
    table().into_iter().filter(matches).map(|row| row.process).collect()
}

/// There is no safe way to ask here.
pub fn ignores_hangup() -> bool {
    false
}

/// Only Linux has paths that lead through an open folder.
pub fn path_of_descriptor(_: &File) -> Option<PathBuf> {
    None
}

/// The system call has no safe binding on macOS.
pub fn make_fifo(path: &Path) -> io::Result<()> {
    let output = Command::new("mkfifo").args(["-m", "600"]).arg(path).output()?;
    if output.status.success() { Ok(()) } else { Err(io::Error::other(String::from_utf8_lossy(&output.stderr))) }
}

struct Row {
    process: Process,
    parent: Option<Process>,
    group: Option<Process>,
    marker: Option<Marker>,
    is_stopped: bool,
}

fn table() -> Vec<Row> {
    let mut ps = Command::new("/bin/ps");
    ps.args(["-axwwE", "-o", "pid=,ppid=,pgid=,stat=,command="]).stdin(Stdio::null()).stdout(Stdio::piped());
    let Ok(ps) = ps.spawn() else { return Vec::new() };
    let itself = Process(Pid::from_child(&ps));
    let text = ps.wait_with_output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&text).lines().filter_map(row).filter(|row| row.process != itself).collect()
}

fn row(line: &str) -> Option<Row> {
    let mut words = line.split_whitespace();
    let mut pid = || Pid::from_raw(words.next()?.parse::<u32>().ok()?.try_into().ok()?).map(Process);
    let process = pid()?;
    let parent = pid();
    let group = pid();
    let state = words.next().filter(|state| !state.starts_with('Z'))?;
    let marker = words.rev().find_map(|word| word.strip_prefix(MARKER)?.strip_prefix('=')).and_then(Marker::parse);
    Some(Row { process, parent, group, marker, is_stopped: state.starts_with('T') })
}
