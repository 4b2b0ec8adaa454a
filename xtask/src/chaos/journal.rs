//! The journal of a case's one run, read as any outside program would read it.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::job::JobId;

#[derive(Default)]
pub struct Journal {
    pub folder: PathBuf,
    pub entries: Vec<Value>,
}

impl Journal {
    /// Empty until the run is on record.
    pub fn read(state: &Path) -> Self {
        let (folder, text) = Self::text(state).unwrap_or_default();
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        Self { folder, entries: lines.filter_map(|line| serde_json::from_str(line).ok()).collect() }
    }

    /// How many entries there are. Cheap enough to poll.
    pub fn length(state: &Path) -> usize {
        Self::text(state).map_or(0, |(_, text)| text.matches('\n').count())
    }

    fn text(state: &Path) -> Option<(PathBuf, String)> {
        let folder = fs::read_dir(state.join("runs")).ok()?.next()?.ok()?.path();
        let bytes = fs::read(folder.join("events.jsonl")).ok()?;
        Some((folder, String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn of_type<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.entries.iter().filter(move |entry| entry["type"] == kind)
    }

    /// The job of the step with this ID, if it has ever started.
    pub fn job_of(&self, step: &Value) -> Option<JobId> {
        let step = step.as_str()?;
        let of_task = JobId::of_task(&fs::read_to_string(self.folder.join("steps").join(step).join("input.md")).ok()?);
        // A reviewer is shown only the start of a long task.
        of_task.or_else(|| Some(self.job_of(&step.rsplit_once("-review")?.0.into())?.review()))
    }

    /// The jobs of the complete steps. A review does not count, since each new answer is reviewed again.
    pub fn finished_jobs(&self) -> impl Iterator<Item = JobId> {
        let ends = self.of_type("step.completed").filter(|entry| !is_verdict(&entry["output"]));
        ends.filter_map(|entry| self.job_of(&entry["step"]))
    }

    /// The process that supervised the run last.
    pub fn supervisor(&self) -> Option<u64> {
        self.entries.iter().rev().find_map(|entry| entry["pid"].as_u64())
    }
}

fn is_verdict(output: &Value) -> bool {
    output.as_str().is_some_and(|text| text.contains("no-blockers"))
}
