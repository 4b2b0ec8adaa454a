//! What the end-to-end tests, the demo and the benchmarks stand on: the real pi, in a scratch home,
//! talking to a scripted model on loopback.
//!
//! ```ignore
//! let lab = Lab::new();
//! lab.model.on("Count", [bash("ls | wc -l"), say("one file")]);
//! let run = lab.run(json!({"task": "Count the files"}));
//! assert_eq!(run["output"], "one file");
//! ```

#![allow(clippy::expect_used, clippy::panic, reason = "a panic is how a test fails")]

pub mod breaks;
pub mod builds;
mod lab;
pub mod manual;
mod model;
mod oracles;
pub mod paths;
mod process;
#[cfg(not(target_os = "linux"))]
mod process_table;
pub mod released;
mod rpc;
#[cfg(unix)]
mod terminal;
mod tmux;
mod tools;
mod wait;

pub use lab::{HOSTS, Lab, SUPERVISION};
pub use model::{Api, Bill, Gate, Model, Request, Turn, bash, call, fail, rate_limited, say, structured};
pub use oracles::Checkout;
pub use process::{Finished, Process, Running};
pub use rpc::{JsonLines, Rpc};
#[cfg(unix)]
pub use rustix::process::Signal;
#[cfg(unix)]
pub use terminal::Terminal;
pub use tmux::Tmux;
pub use tools::Tools;
pub use wait::{PATIENCE, wait_for, wait_until};
