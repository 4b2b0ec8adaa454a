//! Which result a script hears next, and what it is told of it.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use serde_json::{Value, json};

use crate::journal::Fact;
use crate::ledger::{FlowIx, StepIx, Told};
use crate::run::context::Context;
use crate::run::{Effect, failure};
use crate::script::{Order, RequestId};
use crate::{Ledger, Status};

#[derive(Debug, Default)]
pub(super) struct Answers {
    /// The steps that have had their turn to start, and have no result for the script yet.
    watched: Vec<(RequestId, StepIx)>,
    /// The results whose order is on record. They go first, so that a replay hears them as the first pass did.
    recorded: BTreeMap<u64, (RequestId, Subject, Told)>,
    fresh: VecDeque<(RequestId, StepIx)>,
    /// Where in the journal the newest of the results that the script has heard is.
    pub latest_seq: u64,
}

#[derive(Clone, Copy, Debug)]
enum Subject {
    Step(StepIx),
    /// Its place in the ledger's `replies`.
    Reply(usize),
}

impl Answers {
    pub fn watch(&mut self, request: RequestId, step: StepIx) {
        self.watched.push((request, step));
    }

    pub fn retell_step(&mut self, request: RequestId, step: StepIx, told: Told) {
        self.recorded.insert(told.seq, (request, Subject::Step(step), told));
    }

    pub fn retell_reply(&mut self, ledger: &Ledger, request: RequestId, index: usize) {
        if let Some(given) = ledger.script.as_ref().and_then(|script| script.replies.get(index)) {
            self.recorded.insert(given.told.seq, (request, Subject::Reply(index), given.told));
        }
    }

    pub fn has_old_news(&self) -> bool {
        !self.recorded.is_empty()
    }

    pub fn unfinished(&self) -> impl Iterator<Item = StepIx> {
        self.watched.iter().map(|(_, step)| *step)
    }

    /// The calls whose results are there, and which the script has not heard.
    pub fn untold(&self) -> impl Iterator<Item = RequestId> {
        let calls = self.recorded.values().filter(|(_, subject, _)| matches!(subject, Subject::Step(_)));
        calls.map(|(request, ..)| *request).chain(self.watched.iter().chain(&self.fresh).map(|(request, _)| *request))
    }

    /// Notes the steps that have ended. A script never hears of a pause, of a limit of the run's or of a person's no,
    /// so no `catch` gets past those.
    pub fn collect(&mut self, cx: &mut Context) {
        self.watched.retain(|&(request, step)| {
            let Some(verdict) = cx.ledger[step].end().map(|end| end.verdict.clone()) else { return true };
            if cx.ledger[step].spec.is_approval() && !matches!(verdict.status, Status::Complete | Status::Paused) {
                cx.halt(FlowIx::ROOT, failure::blame(&verdict, &cx.ledger[step].id));
            } else if failure::may_be_passed(&verdict) {
                self.fresh.push_back((request, step));
                return false;
            }
            true
        });
    }

    /// Returns whether there was a result to tell.
    pub fn tell_next(&mut self, cx: &mut Context) -> bool {
        if let Some((request, step)) = self.fresh.pop_front_if(|_| self.recorded.is_empty()) {
            cx.record(Fact::ScriptAnswered { step: cx.ledger[step].id.clone() });
            cx.ledger.call(step).and_then(|call| call.told).inspect(|told| self.retell_step(request, step, *told));
        }
        let Some((_, (request, subject, told))) = self.recorded.pop_first() else { return false };
        self.latest_seq = self.latest_seq.max(told.seq);
        let value = match subject {
            Subject::Step(step) => json!({"value": result(&cx.ledger, step)}),
            Subject::Reply(index) => json!(cx.ledger.script.as_ref().map(|script| &script.replies[index].reply)),
        };
        cx.emit(Effect::Script(Order::Answer { request, value, moment: told.moment }));
        true
    }
}

/// Where a step stands, without its answer.
pub(super) fn status(ledger: &Ledger, ix: StepIx) -> Value {
    let (step, verdict) = (&ledger[ix], ledger[ix].end().map(|end| &end.verdict));
    json!({
        "step": step.id,
        "agent": step.spec.agent,
        "status": ledger.status(ix),
        "stopReason": verdict.and_then(|verdict| verdict.stop_reason),
        "error": verdict.and_then(|verdict| verdict.error.as_ref()),
        "progress": step.inbox.progress,
    })
}

fn result(ledger: &Ledger, ix: StepIx) -> Value {
    let (step, mut result) = (&ledger[ix], status(ledger, ix));
    result["output"] = json!(step.handed_on());
    if let Some(value) = &step.work.structured {
        result["value"] = json!(value);
    }
    let last_check = step.work.rounds.last().and_then(|round| round.verify_runs.last());
    result["checkOutput"] = json!(last_check.map(|run| &run.stdout));
    let (worktree, saved) = (step.shown_worktree(), step.end().and_then(|end| end.saved_path.as_deref()));
    result["outputPath"] = json!(ledger.dir.step(&step.id).output(0).to_string_lossy());
    result["savedPath"] = json!(saved.map(Path::to_string_lossy));
    result["hasWorktree"] = json!(worktree.is_some());
    result["patchPath"] = json!(worktree.and_then(|tree| tree.patch_path.as_deref()).map(Path::to_string_lossy));
    result
}
