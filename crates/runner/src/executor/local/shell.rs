//! A plan's shell commands: `verify`, and a worktree's `setup`.

use std::time::Duration;

use muster_core::acceptance::CommandOutcome;
use muster_core::child::sandbox::SandboxSetup;
use muster_core::run::Shell;
use muster_platform::process::{Capture, Ending, Program, Shim, Stdout, Tail};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// Runs the command under the shim. Its processes are gone when this returns, also after `cancel`.
pub(super) async fn run(
    shim: &Shim,
    shell: Shell,
    sandbox: Option<&SandboxSetup>,
    cancel: &CancellationToken,
) -> CommandOutcome {
    let started = Instant::now();
    let program = confined(Program::new(muster_platform::shell::argv(&shell.script)), sandbox);
    let program = program.cwd(shell.cwd).envs(shell.env);
    let capture = Capture {
        stdout: Stdout::Tail(shell.tail_bytes),
        stderr_bytes: shell.tail_bytes,
        timeout: Duration::from_millis(shell.timeout_ms),
    };
    let finished = match program.run(shim, capture, cancel).await {
        Ok(finished) => finished,
        Err(error) => return CommandOutcome::not_run(format!("it could not start: {error}")),
    };
    let mut outcome = CommandOutcome::default();
    if let Ending::Exited(status) = finished.ending {
        outcome.exit_code = status.code();
    }
    outcome.timed_out = finished.ending == Ending::TimedOut;
    outcome.duration_ms = started.elapsed().as_millis() as u64;
    outcome.stdout = text_of(&finished.stdout);
    outcome.stderr = text_of(&finished.stderr);
    if let Some(sandbox) = sandbox.filter(|_| outcome.exit_code != Some(0)) {
        sandbox.explain(&outcome.stdout, &mut outcome.stderr);
    }
    outcome
}

pub(super) fn confined(program: Program, sandbox: Option<&SandboxSetup>) -> Program {
    sandbox.into_iter().fold(program, |program, sandbox| program.sandboxed(&sandbox.command).envs(&sandbox.env))
}

pub(super) fn text_of(tail: &Tail) -> String {
    match tail.dropped() {
        0 => tail.text(),
        dropped => format!("[{dropped} earlier bytes are left out]\n{}", tail.text()),
    }
}
