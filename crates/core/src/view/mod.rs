//! What people and programs see of plans, agents and runs.

mod agents;
mod candidates;
mod document;
mod graph;
mod outline;
mod patches;
mod plans;
mod reading;
mod rows;
mod step_row;
mod summary;

pub use self::agents::{AgentList, AgentSummary};
pub use self::document::{Document, RunList, RunSummary};
pub use self::graph::{Graph, GraphNode, GraphNodeKind, GraphPhase};
pub use self::outline::{Outline, OutlineChild, OutlineNode};
pub use self::plans::PlanSummary;
pub use self::step_row::{AcceptanceLedger, AcceptanceRound, EarlierOutput, StepRow};
pub use crate::ledger::ModelAttempt;
#[doc(hidden)]
pub use crate::ledger::WholeAnswer;
pub use crate::workflow::seed::NamedOutput;
