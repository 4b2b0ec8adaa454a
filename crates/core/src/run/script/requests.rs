//! Takes up a script's requests, in the order in which it made them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::task::{Poll, ready};

use serde_json::{Value, json};

use super::{Pass, State, answers};
use crate::control::SteerMode;
use crate::journal::{Called, Fact};
use crate::ledger::{FlowIx, Script, StepIx};
use crate::plan::Caption;
use crate::run::timers::Timer;
use crate::run::{Run, launch};
use crate::script::{Call, Reply, Request, RequestId, Wanted};
use crate::text::excerpt;
use crate::{Status, StopReason, Timestamp, Verdict};

/// With this many requests still to take up, the script hears nothing that could make it ask for more.
const MAX_WAITING: usize = 10_000;
/// Steers, looks at a status and loads. No `maxChildren` holds these.
const MAX_REPLIES: usize = 10_000;
/// A script has no timers, so one that polls a child is slowed to this.
const POLL_MS: u64 = 1000;
const MAX_CAPTION_CHARS: usize = 200;
/// A call with no label is named by the start of its task.
const MAX_TASK_CHARS: usize = 40;

#[derive(Debug, Default)]
pub(super) struct Requests {
    pub waiting: VecDeque<Request>,
    /// By digest, what earlier passes have asked for and this one has not yet.
    earlier_calls: HashMap<String, VecDeque<StepIx>>,
    earlier_replies: HashMap<String, VecDeque<usize>>,
    next_polls: BTreeMap<StepIx, Timestamp>,
}

impl Requests {
    pub fn after(script: &Script) -> Self {
        let mut requests = Self::default();
        // A call that was refused is admitted anew, unless the script has already gone on from the refusal.
        let mut calls: Vec<_> =
            script.calls.iter().filter(|(_, call)| !call.is_refused || call.told.is_some()).collect();
        // A script that has tried a call again by itself gets the try that worked first.
        calls.sort_by_key(|(_, call)| call.retries);
        for (step, call) in calls {
            requests.earlier_calls.entry(call.digest.clone()).or_default().push_back(*step);
        }
        for (index, given) in script.replies.iter().enumerate() {
            requests.earlier_replies.entry(given.digest.clone()).or_default().push_back(index);
        }
        requests
    }

    pub fn is_far_behind(&self) -> bool {
        self.waiting.len() > MAX_WAITING
    }
}

impl Run {
    pub(super) fn take_up_requests(&mut self, pass: &mut Pass) {
        while let Some(request) = pass.requests.waiting.pop_front() {
            let taken = match &request.wants {
                Wanted::Call(call) => self.call(pass, &request, call),
                _ => self.reply_to(pass, &request),
            };
            match taken {
                Poll::Ready(Ok(())) if self.cx.fault.is_none() => {}
                Poll::Ready(Err(verdict)) => {
                    pass.requests.waiting.clear();
                    pass.state = State::CutOff(verdict);
                }
                _ => return pass.requests.waiting.push_front(request),
            }
        }
    }

    fn call(&mut self, pass: &mut Pass, request: &Request, call: &Call) -> Poll<Result<(), Verdict>> {
        let mut fields = call.fields.clone();
        fields.shift_remove("allowFailure");
        let digest = launch::sha256(json!([call.task, fields, call.links, call.fault]));
        let mut earlier = std::iter::from_fn(|| pass.requests.earlier_calls.get_mut(&digest)?.pop_front());
        let ledger = &self.cx.ledger;
        let is_outdated = |step: &StepIx| {
            // A yes does not hold for results that have come since it was given.
            let is_old =
                ledger.call(*step).and_then(|call| call.told).is_some_and(|it| it.seq < pass.answers.latest_seq);
            let may_still_fail = ledger.status(*step) != Status::Complete;
            call.is_approval() && is_old || may_still_fail && ledger[*step].spec.allow_failure != call.may_fail()
        };
        let step = match earlier.find(|step| !is_outdated(step)) {
            Some(step) => step,
            None => ready!(self.add_call(pass, &request.place, call, digest))?,
        };
        pass.calls.insert(request.id, step);
        match self.cx.ledger.call(step).and_then(|call| call.told) {
            Some(told) => pass.answers.retell_step(request.id, step, told),
            None if self.cx.ledger[step].end().is_some() => pass.answers.watch(request.id, step),
            None if self.cx.ledger.call(step).is_some_and(|call| call.is_unused) => {
                pass.deferred.push((request.id, step))
            }
            None => pass.queued.push_back((request.id, step)),
        }
        Poll::Ready(Ok(()))
    }

