//! What people and programs see of plans, agents and runs.

mod agents;
mod candidates;
mod document;
mod graph;
mod outline;
mod patches;
mod plans;
mod reading;
mod report;
#[allow(missing_docs, reason = "it is no part of the public API")]
mod rows;
mod step_row;
mod step_rows;
#[allow(missing_docs, reason = "it is no part of the public API")]
mod transcript;

pub use self::agents::{AgentList, AgentSummary};
pub use self::document::{Document, RunList, RunSummary};
pub use self::graph::{Graph, GraphNode, GraphNodeKind, GraphPhase};
pub use self::outline::{Outline, OutlineChild, OutlineNode};
pub use self::plans::PlanSummary;
#[doc(hidden)]
pub use self::rows::{Action, Asks, Offer, Row, Standing, Tone};
pub use self::step_row::{AcceptanceLedger, AcceptanceRound, EarlierOutput, StepRow};
#[doc(hidden)]
pub use self::transcript::{Change, EntryKind, Mark, Recorder, Transcript, TranscriptEntry};
pub use crate::ledger::ModelAttempt;
#[doc(hidden)]
pub use crate::ledger::WholeAnswer;
pub use crate::workflow::seed::NamedOutput;
