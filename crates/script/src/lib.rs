//! Runs muster's JavaScript workflows on QuickJS: source and results in, requests out.
//!
//! A script has no files, network, modules or clock. The two dialects are written in TypeScript, under `js/`.
//!
//! This crate is a part of muster, and has no API of its own.
#![doc(hidden)]
#![allow(missing_docs, reason = "it is no part of the public API")]

mod compile;
mod errors;
mod header;
mod interpreter;
#[cfg(test)]
mod tests;

pub use header::Header;
pub use interpreter::{Interpreter, MAX_TURN_SECONDS, THREAD_STACK_BYTES};
