//! `muster list`, and the run that a command means when it is given no ID.

use std::path::{Path, PathBuf};

use muster_core::Refusal;
use muster_core::view::RunSummary;
use muster_platform::RealPath;
use muster_runner::{Engine, Error, Order, RunHandle};

use crate::args::ListArgs;
use crate::output::{Output, say, warning};
use crate::render;

const RUNS_LISTED: usize = 20;

pub fn list(engine: &Engine, args: ListArgs, output: Output) -> Result<(), Error> {
    let folder = args.cwd.or(args.here.then(|| ".".into())).map(|folder| real_path(&folder)).transpose()?;
    let fits = |run: &RunSummary| {
        let is_in_state = |state: &String| {
            *state == run.state.to_string()
                || *state == run.standing().word()
                || state == "waiting" && run.waiting_until.is_some() && !run.state.is_over()
        };
        folder.iter().all(|folder| run.cwd.starts_with(folder))
            && (args.state.is_empty() || args.state.iter().any(is_in_state))
    };
    if output == Output::Json {
        return output
            .result(&engine.list_some(fits, args.limit.unwrap_or(usize::MAX), Order::NewestFirst)?, render::runs);
    }
    let list = engine.list_some(fits, args.limit.unwrap_or(RUNS_LISTED), Order::Urgency)?;
    list.warnings.iter().for_each(|text| say(&warning(text)));
    output.result(&list, |list| match list.runs.is_empty() {
        true if folder.is_some() || !args.state.is_empty() => "No run fits. `muster list` shows them all.".into(),
        true => "No runs yet. Start one with `muster run -t TASK`.".into(),
        false => render::runs(list),
    })
}

/// The run with this ID, or else this folder's latest.
pub fn open_or_latest(engine: &Engine, id: Option<&str>) -> Result<RunHandle, Error> {
    match id {
        Some(id) => engine.open(id),
        None => engine.latest_in(&real_path(".".as_ref())?),
    }
}

fn real_path(folder: &Path) -> Result<PathBuf, Refusal> {
    // A folder that has been deleted can still have runs.
    let path = folder.real_path().or_else(|_| std::path::absolute(folder));
    path.map_err(|error| Refusal::new(folder.display(), error.to_string(), "name a folder that exists"))
}
