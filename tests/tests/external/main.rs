//! Tests against other people's servers and agents, each in namespaces of its own, and against the released muster:
//! `cargo xtask test --external`.

#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::panic, reason = "a panic is how a test fails")]

#[macro_use]
#[path = "../e2e/support.rs"]
#[allow(dead_code, unused_macros, reason = "the end-to-end tests use the rest")]
mod support;

mod agents;
mod browser;
mod case_insensitive;
mod cluster;
mod isolation;
mod machines;
mod on_slurm;
mod over_ssh;
mod overhead;
mod packages;
mod projects;
mod relay;
mod released;
mod sandbox;
mod sshd;
