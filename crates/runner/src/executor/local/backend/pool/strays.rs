//! Telling one pooled child's processes from those of the others.

use muster_platform::process::{self, Marker, Process, StartTime};

/// The shim, and the processes below it that belong to the host itself.
pub(super) fn fixtures(shim: Option<Process>, host: &Marker) -> Vec<Process> {
    let mut found = process::with_descendants(shim.into_iter().collect());
    found.retain(|process| !process.marker().is_some_and(|marker| marker.is_part_of(host)));
    found
}

/// Who is in a host as one child leaves it.
pub(super) struct Census<'a> {
    pub fixtures: &'a [Process],
    pub leaver: Marker,
    /// The other children, and when each came.
    pub live: Vec<(Marker, StartTime)>,
}

impl Census<'_> {
    /// The leaver's processes, and those that can belong to no live child. Not their descendants.
    pub fn strays(&self) -> Vec<Process> {
        let mut strays = if process::ADOPTS_ORPHANS { Vec::new() } else { process::marked(&self.leaver) };
        let mut unsorted: Vec<Process> = self.fixtures.iter().flat_map(Process::children).collect();
        unsorted.retain(|process| !self.fixtures.contains(process));
        while let Some(process) = unsorted.pop() {
            let marker = process.marker();
            let bears = |owner: &Marker| marker.as_ref() == Some(owner);
            if self.live.iter().any(|(owner, _)| bears(owner)) {
                continue;
            }
            // One that cleared its environment stays until every child that could have started it has left.
            if bears(&self.leaver) || self.live.iter().all(|(_, since)| process.started_before(*since)) {
                strays.push(process);
            } else {
                unsorted.extend(process.children());
            }
        }
        strays
    }
}
