//! Linux: `/proc`, subreapers and pidfds.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, Signal};
use rustix::time::{ClockId, clock_gettime};

use crate::marker::{MARKER, Marker};

/// Whether a shim becomes the parent of orphans, so that no descendant can leave its tree.
pub const ADOPTS_ORPHANS: bool = true;

/// Makes this process the parent of every descendant that loses its own.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// A time on the clock that dates processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StartTime(u64);

impl StartTime {
    /// The start time of a process that started now.
    pub fn now() -> Self {
        let time = clock_gettime(ClockId::Boottime);
        let ticks = rustix::param::clock_ticks_per_second();
        Self(time.tv_sec as u64 * ticks + time.tv_nsec as u64 * ticks / 1_000_000_000)
    }
}

/// One process. Its start time tells it from a later one with the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    pid: Pid,
    started: StartTime,
}

impl Process {
    /// The live process with this pid.
    pub fn find(pid: u32) -> Option<Self> {
        stat(pid).map(|stat| stat.process)
    }

    fn id(&self) -> u32 {
        self.pid.as_raw_nonzero().get().unsigned_abs()
    }

    /// Whether it is still running.
    pub fn is_alive(&self) -> bool {
        Self::find(self.id()) == Some(*self)
    }

    /// Whether it is known to have started before this time.
    pub fn started_before(&self, time: StartTime) -> bool {
        self.started < time
    }

    /// Whether a signal or a debugger has stopped it.
    pub fn is_stopped(&self) -> bool {
        stat(self.id()).is_some_and(|stat| stat.process == *self && stat.is_stopped)
    }

    /// The process that started it, or that has adopted it.
    pub fn parent(&self) -> Option<Self> {
        Self::find(stat(self.id())?.parent)
    }

    /// Its live children.
    pub fn children(&self) -> Vec<Self> {
        static LISTED: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
        let candidates = if *LISTED { self.listed_children() } else { all_pids().collect() };
        let stats = candidates.into_iter().filter_map(stat);
        let children: Vec<Self> = stats.filter(|stat| stat.parent == self.id()).map(|stat| stat.process).collect();
        if children.is_empty() || self.is_alive() { children } else { Vec::new() }
    }

    fn listed_children(&self) -> Vec<u32> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id())).into_iter().flatten().flatten();
        let lists: String =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
        lists.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
    }

    /// The value of [`MARKER`] that it was started with.
    pub fn marker(&self) -> Option<Marker> {
        let environment = fs::read(format!("/proc/{}/environ", self.id())).ok()?;
        let mut entries = environment.split(|&byte| byte == 0);
        let value = entries.find_map(|entry| entry.strip_prefix(MARKER.as_bytes())?.strip_prefix(b"="))?;
        Marker::parse(str::from_utf8(value).ok()?)
    }

    /// Signals it, unless it has ended.
    pub(super) fn signal(&self, signal: Signal) {
        // The pidfd pins one process; only then is it safe to check that it is ours.
        let handle = process::pidfd_open(self.pid, PidfdFlags::empty());
        if !self.is_alive() {
            return;
        }
        let _ = match handle {
            Ok(handle) => process::pidfd_send_signal(handle, signal),
            Err(Errno::SRCH) => Ok(()),
            // Old kernels and some sandboxes have no pidfds.
            Err(_) => process::kill_process(self.pid, signal),
        };
    }
}

/// Every process on the machine whose marker starts with `prefix`.
pub fn marked(prefix: &str) -> Vec<Process> {
    let processes = all_pids().filter_map(Process::find);
    processes.filter(|process| process.marker().is_some_and(|marker| marker.as_str().starts_with(prefix))).collect()
}

/// Whether this process was started with SIGHUP ignored, as by `nohup`. SIGHUP is the lowest bit of the mask.
pub fn ignores_hangup() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & 1 == 1)
}

/// A short path to an open file or folder.
pub fn path_of_descriptor(file: &File) -> Option<PathBuf> {
    Some(format!("/proc/self/fd/{}", file.as_raw_fd()).into())
}

pub fn make_fifo(path: &Path) -> io::Result<()> {
    Ok(mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?)
}

fn all_pids() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

struct Stat {
    process: Process,
    parent: u32,
    is_stopped: bool,
}

/// `None` unless the process is alive. The field numbers are those of proc_pid_stat(5).
fn stat(pid: u32) -> Option<Stat> {
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name, field 2, may hold any byte.
    let name_end = bytes.iter().rposition(|&byte| byte == b')')?;
    let fields: Vec<&str> = str::from_utf8(&bytes[name_end + 1..]).ok()?.split_whitespace().collect();
    let field = |number: usize| fields.get(number - 3).copied();
    // A process whose first thread has ended shows as a zombie while its other threads run.
    if matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1") {
        return None;
    }
    let process = Process { pid: Pid::from_raw(pid.try_into().ok()?)?, started: StartTime(field(22)?.parse().ok()?) };
    Some(Stat { process, parent: field(4)?.parse().ok()?, is_stopped: matches!(field(3)?, "T" | "t") })
}
