//! A plan's shell commands: `verify`, and a worktree's `setup`.

use std::ffi::OsString;
use std::time::Duration;

use muster_core::acceptance::CommandOutcome;
use muster_core::run::Shell;
use tokio_util::sync::CancellationToken;

use crate::shim::Capture;

/// Runs the command under the shim. Its processes are gone when this returns, also after `cancel`.
pub(super) async fn run(shim: &[OsString], shell: Shell, cancel: &CancellationToken) -> CommandOutcome {
    let capture = Capture {
        shim,
        argv: ["sh", "-c", &shell.script].map(Into::into).into(),
        cwd: &shell.cwd,
        env: shell.env.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        limit: Duration::from_millis(shell.timeout_ms),
        tail_bytes: shell.tail_bytes,
    };
    capture.run(cancel.cancelled()).await
}
