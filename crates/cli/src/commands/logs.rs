//! `muster logs`: the steps' transcripts.

use muster_core::text::printable;
use muster_core::view::StepRow;
use muster_runner::{Error, RunHandle, select_steps};
use serde_json::json;

use crate::output::{Output, print};

pub async fn logs(run: &RunHandle, step: Option<&str>, output: Output) -> Result<(), Error> {
    let document = run.document().await?;
    let rows = select_steps(&document, step, |row| row.started_at.is_some())?.into_iter();
    // A step that has not started has no log.
    let log = |row: &StepRow| {
        String::from_utf8_lossy(&std::fs::read(run.dir().step(&row.id).log()).unwrap_or_default()).into_owned()
    };
    if output == Output::Json {
        let steps: Vec<_> = rows.map(|row| json!({"id": row.id, "label": row.label, "log": log(row)})).collect();
        return print(&json!({"runId": run.id(), "steps": steps}).to_string());
    }
    for row in rows {
        print(&format!("== {} {} ({}) ==\n{}", row.id, row.label, row.status, printable(&log(row))))?;
    }
    Ok(())
}
