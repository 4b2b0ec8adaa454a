//! What the inspector shows: the engine's rows, and the selected row's transcript.

use std::collections::VecDeque;

use muster_core::view::{Offer, Row, TranscriptEntry};
use muster_core::{RunId, StepId};
use muster_runner::{Engine, Error, Scope, Window};

use crate::render::transcript::Length;

/// The pane has this many of a transcript's last entries.
const ENTRIES_KEPT: usize = 500;

pub struct View {
    /// Set if only this run is watched.
    only: Option<RunId>,
    pub rows: Vec<Row>,
    selection: Option<Selection>,
    pub pane: Pane,
    pub length: Length,
    pub mode: Mode,
    /// Lines from the transcript's end, or from a diff's start.
    pub scroll: usize,
    pub message: String,
}

/// The selected row. It is held by ID, so that it stays the same while other rows come and go.
#[derive(Clone, PartialEq)]
struct Selection {
    run: RunId,
    step: Option<StepId>,
}

/// The selected row's transcript.
#[derive(Default)]
pub struct Pane {
    pub entries: VecDeque<TranscriptEntry>,
    pub current: Vec<TranscriptEntry>,
    of: Option<Selection>,
    after: u64,
    /// The row, if it had ended when it was read. It is not read again until it changes.
    ended_as: Option<Row>,
}

pub enum Mode {
    Browse,
    Diff(String),
    /// The action needs a message or a yes. It is for the row that was selected when it was chosen.
    Asking(Offer, Box<Row>, String),
}

impl Selection {
    fn of(row: &Row) -> Self {
        Self { run: row.run_id.clone(), step: row.step.clone() }
    }
}

impl View {
    /// `first` is the run to select, unless another has a question.
    pub async fn open(engine: &Engine, only: Option<RunId>, first: Option<RunId>) -> Self {
        let mut view = Self {
            selection: only.clone().or(first).map(|run| Selection { run, step: None }),
            only,
            rows: Vec::new(),
            pane: Pane::default(),
            length: Length::Folded,
            mode: Mode::Browse,
            scroll: 0,
            message: String::new(),
        };
        view.read_rows(engine).await;
        let asking = view.rows.iter().find(|row| row.step.is_some() && row.state == "asking");
        view.selection = asking.or(view.selected()).map(Selection::of);
        view.refresh(engine).await;
        view
    }

    pub fn position(&self) -> usize {
        let place_of = |wanted: &Selection| self.rows.iter().position(|row| Selection::of(row) == *wanted);
        let Some(selection) = &self.selection else { return 0 };
        place_of(selection).or_else(|| place_of(&Selection { step: None, ..selection.clone() })).unwrap_or_default()
    }

    pub fn selected(&self) -> Option<&Row> {
        self.rows.get(self.position())
    }

    /// The row whose transcript the pane has. A run with only one step shows that step's.
    pub fn shown(&self) -> Option<&Row> {
        let (position, selected) = (self.position(), self.selected()?);
        let mut steps = self.rows[position + 1..].iter().take_while(|row| row.depth > 0).filter(|row| row.depth == 1);
        match (selected.depth, steps.next(), steps.next()) {
            (0, Some(only), None) if only.started_at.is_some() => Some(only),
            _ => Some(selected),
        }
    }

    pub fn move_by(&mut self, distance: isize) {
        let target = self.position().saturating_add_signed(distance).min(self.rows.len().saturating_sub(1));
        self.selection = self.rows.get(target).map(Selection::of);
        self.scroll = 0;
    }

    pub async fn refresh(&mut self, engine: &Engine) {
        self.read_rows(engine).await;
        self.selection = self.selection.take().or_else(|| self.rows.first().map(Selection::of));
        if let Err(error) = self.read_pane(engine).await {
            self.message = error.to_string();
        }
    }

    async fn read_rows(&mut self, engine: &Engine) {
        let run_ids = self.only.as_ref().map(|run| vec![run.to_string()]);
        let unfold = self.selection.as_ref().map(|selection| selection.run.to_string());
        match engine.overview(Scope { cwd: None, run_ids, unfold }).await {
            Ok(overview) => self.rows = overview.rows,
            Err(error) => self.message = error.to_string(),
        }
    }

    async fn read_pane(&mut self, engine: &Engine) -> Result<(), Error> {
        let Some(row) = self.shown().cloned() else { return Ok(()) };
        if self.pane.of != Some(Selection::of(&row)) {
            self.pane = Pane { of: Some(Selection::of(&row)), ..Pane::default() };
        }
        let pane = &mut self.pane;
        if pane.ended_as.as_ref() == Some(&row) {
            return Ok(());
        }
        let window = Window { after: pane.after, last: Some(ENTRIES_KEPT as u64) };
        let step = row.step.as_ref().map(StepId::as_str);
        let part = engine.transcript(row.run_id.as_str(), step, window).await?;
        let is_whole = part.entries.is_empty() && self.rows.iter().all(|it| it.run_id != row.run_id || !it.live);
        pane.ended_as = is_whole.then_some(row);
        pane.entries.extend(part.entries);
        pane.entries.drain(..pane.entries.len().saturating_sub(ENTRIES_KEPT));
        pane.after = part.next;
        if !part.more {
            pane.current = part.current;
        }
        Ok(())
    }
}
