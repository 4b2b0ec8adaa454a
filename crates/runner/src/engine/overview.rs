//! What lists and inspectors show: which runs, their rows, and their transcripts.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use muster_core::view::{Document, Row, RunList, RunSummary, Transcript};
use muster_core::{Refusal, Remedy, RunId};
use muster_platform::RealPath;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::blocking::{blocking, briefly};
use crate::error::Error;
use crate::handle::{RunHandle, transcript_of};
use crate::supervisor::store::transcript::Window;

const RUNS_SHOWN: usize = 200;
/// Each costs a reading of its whole document.
const LIVE_RUNS_UNFOLDED: usize = 8;

/// Which runs an inspector shows. With neither `cwd` nor `runIds`, all of them.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Scope {
    /// Those that work in this folder, or below it.
    pub cwd: Option<PathBuf>,
    /// And these.
    pub run_ids: Option<Vec<String>>,
    /// A run whose steps are wanted even if it has ended.
    pub unfold: Option<String>,
}

/// Runs, each followed by its steps if it is under way or unfolded. Those that need somebody come first.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Overview {
    pub rows: Vec<Row>,
    /// Runs that could not be read, and why.
    pub warnings: Vec<String>,
}

/// The last ended run that a view has read, with its journal's length then. To read a lost one takes a replay.
#[derive(Clone, Default)]
pub(super) struct LastEnded(Arc<Mutex<Option<KnownDocument>>>);

type KnownDocument = ((RunId, u64), Arc<Document>);

impl Engine {
    /// The first `limit` runs that `fits` accepts.
    #[doc(hidden)]
    pub fn list_some(&self, fits: impl Fn(&RunSummary) -> bool, limit: usize, order: Order) -> Result<RunList, Error> {
        let mut list = self.store.list()?;
        list.runs.retain(fits);
        if order == Order::Urgency {
            list.runs.sort_by_key(|run| run.standing().rank());
        }
        list.runs.truncate(limit);
        list.runs.iter_mut().take(RUNS_SHOWN).for_each(|run| self.store.complete_listing(run));
        Ok(list)
    }

    /// The latest run of a folder or below it. With none, that of the nearest folder above it in the same repository.
    #[doc(hidden)]
    pub fn latest_in(&self, folder: &Path) -> Result<RunHandle, Error> {
        let runs = self.store.list()?.runs;
        // Some sandboxes leave an empty `.git` in the folders that they guard.
        let is_root = |above: &&Path| above.join(".git").is_file() || above.join(".git/HEAD").exists();
        let root = folder.ancestors().find(is_root).unwrap_or(folder);
        let mut folders = folder.ancestors().take_while(|above| above.starts_with(root));
        let within = runs.iter().find(|run| run.cwd.starts_with(folder));
        let latest = within.or_else(|| folders.find_map(|above| runs.iter().find(|run| run.cwd == above)));
        let none = || Refusal::new("", format!("{} has had no run", folder.display()), "name one by its ID");
        self.open(latest.ok_or_else(|| none().with(Remedy::ListRuns))?.run_id.as_str())
    }

    /// What an inspector shows.
    #[doc(hidden)]
    pub async fn overview(&self, scope: Scope) -> Result<Overview, Error> {
        let (engine, Scope { cwd, run_ids, unfold }) = (self.clone(), scope);
        let list = blocking(move || {
            let cwd = cwd.map(|cwd| cwd.real_path().unwrap_or(cwd));
            let fits = |run: &RunSummary| match (&cwd, &run_ids) {
                (None, None) => true,
                (cwd, ids) => {
                    cwd.iter().any(|cwd| run.cwd.starts_with(cwd))
                        || ids.iter().flatten().any(|id| id == run.run_id.as_str())
                }
            };
            engine.list_some(fits, RUNS_SHOWN, Order::Urgency)
        });
        let RunList { runs, mut warnings, .. } = list.await?;
        let mut rows = Vec::new();
        for (index, run) in runs.iter().enumerate() {
            let is_unfolded =
                unfold.as_deref() == Some(run.run_id.as_str()) || !run.state.is_over() && index < LIVE_RUNS_UNFOLDED;
            let with_steps =
                async { Ok::<_, Error>(self.recent_document(&self.find(run.run_id.as_str()).await?).await?.rows()) };
            match if is_unfolded { with_steps.await } else { Ok(vec![run.row()]) } {
                Ok(its) => rows.extend(its),
                Err(error) => {
                    rows.push(run.row());
                    warnings.push(error.to_string());
                }
            }
        }
        Ok(Overview { rows, warnings })
    }

    /// A part of one step's transcript. With no step, the run as a whole in the same form.
    #[doc(hidden)]
    pub async fn transcript(&self, id: &str, step: Option<&str>, window: Window) -> Result<Transcript, Error> {
        let run = self.find(id).await?;
        let document = self.recent_document(&run).await?;
        let Some(step) = step else {
            return Ok(Transcript { current: document.entries(), ..Transcript::default() });
        };
        let row = match document.step(step) {
            Ok(row) => row.clone(),
            // The step may have been added a moment ago.
            Err(_) => run.document().await?.step(step)?.clone(),
        };
        briefly(move || transcript_of(run.dir(), &row, window)).await
    }

    /// Another process's supervisor is not asked, since a suspended one would hold up the view. Its stored document
    /// may be a moment behind.
    async fn recent_document(&self, run: &RunHandle) -> Result<Arc<Document>, Error> {
        if run.supervisor.is_some() {
            return Ok(Arc::new(run.document().await?));
        }
        let journal = run.dir().journal();
        let key = (run.id().clone(), briefly(move || journal.metadata().map_or(0, |file| file.len())).await);
        let last_ended = || self.last_ended.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, document)) = last_ended().as_ref().filter(|(then, _)| *then == key) {
            return Ok(Arc::clone(document));
        }
        let document = Arc::new(run.stored_document().await?);
        if document.state.is_over() {
            *last_ended() = Some((key, Arc::clone(&document)));
        }
        Ok(document)
    }
}

/// The order of a list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    NewestFirst,
    /// First the runs that ask, then those that wait, then those at work, then the rest; each group the newest first.
    Urgency,
}
