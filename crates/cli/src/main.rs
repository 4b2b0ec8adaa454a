//! The `muster` command.

mod args;
mod commands;
mod html;
mod output;
mod progress;
mod prompt;
mod render;
mod signals;
mod stderr;
mod values;
mod watch;

use std::backtrace::Backtrace;
use std::process::ExitCode;

use clap::Parser;
use muster_core::Refusal;
use muster_runner::remote::REMOTE_COMMAND;
use muster_runner::{Error, SHIM_COMMAND};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::args::{Cli, Command};
use crate::output::Output;

fn main() -> ExitCode {
    muster_platform::this_process::start(run)
}

fn run() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    match arguments.next().as_ref().and_then(|first| first.to_str()) {
        Some(SHIM_COMMAND) => return muster_platform::shim::main(arguments.collect()),
        Some(REMOTE_COMMAND) => return muster_runner::remote::main(arguments.collect()),
        _ => {}
    }
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return Output::usage_error(&error),
    };
    let _flush = stderr::FlushOnExit;
    // A detached supervisor's stderr is a file, and Rust's own hook writes there even if the process then aborts.
    if !matches!(cli.command, Command::Supervise) {
        std::panic::set_hook(Box::new(|panic| output::say(&format!("muster {panic}\n{}", Backtrace::capture()))));
    }
    let output = if cli.json { Output::Json } else { Output::Text };
    start_logging(&cli.command).and_then(|()| execute(cli, output)).unwrap_or_else(|error| output.error(&error))
}

fn execute(cli: Cli, output: Output) -> Result<ExitCode, Error> {
    // One thread is enough for the runs: the children do the work, and each thread costs memory.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::Failed(Refusal::new("", error.to_string(), "check `ulimit -a`")))?;
    let outcome = runtime.block_on(commands::execute(cli.command, output));
    // A read of stdin cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_timeout(std::time::Duration::from_millis(200));
    outcome
}

fn start_logging(command: &Command) -> Result<(), Error> {
    // A detached supervisor's stderr is a log in its run's folder, so warnings disturb no one there.
    let by_default = matches!(command, Command::Supervise).then(|| "warn".to_owned());
    let Some(filter) = std::env::var("MUSTER_LOG").ok().or(by_default) else { return Ok(()) };
    let hint = "write a level or a list of targets, as in `debug` or `muster_runner=trace`";
    let filter = filter.parse::<Targets>().map_err(|error| Refusal::new("MUSTER_LOG", error.to_string(), hint))?;
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(|| stderr::Writer))
        .with(filter)
        .init();
    Ok(())
}
