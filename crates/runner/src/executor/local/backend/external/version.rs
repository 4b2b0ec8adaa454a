//! Whether another agent's program is there, and is new enough.

use std::collections::HashMap;
use std::time::Duration;

use muster_core::backend::{Backend, Cli};
use muster_core::text::excerpt;
use muster_platform::process::Shim;
use semver::Version;
use tokio::sync::Mutex;

use super::program::Spawner;

const VERSION_LIMIT: Duration = Duration::from_secs(30);

/// The commands that have passed. A failure is not remembered: the user may install the program meanwhile.
#[derive(Default)]
pub(in crate::executor::local::backend) struct Versions(Mutex<HashMap<Vec<String>, String>>);

impl Versions {
    pub async fn check(&self, shim: &Shim, backend: Backend, cli: &Cli) -> Result<String, String> {
        let mut passed = self.0.lock().await;
        if let Some(version) = passed.get(&cli.command) {
            return Ok(version.clone());
        }
        // The oldest that muster is tested with. Cursor's versions are dates.
        let (oldest, install) = match backend {
            Backend::Codex => (Some(Version::new(0, 177, 3)), "run `npm install -g @openai/codex`"),
            Backend::Claude => (Some(Version::new(2, 1, 358)), "run `npm install -g @anthropic-ai/claude-code`"),
            _ => (None, "install Cursor's CLI"),
        };
        let shown = cli.command.join(" ");
        let fix = format!("{install}, or set `subagents.backends.{backend}.command` in pi's settings");
        let mut spawner = Spawner::new(shim, std::env::temp_dir());
        spawner.cli = Some(cli.clone());
        let said = spawner.plain(vec!["--version".into()], None)?.finish(VERSION_LIMIT).await;
        let said = excerpt(&said.map_err(|failure| format!("`{shown} --version` {failure}; {fix}"))?, 200);
        let found = said.split_whitespace().find_map(|word| word.parse::<Version>().ok());
        if let Some(oldest) = oldest.filter(|oldest| found.as_ref().is_none_or(|found| found < oldest)) {
            return Err(format!("`{shown}` is \"{said}\", and muster needs {oldest} or later; {fix}"));
        }
        Ok(passed.entry(cli.command.clone()).or_insert(said).clone())
    }
}
