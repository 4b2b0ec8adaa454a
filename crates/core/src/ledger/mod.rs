//! The state of a run, as a fold over its journal. It records; it decides nothing.

mod apply;
mod outputs;
mod reopen;
mod states;
mod tree;
mod work;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub(crate) use self::outputs::Scope;
pub(crate) use self::tree::{Flow, FlowIx, Node, NodeIx, NodeState, Owner, Step, StepIx, StepState};
pub use self::work::ModelAttempt;
pub(crate) use self::work::{Standing, WrapUp};
use crate::journal::{Entry, FORMAT_VERSION, Fact};
use crate::layout::RunDir;
use crate::plan::MAX_STEPS;
use crate::workflow::{self, Workflow};
use crate::{NodeId, RunId, StepId, Timestamp, Usage, Verdict};

/// What a journal says of its run.
#[derive(Clone, Debug)]
pub struct Ledger {
    pub(crate) run_id: RunId,
    pub(crate) dir: RunDir,
    pub(crate) pid: u32,
    pub(crate) started_at: Timestamp,
    pub(crate) workflow: Arc<Workflow>,
    pub(crate) seq: u64,
    pub(crate) warnings: Vec<String>,
    /// Children that open nodes have claimed of `maxChildren`. None is ever given back.
    pub(crate) claimed: u64,
    /// The plans that have not ended: the run's own, and those of its reviewers and nested runs.
    pub(crate) open_flows: BTreeSet<FlowIx>,
    flows: Vec<Flow>,
    nodes: Vec<Node>,
    steps: Vec<Step>,
    node_by_id: HashMap<NodeId, NodeIx>,
    step_by_id: HashMap<StepId, StepIx>,
}

/// A journal that does not make sense.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("entry {seq}: {problem}")]
#[non_exhaustive]
pub struct Damage {
    /// The first entry that does not fit.
    pub seq: u64,
    /// Why not.
    pub problem: String,
}

impl Ledger {
    /// The ledger of a journal that holds only its first entry.
    pub fn open(first: &Entry) -> Result<Self, Damage> {
        let damage = |problem: String| Damage { seq: first.seq, problem };
        match &first.fact {
            Fact::RunStarted { format_version, .. } if *format_version > FORMAT_VERSION => {
                Err(damage(format!("format {format_version} is newer than this muster's format {FORMAT_VERSION}")))
            }
            Fact::RunStarted { workflow, .. } if workflow::rows(&workflow.nodes) > MAX_STEPS => {
                Err(damage("it has more steps than a run can".into()))
            }
            Fact::RunStarted { run_id, run_dir, pid, workflow, .. } if first.seq == 1 => {
                Ok(Self::new(run_id.clone(), run_dir.clone(), *pid, first.at, workflow.clone()))
            }
            _ => Err(damage("a journal begins with `run.started`".into())),
        }
    }

    pub(crate) fn new(run_id: RunId, dir: RunDir, pid: u32, started_at: Timestamp, workflow: Arc<Workflow>) -> Self {
        let mut ledger = Self {
            run_id,
            dir,
            pid,
            started_at,
            seq: 1,
            warnings: workflow.warnings.clone(),
            claimed: 0,
            open_flows: BTreeSet::new(),
            flows: Vec::new(),
            nodes: Vec::new(),
            steps: Vec::new(),
            node_by_id: HashMap::new(),
            step_by_id: HashMap::new(),
            workflow: workflow.clone(),
        };
        ledger.add_flow(NodeId::new("step"), workflow, None, started_at);
        ledger
    }

    /// Whether the run has ended.
    pub fn is_over(&self) -> bool {
        self.end().is_some()
    }

    pub(crate) fn end(&self) -> Option<&(Verdict, Timestamp)> {
        self[FlowIx::ROOT].end.as_ref()
    }

    pub(crate) fn usage(&self) -> Usage {
        self[FlowIx::ROOT].usage
    }

    pub(crate) fn step_named(&self, id: &StepId) -> Option<StepIx> {
        self.step_by_id.get(id).copied()
    }

    pub(crate) fn step_count(&self) -> u64 {
        self.steps.len() as u64
    }
}
