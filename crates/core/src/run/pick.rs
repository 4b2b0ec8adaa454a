//! `pick`: which of a group's candidates goes on.

use serde_json::Value;

use crate::journal::Fact;
use crate::ledger::{NodeIx, NodeState, Placeholders, StepIx};
use crate::{Ledger, Status, Verdict};

/// Where a group's competition stands.
pub(super) enum Standing {
    /// The group has no `pick`, or its candidates are still at work.
    Open,
    /// The candidates have all ended, and there are several for the judge.
    ToBeJudged,
    /// Record this.
    Picked(Box<Fact>),
    /// One has been picked, or there are none. Nothing more starts.
    Decided,
    /// None can be picked as things are.
    Stuck,
}

pub(super) fn standing(ledger: &Ledger, ix: NodeIx) -> Standing {
    let node = &ledger[ix];
    if node.spec.pick.is_none() || node.state != NodeState::Open {
        return Standing::Open;
    }
    if node.picked.is_some() || node.steps.is_empty() {
        return Standing::Decided;
    }
    let picked = |step: StepIx, reason: Option<&str>| {
        let (node, step) = (node.id.clone(), ledger[step].id.clone());
        Standing::Picked(Box::new(Fact::NodePicked { node, step, reason: reason.map(str::to_owned) }))
    };
    let Some(judge) = node.judge else {
        return complete_candidates(ledger, ix).next().map_or(Standing::Open, |first| picked(first, None));
    };
    if node.running > 0 || node.waiting.iter().any(|step| *step != judge) {
        return Standing::Open;
    }
    let complete: Vec<StepIx> = complete_candidates(ledger, ix).collect();
    let is_paused = node.steps.iter().any(|step| ledger.status(*step) == Status::Paused);
    let verdict = ledger[judge].work.structured.as_deref().filter(|_| ledger.status(judge) == Status::Complete);
    match (verdict.and_then(|value| Some((chosen(ledger, ix, value).ok()?, value))), complete.as_slice()) {
        (Some((step, value)), _) => picked(step, value["reason"].as_str()),
        _ if is_paused => Standing::Stuck,
        (None, []) => Standing::Stuck,
        // A judge cannot reject, so it would be paid for nothing.
        (None, [only]) => picked(*only, Some("It is the only one that is complete.")),
        (None, _) => Standing::ToBeJudged,
    }
}

pub(super) fn complete_candidates(ledger: &Ledger, node: NodeIx) -> impl Iterator<Item = StepIx> {
    ledger[node].steps.iter().copied().filter(|step| ledger.status(*step) == Status::Complete)
}

/// The candidate that a judge's value names, by its ID or by a label that only it has. The error is for the judge.
pub(super) fn chosen(ledger: &Ledger, node: NodeIx, value: &Value) -> Result<StepIx, String> {
    let name = value["pick"].as_str().unwrap_or_default().trim();
    let candidates = || complete_candidates(ledger, node);
    let has_label = |step: &StepIx| Placeholders { ledger, step: *step }.label().eq_ignore_ascii_case(name);
    let by_label: Vec<StepIx> = candidates().filter(has_label).collect();
    let by_id = candidates().find(|step| ledger[*step].id.as_str() == name);
    by_id.or(by_label.first().copied().filter(|_| by_label.len() == 1)).ok_or_else(|| {
        let ids: Vec<&str> = candidates().map(|step| ledger[step].id.as_str()).collect();
        format!("/pick: must be the ID of one candidate: {}", ids.join(", "))
    })
}

/// What a candidate that is still at work ends with.
pub(super) fn lost() -> Verdict {
    Verdict { error: Some("another candidate was picked".into()), ..Verdict::stopped() }
}
