//! How a flow starts and ends.

use std::sync::Arc;

use super::{Problem, ensure, ensure_is_an_end, ensure_room, layout, steps};
use crate::control::SteerState;
use crate::journal::Purpose;
use crate::ledger::{FlowIx, Ledger, Owner};
use crate::workflow::{self, Workflow};
use crate::{NodeId, Status, StopReason, Timestamp, Verdict};

pub(super) fn start_nested(
    ledger: &mut Ledger,
    id: &NodeId,
    owner: Owner,
    workflow: &Arc<Workflow>,
    at: Timestamp,
) -> Result<(), Problem> {
    ensure(*id == ledger.next_nested_id(owner.step, owner.purpose), "the nested plan is out of turn")?;
    ensure_room(ledger, workflow::rows(&workflow.nodes))?;
    let flow = layout::add_flow(ledger, id.clone(), workflow, Some(owner), at);
    let step = &mut ledger[owner.step];
    step.flows.push(flow);
    match owner.purpose {
        Purpose::Delegation => step.work.unreported.push(flow),
        Purpose::Review => step.work.reviews.push(flow),
        Purpose::Watchdog => {}
    }
    Ok(())
}

/// Ends a flow, if the verdict fits its state.
pub(super) fn close(ledger: &mut Ledger, flow: FlowIx, verdict: &Verdict, at: Timestamp) -> Result<(), Problem> {
    ensure_is_an_end(verdict)?;
    ensure(!verdict.is_complete() || ledger[flow].remaining.is_empty(), "the plan has nodes left")?;
    end(ledger, flow, verdict, at);
    Ok(())
}

pub(super) fn end(ledger: &mut Ledger, flow: FlowIx, verdict: &Verdict, at: Timestamp) {
    ledger.open_flows.remove(&flow);
    ledger[flow].end = Some((verdict.clone(), at));
}

/// A stop overrides a pause, and also ends what a lost supervisor left running.
pub(super) fn end_run(ledger: &mut Ledger, verdict: &Verdict, at: Timestamp) -> Result<(), Problem> {
    close(ledger, FlowIx::ROOT, verdict, at)?;
    ledger.waiting_until.take_if(|_| verdict.stop_reason != Some(StopReason::RateLimited));
    if matches!(verdict.status, Status::Stopped | Status::Complete) {
        for step in ledger.all_steps() {
            steps::abandon(ledger, step, at);
            for steer in ledger[step].inbox.steers.iter_mut().filter(|steer| steer.state == SteerState::Queued) {
                steer.state = SteerState::Failed;
            }
        }
    }
    Ok(())
}
