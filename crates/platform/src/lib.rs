//! The operating system, as muster uses it. No other crate of muster calls one system's own functions.
//!
//! [`process`], [`lock`] and [`sandbox`] are the same everywhere. The other modules have one version for each family of systems,
//! in `unix/` and `windows/`, with the same items. Nothing here knows of runs or steps.
//!
//! This crate is shared between muster's own crates, and has no stable API.
#![doc(hidden)]

mod busy;
pub mod lock;
mod marker;
pub mod process;
mod real_path;
pub mod sandbox;
mod shim_arguments;

#[cfg(unix)]
mod unix;
#[cfg(unix)]
use unix as os;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as os;

pub use os::{entries, files, keyboard, paths, shell, shim, signals, socket, this_process};
pub use real_path::RealPath;
