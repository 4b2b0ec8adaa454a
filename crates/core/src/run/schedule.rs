//! What runs next: one node at a time, and as many of its steps as it allows.

use super::child::{Child, Input};
use super::failure::{self, blame};
use super::pick::{self, Standing};
use super::timers::Timer;
use super::{Run, budget, fan_out};
use crate::journal::Fact;
use crate::ledger::{FlowIx, NodeIx, NodeState, Outputs, Results};
use crate::plan::MAX_STEPS;
use crate::workflow::{self, NodeKind, Role};
use crate::{Status, StopReason, Verdict};

/// What a flow's first remaining node needs.
#[allow(clippy::large_enum_variant, reason = "it is returned and matched at once, never stored")]
pub(super) enum Next {
    /// Record this fact.
    Record(Fact),
    /// The node fails, and no step is to blame.
    Fail(Verdict),
    /// The node's steps are running.
    Wait,
    /// The plan ends here, with this verdict unless a step has a worse one.
    End(Verdict),
}

impl Run {
    pub(super) fn advance(&mut self) {
        for flow in self.cx.ledger.open_flows.clone() {
            // A halt that has not reached its children yet comes first.
            if !self.cx.newly_halted.is_empty() {
                return;
            }
            let verdict = match self.cx.fault.clone() {
                Some(fault) => Some(fault).filter(|_| self.has_wound_down(flow)),
                None if self.is_attended(flow) => self.advance_flow(flow),
                None => None,
            };
            if let Some(verdict) = verdict {
                self.end_flow(flow, verdict);
            }
        }
    }

    /// After a fault the ledger's counts cannot be trusted, so this goes by the children that are really there.
    fn has_wound_down(&self, flow: FlowIx) -> bool {
        self.children.keys().all(|step| self.cx.ledger.flow_of(*step) != flow)
    }

    /// A resumed plan waits for the step that it runs for, which holds its folder and passes halts on to it.
    fn is_attended(&self, flow: FlowIx) -> bool {
        self.cx.ledger[flow].owner.is_none_or(|owner| self.children.get(&owner.step).is_some_and(Child::is_prepared))
    }

    fn end_flow(&mut self, flow: FlowIx, verdict: Verdict) {
        self.cx.timers.clear(Timer::Deadline(flow));
        let of_shared =
            self.cx.gate.shared.overspent().filter(|_| flow == FlowIx::ROOT && self.cx.ledger.usage().turns > 0);
        if let Some(warning) = budget::overspent(&self.cx.ledger, flow).or(of_shared) {
            self.cx.warn(warning);
        }
        let Some(owner) = self.cx.ledger[flow].owner else {
            if verdict.status != Status::Paused {
                self.cx.ledger.all_steps().for_each(|step| self.cx.fail_steers(step));
            }
            return self.cx.record(Fact::RunCompleted { verdict, usage: self.cx.ledger.usage() });
        };
        self.cx.record(Fact::NestedCompleted { nested: self.cx.ledger[flow].id.clone(), verdict });
        self.tell(owner.step, Input::NestedEnded(flow, owner.purpose));
    }

    /// Goes as far as it can without waiting. Returns the verdict once the flow has ended.
    fn advance_flow(&mut self, flow: FlowIx) -> Option<Verdict> {
        while let Some(&node) = self.cx.ledger[flow].remaining.front() {
            match self.next(node) {
                Next::Record(fact) => self.cx.record(fact),
                Next::Fail(verdict) => {
                    self.cx.record(Fact::NodeFailed { node: self.cx.ledger[node].id.clone(), verdict })
                }
                Next::Wait => return None,
                Next::End(cause) => match failure::way_on(&self.cx.ledger, node, &cause) {
                    Some(fact) => self.go_on(fact),
                    None => return Some(failure::verdict_of(&self.cx.ledger, flow, cause)),
                },
            }
            if self.cx.fault.is_some() {
                return None;
            }
        }
        let ledger = &self.cx.ledger;
        if ledger[flow].failing.is_some() {
            return Some(failure::verdict_of(ledger, flow, Verdict::COMPLETE));
        }
        // A child that was told to wrap up gives the run its reason too.
        let mut ends = ledger
            .all_steps()
            .filter(|step| flow == FlowIx::ROOT && ledger.flow_of(*step) == flow)
            .filter(|step| !ledger[*step].is_excused && !ledger.is_call_excused(*step))
            .filter_map(|step| ledger[step].end());
        Some(Verdict { stop_reason: ends.find_map(|end| end.verdict.stop_reason), ..Verdict::COMPLETE })
    }

