//! The machine's processes. Whatever reads the table blocks.

use std::collections::HashMap;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use winsafe::guard::CloseHandleGuard;
use winsafe::{HPROCESS, HPROCESSLIST, co};

use crate::marker::Marker;

/// The exit code of a process that we end, which is what a shell reports for a killed one.
pub const KILLED: i32 = 137;

/// A time on the clock that dates processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StartTime(u64);

impl StartTime {
    /// The start time of a process that started now.
    pub fn now() -> Self {
        Self(winsafe::GetSystemTimeAsFileTime().into())
    }
}

/// One process. Its start time tells it from a later one with the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    pid: u32,
    started: StartTime,
}

impl Process {
    /// The live process with this pid.
    pub fn find(pid: u32) -> Option<Self> {
        open(pid, co::PROCESS::SYNCHRONIZE).map(|(process, _)| process)
    }

    /// Whether it is still running.
    pub fn is_alive(&self) -> bool {
        Self::find(self.pid) == Some(*self)
    }

    /// Whether it is known to have started before this time.
    pub fn started_before(&self, time: StartTime) -> bool {
        self.started < time
    }

    /// Whether a signal has stopped it, which none can here.
    pub fn is_stopped(&self) -> bool {
        false
    }

    /// The process that started it, while that lives.
    pub fn parent(&self) -> Option<Self> {
        Self::find(*Family::read().0.get(&self.pid)?).filter(|parent| parent.started <= self.started)
    }

    /// Its live children.
    pub fn children(&self) -> Vec<Self> {
        Family::read().children_of(*self)
    }

    /// The value of [`MARKER`](crate::process::MARKER) that it has.
    pub fn marker(&self) -> Option<Marker> {
        markers(ProcessesToUpdate::Some(&[Pid::from_u32(self.pid)])).remove(self)
    }

    /// Ends it, unless it has ended.
    pub(super) fn kill(&self) {
        if let Some(handle) = self.handle(co::PROCESS::TERMINATE) {
            let _ = handle.TerminateProcess(KILLED.cast_unsigned());
        }
    }

    /// Blocks until it has ended.
    pub(super) fn wait(&self) {
        if let Some(handle) = self.handle(co::PROCESS::SYNCHRONIZE) {
            let _ = handle.WaitForSingleObject(None);
        }
    }

    /// What no other process is called, or has been.
    pub(super) fn unique_name(&self) -> String {
        format!("{}-{}", self.pid, self.started.0)
    }

    fn handle(&self, rights: co::PROCESS) -> Option<CloseHandleGuard<HPROCESS>> {
        open(self.pid, rights).filter(|(found, _)| found == self).map(|(_, handle)| handle)
    }
}

/// A live process, and a handle that keeps its pid from being used again.
fn open(pid: u32, rights: co::PROCESS) -> Option<(Process, CloseHandleGuard<HPROCESS>)> {
    let rights = rights | co::PROCESS::QUERY_LIMITED_INFORMATION | co::PROCESS::SYNCHRONIZE;
    let handle = HPROCESS::OpenProcess(rights, false, pid).ok()?;
    let (created, ..) = handle.GetProcessTimes().ok()?;
    let is_running = handle.WaitForSingleObject(Some(0)) == Ok(co::WAIT::TIMEOUT);
    is_running.then_some((Process { pid, started: StartTime(created.into()) }, handle))
}

/// Each pid, with that of the process which started it.
pub struct Family(HashMap<u32, u32>);

impl Family {
    pub fn read() -> Self {
        let Ok(mut table) = HPROCESSLIST::CreateToolhelp32Snapshot(co::TH32CS::SNAPPROCESS, None) else {
            return Self(HashMap::new());
        };
        let rows = table.iter_processes().map_while(Result::ok);
        Self(rows.map(|row| (row.th32ProcessID, row.th32ParentProcessID)).collect())
    }

    /// An orphan keeps its parent's pid, which a later process may have. But that one is younger than the orphan.
    pub fn children_of(&self, parent: Process) -> Vec<Process> {
        let pids = self.0.iter().filter(|&(pid, of)| *of == parent.pid && *pid != parent.pid).map(|(pid, _)| *pid);
        let children: Vec<_> = pids.filter_map(Process::find).filter(|child| child.started >= parent.started).collect();
        if children.is_empty() || parent.is_alive() { children } else { Vec::new() }
    }
}

/// The markers of those of these processes that have one.
pub fn markers(of: ProcessesToUpdate) -> HashMap<Process, Marker> {
    let Ok(mut system) = System::new() else { return HashMap::new() };
    let asked_at = StartTime::now();
    system.refresh_processes_specifics(of, false, ProcessRefreshKind::nothing().with_environ(UpdateKind::Always));
    let marked = system.processes().iter().filter_map(|(pid, found)| {
        let marker = Marker::among(found.environ().iter().map(|entry| entry.as_encoded_bytes()))?;
        // One that has started since may have taken over the pid.
        let process = Process::find(pid.as_u32()).filter(|process| process.started <= asked_at)?;
        Some((process, marker))
    });
    marked.collect()
}
