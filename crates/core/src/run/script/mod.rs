//! Runs a script: its requests become steps, and their results go back to it one at a time.
//!
//! A resume starts the script again from its first line. `requests.rs` matches each request to an earlier one of the
//! same content, and `answers.rs` tells it those results in the order in which it first heard them. So it takes the
//! same branches, and nothing is paid for twice.

mod admission;
mod answers;
mod ending;
mod notes;
mod requests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use self::admission::Admissions;
use self::answers::Answers;
pub(super) use self::ending::calls_to_retry;
use self::notes::Notes;
use self::requests::Requests;
use super::child::{Child, Input};
use super::context::Context;
use super::schedule::Next;
use super::{Effect, Run, budget};
use crate::ledger::{FlowIx, NodeIx, Script, StepIx, StepState};
use crate::script::{End, Moment, Order, RequestId, Turn};
use crate::workflow::Workflow;
use crate::{StopReason, Verdict};

/// One pass through a script, from its first line. None of this is journalled.
#[derive(Debug)]
pub(super) struct Pass {
    node: NodeIx,
    concurrency: u64,
    state: State,
    /// Until the script has heard all that it had heard before, it is not known which steps it still wants.
    is_replaying: bool,
    requests: Requests,
    admissions: Admissions,
    /// The step of each call.
    calls: BTreeMap<RequestId, StepIx>,
    /// The calls whose steps have not had their turn to start.
    queued: VecDeque<(RequestId, StepIx)>,
    /// Those that the script has returned without before, as in a race. They start only if it gets nowhere else.
    deferred: Vec<(RequestId, StepIx)>,
    answers: Answers,
    notes: Notes,
}

#[derive(Debug, PartialEq)]
enum State {
    /// Its next [`Turn`] is awaited.
    Computing,
    Waiting,
    Returned(Arc<str>),
    /// It hears nothing more. The steps that it has asked for still finish, and then it fails.
    CutOff(Verdict),
}

impl Pass {
    /// `None` if the run has no script.
    pub fn start(cx: &mut Context) -> Option<Self> {
        let (script, workflow) = (cx.ledger.script.as_ref()?, &cx.ledger.workflow);
        let Script { node, spec, source, .. } = script;
        let token_budget = workflow.usage_budget.tokens.hard.map(|hard| hard.0);
        let order = Order::Start {
            source: source.clone(),
            args: spec.args.clone(),
            task: workflow.task.clone(),
            seed: cx.ledger.run_id.to_string(),
            moment: Moment { now: cx.ledger.started_at, tokens_spent: 0, token_budget },
        };
        let pass = Self {
            node: *node,
            concurrency: spec.concurrency.max(1),
            state: State::Computing,
            is_replaying: true,
            requests: Requests::after(script),
            admissions: Admissions::default(),
            calls: BTreeMap::new(),
            queued: VecDeque::new(),
            deferred: Vec::new(),
            answers: Answers::default(),
            notes: Notes::default(),
        };
        cx.emit(Effect::Script(order));
        Some(pass)
    }

    pub fn take_turn(&mut self, cx: &mut Context, turn: Turn) {
        if self.state != State::Computing {
            return;
        }
        self.state = State::Waiting;
        self.requests.waiting.extend(turn.requests);
        self.notes.take(cx, turn.notes, turn.end.is_some());
        turn.warnings.into_iter().for_each(|warning| cx.warn(warning));
        match turn.end {
            Some(End::Returned { output, forgotten }) => ending::returned(self, cx, output, &forgotten),
            Some(End::Failed(error)) => fail(cx, error),
            None => {}
        }
        cx.request_scheduling();
    }

    pub fn take_admission(&mut self, cx: &mut Context, admitted: Result<Box<Workflow>, String>) {
        self.admissions.take(admitted);
        cx.request_scheduling();
    }
}

