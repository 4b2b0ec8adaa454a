//! How processes are found and signalled: in Linux's own way, or in one that every Unix has.

#[cfg(target_os = "linux")]
mod linux;
mod portable;
mod sessions;

use std::fs::File;
use std::path::PathBuf;
use std::sync::LazyLock;

use rustix::process::{Pid, Signal};

pub(super) use self::sessions::Sessions;
use crate::marker::Marker;

/// Set to `portable`, it makes Linux use the way that macOS does.
const VARIABLE: &str = "MUSTER_SUPERVISION";

/// What differs between the two ways. Whatever reads processes blocks.
pub(super) trait Supervision: Sync {
    /// Makes this process the parent of every descendant that loses its own, if that can be done.
    fn adopt_orphans(&self);
    fn adopts_orphans(&self) -> bool;
    /// No later than the start time of a process that starts now.
    fn now(&self) -> StartTime;
    /// `None` unless the process is alive.
    fn row(&self, pid: u32) -> Option<Row>;
    /// A way to list any process's live children. It may answer from one reading of the table.
    #[expect(clippy::type_complexity, reason = "a name would say no more")]
    fn family(&self) -> Box<dyn Fn(&Process) -> Vec<Process>>;
    fn marker(&self, process: &Process) -> Option<Marker>;
    /// Every process on the machine whose marker starts with `prefix`.
    fn marked(&self, prefix: &str) -> Vec<Process>;
    /// Signals it, unless it has ended.
    fn signal(&self, process: &Process, signal: Signal);
    /// Whether this process was started with SIGHUP ignored, as by `nohup`.
    fn ignores_hangup(&self) -> bool;
    /// A short path to an open file or folder.
    fn path_of_descriptor(&self, file: &File) -> Option<PathBuf>;
}

/// The way that this process uses. Its shims and supervisors inherit the variable, and so agree with it.
pub(super) fn chosen() -> &'static dyn Supervision {
    static CHOSEN: LazyLock<&dyn Supervision> = LazyLock::new(|| match std::env::var_os(VARIABLE) {
        Some(name) if name == "portable" => &portable::Portable,
        // Emulators such as qemu-user have no subreapers.
        #[cfg(target_os = "linux")]
        _ if rustix::process::child_subreaper().is_ok() => &linux::Linux,
        _ => &portable::Portable,
    });
    *CHOSEN
}

/// Whether a shim becomes the parent of orphans, so that no descendant can leave its tree.
pub fn adopts_orphans() -> bool {
    chosen().adopts_orphans()
}

/// A time on the clock that dates processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StartTime(u64);

impl StartTime {
    /// The start time of a process that started now.
    pub fn now() -> Self {
        chosen().now()
    }
}

/// One process. Its start time tells it from a later one with the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    pid: Pid,
    started: StartTime,
}

/// What the process table says of a live process.
pub(super) struct Row {
    process: Process,
    parent: u32,
    is_stopped: bool,
}

impl Process {
    /// The live process with this pid.
    pub fn find(pid: u32) -> Option<Self> {
        chosen().row(pid).map(|row| row.process)
    }

    fn id(&self) -> u32 {
        self.pid.as_raw_nonzero().get().unsigned_abs()
    }

    fn row(&self) -> Option<Row> {
        chosen().row(self.id()).filter(|row| row.process == *self)
    }

    /// Whether it is still running.
    pub fn is_alive(&self) -> bool {
        self.row().is_some()
    }

    /// Whether it is known to have started before this time.
    pub fn started_before(&self, time: StartTime) -> bool {
        self.started < time
    }

    /// Whether a signal or a debugger has stopped it.
    pub fn is_stopped(&self) -> bool {
        self.row().is_some_and(|row| row.is_stopped)
    }

    /// The process that started it, or that has adopted it.
    pub fn parent(&self) -> Option<Self> {
        Self::find(self.row()?.parent)
    }

    /// Its live children.
    pub fn children(&self) -> Vec<Self> {
        chosen().family()(self)
    }

    /// The marker that it was started with.
    pub fn marker(&self) -> Option<Marker> {
        chosen().marker(self)
    }

    /// Signals it, unless it has ended.
    pub(super) fn signal(&self, signal: Signal) {
        chosen().signal(self, signal);
    }

    /// Asks the process to end.
    pub(crate) fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    /// Ends the process, whether it wants to or not.
    pub(crate) fn kill(&self) {
        self.signal(Signal::KILL);
    }
}
