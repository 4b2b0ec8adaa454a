//! Linux: `/proc`, subreapers and pidfds.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, Signal};
use rustix::time::{ClockId, clock_gettime};

use super::{Process, Row, StartTime, Supervision};
use crate::marker::Marker;

pub struct Linux;

impl Supervision for Linux {
    fn adopt_orphans(&self) {
        let _ = process::set_child_subreaper(Some(process::getpid()));
    }

    fn adopts_orphans(&self) -> bool {
        true
    }

    fn now(&self) -> StartTime {
        let time = clock_gettime(ClockId::Boottime);
        let ticks = rustix::param::clock_ticks_per_second();
        StartTime(time.tv_sec as u64 * ticks + time.tv_nsec as u64 * ticks / 1_000_000_000)
    }

    fn row(&self, pid: u32) -> Option<Row> {
        stat(pid)
    }

    fn family(&self) -> Box<dyn Fn(&Process) -> Vec<Process>> {
        Box::new(children)
    }

    fn marker(&self, process: &Process) -> Option<Marker> {
        let environment = fs::read(format!("/proc/{}/environ", process.id())).ok()?;
        Marker::among(environment.split(|&byte| byte == 0))
    }

    fn marked(&self, prefix: &str) -> Vec<Process> {
        let processes = all_pids().filter_map(Process::find);
        processes.filter(|process| process.marker().is_some_and(|marker| marker.as_str().starts_with(prefix))).collect()
    }

    fn signal(&self, target: &Process, signal: Signal) {
        // The pidfd pins one process; only then is it safe to check that it is ours.
        let handle = process::pidfd_open(target.pid, PidfdFlags::empty());
        if !target.is_alive() {
            return;
        }
        let _ = match handle {
            Ok(handle) => process::pidfd_send_signal(handle, signal),
            Err(Errno::SRCH) => Ok(()),
            // Old kernels and some sandboxes have no pidfds.
            Err(_) => process::kill_process(target.pid, signal),
        };
    }

    /// SIGHUP is the lowest bit of the mask.
    fn ignores_hangup(&self) -> bool {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
        mask.is_some_and(|mask| mask & 1 == 1)
    }

    fn path_of_descriptor(&self, file: &File) -> Option<PathBuf> {
        Some(format!("/proc/self/fd/{}", file.as_raw_fd()).into())
    }
}

fn children(parent: &Process) -> Vec<Process> {
    static LISTED: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    let candidates = if *LISTED { listed_children(parent) } else { all_pids().collect() };
    let rows = candidates.into_iter().filter_map(stat);
    let children: Vec<Process> = rows.filter(|row| row.parent == parent.id()).map(|row| row.process).collect();
    if children.is_empty() || parent.is_alive() { children } else { Vec::new() }
}

fn listed_children(parent: &Process) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{}/task", parent.id())).into_iter().flatten().flatten();
    let lists: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

fn all_pids() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// `None` unless the process is alive. The field numbers are those of proc_pid_stat(5).
fn stat(pid: u32) -> Option<Row> {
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
    Some(Row { process, parent: field(4)?.parse().ok()?, is_stopped: matches!(field(3)?, "T" | "t") })
}