/// The children that are at work are cut off, and a resume takes them up again.
fn fail(cx: &mut Context, error: String) {
    cx.halt(FlowIx::ROOT, Verdict::failed(StopReason::ScriptError, error));
}

/// Why the next queued step has not started.
enum Hindrance {
    RateLimit,
    Budget(Verdict),
}

impl Run {
    pub(super) fn run_script(&mut self) -> Next {
        let Some(mut pass) = self.script.take() else { return Next::Wait };
        let next = self.advance_script(&mut pass);
        self.script = Some(pass);
        next
    }

    fn advance_script(&mut self, pass: &mut Pass) -> Next {
        let is_at_work = |run: &Self, pass: &Pass| run.cx.ledger[pass.node].running > 0;
        if let Some(halt) = self.cx.ledger[FlowIx::ROOT].halt.clone() {
            return if is_at_work(self, pass) { Next::Wait } else { Next::End(halt) };
        }
        if let State::Returned(output) = &pass.state {
            for step in pass.answers.unfinished() {
                self.tell(
                    step,
                    Input::Cancel(Verdict {
                        error: Some("the script has returned without it".into()),
                        ..Verdict::stopped()
                    }),
                );
            }
            return if is_at_work(self, pass) { Next::Wait } else { ending::conclude(pass, &mut self.cx, output) };
        }
        self.take_up_requests(pass);
        pass.is_replaying &= pass.state == State::Computing || pass.answers.has_old_news();
        let hindrance = if pass.is_replaying { None } else { self.start_calls(pass) };
        pass.answers.collect(&mut self.cx);
        if self.cx.ledger[FlowIx::ROOT].halt.is_some() {
            return Next::Wait;
        }
        // Behind an admission may wait a request whose result the script has to hear first.
        let is_behind = pass.admissions.is_under_way() || pass.requests.is_far_behind();
        if pass.state == State::Waiting && !is_behind && pass.answers.tell_next(&mut self.cx) {
            pass.state = State::Computing;
        }
        match (&pass.state, hindrance) {
            (State::Computing, _) | (_, Some(Hindrance::RateLimit)) => Next::Wait,
            _ if is_at_work(self, pass) => Next::Wait,
            (_, Some(Hindrance::Budget(spent))) => Next::End(spent),
            (State::CutOff(verdict), None) => Next::Fail(verdict.clone()),
            _ if !pass.deferred.is_empty() && !is_behind => {
                pass.queued.extend(pass.deferred.drain(..));
                self.cx.request_scheduling();
                Next::Wait
            }
            _ if !pass.requests.waiting.is_empty() => Next::Wait,
            // Such a step is paused or out of budget, and the run takes its verdict.
            _ if pass.answers.unfinished().next().is_some() => Next::End(Verdict::COMPLETE),
            _ => Next::Fail(ending::stuck(&self.cx.ledger)),
        }
    }

    fn start_calls(&mut self, pass: &mut Pass) -> Option<Hindrance> {
        while let Some(&(request, step)) = pass.queued.front() {
            let (ledger, gate) = (&self.cx.ledger, &self.cx.gate);
            // A step can be stopped or paused ahead of its turn.
            if matches!(ledger[step].state, StepState::Pending) {
                if ledger[pass.node].running >= pass.concurrency {
                    break;
                }
                if ledger[step].spec.may_use_model() && !ledger[step].work.has_answer() {
                    if let Some(spent) = budget::exhausted(ledger, FlowIx::ROOT).or_else(|| gate.shared.exhausted()) {
                        return Some(Hindrance::Budget(spent));
                    }
                    if let Some(closure) = gate.blocks_start(&ledger[step].spec, self.cx.now) {
                        self.waiting.hold_start(step, closure);
                        return Some(Hindrance::RateLimit);
                    }
                }
                let child = Child::start(&mut self.cx, step)?;
                self.children.insert(step, child);
            }
            pass.queued.pop_front();
            pass.answers.watch(request, step);
        }
        None
    }
}
