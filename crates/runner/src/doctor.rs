//! Checks of the machine, each with the fix for what it finds.

use std::path::{Path, PathBuf};

use muster_core::admit::Caller;
use muster_core::agent::Catalog;
use muster_core::child::Powers;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use crate::discover::Discovery;
use crate::engine::callers_cwd;
use crate::files::create_private;
use crate::{Engine, Error};

/// What `muster doctor` found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Whether a plan can run: no check has failed.
    pub ok: bool,
    /// The checks.
    pub checks: Vec<Check>,
}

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
    fn of(name: &str, outcome: Result<String, String>, if_bad: Health) -> Self {
        let health = if outcome.is_ok() { Health::Ok } else { if_bad };
        Self { name: name.into(), health, detail: outcome.unwrap_or_else(|problem| problem) }
    }
}

impl Engine {
    /// Checks the state folder, the agents, pi, its models, the pool, other agents and each machine. It calls no model.
    pub async fn diagnose(&self, caller: &Caller) -> Result<Diagnosis, Error> {
        let (cwd, hosts) = (callers_cwd(caller)?, self.hosts());
        let version = hosts.pi_version().await.map(|version| format!("version {version}"));
        let pi_runs = version.is_ok();
        let mut checks = vec![
            Check::of("state", writable(&self.config.home), Health::Failed),
            self.check_agents(caller),
            Check::of("pi", version, Health::Failed),
        ];
        if pi_runs {
            checks.push(Check::of("models", self.check_models(&cwd).await, Health::Failed));
            let pool = hosts.check_pool(&cwd).await.map(|()| "children can share one pi process".to_owned());
            let slower =
                |why| format!("{why}. Each child runs in a process of its own instead, which starts more slowly");
            checks.push(Check::of("pool", pool.map_err(slower), Health::Warning));
        }
        let catalog = Discovery::new(&self.config.agent_dir).catalog(&cwd).unwrap_or_default();
        for (backend, cli) in catalog.clis() {
            checks.push(Check::of(&backend.to_string(), hosts.version_of(backend, &cli).await, Health::Warning));
        }
        checks.extend(self.check_machines(&catalog, &cwd).await);
        Ok(Diagnosis { ok: checks.iter().all(|check| check.health != Health::Failed), checks })
    }

    /// All at once, since any may keep it waiting.
    async fn check_machines(&self, catalog: &Catalog, cwd: &Path) -> Vec<Check> {
        let check = |machine| crate::executor::remote::diagnose(self.config.clone(), machine, cwd.to_owned());
        let mut checks = catalog.machines().map(check).collect::<JoinSet<_>>().join_all().await;
        checks.sort_by(|a, b| a.detail.cmp(&b.detail));
        checks
    }

    /// What another machine's `doctor` asks of this one. It must see `shared`. Other backends need no pi.
    pub(crate) async fn diagnose_far_end(&self, shared: &[PathBuf]) -> Vec<Check> {
        let unseen = shared.iter().filter_map(|folder| shared_folder(folder).err());
        let mut checks: Vec<_> = unseen.map(|why| Check::of("files", Err(why), Health::Failed)).collect();
        let if_bad = if shared.is_empty() { Health::Failed } else { Health::Warning };
        let git = which::which("git")
            .map_err(|_| "it was not found; install it, or set PATH in the machine's `env`".to_owned());
        checks.extend(
            [writable(&self.config.home).err().map(|why| ("state", why)), git.err().map(|why| ("git", why))]
                .into_iter()
                .flatten()
                .map(|(name, why)| Check::of(name, Err(why), if_bad)),
        );
        let version = self.hosts().pi_version().await.map(|version| format!("version {version}"));
        let pi_runs = version.is_ok();
        let version = version.map_err(|why| format!("{why}, or set PATH in the machine's `env`"));
        checks.push(Check::of("pi", version, Health::Warning));
        if pi_runs {
            checks.push(Check::of("models", self.check_models(&self.config.home).await, Health::Warning));
        }
        checks
    }

    fn check_agents(&self, caller: &Caller) -> Check {
        match self.agents(caller) {
            Ok(list) => {
                let (found, warnings) = (format!("{} agents", list.agents.len()), list.warnings.len());
                let troubled = format!("{found}; `muster agents` shows {warnings} warnings");
                Check::of("agents", if warnings == 0 { Ok(found) } else { Err(troubled) }, Health::Warning)
            }
            Err(error) => Check::of("agents", Err(error.to_string()), Health::Failed),
        }
    }

    async fn check_models(&self, cwd: &Path) -> Result<String, String> {
        let models = self.hosts().models(self.probe(cwd, Powers::default())).await?;
        match (models.available.len(), models.default) {
            (1.., Some(default)) => {
                Ok(format!("{} with credentials; the default is {default}", models.available.len()))
            }
            _ => Err("pi has no API key for any model; run /login in pi, or set your provider's key variable".into()),
        }
    }
}

fn writable(home: &Path) -> Result<String, String> {
    let probe = create_private(home).and_then(|()| tempfile::tempfile_in(home));
    probe.map(|_| home.display().to_string()).map_err(|error| Error::storage(home, &error).to_string())
}

/// Insists on a folder that the supervisor's machine has.
pub(crate) fn shared_folder(folder: &Path) -> Result<(), String> {
    let fix = "put it on a file system that both machines have, or set `sharedFiles: false`";
    if folder.is_dir() { Ok(()) } else { Err(format!("it has no folder {}; {fix}", folder.display())) }
}
