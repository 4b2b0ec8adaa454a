//! The processes of a system without `/proc`.

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::Process;

impl Process {
    /// Every process that was started with this `NAME=value` in its environment.
    pub(crate) fn marked(variable: &str) -> Vec<Self> {
        let table = read(ProcessesToUpdate::All);
        let live = table.processes().values().filter(|found| found.status() != ProcessStatus::Zombie);
        let marked = live.filter(|found| found.environ().iter().any(|entry| entry == variable));
        marked.map(|found| Self { pid: found.pid().as_u32(), command: command(found) }).collect()
    }

    /// The process with this ID.
    pub fn with_pid(pid: u32) -> Self {
        Self { pid, command: look_at(pid, command).unwrap_or_default() }
    }

    /// Its parent's ID, while it lives.
    pub fn parent(&self) -> Option<u32> {
        look_at(self.pid, sysinfo::Process::parent)?.map(Pid::as_u32)
    }

    /// Ends it at once, if it is still there.
    pub fn kill(&self) {
        look_at(self.pid, sysinfo::Process::kill);
    }
}

fn read(which: ProcessesToUpdate) -> System {
    let mut table = System::new().expect("the process table");
    let details = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always).with_cmd(UpdateKind::Always);
    table.refresh_processes_specifics(which, false, details);
    table
}

fn look_at<T>(pid: u32, look: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
    let pid = Pid::from_u32(pid);
    read(ProcessesToUpdate::Some(&[pid])).process(pid).map(look)
}

fn command(process: &sysinfo::Process) -> String {
    process.cmd().join(" ".as_ref()).to_string_lossy().into_owned()
}
