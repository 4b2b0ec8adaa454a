//! Run folders: creating them, finding them, and reading what they hold. Every function that is not `async` blocks.

pub(crate) mod journal;
mod lease;
pub(crate) mod stderr_log;
pub(crate) mod transcript;
pub(super) mod writer;

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use muster_core::journal::FORMAT_VERSION;
use muster_core::layout::RunDir;
use muster_core::text::excerpt;
use muster_core::view::{Document, RunList, RunSummary};
use muster_core::{Refusal, Remedy, RunId, Status};
use muster_platform::files::create_new_private;

pub(crate) use self::lease::{Lease, is_live, wait_for_release};
use crate::error::Error;
use crate::files::{create_private, read_json};

/// The run's line in a list, so that listing never reads a whole document.
const LISTING: &str = "listing.json";
/// Where a live run's supervisor takes calls.
pub(super) const SOCKET: &str = "control.sock";

#[derive(Clone, Debug)]
pub(crate) struct Store {
    runs: PathBuf,
    /// The summaries that took a replay, each with its journal's length then. A lost run's listing is never current.
    replayed: Arc<Mutex<HashMap<RunId, (u64, RunSummary)>>>,
}

impl Store {
    pub fn new(home: &Path) -> Self {
        Self { runs: home.join("runs"), replayed: Arc::default() }
    }

    pub fn create(&self) -> Result<Lease, Error> {
        let id = RunId::new(&uuid::Uuid::new_v4().simple().to_string()[..12]);
        let dir = self.dir(&id);
        let create = || {
            create_private(&self.runs)?;
            create_new_private(dir.path())?;
            let lease =
                Lease::of_new_run(id, dir.clone()).and_then(|lease| create_private(&dir.shared()).map(|()| lease));
            lease.inspect_err(|_| abandon(&dir))
        };
        create().map_err(|error| Error::storage(dir.path(), &error))
    }

    /// The folder of the run that has this ID.
    pub fn dir(&self, run: &RunId) -> RunDir {
        RunDir::new(self.runs.join(run.as_str()))
    }

    fn ids(&self) -> Result<Vec<String>, Error> {
        match fs::read_dir(&self.runs) {
            Ok(entries) => Ok(entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(Error::storage(&self.runs, &error)),
        }
    }

    /// The run whose ID is, or starts with, this text.
    pub fn find(&self, prefix: &str) -> Result<(RunId, RunDir), Error> {
        // Only an ID may become part of a path.
        let is_id = !prefix.is_empty() && prefix.bytes().all(|b| b.is_ascii_hexdigit());
        let mut ids = if is_id && self.runs.join(prefix).is_dir() { vec![prefix.to_owned()] } else { self.ids()? };
        ids.retain(|id| is_id && id.starts_with(prefix));
        let refusal = match ids.as_slice() {
            [id] => return Ok((RunId::new(id), self.dir(&RunId::new(id)))),
            [] => {
                let message = format!("there is no run `{}`", excerpt(prefix, 40));
                Refusal::new("runId", message, "check the ID").with(Remedy::ListRuns)
            }
            [first, second, ..] => {
                let hint = format!("write more of it: {first}, {second}, …");
                Refusal::new("runId", format!("`{prefix}` starts {} IDs", ids.len()), hint)
            }
        };
        Err(refusal.into())
    }

    pub fn list(&self) -> Result<RunList, Error> {
        let mut list = RunList::default();
        for dir in self.ids()?.into_iter().map(|id| self.dir(&RunId::new(id))) {
            match self.summary(&dir) {
                Ok(run) => list.runs.push(run),
                // A run that is being created has no files yet.
                Err(_) if is_live(&dir) => {}
                Err(error) => list.warnings.push(error.to_string()),
            }
        }
        list.runs.sort_by_key(|run| std::cmp::Reverse(run.started_at));
        Ok(list)
    }

    /// Adds the task to a listing of muster 0.1.0, which has none.
    pub fn complete_listing(&self, run: &mut RunSummary) {
        if run.steps == 0 && run.task.is_none() {
            run.task = journal::task(&self.dir(&run.run_id)).map(|task| excerpt(&task, 200));
        }
    }

    fn summary(&self, dir: &RunDir) -> Result<RunSummary, Error> {
        let replayed = || self.replayed.lock().unwrap_or_else(PoisonError::into_inner);
        // The listing only saves a replay, so a damaged one is passed over.
        let listed = read_json::<RunSummary>(&dir.path().join(LISTING)).ok().flatten();
        let Some(listed) = listed else { return Ok(document(dir)?.summary()) };
        if listed.state != Status::Running || is_live(dir) {
            return Ok(listed);
        }
        let length = fs::metadata(dir.journal()).map_err(|error| Error::storage(&dir.journal(), &error))?.len();
        if let Some((_, summary)) = replayed().get(&listed.run_id).filter(|(then, _)| *then == length) {
            return Ok(summary.clone());
        }
        let summary = document(dir)?.summary();
        if summary.state == Status::Lost {
            replayed().insert(listed.run_id, (length, summary.clone()));
        }
        Ok(summary)
    }
}

/// Removes the folder of a run that never began. No command could open such a run, not even `gc`.
pub(super) fn abandon(dir: &RunDir) {
    let _ = fs::remove_dir_all(dir.path());
}

/// The journal is the truth. The stored documents only save replaying it.
pub(crate) fn document(dir: &RunDir) -> Result<Document, Error> {
    let live = is_live(dir);
    // A folder that was moved has a document whose paths are no longer true.
    let is_current = |document: &Document| document.format_version == FORMAT_VERSION && document.run_dir == *dir;
    match read_json(&dir.status()).ok().flatten().filter(is_current) {
        Some(mut document) if live || document.state.is_over() => {
            // muster 0.1.0 stored none.
            document.task = document.task.or_else(|| journal::task(dir));
            Ok(document)
        }
        _ if live => Ok(journal::replay(dir)?.document()),
        _ => Ok(journal::replay(dir)?.lost_document()),
    }
}
