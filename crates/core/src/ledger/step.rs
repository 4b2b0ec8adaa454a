//! A step is one child's place in a run.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::answer::WholeAnswer;
use super::index::{FlowIx, NodeIx};
use super::work::Work;
use crate::acceptance::Worktree;
use crate::child::Job;
use crate::control::{Activity, Question, Steer, SteerState};
use crate::journal::{Item, OutputBaseline, StepEnd, Workplace};
use crate::plan::{Host, OutputMode};
use crate::workflow::ChildSpec;
use crate::{StepId, Timestamp, Verdict};

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub id: StepId,
    pub node: NodeIx,
    pub spec: Arc<ChildSpec>,
    pub item: Option<Item>,
    pub state: StepState,
    pub start: Option<Start>,
    pub workplace: Workplace,
    pub work: Work,
    pub inbox: Inbox,
    /// The flows that have run for it.
    pub flows: Vec<FlowIx>,
    /// Whether its node has been left without it. It then counts for no verdict, and no resume takes it up.
    pub is_excused: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum StepState {
    Pending,
    Running,
    Ended(Box<StepEnd>, Timestamp),
}

#[derive(Clone, Debug)]
pub(crate) struct Start {
    pub at: Timestamp,
    pub label: String,
    pub host: Host,
    pub launch_digest: String,
}

/// What passes between a step and whoever supervises it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inbox {
    pub steers: Vec<Steer>,
    pub questions: Vec<Question>,
    pub activity: Option<Activity>,
    pub progress: Option<String>,
}

impl Step {
    pub(super) fn new(id: StepId, node: NodeIx, spec: Arc<ChildSpec>, item: Option<Item>) -> Self {
        Self {
            id,
            node,
            spec,
            item,
            state: StepState::Pending,
            start: None,
            workplace: Workplace::default(),
            work: Work::default(),
            inbox: Inbox::default(),
            flows: Vec::new(),
            is_excused: false,
        }
    }

    pub fn end(&self) -> Option<&StepEnd> {
        match &self.state {
            StepState::Ended(end, _) => Some(end),
            StepState::Pending | StepState::Running => None,
        }
    }

    /// Ends a step that has no live child. Its text so far is its output, and no file or patch is saved.
    pub fn cut_off(&self, verdict: Verdict) -> StepEnd {
        let (step, output) = (self.id.clone(), self.work.text.clone());
        StepEnd { step, verdict, output, long_reply: None, saved_path: None, output_save_error: None, worktree: None }
    }

    /// The folder that its child works in.
    pub fn cwd(&self) -> &Path {
        self.workplace.worktree.as_ref().map_or(&self.spec.cwd, |worktree| &worktree.cwd)
    }

    /// Its worktree. A copy that stood in for the checkout is of no interest once its patch is in, and it is gone.
    pub fn shown_worktree(&self) -> Option<&Worktree> {
        let is_spent =
            |tree: &Worktree| self.spec.worktree.is_none() && tree.patch_path.is_some() && tree.kept.is_none();
        self.workplace.worktree.as_ref().filter(|tree| !is_spent(tree))
    }

    /// Its last text, or the name of its file. Conditions read this.
    pub fn output(&self) -> Arc<str> {
        self.file_note().unwrap_or_else(|| self.work.text.clone())
    }

    /// What later steps get of it: its whole answer, or the name of its file.
    pub fn handed_on(&self) -> Arc<str> {
        match self.whole_answer() {
            // Most answers are one reply, which may be too large to copy for each view.
            Some(WholeAnswer { long_reply: None, value: None, .. }) | None => self.output(),
            Some(answer) => answer.text().into(),
        }
    }

    /// `None` if only the name of its file is passed on.
    pub fn whole_answer(&self) -> Option<WholeAnswer<'_>> {
        self.only_file().is_none().then(|| self.answer_in_file())
    }

    /// The part of its whole answer that came before its `output`.
    pub fn long_reply(&self) -> Option<&Arc<str>> {
        self.end()?.long_reply.as_ref().filter(|_| self.only_file().is_none())
    }

    fn answer_in_file(&self) -> WholeAnswer<'_> {
        let long_reply = self.end().and_then(|end| end.long_reply.as_deref());
        WholeAnswer { long_reply, output: &self.work.text, value: self.value_in_answer() }
    }

    /// The value that belongs to its whole answer. A command's would only repeat its output.
    pub fn value_in_answer(&self) -> Option<&Value> {
        self.work.structured.as_deref().filter(|_| self.spec.command().is_none())
    }

    fn only_file(&self) -> Option<&Path> {
        let is_file_only = self.spec.output.as_ref().is_some_and(|output| output.mode == OutputMode::FileOnly);
        self.end()?.saved_path.as_deref().filter(|_| is_file_only)
    }

    fn file_note(&self) -> Option<Arc<str>> {
        let (path, text) = (self.only_file()?, self.answer_in_file().for_programs());
        let (bytes, lines) = (text.len(), text.lines().count());
        Some(format!("Output saved to: {} ({bytes} bytes, {lines} lines)", path.display()).into())
    }

    /// The baseline of its `output` file, given the state that has just been `found`. The first one stands,
    /// for as long as the child may have written the file.
    pub fn output_baseline(&self, found: Option<OutputBaseline>) -> Option<OutputBaseline> {
        if self.workplace.output_is_untouched {
            return found;
        }
        self.workplace.output_baseline.clone().or(match found {
            // Only a journal from before baselines were recorded has a child at work without one.
            Some(OutputBaseline::Present { stamp }) if self.work.is_under_way => {
                Some(OutputBaseline::Unattributed { stamp })
            }
            found => found,
        })
    }

    pub(super) fn placed(&mut self, job: &Job) {
        self.work.job = Some(job.clone());
        // A job on a `machine` is only a place in its queue. Any other job is the child itself.
        self.work.is_under_way |= self.spec.machine.is_none();
    }

    pub(super) fn settle_steer(&mut self, id: &str, state: SteerState) -> Result<(), String> {
        let steer = self.inbox.steers.iter_mut().find(|steer| steer.id == id && steer.state == SteerState::Queued);
        steer.ok_or_else(|| format!("`{id}` is not queued"))?.state = state;
        if state == SteerState::Delivered {
            self.work.steered();
        }
        Ok(())
    }
}