    fn go_on(&mut self, fact: Fact) {
        if let Fact::NodeTolerated { verdict, .. } = &fact {
            self.cx.warn(failure::tolerated_warning(verdict));
        }
        self.cx.record(fact);
    }

    /// The candidates that are still at work are stopped, so that nothing more is paid for them.
    fn record_pick(&mut self, node: NodeIx, fact: Fact) {
        self.cx.record(fact);
        for step in self.cx.ledger[node].steps.clone() {
            self.tell(step, Input::Cancel(pick::lost()));
        }
    }

    /// A condition with a typo in it would skip work in silence.
    fn warn_of_slip(&mut self, ix: NodeIx) {
        let (ledger, node) = (&self.cx.ledger, &self.cx.ledger[ix]);
        let condition = match (&node.state, &node.spec.kind) {
            (NodeState::Pending, _) => node.spec.when.as_ref(),
            (NodeState::Open, NodeKind::Repeat { until, .. }) => Some(&**until),
            _ => None,
        };
        if let Some(slip) = condition.and_then(|condition| Outputs { ledger, flow: node.flow }.slip_in(condition)) {
            self.cx.warn(format!("a condition may be miswritten: {slip}"));
        }
    }

    fn next(&mut self, ix: NodeIx) -> Next {
        self.warn_of_slip(ix);
        let ledger = &self.cx.ledger;
        let (node, id) = (&ledger[ix], ledger[ix].id.clone());
        let outputs = Outputs { ledger, flow: node.flow };
        match (&node.state, &node.spec.kind) {
            (NodeState::Failed(verdict), NodeKind::Script(_)) => Next::End(verdict.clone()),
            (NodeState::Failed(verdict), _) => Next::End(blame(verdict, &id)),
            (_, NodeKind::Script(_)) => self.run_script(),
            (NodeState::Pending, _) if node.spec.when.as_ref().is_some_and(|when| !outputs.satisfy(when)) => {
                Next::Record(Fact::NodeSkipped { node: id })
            }
            (NodeState::Pending, NodeKind::Repeat { .. }) => Next::Record(Fact::RoundStarted { node: id, round: 1 }),
            (_, NodeKind::Repeat { body, until, max_rounds }) => {
                let round = node.rounds.len() as u64 + 1;
                if outputs.satisfy(until) {
                    Next::Record(Fact::NodeCompleted { node: id })
                } else if round - node.rounds_before_resume as u64 > *max_rounds {
                    let error = format!("`{until}` still does not hold after the maxRounds of {max_rounds}");
                    Next::Fail(Verdict::failed(StopReason::MaxRounds, error))
                } else {
                    let next = Next::Record(Fact::RoundStarted { node: id, round });
                    self.room_for_rows(workflow::rows(body)).map_or_else(Next::Fail, |()| next)
                }
            }
            (NodeState::Pending, NodeKind::FanOut(spec)) => {
                let max_items = node.max_items.unwrap_or(spec.expand.max_items);
                let items = fan_out::items(outputs, spec, max_items).and_then(|items| {
                    self.may_claim(node.flow, items.len())?;
                    self.room_for_rows(items.len() as u64).map(|()| items)
                });
                items.map_or_else(Next::Fail, |items| Next::Record(Fact::NodeExpanded { node: id, items }))
            }
            (NodeState::Pending, _) => {
                self.may_claim(node.flow, node.steps.len()).map_or_else(Next::Fail, |()| self.run_steps(ix))
            }
            _ => self.run_steps(ix),
        }
    }

