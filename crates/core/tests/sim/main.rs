//! Core on a virtual clock: random plans and event orders, and scenarios with a known outcome.

#![allow(dead_code)]
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail as its assertions do")]

mod admission;
mod disk;
mod plans;
mod pretend;
mod properties;
mod scenarios;
mod setting;
mod simulator;
