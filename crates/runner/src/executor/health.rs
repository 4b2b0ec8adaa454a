//! Checks of whether a machine can run children. `muster doctor` makes them here, and through a server on others.

use std::path::{Path, PathBuf};

use muster_core::child::{Launch, Powers};
use muster_platform::sandbox::Means;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::local::backend::Backends;
use crate::blocking::blocking;
use crate::config::Config;
use crate::error::Error;
use crate::files::create_private;

/// One check.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Check {
    /// What was checked.
    pub name: String,
    /// How it went.
    pub health: Health,
    /// What was found, and any fix.
    pub detail: String,
}

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    /// Nothing to do.
    Ok,
    /// Plans run, but not as well as they could.
    Warning,
    /// Plans cannot run.
    Failed,
}

impl Check {
    pub(crate) fn new(name: &str, health: Health, detail: impl ToString) -> Self {
        Self { name: name.into(), health, detail: detail.to_string() }
    }

    /// A check that has found something, or has an error and then the health `if_bad`.
    pub(crate) fn of(name: &str, outcome: Result<impl ToString, impl ToString>, if_bad: Health) -> Self {
        match outcome {
            Ok(found) => Self::new(name, Health::Ok, found),
            Err(error) => Self::new(name, if_bad, error),
        }
    }
}

/// A machine lacks a folder that it is said to share with the supervisor's.
#[derive(Debug, thiserror::Error)]
#[error("it has no folder {}; put it on a file system that both machines have, or set `sharedFiles: false`", .0.display())]
pub(crate) struct NotShared(PathBuf);

pub(super) async fn shared_folder(folder: PathBuf) -> Result<(), NotShared> {
    blocking(move || if folder.is_dir() { Ok(()) } else { Err(NotShared(folder)) }).await
}

/// Whether muster's own folder can be written.
pub(crate) async fn state_folder(config: &Config, if_bad: Health) -> Check {
    let home = config.home.clone();
    blocking(move || {
        let written = create_private(&home).and_then(|()| tempfile::tempfile_in(&home));
        Check::of("state", written.map(|_| home.display()).map_err(|error| Error::storage(&home, &error)), if_bad)
    })
    .await
}

/// Whether git is there, and new enough for worktrees.
pub(crate) async fn git(config: &Config, if_bad: Health) -> Check {
    let git = muster_git::Git::new(config.shim(), &config.home, config.home.clone());
    let version = blocking(move || git.version().map(|said| said.trim_start_matches("git "))).await;
    Check::of("git", version.map_err(|error| format!("{error}. Worktrees need it")), if_bad)
}

/// What of a `sandbox` this machine can enforce. Plans that ask for none run in any case.
pub(crate) async fn sandbox(config: &Config) -> Check {
    let shim = config.shim();
    let found = match blocking(move || Means::best(&shim)).await {
        Ok(means) if means.can_protect() => Ok(means.describe()),
        Ok(means) => Err(format!(
            "{}. It does not stop `chmod`, and in a repository `workspace` needs `worktree: true`; allow user \
             namespaces, or install bubblewrap",
            means.describe()
        )),
        Err(why) => Err(format!("{why}. A step with `sandbox` is refused")),
    };
    Check::of("sandbox", found, Health::Warning)
}

pub(crate) async fn pi(backends: &Backends, if_bad: Health) -> Check {
    Check::of("pi", backends.pi_version().await.map(|version| format!("version {version}")), if_bad)
}

/// Whether a child in `cwd` would have a model.
pub(crate) async fn models(config: &Config, backends: &Backends, cwd: &Path, if_bad: Health) -> Check {
    let no_key = "pi has no API key for any model; run /login in pi, or set your provider's key variable";
    match backends.models(Launch::new(cwd.to_owned(), config.default_host, Powers::default())).await {
        Ok(models) => match (models.available.len(), models.default) {
            (count @ 1.., Some(default)) => {
                Check::new("models", Health::Ok, format!("{count} with credentials; the default is {default}"))
            }
            _ => Check::new("models", if_bad, no_key),
        },
        Err(error) => Check::new("models", if_bad, error),
    }
}

/// What another machine's `doctor` asks of this one, which must see the `shared` folders.
pub(super) async fn as_server(config: &Config, backends: &Backends, shared: Vec<PathBuf>) -> Vec<Check> {
    // Only a machine that works on copies cannot do without git, or without a state folder of its own.
    let if_bad = if shared.is_empty() { Health::Failed } else { Health::Warning };
    let mut checks = Vec::new();
    for folder in shared {
        checks.extend(shared_folder(folder).await.err().map(|error| Check::new("files", Health::Failed, error)));
    }
    checks.extend(Some(state_folder(config, if_bad).await).filter(|check| check.health != Health::Ok));
    checks.extend(Some(git(config, if_bad).await).filter(|check| check.health != Health::Ok));
    checks.extend(Some(sandbox(config).await).filter(|check| check.health != Health::Ok));
    // Other backends need no pi, so its absence is only a warning.
    let mut pi = pi(backends, Health::Warning).await;
    if pi.health == Health::Ok {
        checks.extend([pi, models(config, backends, &config.home, Health::Warning).await]);
    } else {
        pi.detail += ", or set PATH in the machine's `env`";
        checks.push(pi);
    }
    checks
}
