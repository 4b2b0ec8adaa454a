//! Core on a virtual clock: random plans and event orders, and scenarios with a known outcome.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail as its assertions do")]

mod acceptance;
mod actions;
mod admission;
mod answers;
mod args;
mod budgets;
mod cases;
mod clocks;
mod dialects;
mod disk;
mod documents;
mod failures;
mod hints;
mod machines;
mod nesting;
mod orders;
mod outputs;
mod parents;
mod picks;
mod plans;
mod prefixes;
mod pretend;
mod properties;
mod provider;
mod rate_limits;
mod recovery;
mod reservations;
mod resuming;
mod sandboxes;
mod scenarios;
mod scripts;
mod setting;
mod sharing;
mod simulator;
mod standing;
mod verdicts;
mod views;
mod worktrees;
