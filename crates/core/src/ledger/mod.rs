//! The state of a run, as a fold over its journal. It records; it decides nothing.
//!
//! A [`Ledger`] is three lists, of flows, nodes and steps, which an index reads: `ledger[step]`. Only `fold` writes to
//! them. `queries` answers what spans several, and [`Results`], [`Outputs`], [`Placeholders`] and [`Row`] each read one
//! subject out of them.

mod answer;
mod flow;
mod fold;
mod index;
mod node;
mod outputs;
mod placeholders;
mod queries;
mod reach;
mod results;
mod rows;
mod script;
mod step;
mod work;
mod worktrees;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

pub use self::answer::WholeAnswer;
pub(crate) use self::flow::{Binding, Failing, Flow, Owner};
pub(crate) use self::index::{FlowIx, NodeIx, StepIx};
pub(crate) use self::node::{Node, NodeState, Picked};
pub(crate) use self::outputs::Outputs;
pub(crate) use self::placeholders::Placeholders;
pub(crate) use self::results::Results;
pub(crate) use self::rows::Row;
pub(crate) use self::script::{Script, Told};
pub(crate) use self::step::{Start, Step, StepState};
pub use self::work::ModelAttempt;
pub(crate) use self::work::{AnswerState, Freshness, Work};
use crate::journal::{Entry, FORMAT_VERSION, Fact};
use crate::layout::RunDir;
use crate::plan::MAX_STEPS;
use crate::workflow::{self, Workflow};
use crate::{NodeId, RunId, StepId, Timestamp, Usage};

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
    /// When a rate limit lets the run go on.
    pub(crate) waiting_until: Option<Timestamp>,
    /// Children that open nodes have claimed of `maxChildren`. None is ever given back.
    pub(crate) claimed: u64,
    /// The plan's `maxChildren`, unless a resume has replaced it.
    pub(crate) max_children: u64,
    /// The plans that have not ended: the run's own, and those of its reviewers and nested runs.
    pub(crate) open_flows: BTreeSet<FlowIx>,
    /// The steps that `run.resuming` has named, until `run.resumed` follows.
    announced_resets: Option<BTreeSet<StepIx>>,
    /// Each shared worktree that has been made, and the step that has its patch.
    pub(crate) shared_worktrees: BTreeMap<StepId, StepIx>,
    /// Set if the plan is a script.
    pub(crate) script: Option<Script>,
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
            waiting_until: None,
            claimed: 0,
            shared_worktrees: BTreeMap::new(),
            max_children: workflow.max_children,
            open_flows: BTreeSet::new(),
            announced_resets: None,
            script: None,
            flows: Vec::new(),
            nodes: Vec::new(),
            steps: Vec::new(),
            node_by_id: HashMap::new(),
            step_by_id: HashMap::new(),
            workflow: workflow.clone(),
        };
        fold::add_flow(&mut ledger, NodeId::new("step"), &workflow, None, started_at);
        ledger
    }

    /// Takes the next entry of the journal.
    pub fn apply(&mut self, entry: &Entry) -> Result<(), Damage> {
        let damage = |problem| Damage { seq: entry.seq, problem };
        if entry.seq != self.seq + 1 {
            return Err(damage(format!("it follows entry {}", self.seq)));
        }
        fold::apply(self, &entry.fact, entry.at).map_err(damage)?;
        self.seq = entry.seq;
        Ok(())
    }

    /// Whether the run has ended.
    pub fn is_over(&self) -> bool {
        self[FlowIx::ROOT].end.is_some()
    }

    pub(crate) fn usage(&self) -> Usage {
        self[FlowIx::ROOT].usage
    }
}

macro_rules! indexed_by {
    ($index:ty, $target:ty, $list:ident) => {
        impl Index<$index> for Ledger {
            type Output = $target;

            fn index(&self, ix: $index) -> &$target {
                &self.$list[ix.0]
            }
        }

        impl IndexMut<$index> for Ledger {
            fn index_mut(&mut self, ix: $index) -> &mut $target {
                &mut self.$list[ix.0]
            }
        }
    };
}

indexed_by!(FlowIx, Flow, flows);
indexed_by!(NodeIx, Node, nodes);
indexed_by!(StepIx, Step, steps);
