//! `muster logs`: the steps' transcripts, as they are or as they grow.

use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom};

use muster_core::StepId;
use muster_core::journal::{Entry, Fact, Live};
use muster_core::text::printable;
use muster_core::view::StepRow;
use muster_runner::{Error, RunHandle, Update, select_steps};
use serde_json::json;

use crate::output::{Output, print};

pub async fn logs(run: &RunHandle, step: Option<&str>, output: Output) -> Result<(), Error> {
    let document = run.document().await?;
    let rows = select_steps(&document, step, |row| row.started_at.is_some())?;
    let log = |row: &StepRow| String::from_utf8_lossy(&read_from(run, &row.id, 0)).into_owned();
    if output == Output::Json {
        let steps: Vec<_> = rows.iter().map(|row| json!({"id": row.id, "label": row.label, "log": log(row)})).collect();
        return print(&json!({"runId": run.id(), "steps": steps}).to_string());
    }
    rows.iter().try_for_each(|row| {
        print(&format!("== {} {} ({}) ==\n{}", row.id, row.label, row.status, printable(&log(row))))
    })
}

/// A step that has not started has no log.
fn read_from(run: &RunHandle, step: &StepId, offset: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Ok(mut file) = std::fs::File::open(run.dir().step(step).log()) {
        let _ = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_to_end(&mut bytes));
    }
    bytes
}

/// Prints whole lines, each after its step's ID, until the run ends. Events say when to look, so nothing polls.
pub async fn follow(run: &RunHandle, only: Option<&str>) -> Result<(), Error> {
    let document = run.document().await?;
    let only = only.map(|name| document.step(name)).transpose()?.map(|row| &row.id);
    let (mut feed, mut tails) = (run.subscribe(0).await?, Tails { run, only, offsets: HashMap::new() });
    while let Some(update) = feed.next().await? {
        match update {
            Update::Live(Live::Text { step, text }) if text.contains('\n') => tails.catch_up(&step, Rest::Wait)?,
            Update::Live(Live::Tool { step, .. }) => tails.catch_up(&step, Rest::Wait)?,
            Update::Live(_) => {}
            Update::Recorded(json) => match serde_json::from_str::<Entry>(json.get()).map(|entry| entry.fact) {
                Ok(Fact::StepStarted { step, .. } | Fact::StepSpent { step, .. }) => {
                    tails.catch_up(&step, Rest::Wait)?
                }
                Ok(Fact::StepCompleted(end) | Fact::StepFailed(end)) => {
                    tails.catch_up(&end.step, Rest::Print)?;
                    tails.line(
                        &end.step,
                        &format!("[{}] {}", end.verdict.status, end.verdict.error.unwrap_or_default()),
                    )?;
                }
                Ok(Fact::QuestionAsked { step, question }) => {
                    tails.line(&step, &format!("[asks] {}", question.text))?
                }
                _ => {}
            },
        }
    }
    // A lost run records no end for its running steps, so their last lines are printed here.
    tails.offsets.clone().keys().try_for_each(|step| tails.catch_up(step, Rest::Print))
}

struct Tails<'a> {
    run: &'a RunHandle,
    only: Option<&'a StepId>,
    offsets: HashMap<StepId, u64>,
}

/// What becomes of a last line that has no end yet.
#[derive(PartialEq)]
enum Rest {
    Wait,
    Print,
}

impl Tails<'_> {
    fn catch_up(&mut self, step: &StepId, rest: Rest) -> Result<(), Error> {
        let offset = self.offsets.entry(step.clone()).or_default();
        let mut bytes = read_from(self.run, step, *offset);
        if rest == Rest::Wait {
            bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        }
        *offset += bytes.len() as u64;
        self.line(step, &String::from_utf8_lossy(&bytes))
    }

    fn line(&self, step: &StepId, text: &str) -> Result<(), Error> {
        if self.only.is_some_and(|only| only != step) {
            return Ok(());
        }
        print(&printable(text).lines().map(|line| format!("{step} | {}\n", line.trim_end())).collect::<String>())
    }
}
