//! What people and programs see of plans, agents and runs.

mod agents;
mod document;
mod graph;
mod outline;
mod patches;
mod rows;
mod summary;

pub use self::agents::{AgentList, AgentSummary};
pub use self::document::{AcceptanceLedger, AcceptanceRound, Document, EarlierOutput, RunList, RunSummary, StepRow};
pub use self::graph::{Graph, GraphNode, GraphNodeKind, GraphPhase};
pub use self::outline::{Outline, OutlineChild, OutlineNode};
pub use crate::ledger::ModelAttempt;
pub use crate::workflow::seed::NamedOutput;
