//! Reads the rows of the run document out of a ledger.

use super::step_row::{AcceptanceLedger, AcceptanceRound, EarlierOutput, StepRow};
use crate::acceptance::Round;
use crate::ledger::{FlowIx, NodeIx, Placeholders, Row, StepIx, StepState, Work};
use crate::run::Run;
use crate::workflow::ChildSpec;
use crate::{Ledger, Status, StepId, Usage};

#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub ledger: &'a Ledger,
    /// Only a live run knows which tool a child is running.
    pub live: Option<&'a Run>,
}

impl Rows<'_> {
    pub fn of_flow(self, flow: FlowIx) -> Vec<StepRow> {
        let rows = Row::all_in(self.ledger, flow).into_iter().map(|row| match row {
            Row::Step(step) => self.of_step(step),
            Row::Unexpanded(node, fan_out) => {
                self.unstarted(row, StepId::new(self.ledger[node].id.as_str()), node, &fan_out.spec)
            }
        });
        rows.collect()
    }

    pub fn of_step(self, ix: StepIx) -> StepRow {
        let ledger = self.ledger;
        let (step, work) = (&ledger[ix], &ledger[ix].work);
        let plain = self.unstarted(Row::Step(ix), step.id.clone(), step.node, &step.spec);
        let (dir, limit) = (ledger.dir.step(&step.id), ledger.workflow.max_output);
        let whole = step.output();
        let output = limit.cut(&whole);
        let earlier = work.earlier.iter().enumerate();
        let mut model_attempts = work.attempts.clone();
        if let Some(last) = model_attempts.last_mut() {
            last.success &= matches!(plain.status, Status::Complete | Status::Partial);
        }
        let node = &ledger[step.node];
        let is_candidate = node.spec.pick.is_some() && node.judge != Some(ix);
        let picked = node.picked.as_ref().filter(|picked| picked.step == ix);
        let machine_owner = ledger.machine_owner(ix).map(|owner| &ledger[owner]);
        StepRow {
            task: Placeholders { ledger, step: ix }.brief(),
            edited_files: work.edited.iter().cloned().collect(),
            calls: self.live.map(|run| run.latest_calls(ix)).unwrap_or_default(),
            waiting_for: self.live.and_then(|run| run.waiting_for(ix)),
            item_key: step.item.as_ref().map(|item| item.key.clone()),
            output: output.to_owned(),
            long_reply: step.long_reply().map(|long| limit.cut(long).to_owned()),
            output_path: dir.output(work.earlier.len()),
            truncated: [&whole].into_iter().chain(step.long_reply()).any(|text| limit.cut(text).len() < text.len()),
            earlier_outputs: earlier
                .map(|(index, text)| EarlierOutput {
                    output: limit.cut(text).to_owned(),
                    output_path: dir.output(index),
                })
                .collect(),
            saved_path: step.end().and_then(|end| end.saved_path.clone()),
            output_save_error: step.end().and_then(|end| end.output_save_error.clone()),
            structured_output: work.structured.clone(),
            model: work.answered_by.clone().or_else(|| Some(work.attempts.last()?.model.clone())).or(plain.model),
            requested_model: plain.requested_model.or_else(|| Some(work.attempts.first()?.model.clone())),
            model_attempts,
            usage: work.usage,
            cache_hit_rate: work.usage.cache_hit_rate(),
            wrapped_up: work.wrap_up.is_some() && plain.status == Status::Complete,
            picked: is_candidate.then_some(picked.is_some()),
            pick_reason: picked.and_then(|picked| picked.reason.clone()),
            excused: step.is_excused || ledger.is_call_excused(ix),
            acceptance: acceptance(work),
            worktree: ledger.shown_worktree(ix),
            steers: step.inbox.steers.clone(),
            question: step.inbox.questions.first().cloned(),
            progress: step.inbox.progress.clone(),
            activity_state: step.inbox.activity,
            children: step.flows.iter().flat_map(|flow| self.of_flow(*flow)).collect(),
            current_tool: self.live.and_then(|run| run.current_tool(ix)).map(str::to_owned),
            host: step.start.as_ref().map_or(plain.host, |start| start.host),
            machine: machine_owner.and_then(|owner| Some(owner.spec.machine.as_ref()?.name.clone())),
            job: work.job.clone().or_else(|| machine_owner?.work.job.clone()),
            launch_digest: step.start.as_ref().map(|start| start.launch_digest.clone()),
            called_at: ledger.call(ix).map(|call| call.made_at),
            started_at: step.start.as_ref().map(|start| start.at),
            ended_at: if let StepState::Ended(_, at) = step.state { Some(at) } else { None },
            ..plain
        }
    }

    /// A row with only what is known before any work is done, and its verdict.
    fn unstarted(self, row: Row, id: StepId, node: NodeIx, spec: &ChildSpec) -> StepRow {
        let (dir, verdict) = (self.ledger.dir.step(&id), row.verdict(self.ledger));
        let is_left = self.ledger.with_loops(node).any(|node| self.ledger[node].is_tolerated());
        StepRow {
            id,
            agent: spec.agent.clone(),
            label: row.label(self.ledger),
            phase: spec.caption.phase.clone().or_else(|| phase_of(self.ledger, node)),
            task: None,
            edited_files: Vec::new(),
            calls: Vec::new(),
            waiting_for: None,
            item_key: None,
            status: verdict.status,
            stop_reason: verdict.stop_reason,
            error: verdict.error,
            timeout_phase: verdict.timeout_phase,
            output: String::new(),
            long_reply: None,
            output_path: dir.output(0),
            truncated: false,
            saved_path: None,
            output_save_error: None,
            structured_output: None,
            model: spec.model.id.clone(),
            requested_model: spec.model.id.clone(),
            model_attempts: Vec::new(),
            usage: Usage::default(),
            cache_hit_rate: None,
            earlier_outputs: Vec::new(),
            wrapped_up: false,
            picked: None,
            pick_reason: None,
            excused: is_left,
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
            run: spec.command().map(str::to_owned),
            machine: spec.machine.as_ref().map(|machine| machine.name.clone()),
            job: None,
            launch_digest: None,
            session_file: dir.session(),
            called_at: None,
            started_at: None,
            ended_at: None,
        }
    }
}

/// The `phase` of a node, or of the nearest loop around it that has one.
pub(super) fn phase_of(ledger: &Ledger, node: NodeIx) -> Option<String> {
    ledger.with_loops(node).find_map(|ix| ledger[ix].spec.caption.phase.clone())
}

pub(super) fn acceptance(work: &Work) -> Option<AcceptanceLedger> {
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
