//! Performs what [`muster_core`] decides: processes, the pool, the journal and the run folder.
//!
//! An [`Engine`] admits and starts plans. A [`RunHandle`] watches and controls one run. Children run under
//! hidden subcommands of a `muster` binary of the same version, so another program must name one in [`Config::muster`].

mod admission;
mod blocking;
mod budgets;
mod config;
mod detach;
mod discover;
mod doctor;
mod engine;
mod error;
mod executor;
mod export;
mod files;
mod gc;
mod handle;
mod jsonl;
mod lazy_backends;
#[doc(hidden)]
pub mod lines;
mod supervisor;
mod worktree;

pub use config::Attachment;
pub use config::Config;
#[doc(hidden)]
pub use discover::read_plan_file;
pub use discover::{parse_plan, read_plan};
pub use doctor::Diagnosis;
pub use engine::Engine;
pub use error::Error;
pub use executor::health::{Check, Health};
pub use export::Export;
pub use gc::{Collected, Kept, Sweep};
#[doc(hidden)]
pub use handle::AccountFile;
pub use handle::{Commit, Feed, PatchOutcome, PatchReport, Patches, RunHandle, Update};
#[doc(hidden)]
pub use muster_protocol::pi::scripts::interface as child_script_interface;
#[doc(hidden)]
pub use {blocking::blocking, config::SHIM_COMMAND, detach::SUPERVISE_COMMAND, executor::remote, handle::select_steps};
#[doc(hidden)]
pub use {
    engine::{Order, Overview, Scope},
    handle::{transcript_of, whole_transcript},
    supervisor::store::transcript::Window,
    supervisor::wall_clock,
};
