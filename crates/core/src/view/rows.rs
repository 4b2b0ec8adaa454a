//! Reads the run document out of a ledger.

use std::sync::Arc;

use super::{AcceptanceLedger, AcceptanceRound, Document, EarlierOutput, Graph, NamedOutput, StepRow};
use crate::acceptance::{Round, Worktree};
use crate::journal::FORMAT_VERSION;
use crate::ledger::{FlowIx, NodeIx, NodeState, Scope, StepIx, StepState};
use crate::workflow::{ChildSpec, NodeKind};
use crate::{Ledger, Status, StepId, StopReason, TimeoutPhase, Usage, Verdict, text};

/// The tool that a step is running, which only its live supervisor knows.
pub(crate) type CurrentTool<'a> = &'a dyn Fn(StepIx) -> Option<&'a str>;

impl Ledger {
    /// The run document.
    pub fn document(&self) -> Document {
        self.document_with(&|_| None)
    }

    /// The document of a run whose supervisor has died. What was running is pending again.
    pub fn lost_document(&self) -> Document {
        let mut document = self.document();
        if !self.is_over() {
            document.state = Status::Lost;
            document.error = Some(format!("the supervisor (pid {}) died before the run had ended", self.pid));
            interrupt(&mut document.steps);
            document.workflow_graph = Graph::of(self, &document.steps);
        }
        document
    }

    /// One step's row of the document.
    pub fn step_row(&self, step: &StepId) -> Option<StepRow> {
        Some(self.row(self.step_named(step)?, &|_| None))
    }

    pub(crate) fn document_with(&self, current_tool: CurrentTool) -> Document {
        let root = &self[FlowIx::ROOT];
        let (verdict, ended_at) = self.end().cloned().unzip();
        let verdict = verdict.unwrap_or(Verdict::plain(Status::Running));
        let (output, truncated) = self.cut(&self.output());
        // The complete members of a group that has not completed are worth having too.
        let unfinished = root.agenda.front().into_iter().flat_map(|node| self.names_of(*node));
        let outputs = root.outputs.clone().into_iter().chain(unfinished).filter_map(|(name, binding)| {
            let output = self.named(FlowIx::ROOT, &name, binding)?;
            Some((name, NamedOutput { text: self.cut(&output.text).0.into(), ..output }))
        });
        let mut steps = Vec::new();
        self.add_rows(&root.nodes, current_tool, &mut steps);
        Document {
            format_version: FORMAT_VERSION,
            run_id: self.run_id.clone(),
            mode: self.workflow.mode,
            state: verdict.status,
            success: verdict.is_complete(),
            stop_reason: verdict.stop_reason,
            error: verdict.error,
            output,
            truncated,
            outputs: outputs.collect(),
            usage: self.usage(),
            usage_budget: Some(root.budget).filter(|budget| *budget != Default::default()),
            warnings: self.warnings.clone(),
            pid: self.pid,
            cwd: self.workflow.cwd.clone(),
            run_dir: self.dir.clone(),
            started_at: self.started_at,
            ended_at,
            workflow_graph: Graph::of(self, &steps),
            steps,
        }
    }

    pub(crate) fn rows_of(&self, flow: FlowIx) -> Vec<StepRow> {
        let mut rows = Vec::new();
        self.add_rows(&self[flow].nodes, &|_| None, &mut rows);
        rows
    }

    fn cut(&self, whole: &str) -> (String, bool) {
        let size = |limit| usize::try_from(limit).unwrap_or(usize::MAX);
        let limit = self.workflow.max_output;
        let kept = text::head(whole, size(limit.bytes), size(limit.lines));
        (kept.to_owned(), kept.len() < whole.len())
    }

    fn add_rows(&self, nodes: &[NodeIx], current_tool: CurrentTool, rows: &mut Vec<StepRow>) {
        for &ix in nodes {
            let node = &self[ix];
            rows.extend(node.steps.iter().map(|step| self.row(*step, current_tool)));
            // A fan-out's own acceptance is no child. It has a row to say what went wrong, or what it cost.
            let has_news = |check: &StepIx| {
                !self[*check].flows.is_empty() || self[*check].end().is_some_and(|end| !end.verdict.is_complete())
            };
            rows.extend(node.check.filter(has_news).map(|check| self.row(check, current_tool)));
            node.rounds.iter().for_each(|round| self.add_rows(round, current_tool, rows));
            if let NodeKind::FanOut(fan_out) = &node.spec.kind
                && node.steps.is_empty()
                && !matches!(node.state, NodeState::Open | NodeState::Complete | NodeState::Revisited)
            {
                let verdict = match &node.state {
                    NodeState::Failed(verdict) => verdict.clone(),
                    _ => Verdict::plain(self.unstarted_status(ix)),
                };
                let mut row = self.blank_row(StepId::new(node.id.as_str()), ix, &fan_out.spec, verdict);
                row.label = node.spec.caption.label.clone().unwrap_or_else(|| format!("expand:{}", row.agent));
                rows.push(row);
            }
        }
    }

