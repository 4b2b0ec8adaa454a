//! Which runs a list or an inspector shows, and their rows.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use muster_core::view::{Row, RunList, RunSummary};
use muster_core::{Refusal, Remedy, RunId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::blocking::blocking;
use crate::error::Error;
use crate::handle::RunHandle;

const RUNS_SHOWN: usize = 200;
/// Each costs a question to its supervisor.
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

/// The rows of the last ended run that was unfolded, with its journal's length then. To read a lost one takes a replay.
#[derive(Clone, Default)]
pub(super) struct EndedRows(Arc<Mutex<Option<KnownRows>>>);

type KnownRows = ((RunId, u64), Vec<Row>);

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
        let root = folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(folder);
        let mut folders = folder.ancestors().take_while(|above| above.starts_with(root));
        let latest = folders.find_map(|folder| runs.iter().find(|run| run.cwd.starts_with(folder)));
        let none = || Refusal::new("", format!("{} has had no run", folder.display()), "name one by its ID");
        self.open(latest.ok_or_else(|| none().with(Remedy::ListRuns))?.run_id.as_str())
    }

    /// What an inspector shows.
    #[doc(hidden)]
    pub async fn overview(&self, scope: Scope) -> Result<Overview, Error> {
        let (engine, Scope { cwd, run_ids, unfold }) = (self.clone(), scope);
        let list = blocking(move || {
            let cwd = cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd));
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
            match if is_unfolded { self.rows_of(run).await } else { Ok(vec![run.row()]) } {
                Ok(its) => rows.extend(its),
                Err(error) => {
                    rows.push(run.row());
                    warnings.push(error.to_string());
                }
            }
        }
        Ok(Overview { rows, warnings })
    }

    async fn rows_of(&self, listed: &RunSummary) -> Result<Vec<Row>, Error> {
        let run = self.find(listed.run_id.as_str()).await?;
        if !listed.state.is_over() {
            return Ok(run.document().await?.rows());
        }
        let journal = run.dir().journal();
        let key = (run.id().clone(), blocking(move || journal.metadata().map_or(0, |file| file.len())).await);
        let known = || self.ended_rows.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, rows)) = known().as_ref().filter(|(then, _)| *then == key) {
            return Ok(rows.clone());
        }
        let rows = run.document().await?.rows();
        *known() = Some((key, rows.clone()));
        Ok(rows)
    }
}

/// The order of a list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    NewestFirst,
    /// First the runs that ask, then those that wait, then those at work, then the rest; each group the newest first.
    Urgency,
}
