//! Which of the processes under a pool belong to which child. Whatever looks at processes here blocks.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use muster_core::pool::Activity;
use muster_platform::process::{Marker, Process, StartTime, adopts_orphans, marked, with_descendants};
use muster_protocol::pi::pool::Tag;

use super::lock;

pub(super) struct Ownership {
    /// The marker of the whole tree. Each child's processes have that of a part.
    pub pool: Marker,
    /// The processes that were there when the pool first answered: the shim, pi, and any wrapper.
    own_processes: OnceLock<Vec<Process>>,
    /// The live children, and when each joined.
    children: Mutex<BTreeMap<Tag, StartTime>>,
}

enum Owner {
    LiveChild,
    /// No child that is still there can have started it.
    Nobody,
    /// It has cleared its environment, and is younger than some live child.
    Unknown,
}

impl Ownership {
    pub fn new() -> Self {
        Self { pool: Marker::unique(), own_processes: OnceLock::new(), children: Mutex::default() }
    }

    pub fn marker_of(&self, child: Tag) -> Marker {
        self.pool.part(child)
    }

    pub fn add_child(&self, child: Tag) {
        lock(&self.children).insert(child, StartTime::now());
    }

    pub fn remove_child(&self, child: Tag) {
        lock(&self.children).remove(&child);
    }

    pub fn note_own_processes(&self, shim: Option<Process>) {
        let mut found = with_descendants(shim.into_iter().collect());
        found.retain(|process| !process.marker().is_some_and(|marker| marker.is_part_of(&self.pool)));
        let _ = self.own_processes.set(found);
    }

    pub fn activity(&self) -> Activity {
        if self.own_processes().iter().any(Process::is_stopped) {
            Activity::Stopped
        } else if self.started_by_children().is_empty() {
            Activity::NoCommands
        } else {
            Activity::CommandsRunning
        }
    }

    /// The processes to end now that `child` has left: its own, and those that can belong to no live child. Their
    /// descendants are not listed.
    pub fn left_by(&self, child: Tag) -> Vec<Process> {
        let leaver = self.marker_of(child);
        let mut left = if adopts_orphans() { Vec::new() } else { marked(&leaver) };
        let mut unsorted = self.started_by_children();
        while let Some(process) = unsorted.pop() {
            match self.owner_of(process, &leaver) {
                Owner::LiveChild => {}
                Owner::Nobody => left.push(process),
                Owner::Unknown => unsorted.extend(process.children()),
            }
        }
        left
    }

    /// The list of children is read after `process` was found, so it includes a child that has only just joined.
    fn owner_of(&self, process: Process, leaver: &Marker) -> Owner {
        let marker = process.marker();
        let children = lock(&self.children);
        if children.keys().any(|child| marker == Some(self.marker_of(*child))) {
            Owner::LiveChild
        } else if marker.as_ref() == Some(leaver) || children.values().all(|joined| process.started_before(*joined)) {
            Owner::Nobody
        } else {
            Owner::Unknown
        }
    }

    fn own_processes(&self) -> &[Process] {
        self.own_processes.get().map_or(&[], Vec::as_slice)
    }

    /// The processes directly below the pool's own, which include the orphans that the shim has adopted.
    fn started_by_children(&self) -> Vec<Process> {
        let own = self.own_processes();
        own.iter().flat_map(Process::children).filter(|process| !own.contains(process)).collect()
    }
}
