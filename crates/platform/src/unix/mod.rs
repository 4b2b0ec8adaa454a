//! Linux, macOS and their relatives.

pub mod confine;
pub mod entries;
pub mod files;
pub mod keyboard;
pub mod paths;
pub mod shell;
pub mod shim;
pub mod signals;
pub mod socket;
mod supervision;
pub mod terminate;
pub mod this_process;
pub mod variables;

pub use supervision::{Process, StartTime, adopts_orphans};
