//! Performs what [`muster_core`] decides: processes, the pool, the journal and the run folder.
//!
//! An [`Engine`] admits and starts plans. A [`RunHandle`] watches and controls one run.

mod config;
mod discover;
mod doctor;
mod engine;
mod error;
#[doc(hidden)]
pub mod git;
mod handle;
mod host;
mod platform;
pub mod shim;
mod store;
mod supervisor;

pub use config::{Config, SHIM_COMMAND};
pub use discover::{parse_plan, read_plan};
pub use doctor::{Check, Diagnosis, Health};
pub use engine::Engine;
pub use error::Error;
pub use handle::{Feed, RunHandle, Update};
