//! Performs what [`muster_core`] decides: processes, the pool, the journal and the run folder.
//!
//! An [`Engine`] admits and starts plans. A [`RunHandle`] watches and controls one run.

mod config;
mod detach;
mod discover;
mod doctor;
mod engine;
mod error;
mod git;
mod handle;
mod host;
mod housekeeping;
mod platform;
pub mod remote;
pub mod shim;
mod slots;
mod store;
mod supervisor;
mod worktree;

pub use config::{Config, SHIM_COMMAND};
pub use detach::{Attachment, SUPERVISE_COMMAND};
pub use discover::{parse_plan, read_plan};
pub use doctor::{Check, Diagnosis, Health};
pub use engine::Engine;
pub use error::Error;
pub use handle::{Feed, PatchOutcome, PatchReport, Patches, RunHandle, Update, select_steps};
pub use housekeeping::{Collected, Export, Kept, Sweep};
