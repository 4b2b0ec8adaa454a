//! Plans that run on behalf of a child. They are part of its run: one journal, one budget, one halt.

use std::sync::Arc;

use super::context::StepContext;
use crate::Verdict;
use crate::journal::{Fact, Purpose};
use crate::ledger::FlowIx;
use crate::workflow::Workflow;

/// `None` if the ledger refuses the start.
pub(super) fn start(cx: &mut StepContext, purpose: Purpose, workflow: Workflow) -> Option<FlowIx> {
    let nested = cx.ledger().next_nested_id(cx.step, purpose);
    for warning in &workflow.warnings {
        cx.run.warn(warning.clone());
    }
    cx.record(Fact::NestedStarted { nested: nested.clone(), step: cx.id(), purpose, workflow: Arc::new(workflow) });
    let flow = cx.state().flows.last().copied().filter(|flow| cx.ledger()[*flow].id == nested)?;
    cx.run.set_deadline(flow);
    Some(flow)
}

pub(super) fn halt_all(cx: &mut StepContext, verdict: &Verdict) {
    for flow in cx.state().flows.clone() {
        cx.run.halt(flow, Verdict { timeout_phase: None, ..verdict.clone() });
    }
}
