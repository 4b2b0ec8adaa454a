//! Runs muster plans: processes, the journal and the run folder.

pub mod host;
mod platform;
pub mod shim;
