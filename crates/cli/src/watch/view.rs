//! What the inspector shows: the runs, the selected run's steps, and the selected step's transcript.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use muster_core::view::{Document, RunSummary, StepRow};
use muster_core::{RunId, Status, StepId};
use muster_runner::{Engine, Error};

const MAX_RUNS: usize = 200;
const TRANSCRIPT_BYTES: u64 = 64 << 10;

pub struct View {
    /// Set if only this run is watched.
    only: Option<RunId>,
    runs: Vec<RunSummary>,
    /// The selected run, whose steps are unfolded.
    pub document: Option<Document>,
    /// The length of that run's journal just before `document` was read.
    journal_bytes: Option<u64>,
    pub selection: Option<Selection>,
    pub transcript: String,
    pub mode: Mode,
    /// Lines from the transcript's end, or from a diff's start.
    pub scroll: usize,
    pub message: String,
}

/// The selected row. It is held by ID, so that it stays the same while other rows come and go.
#[derive(Clone, PartialEq)]
pub struct Selection {
    pub run: RunId,
    pub step: Option<StepId>,
}

pub enum Mode {
    Browse,
    Diff(String),
    Typing(Prompt, String),
    Confirming(Confirmation),
}

#[derive(Clone, Copy)]
pub enum Prompt {
    Steer,
    Reply,
    Resume,
}

#[derive(Clone, Copy)]
pub enum Confirmation {
    Stop,
    Apply,
}

pub enum Row<'a> {
    Run(&'a RunSummary),
    Step { run: &'a RunId, step: &'a StepRow, depth: usize },
}

impl Row<'_> {
    pub fn selection(&self) -> Selection {
        match self {
            Self::Run(run) => Selection { run: run.run_id.clone(), step: None },
            Self::Step { run, step, .. } => Selection { run: (*run).clone(), step: Some(step.id.clone()) },
        }
    }
}

impl View {
    pub fn new(only: Option<RunId>) -> Self {
        let selection = only.clone().map(|run| Selection { run, step: None });
        Self {
            only,
            runs: Vec::new(),
            document: None,
            journal_bytes: None,
            selection,
            transcript: String::new(),
            mode: Mode::Browse,
            scroll: 0,
            message: String::new(),
        }
    }

    pub fn rows(&self) -> Vec<Row<'_>> {
        fn unfold<'a>(run: &'a RunId, steps: &'a [StepRow], depth: usize, rows: &mut Vec<Row<'a>>) {
            for step in steps {
                rows.push(Row::Step { run, step, depth });
                unfold(run, &step.children, depth + 1, rows);
            }
        }
        let mut rows = Vec::new();
        for run in &self.runs {
            rows.push(Row::Run(run));
            if let Some(document) = self.document.as_ref().filter(|document| document.run_id == run.run_id) {
                unfold(&run.run_id, &document.steps, 1, &mut rows);
            }
        }
        rows
    }

    pub fn position(&self, rows: &[Row]) -> usize {
        rows.iter().position(|row| Some(row.selection()) == self.selection).unwrap_or_default()
    }

    pub fn move_by(&mut self, distance: isize) {
        let rows = self.rows();
        let target = self.position(&rows).saturating_add_signed(distance).min(rows.len().saturating_sub(1));
        self.selection = rows.get(target).map(Row::selection);
        self.scroll = 0;
    }

    pub fn selected_step(&self) -> Option<&StepRow> {
        let id = self.selection.as_ref()?.step.as_ref()?;
        self.document.as_ref()?.all_steps().into_iter().find(|step| step.id == *id)
    }

    pub async fn refresh(&mut self, engine: &Engine) {
        if self.only.is_none() {
            self.runs = engine.list().map(|list| list.runs).unwrap_or_default();
            self.runs.sort_by_key(|run| run.state.is_over());
            self.runs.truncate(MAX_RUNS);
            self.selection = self.selection.take().or_else(|| self.rows().first().map(Row::selection));
        }
        self.refresh_selection(engine).await;
    }

    pub async fn refresh_selection(&mut self, engine: &Engine) {
        let Some(selection) = self.selection.clone() else { return };
        if let Err(error) = self.read_document(engine, &selection.run).await {
            self.document = None;
            self.message = error.to_string();
        }
        if let Some(document) = &self.document {
            match self.runs.iter_mut().find(|run| run.run_id == document.run_id) {
                Some(run) => *run = document.summary(),
                None => self.runs.push(document.summary()),
            }
        }
        let log = self.document.as_ref().zip(selection.step.as_ref()).map(|(run, step)| run.run_dir.step(step).log());
        self.transcript = log.and_then(|log| tail(&log).ok()).unwrap_or_default();
    }

    /// Reading a lost run replays its whole journal, so one is read again only when that has grown.
    async fn read_document(&mut self, engine: &Engine, id: &RunId) -> Result<(), Error> {
        let run = engine.open(id.as_str())?;
        let journal_bytes = std::fs::metadata(run.dir().journal()).ok().map(|journal| journal.len());
        let is_lost = self.document.as_ref().is_some_and(|shown| shown.run_id == *id && shown.state == Status::Lost);
        if !is_lost || journal_bytes != self.journal_bytes {
            self.document = Some(run.document().await?);
            self.journal_bytes = journal_bytes;
        }
        Ok(())
    }
}

fn tail(path: &Path) -> std::io::Result<String> {
    let mut file = std::fs::File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TRANSCRIPT_BYTES)))?;
    let mut bytes = Vec::new();
    file.take(TRANSCRIPT_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
