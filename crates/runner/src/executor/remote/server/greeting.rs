//! The server's first steps: it says who it is, reads the client's settings, and starts again with them.
//!
//! Variables come over the connection, where no shell reads them and no `ps` shows them. A process can safely take them
//! on only by starting again.

use std::convert::Infallible;
use std::io::{self, Write};
use std::process::Command;
use std::time::Duration;

use muster_platform::this_process;

use crate::executor::remote::messages::{GREETING, Greeting, REMOTE_COMMAND, Settings, VERSION};

const SETTINGS_LIMIT: Duration = Duration::from_secs(60);
const MAX_SETTINGS_BYTES: usize = 1 << 20;

/// Returns only if that fails.
pub(super) fn greet_and_restart() -> io::Error {
    let Err(error) = attempt();
    error
}

fn attempt() -> io::Result<Infallible> {
    let var = |name| std::env::var(name).ok();
    let greeting = Greeting { version: VERSION.into(), job: var("SLURM_JOB_ID"), node: var("SLURMD_NODENAME") };
    writeln!(io::stdout(), "\n{GREETING}{}", serde_json::to_string(&greeting)?)?;
    let settings: Settings = serde_json::from_slice(&first_line()?)?;
    let mut again = Command::new(std::env::current_exe()?);
    // A Slurm job that is given no environment has neither of these.
    let basics = [("HOME", std::env::home_dir().unwrap_or_default()), ("PATH", "/usr/local/bin:/usr/bin:/bin".into())];
    again.envs(basics.into_iter().filter(|(name, _)| var(name).is_none()));
    // Without SHLVL, bash under sshd takes each tool call for a new login, and runs `.bashrc` again.
    again.env("SHLVL", "1");
    again.envs(settings.env).arg(REMOTE_COMMAND).arg(settings.lost_after_ms.to_string());
    Err(this_process::replace_with(&mut again))
}

/// Reads no byte past the line's end, since the restarted server needs those.
fn first_line() -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    while line.len() < MAX_SETTINGS_BYTES
        && let Some(byte) = this_process::read_stdin_byte(SETTINGS_LIMIT)?
    {
        if byte == b'\n' {
            return Ok(line);
        }
        line.push(byte);
    }
    Err(io::Error::other("no supervisor has answered"))
}