    fn add_call(&mut self, pass: &mut Pass, place: &str, call: &Call, digest: String) -> Poll<Result<StepIx, Verdict>> {
        self.may_claim(FlowIx::ROOT, 1).and_then(|()| self.room_for_rows(1)).map_err(|verdict| {
            let limit = self.cx.ledger.max_children.min(crate::plan::MAX_STEPS);
            Verdict { error: Some(format!("{place}: this call would pass the maxChildren of {limit}")), ..verdict }
        })?;
        let kind = ready!(pass.admissions.kind(&mut self.cx, call, place));
        // As a failed call, it would let the script go on unapproved.
        if let Some(refused) = kind.as_ref().err().filter(|_| call.is_approval()) {
            return Poll::Ready(Err(Verdict::failed(StopReason::ScriptError, &refused.error)));
        }
        let short = |text: &Option<String>| text.as_deref().map(|text| excerpt(text, MAX_CAPTION_CHARS));
        let (label, is_redacted) = (short(&call.label), self.cx.ledger.workflow.redact_tasks);
        let by_task =
            || Some(excerpt(call.task.trim(), MAX_TASK_CHARS)).filter(|start| !is_redacted && !start.is_empty());
        let (step, caption) =
            (self.cx.ledger.next_call_id(), Caption { label: label.or_else(by_task), phase: short(&call.phase) });
        let called =
            Called { step: step.clone(), digest, kind, task: call.task.clone(), caption, links: call.links.clone() };
        self.cx.record(Fact::ScriptCalled(Box::new(called)));
        self.cx.ledger.step_named(&step).map_or(Poll::Pending, |step| Poll::Ready(Ok(step)))
    }

    fn reply_to(&mut self, pass: &mut Pass, request: &Request) -> Poll<Result<(), Verdict>> {
        let id_of = |call: &RequestId| pass.calls.get(call).map(|step| &self.cx.ledger[*step].id);
        let digest = launch::sha256(match &request.wants {
            Wanted::Steer { call, text, is_follow_up } => json!(["steer", id_of(call), text, is_follow_up]),
            Wanted::Status { call } => json!(["status", id_of(call)]),
            Wanted::Load(name) => json!(["load", name]),
            Wanted::Call(_) => Value::Null,
        });
        let given = self.cx.ledger.script.as_ref().map_or(0, |script| script.replies.len());
        let index = match pass.requests.earlier_replies.get_mut(&digest).and_then(VecDeque::pop_front) {
            Some(index) => index,
            None if given >= MAX_REPLIES => {
                let error = format!("{}: a script may steer, poll and load {MAX_REPLIES} times in all", request.place);
                return Poll::Ready(Err(Verdict::failed(StopReason::ScriptError, error)));
            }
            None => {
                let reply = ready!(self.new_reply(pass, &request.wants));
                self.cx.record(Fact::ScriptReplied { digest, reply });
                given
            }
        };
        pass.answers.retell_reply(&self.cx.ledger, request.id, index);
        Poll::Ready(Ok(()))
    }

    fn new_reply(&mut self, pass: &mut Pass, wants: &Wanted) -> Poll<Reply> {
        Poll::Ready(match *wants {
            Wanted::Load(ref name) => ready!(pass.admissions.load(&mut self.cx, name)),
            Wanted::Steer { call, ref text, is_follow_up } if let Some(step) = pass.calls.get(&call) => {
                let mode = if is_follow_up { SteerMode::FollowUp } else { SteerMode::Steer };
                let (id, has_ended) = (self.cx.ledger[*step].id.clone(), self.cx.ledger[*step].end().is_some());
                Reply::Value(match self.steer(Some(id.as_str()), text, mode) {
                    Ok(()) => json!({"state": "queued"}),
                    Err(why) => json!({"state": if has_ended { "missed" } else { "failed" }, "error": why.message}),
                })
            }
            Wanted::Status { call } if let Some(step) = pass.calls.get(&call) => {
                let due = pass.requests.next_polls.entry(*step).or_default();
                if self.cx.now < *due {
                    self.cx.timers.set(Timer::Script, *due);
                    return Poll::Pending;
                }
                *due = self.cx.now.plus(POLL_MS);
                Reply::Value(answers::status(&self.cx.ledger, *step))
            }
            _ => Reply::Refused("the script has made no such call".into()),
        })
    }
}
