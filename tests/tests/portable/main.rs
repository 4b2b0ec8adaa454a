//! What muster promises on every system, on the real pi. `cargo xtask test --wine` runs these as Windows programs.
//!
//! Their commands use only the shell's own words, git and Node.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[macro_use]
#[path = "../e2e/support.rs"]
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
mod support;

mod processes;
mod runs;
#[cfg(windows)]
mod windows;
mod worktrees;
