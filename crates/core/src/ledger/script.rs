//! What a script has asked for and been told, over all the times that it has been started.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::index::{NodeIx, StepIx};
use super::{FlowIx, Ledger};
use crate::script::{Moment, Note, Reply, Source};
use crate::workflow::{self, ChildSpec};
use crate::{Status, StepId, Timestamp};

#[derive(Clone, Debug)]
pub(crate) struct Script {
    pub node: NodeIx,
    pub spec: Arc<workflow::Script>,
    /// The plan's, unless a resume has replaced it.
    pub source: Source,
    /// Set once any of its code is the project's. Its commands then need trust.
    pub project_file: Option<PathBuf>,
    /// The children that its calls have been admitted as, without their tasks.
    pub kinds: Vec<Arc<ChildSpec>>,
    pub calls: BTreeMap<StepIx, Call>,
    pub replies: Vec<GivenReply>,
    pub notes: Vec<Note>,
    /// What it has returned.
    pub output: Option<Arc<str>>,
    /// What `script.retrying` has announced, until `run.resumed` follows.
    pub(super) retry: Option<(Vec<StepIx>, Option<Source>)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    /// Calls with the same content have the same one.
    pub digest: String,
    /// Whether admission refused it. Its step then never starts.
    pub is_refused: bool,
    pub made_at: Timestamp,
    pub told: Option<Told>,
    /// The time that the script reads after any try, so that the calls which follow keep their content.
    pub(super) first_told_at: Option<Timestamp>,
    /// How often a resume has tried it again.
    pub retries: u64,
    /// Whether the script has returned without it: it lost a race, or is no longer made.
    pub is_unused: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct GivenReply {
    pub digest: String,
    pub reply: Reply,
    pub told: Told,
}

/// When a script heard of a result. A replay tells it in the same order, and at the same moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Told {
    pub seq: u64,
    pub moment: Moment,
}

impl Script {
    pub(super) fn new(node: NodeIx, spec: &Arc<workflow::Script>) -> Self {
        Self {
            node,
            spec: Arc::clone(spec),
            source: spec.source.clone(),
            project_file: spec.project_file.clone(),
            kinds: Vec::new(),
            calls: BTreeMap::new(),
            replies: Vec::new(),
            notes: Vec::new(),
            output: None,
            retry: None,
        }
    }
}

impl Ledger {
    /// The ID of a script's node. Its calls are `step-1`, `step-2` and so on.
    pub(crate) const SCRIPT_ID: &str = "script";

    pub(crate) fn next_call_id(&self) -> StepId {
        StepId::new(format!("step-{}", self.script.as_ref().map_or(0, |script| script.calls.len()) + 1))
    }

    /// `None` unless the step is one of a script's.
    pub(crate) fn call(&self, step: StepIx) -> Option<&Call> {
        self.script.as_ref()?.calls.get(&step)
    }

    /// The calls that a script has been told have failed.
    pub(crate) fn failed_calls(&self) -> impl Iterator<Item = StepIx> {
        let calls = self.script.iter().flat_map(|script| &script.calls);
        let heard = calls.filter(|(_, call)| call.told.is_some() && !call.is_unused).map(|(step, _)| *step);
        heard.filter(|step| self.status(*step) != Status::Complete)
    }

    /// Whether the run's verdict does without a script's step.
    pub(crate) fn is_call_excused(&self, step: StepIx) -> bool {
        let may_fail = self[step].spec.allow_failure && self.status(step) != Status::Complete;
        self.call(step).is_some_and(|call| call.is_unused || call.told.is_some() && may_fail)
    }

    pub(super) fn told_at(&self, now: Timestamp) -> Told {
        let token_budget = self[FlowIx::ROOT].budget.tokens.hard.map(|hard| hard.0);
        Told { seq: self.seq + 1, moment: Moment { now, tokens_spent: self.usage().tokens(), token_budget } }
    }
}
