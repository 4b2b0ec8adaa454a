//! The operating system, as muster uses it. No other crate of muster calls one system's own functions.
//!
//! [`process`], [`lock`] and [`sandbox`] are the same everywhere. The other modules have one version for each family of systems,
//! and a port supplies a folder like `unix/` with the same items. Nothing here knows of runs or steps.
//!
//! This crate is shared between muster's own crates, and has no stable API.
#![doc(hidden)]

mod busy;
pub mod lock;
mod marker;
pub mod process;
pub mod sandbox;

#[cfg(unix)]
mod unix;
#[cfg(unix)]
use unix as os;

pub use os::{entries, files, keyboard, paths, shell, shim, signals, socket, this_process};
