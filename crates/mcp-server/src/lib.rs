//! The `subagent` tool, served over the Model Context Protocol.
//!
//! What a call means and what it answers is `muster-tool`'s. This crate adds what MCP's clients need: an answer within
//! their time limit, progress, and a dialog for an approval.
//!
//! It serves muster's own command line. Its API is not a promise to other programs.
#![doc(hidden)]

mod approval;
mod call;
mod client;
mod registration;
mod server;
mod transport;

pub use client::Client;
pub use registration::{Launch, Registration};
pub use server::{Options, serve};
