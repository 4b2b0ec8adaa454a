//! Core on a virtual clock: random plans and event orders, and scenarios with a known outcome.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail as its assertions do")]

mod admission;
mod plans;
mod properties;
mod scenarios;
mod setting;
mod simulator;
