//! Run folders: creating them, finding them, and reading what they hold.

pub(crate) mod journal;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use muster_core::journal::FORMAT_VERSION;
use muster_core::layout::RunDir;
use muster_core::view::{Document, RunList, RunSummary};
use muster_core::{Refusal, RunId, Status};
use muster_platform::files::create_new_private;
use muster_platform::lock::{self, Lock};
use muster_platform::process::Marker;

use crate::Error;
use crate::files::{create_private, read_json, write_json, write_private};

/// Held by a run's supervisor. It dies with its holder, so it also tells a live run from a lost one.
const LOCK: &str = "supervisor.lock";
/// The run's line in a list, so that listing never reads a whole document.
const LISTING: &str = "listing.json";

#[derive(Clone, Debug)]
pub(crate) struct Store {
    runs: PathBuf,
}

/// The right to write a run's folder.
#[derive(Debug)]
pub(crate) struct Lease {
    pub id: RunId,
    pub dir: RunDir,
    lock: Lock,
}

impl Store {
    pub fn new(home: &Path) -> Self {
        Self { runs: home.join("runs") }
    }

    pub fn create(&self) -> Result<Lease, Error> {
        let id = RunId::new(&uuid::Uuid::new_v4().simple().to_string()[..12]);
        let dir = RunDir::new(self.runs.join(id.as_str()));
        let furnish = || {
            let lock = Lock::acquire(&dir.path().join(LOCK))?;
            create_private(&dir.shared()).map(|()| lock)
        };
        let create = || {
            create_private(&self.runs)?;
            create_new_private(dir.path())?;
            furnish().inspect_err(|_| abandon(&dir))
        };
        let lock = create().map_err(|error| Error::storage(dir.path(), &error))?;
        Ok(Lease { id, dir, lock })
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
        let refuse = |message: String, hint: String| Err(Refusal::new("runId", message, hint).into());
        // Only an ID may become part of a path.
        let is_id = !prefix.is_empty() && prefix.bytes().all(|b| b.is_ascii_hexdigit());
        let mut ids = if is_id && self.runs.join(prefix).is_dir() { vec![prefix.to_owned()] } else { self.ids()? };
        ids.retain(|id| is_id && id.starts_with(prefix));
        match ids.as_slice() {
            [id] => Ok((RunId::new(id), RunDir::new(self.runs.join(id)))),
            [] => refuse(
                format!("there is no run `{}`", muster_core::text::excerpt(prefix, 40)),
                "`muster list` shows the runs".into(),
            ),
            [first, second, ..] => refuse(
                format!("`{prefix}` starts {} IDs", ids.len()),
                format!("write more of it: {first}, {second}, …"),
            ),
        }
    }

    pub fn list(&self) -> Result<RunList, Error> {
        let mut list = RunList::default();
        for dir in self.ids()?.into_iter().map(|id| RunDir::new(self.runs.join(id))) {
            match summary(&dir) {
                Ok(run) => list.runs.push(run),
                // A run that is being created has no files yet.
                Err(_) if is_live(&dir) => {}
                Err(error) => list.warnings.push(error.to_string()),
            }
        }
        list.runs.sort_by_key(|run| std::cmp::Reverse(run.started_at));
        Ok(list)
    }
}

impl Lease {
    /// `None` if a supervisor has it. Readers hold the lock for an instant, and one that is ending soon lets go.
    pub async fn take(id: &RunId, dir: &RunDir) -> Result<Option<Self>, Error> {
        let path = dir.path().join(LOCK);
        for _ in 0..50 {
            match Lock::try_acquire(&path).map_err(|error| Error::storage(&path, &error))? {
                Some(lock) => return Ok(Some(Self { id: id.clone(), dir: dir.clone(), lock })),
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
        Ok(None)
    }

    /// Notes the marker that this supervisor's processes carry.
    pub fn sign(&self, marker: &str) -> io::Result<()> {
        self.lock.write_note(marker)
    }

    /// The marker of the supervisor before this one.
    pub fn signature(&self) -> Option<Marker> {
        Marker::parse(&self.lock.read_note().ok()?)
    }

    pub fn write_status(&self, document: &Document) -> io::Result<u64> {
        write_json(&self.dir.path().join(LISTING), &document.summary())?;
        write_json(&self.dir.status(), document)
    }

    pub fn write_result(&self, document: &Document) -> io::Result<()> {
        write_json(&self.dir.result(), document)?;
        self.write_status(document)?;
        write_private(&self.dir.summary(), &document.to_markdown())
    }
}

/// Removes the folder of a run that never began. No command could open it, so none could remove it.
pub(crate) fn abandon(dir: &RunDir) {
    let _ = fs::remove_dir_all(dir.path());
}

fn summary(dir: &RunDir) -> Result<RunSummary, Error> {
    match read_json::<RunSummary>(&dir.path().join(LISTING)) {
        Ok(Some(run)) if run.state != Status::Running || is_live(dir) => Ok(run),
        _ => Ok(document(dir)?.summary()),
    }
}

pub(crate) fn is_live(dir: &RunDir) -> bool {
    lock::is_held(&dir.path().join(LOCK))
}

/// Blocks until the run has no supervisor.
pub(crate) fn wait_for_release(dir: &RunDir) -> io::Result<()> {
    lock::wait_until_free(&dir.path().join(LOCK))
}

/// The journal is the truth. The stored documents only save replaying it.
pub(crate) fn document(dir: &RunDir) -> Result<Document, Error> {
    let live = is_live(dir);
    // A folder that was moved has a document whose paths are no longer true.
    let is_current = |document: &Document| document.format_version == FORMAT_VERSION && document.run_dir == *dir;
    match read_json(&dir.status()).ok().flatten().filter(is_current) {
        Some(document) if live || document.state.is_over() => Ok(document),
        _ if live => Ok(journal::replay(dir)?.document()),
        _ => Ok(journal::replay(dir)?.lost_document()),
    }
}