    fn blank_row(&self, id: StepId, node: NodeIx, spec: &ChildSpec, verdict: Verdict) -> StepRow {
        let dir = self.dir.step(&id);
        StepRow {
            id,
            agent: spec.agent.clone(),
            label: spec.agent.clone(),
            phase: spec.caption.phase.clone().or_else(|| self.phase_of(node)),
            item_key: None,
            status: verdict.status,
            stop_reason: verdict.stop_reason,
            error: verdict.error,
            timeout_phase: verdict.timeout_phase,
            output: String::new(),
            output_path: dir.output(0),
            truncated: false,
            saved_path: None,
            output_save_error: None,
            structured_output: None,
            model: spec.model.id.clone(),
            requested_model: spec.model.id.clone(),
            model_attempts: Vec::new(),
            usage: Usage::default(),
            earlier_outputs: Vec::new(),
            wrapped_up: false,
            acceptance: None,
            worktree: None,
            steers: Vec::new(),
            question: None,
            progress: None,
            activity_state: None,
            children: Vec::new(),
            current_tool: None,
            host: spec.host,
            backend: spec.recipe.backend(),
            machine: spec.machine.as_ref().map(|machine| machine.name.clone()),
            job: None,
            launch_digest: None,
            session_file: dir.session(),
            started_at: None,
            ended_at: None,
        }
    }

    pub(super) fn phase_of(&self, node: NodeIx) -> Option<String> {
        std::iter::successors(Some(node), |ix| self[*ix].parent).find_map(|ix| self[ix].spec.caption.phase.clone())
    }

    fn row(&self, ix: StepIx, current_tool: CurrentTool) -> StepRow {
        let (step, work) = (&self[ix], &self[ix].work);
        let verdict = step.end().map_or_else(|| self.verdict_without_end(ix), |end| end.verdict.clone());
        let mut row = self.blank_row(step.id.clone(), step.node, &step.spec, verdict);
        row.item_key = step.item.as_ref().map(|item| item.key.clone());
        (row.output, row.truncated) = self.cut(&self.answer(ix));
        row.structured_output = work.structured.clone();
        row.requested_model = row.requested_model.or_else(|| Some(work.attempts.first()?.model.clone()));
        row.model = work.answered_by.clone().or_else(|| Some(work.attempts.last()?.model.clone())).or(row.model);
        row.model_attempts = work.attempts.clone();
        if let Some(last) = row.model_attempts.last_mut() {
            last.success &= matches!(row.status, Status::Complete | Status::Partial);
        }
        (row.usage, row.job) = (work.usage, work.job.clone());
        row.current_tool = current_tool(ix).map(str::to_owned);
        row.wrapped_up = work.wrap_up.is_some() && row.status == Status::Complete;
        row.acceptance = self.acceptance(ix);
        // A copy that stood in for the checkout is of no interest once its patch is in, and it is gone.
        let is_spent =
            |tree: &Worktree| step.spec.worktree.is_none() && tree.patch_path.is_some() && tree.kept.is_none();
        row.worktree = step.workplace.worktree.clone().filter(|tree| !is_spent(tree));
        if let Some(traveller) = self.traveller(ix).filter(|traveller| *traveller != ix).map(|step| &self[step]) {
            row.machine = traveller.spec.machine.as_ref().map(|machine| machine.name.clone());
            row.job = row.job.or_else(|| traveller.work.job.clone());
        }
        (row.steers, row.question) = (step.inbox.steers.clone(), step.inbox.questions.first().cloned());
        (row.progress, row.activity_state) = (step.inbox.progress.clone(), step.inbox.activity);
        step.flows.iter().for_each(|flow| self.add_rows(&self[*flow].nodes, current_tool, &mut row.children));
        let dir = self.dir.step(&step.id);
        let earlier = |(index, text): (usize, &Arc<str>)| EarlierOutput {
            output: self.cut(text).0,
            output_path: dir.output(index),
        };
        (row.earlier_outputs, row.output_path) =
            (work.earlier.iter().enumerate().map(earlier).collect(), dir.output(work.earlier.len()));
        match &step.start {
            Some(start) => {
                (row.label, row.host) = (start.label.clone(), start.host);
                (row.started_at, row.launch_digest) = (Some(start.at), Some(start.launch_digest.clone()));
            }
            None => row.label = Scope { ledger: self, step: ix }.label(),
        }
        if let StepState::Ended(end, at) = &step.state {
            (row.ended_at, row.saved_path) = (Some(*at), end.saved_path.clone());
            row.output_save_error = end.output_save_error.clone();
            row.error = row.error.or_else(|| end.output_save_error.clone());
        }
        row
    }

    pub(super) fn acceptance(&self, step: StepIx) -> Option<AcceptanceLedger> {
        let work = &self[step].work;
        let round = |round: &Round| AcceptanceRound {
            report: round.report.clone(),
            reviews: round.reviews.clone(),
            failures: round.failures.clone(),
        };
        Some(AcceptanceLedger {
            status: work.acceptance?,
            verify_runs: work.rounds.iter().flat_map(|round| round.verify_runs.clone()).collect(),
            rounds: work.rounds.iter().map(round).collect(),
        })
    }

    /// A step that was waiting in its group when time ran out is skipped, and says why.
    fn verdict_without_end(&self, ix: StepIx) -> Verdict {
        let mut verdict = Verdict::plain(self.status(ix));
        let timed_out =
            self[self.flow_of(ix)].end.as_ref().is_some_and(|(end, _)| end.stop_reason == Some(StopReason::Timeout));
        if timed_out && self[self[ix].node].state == NodeState::Open {
            (verdict.stop_reason, verdict.timeout_phase) = (Some(StopReason::Timeout), Some(TimeoutPhase::Queued));
        }
        verdict
    }
}

fn interrupt(rows: &mut [StepRow]) {
    for row in rows.iter_mut().filter(|row| row.status == Status::Running) {
        (row.status, row.question, row.activity_state) = (Status::Pending, None, None);
        interrupt(&mut row.children);
    }
}
