//! A flow as a list of rows, which is how the run document and a delegating child both see it.

use super::{FlowIx, Ledger, NodeIx, NodeState, StepIx};
use crate::workflow::{FanOut, NodeKind};
use crate::{StopReason, TimeoutPhase, Verdict};

#[derive(Clone, Copy)]
pub(crate) enum Row<'a> {
    Step(StepIx),
    /// A fan-out that has no steps yet, or never got any.
    Unexpanded(NodeIx, &'a FanOut),
}

impl<'a> Row<'a> {
    /// In plan order, without the rows of nested flows.
    pub fn all_in(ledger: &'a Ledger, flow: FlowIx) -> Vec<Self> {
        let mut rows = Vec::new();
        add_rows(ledger, &ledger[flow].nodes, &mut rows);
        rows
    }

    /// Where it stands. A complete step has an error if its answer could not be saved.
    pub fn verdict(self, ledger: &Ledger) -> Verdict {
        match self {
            Self::Step(step) => match ledger[step].end() {
                Some(end) => {
                    let error = end.verdict.error.clone().or_else(|| end.output_save_error.clone());
                    Verdict { error, ..end.verdict.clone() }
                }
                None => verdict_without_end(ledger, step),
            },
            Self::Unexpanded(node, _) => match &ledger[node].state {
                NodeState::Failed(verdict) => verdict.clone(),
                _ => ledger[node].failure.clone().unwrap_or_else(|| Verdict::plain(ledger.unstarted_status(node))),
            },
        }
    }
}

fn add_rows<'a>(ledger: &'a Ledger, nodes: &[NodeIx], rows: &mut Vec<Row<'a>>) {
    // A fan-out's own acceptance is no child. It has a row only to say what went wrong, or what it cost.
    let has_news = |check: &StepIx| {
        !ledger[*check].flows.is_empty() || ledger[*check].end().is_some_and(|end| !end.verdict.is_complete())
    };
    for &ix in nodes {
        let node = &ledger[ix];
        let judge = node.judge.filter(|judge| ledger[*judge].start.is_some() || ledger[*judge].end().is_some());
        let check = node.check.filter(has_news);
        rows.extend(node.steps.iter().copied().chain(check).chain(judge).map(Row::Step));
        for round in &node.rounds {
            add_rows(ledger, round, rows);
        }
        if let NodeKind::FanOut(fan_out) = &node.spec.kind
            && node.steps.is_empty()
            && check.is_none()
            && (node.failure.is_some()
                || !matches!(node.state, NodeState::Open | NodeState::Complete | NodeState::Revisited))
        {
            rows.push(Row::Unexpanded(ix, fan_out));
        }
    }
}

/// A step that was waiting in its group when time ran out is skipped, and says why.
fn verdict_without_end(ledger: &Ledger, step: StepIx) -> Verdict {
    let mut verdict = Verdict::plain(ledger.status(step));
    let timed_out =
        ledger[ledger.flow_of(step)].verdict().is_some_and(|end| end.stop_reason == Some(StopReason::Timeout));
    if timed_out && ledger[ledger[step].node].state == NodeState::Open {
        verdict.stop_reason = Some(StopReason::Timeout);
        verdict.timeout_phase = Some(TimeoutPhase::Queued);
    }
    verdict
}
