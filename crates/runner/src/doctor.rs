//! Checks of the machine, each with the fix for what it finds.

use std::path::Path;

use muster_core::admit::Caller;
use muster_core::child::Powers;
use schemars::JsonSchema;
use serde::Serialize;

use crate::engine::callers_cwd;
use crate::store::create_private;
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
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Check {
    /// What was checked.
    pub name: &'static str,
    /// How it went.
    pub health: Health,
    /// What was found, and any fix.
    pub detail: String,
}

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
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
    fn of(name: &'static str, outcome: Result<String, String>, if_bad: Health) -> Self {
        let health = if outcome.is_ok() { Health::Ok } else { if_bad };
        Self { name, health, detail: outcome.unwrap_or_else(|problem| problem) }
    }
}

impl Engine {
    /// Checks the state folder, the agents, pi, its models and the pool. It calls no model.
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
        Ok(Diagnosis { ok: checks.iter().all(|check| check.health != Health::Failed), checks })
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
