//! End-to-end tests of the `muster` binary and the pi extension, on the real pi. One binary, to link once.

#![cfg(unix)]
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[macro_use]
mod support;

mod acceptance;
mod actions;
mod agents;
mod applying;
mod backends;
mod bounds;
mod budgets;
mod caching;
mod checkouts;
mod cli;
mod conformance;
mod control;
mod conversation;
mod credentials;
mod docs;
mod examples;
mod extension;
mod extension_background;
mod extension_views;
mod flow;
mod format_1;
mod hints;
mod housekeeping;
mod jobs;
mod limits;
mod mcp;
mod migrating;
mod models;
mod nesting;
mod outputs;
mod parents;
mod pi_changes;
mod pool;
mod portable_supervision;
mod powers;
mod processes;
mod providers;
mod recovery;
mod reports;
mod rpc;
mod runs;
mod sandbox;
mod scripts;
mod setup;
mod shared_worktrees;
mod stalled_output;
mod standing_limits;
mod structured;
mod supervisor;
mod surface;
mod terminal;
mod testkit;
mod transcripts;
mod users_extensions;
mod watch;
mod worktrees;
