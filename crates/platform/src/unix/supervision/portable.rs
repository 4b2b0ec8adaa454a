//! Any Unix, such as macOS: a process table from `sysinfo`, and orphans that are found by marker or by [`Sessions`].

use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::SystemTime;

use rustix::process::{self, Pid, Signal};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::sessions::{CLOCK_ERROR_SECONDS, Sessions};
use super::{Process, Row, StartTime, Supervision};
use crate::marker::Marker;

pub struct Portable;

impl Supervision for Portable {
    fn adopt_orphans(&self) {}

    fn adopts_orphans(&self) -> bool {
        false
    }

    fn now(&self) -> StartTime {
        StartTime(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(CLOCK_ERROR_SECONDS))
    }

    fn row(&self, pid: u32) -> Option<Row> {
        one(pid, UpdateKind::Never).map(|entry| entry.row)
    }

    fn family(&self) -> Box<dyn Fn(&Process) -> Vec<Process>> {
        let rows: Vec<Row> = table(ProcessesToUpdate::All, UpdateKind::Never).into_iter().map(|it| it.row).collect();
        Box::new(move |parent| {
            let is_alive = rows.iter().any(|row| row.process == *parent);
            rows.iter().filter(|row| is_alive && row.parent == parent.id()).map(|row| row.process).collect()
        })
    }

    fn marker(&self, process: &Process) -> Option<Marker> {
        let Entry { marker, session, .. } = one(process.id(), UpdateKind::Always)?;
        marker.or_else(|| Sessions::open()?.marker_of(session?, process))
    }

    fn marked(&self, prefix: &str) -> Vec<Process> {
        let recorded = Sessions::open().map(|sessions| sessions.read(prefix)).unwrap_or_default();
        let entries = table(ProcessesToUpdate::All, UpdateKind::Always);
        let by_session = recorded.members(entries.iter().filter_map(|it| Some((it.session?, it.row.process))));
        let is_marked = |entry: &&Entry| match &entry.marker {
            Some(marker) => marker.as_str().starts_with(prefix),
            None => by_session.contains(&entry.row.process),
        };
        entries.iter().filter(is_marked).map(|entry| entry.row.process).collect()
    }

    fn signal(&self, target: &Process, signal: Signal) {
        if target.is_alive() {
            let _ = process::kill_process(target.pid, signal);
        }
    }

    /// No safe call reads a signal's disposition, but a child inherits it.
    fn ignores_hangup(&self) -> bool {
        let mut child = Command::new("/bin/sh");
        child.args(["-c", "kill -HUP $$"]).stdin(Stdio::null()).status().is_ok_and(|status| status.success())
    }

    fn path_of_descriptor(&self, _: &File) -> Option<PathBuf> {
        None
    }
}

struct Entry {
    row: Row,
    session: Option<u32>,
    /// Only if its environment was read, and can be seen.
    marker: Option<Marker>,
}

fn one(pid: u32, environment: UpdateKind) -> Option<Entry> {
    table(ProcessesToUpdate::Some(&[sysinfo::Pid::from_u32(pid)]), environment).pop()
}

/// Those of these processes that are alive.
fn table(which: ProcessesToUpdate, environment: UpdateKind) -> Vec<Entry> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    system.refresh_processes_specifics(
        which,
        true,
        ProcessRefreshKind::nothing().without_tasks().with_environ(environment),
    );
    let is_alive = |found: &&sysinfo::Process| !matches!(found.status(), ProcessStatus::Zombie | ProcessStatus::Dead);
    let row = |found: &sysinfo::Process| {
        let pid = Pid::from_raw(found.pid().as_u32().try_into().ok()?)?;
        let row = Row {
            process: Process { pid, started: StartTime(found.start_time()) },
            parent: found.parent().map_or(0, |parent| parent.as_u32()),
            is_stopped: matches!(found.status(), ProcessStatus::Stop | ProcessStatus::Tracing),
        };
        let marker = Marker::among(found.environ().iter().map(|entry| entry.as_encoded_bytes()));
        Some(Entry { row, session: found.session_id().map(|session| session.as_u32()), marker })
    };
    system.processes().values().filter(is_alive).filter_map(row).collect()
}
