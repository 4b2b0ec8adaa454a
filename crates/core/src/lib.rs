//! Everything that muster decides, as pure functions of events and time.
//!
//! A [`plan::Plan`] is checked by [`admit::admit`], which gives a [`workflow::Workflow`]. A
//! [`run::Run`] drives that: it takes events and returns effects for its caller to perform. The
//! facts that it records form the [`journal`]; a [`Ledger`] folds them, and the [`view`]s are read
//! from the ledger. Nothing here touches a file, a clock or a process.
//!
//! `examples/embed.rs` drives a whole run with this crate alone.

pub mod acceptance;
pub mod admit;
pub mod agent;
pub mod backend;
pub mod child;
pub mod control;
mod ids;
mod input;
pub mod journal;
pub mod layout;
mod ledger;
pub mod machine;
mod outcome;
pub mod plan;
mod refusal;
mod report;
pub mod run;
mod schema;
mod template;
#[doc(hidden)]
pub mod text;
mod usage;
pub mod view;
pub mod workflow;

pub use ids::{NodeId, RunId, StepId, Timestamp};
pub use ledger::{Damage, Ledger};
pub use outcome::{Status, StopReason, TimeoutPhase, Verdict};
pub use refusal::Refusal;
pub use schema::OutputSchema;
pub use usage::Usage;