    /// A group claims all of its children at once, so that `maxChildren` never stops it halfway.
    pub(super) fn may_claim(&self, flow: FlowIx, children: usize) -> Result<(), Verdict> {
        let ledger = &self.cx.ledger;
        let limit = ledger.max_children;
        let left = limit.saturating_sub(ledger.claimed);
        if children as u64 <= left || !ledger[flow].claims_children() {
            return Ok(());
        }
        let error = format!("it needs {children} children, and {left} of the run's maxChildren of {limit} are left");
        Err(Verdict::failed(StopReason::MaxChildren, error))
    }

    pub(super) fn room_for_rows(&self, rows: u64) -> Result<(), Verdict> {
        if self.cx.ledger.has_room_for(rows) {
            return Ok(());
        }
        Err(Verdict::failed(StopReason::MaxChildren, format!("a run has at most {MAX_STEPS} steps, started or not")))
    }

    fn run_steps(&mut self, ix: NodeIx) -> Next {
        let sharing = self.cx.ledger[ix].spec.sharing();
        loop {
            let (ledger, node) = (&self.cx.ledger, &self.cx.ledger[ix]);
            let halt = ledger[node.flow].halt.clone();
            let is_judges_turn = match pick::standing(ledger, ix) {
                Standing::Picked(fact) if self.cx.fault.is_none() => {
                    self.record_pick(ix, *fact);
                    continue;
                }
                Standing::Picked(_) => return Next::Wait,
                Standing::Decided if node.running > 0 => return Next::Wait,
                Standing::Decided => return Next::Record(Fact::NodeCompleted { node: node.id.clone() }),
                Standing::Stuck => return Next::End(halt.unwrap_or(Verdict::COMPLETE)),
                Standing::ToBeJudged => true,
                Standing::Open => false,
            };
            let next = node.waiting.first().filter(|step| node.judge != Some(**step) || is_judges_turn);
            let next = next.map(|step| (*step, &ledger[*step]));
            let is_check = next.is_some_and(|(_, step)| step.spec.role == Role::GroupCheck);
            // Judging work that is done needs no budget, and nor does a command or an approval.
            let needs_model = next.filter(|(_, step)| step.spec.may_use_model() && !step.work.has_answer());
            let spent = needs_model
                .and_then(|_| budget::exhausted(ledger, node.flow).or_else(|| self.cx.gate.shared.exhausted()));
            let fails_fast = sharing.fail_fast && node.spec.pick.is_none();
            let spoiled = if is_check {
                !failure::has_enough_members(ledger, ix)
            } else {
                fails_fast && failure::has_failed_member(ledger, ix)
            };
            let room = if is_check { 1 } else { sharing.concurrency.max(1) };
            match next {
                Some((step, _)) if halt.is_none() && spent.is_none() && !spoiled && node.running < room => {
                    let closure = needs_model.and_then(|(_, step)| self.cx.gate.blocks_start(&step.spec, self.cx.now));
                    if let Some(closure) = closure {
                        self.waiting.hold_start(step, closure);
                        return Next::Wait;
                    }
                    let Some(child) = Child::start(&mut self.cx, step) else { return Next::Wait };
                    self.children.insert(step, child);
                }
                _ if node.running > 0 => return Next::Wait,
                None if node.unsuccessful == 0 && node.waiting.is_empty() => return self.complete(ix),
                _ => return Next::End(halt.or(spent).unwrap_or(Verdict::COMPLETE)),
            }
        }
    }

    fn complete(&self, ix: NodeIx) -> Next {
        let ledger = &self.cx.ledger;
        if let NodeKind::FanOut(fan_out) = &ledger[ix].spec.kind
            && let Some(schema) = fan_out.collect.as_ref().and_then(|collect| collect.output_schema.as_ref())
            && let Some(results) = (Results { ledger, node: ix }).collection().structured
            && let Err(faults) = schema.check(&results)
        {
            let error = format!("the collected results do not match `collect.outputSchema`:\n{faults}");
            return Next::Fail(Verdict::failed(StopReason::SchemaMismatch, error));
        }
        Next::Record(Fact::NodeCompleted { node: ledger[ix].id.clone() })
    }
}
