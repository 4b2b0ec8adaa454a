//! Whether another agent's program is there, and is new enough.

use std::collections::HashMap;
use std::time::Duration;

use muster_core::backend::{Backend, Cli};
use muster_core::text::excerpt;
use muster_platform::process::Shim;
use semver::Version;
use tokio::sync::Mutex;

use super::spawner::agent_program;
use crate::executor::local::backend::program::{ProgramError, version_text};

const VERSION_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub(crate) enum VersionError {
    #[error("`{command} --version` {source}; {}", fix(*.backend))]
    NoAnswer { backend: Backend, command: String, source: ProgramError },
    #[error("`{command}` is \"{printed}\", and muster needs {oldest} or later; {}", fix(*.backend))]
    TooOld { backend: Backend, command: String, printed: String, oldest: Version },
}

/// What each command that has passed printed. A failure is not remembered: the user may install the program meanwhile.
#[derive(Default)]
pub(crate) struct Versions(Mutex<HashMap<Vec<String>, String>>);

impl Versions {
    pub async fn check(&self, shim: &Shim, backend: Backend, cli: &Cli) -> Result<String, VersionError> {
        let mut passed = self.0.lock().await;
        if let Some(version) = passed.get(&cli.command) {
            return Ok(version.clone());
        }
        let command = cli.command.join(" ");
        let printed = match version_text(agent_program(cli).cwd(std::env::temp_dir()), shim, VERSION_LIMIT).await {
            Ok(printed) => excerpt(&printed, 200),
            Err(source) => return Err(VersionError::NoAnswer { backend, command, source }),
        };
        let found = printed.split_whitespace().find_map(|word| word.parse::<Version>().ok());
        if let Some(oldest) = oldest(backend).filter(|oldest| found.as_ref().is_none_or(|found| found < oldest)) {
            return Err(VersionError::TooOld { backend, command, printed, oldest });
        }
        passed.insert(cli.command.clone(), printed.clone());
        Ok(printed)
    }
}

/// The oldest version that muster is tested with. Cursor's versions are dates, and are not checked.
fn oldest(backend: Backend) -> Option<Version> {
    match backend {
        Backend::Codex => Some(Version::new(0, 177, 3)),
        Backend::Claude => Some(Version::new(2, 1, 358)),
        _ => None,
    }
}

fn fix(backend: Backend) -> String {
    let install = match backend {
        Backend::Codex => "run `npm install -g @openai/codex`",
        Backend::Claude => "run `npm install -g @anthropic-ai/claude-code`",
        _ => "install Cursor's CLI",
    };
    format!("{install}, or set `subagents.backends.{backend}.command` in pi's settings")
}
