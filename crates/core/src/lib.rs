//! Everything that muster decides, as pure functions of events and time.
//!
//! A [`plan::Plan`] is checked by [`admit::admit`], which gives a [`workflow::Workflow`]. A
//! [`run::Run`] drives that: it takes events and returns effects for its caller to perform. The
//! facts that it records form the [`journal`]; a [`Ledger`] folds them, and the [`view`]s are read
//! from the ledger. Nothing here touches a file, a clock or a process.
//!
//! `examples/embed.rs` drives a whole run with this crate alone.

// The layers, from the bottom up. Each uses only those before it, which `cargo xtask layers` checks.

mod types;

#[doc(hidden)]
#[allow(missing_docs, reason = "it is no part of the public API")]
pub mod script;

mod config;

pub mod child;

#[doc(hidden)]
pub mod pool;

pub mod workflow;

pub mod admit;

pub mod control;

pub mod journal;

mod ledger;

pub mod run;

pub mod view;

pub use config::schema::OutputSchema;
pub use config::{agent, backend, machine, plan};
pub use ledger::{Damage, Ledger};
pub use types::ids::{NodeId, RunId, StepId, Timestamp};
pub use types::outcome::{Status, StopReason, TimeoutPhase, Verdict};
pub use types::refusal::Refusal;
#[doc(hidden)]
pub use types::refusal::Remedy;
#[doc(hidden)]
pub use types::text;
pub use types::usage::Usage;
pub use types::{acceptance, layout};
