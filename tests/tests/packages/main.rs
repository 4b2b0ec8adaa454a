//! Each way to install muster, as docs/install.md gives it, ending in a real delegation from outside the checkout.

#![cfg(unix)]
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[macro_use]
#[path = "../e2e/support.rs"]
#[allow(dead_code, unused_macros, reason = "the end-to-end tests use the rest")]
mod support;

mod builds;
mod checkout;
mod crates;
mod git;
mod registry;
mod release;
mod user;
mod workflow;
