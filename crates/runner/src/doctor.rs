//! `muster doctor`: checks of this machine and of the user's others, each with the fix for what it finds.

use std::path::Path;
use std::sync::Arc;

use muster_core::admit::Caller;
use muster_core::agent::Catalog;
use muster_core::backend::Backend;
use muster_core::view::AgentList;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::task::JoinSet;

use crate::admission::callers_cwd;
use crate::blocking::blocking;
use crate::config::Config;
use crate::discover::{Discovery, unread};
use crate::error::Error;
use crate::executor::health::{self, Check, Health};
use crate::executor::local::backend::Backends;
use crate::executor::remote;

/// What `muster doctor` found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Whether a plan can run: no check has failed.
    pub ok: bool,
    /// The checks.
    pub checks: Vec<Check>,
}

pub(crate) async fn diagnose(config: &Arc<Config>, backends: &Backends, caller: &Caller) -> Result<Diagnosis, Error> {
    let cwd = callers_cwd(caller)?;
    let (agent_dir, caller, folder) = (config.agent_dir.clone(), caller.clone(), cwd.clone());
    let read = move || {
        let discovery = Discovery::new(&agent_dir);
        (discovery.catalog(&caller, &folder), unread(&discovery, &folder))
    };
    let (catalog, unread) = blocking(read).await;
    let agents = catalog.as_ref().map_or_else(|error| Check::new("agents", Health::Failed, error), check_agents);
    let catalog = catalog.unwrap_or_default();
    let by_default = catalog.default_backend();
    let if_bad = |backend| if backend == by_default { Health::Failed } else { Health::Warning };
    let mut pi = health::pi(backends, Health::Failed).await;
    let pi_runs = pi.health == Health::Ok;
    if !pi_runs && by_default != Backend::Pi {
        let detail = format!("not needed, since steps run on `{by_default}` by default. For others: {}", pi.detail);
        pi = Check::new("pi", Health::Ok, detail);
    }
    let mut checks = vec![health::state_folder(config, Health::Failed).await, agents, pi];
    if pi_runs {
        checks.push(health::models(config, backends, &cwd, if_bad(Backend::Pi)).await);
        checks.extend(check_pool(backends, &cwd).await);
    }
    checks.push(health::git(config, Health::Warning).await);
    checks.push(health::sandbox(config).await);
    checks.extend(check_setup(&catalog, unread));
    for (backend, cli) in catalog.clis() {
        checks.push(Check::of(&backend.to_string(), backends.version_of(backend, &cli).await, if_bad(backend)));
    }
    checks.extend(check_machines(config, &catalog, &cwd).await);
    Ok(Diagnosis { ok: checks.iter().all(|check| check.health != Health::Failed), checks })
}

fn check_agents(catalog: &Catalog) -> Check {
    let list = AgentList::of(catalog);
    let found = format!("{} agents", list.agents.len());
    match list.warnings.len() {
        0 => Check::new("agents", Health::Ok, found),
        count => Check::new("agents", Health::Warning, format!("{found}; `muster agents` shows {count} warnings")),
    }
}

/// One warning for each part of another runner's setup that does not carry over.
fn check_setup(catalog: &Catalog, unread: Vec<String>) -> Vec<Check> {
    const SHOWN: usize = 20;
    let mut notes = [AgentList::unused_in_settings(catalog), unread, AgentList::unmet_in_agents(catalog)].concat();
    let agents = AgentList::of(catalog).agents;
    notes.extend(agents.iter().flat_map(|it| it.ignored.iter().map(|note| format!("{}: {note}", it.path.display()))));
    if notes.len() > SHOWN {
        let more = notes.split_off(SHOWN).len();
        notes.push(format!("and {more} more; `muster agents` shows those of agents"));
    }
    notes.into_iter().map(|note| Check::new("setup", Health::Warning, note)).collect()
}

/// The pool, and then whatever a child in it warns of.
async fn check_pool(backends: &Backends, cwd: &Path) -> Vec<Check> {
    let instead = "Each child runs in a process of its own instead, which starts more slowly";
    let Some((outcome, warnings)) = backends.check_pool(cwd).await else { return Vec::new() };
    let pool = match outcome {
        Ok(()) => Check::new("pool", Health::Ok, "children can share one pi process"),
        Err(why) => Check::new("pool", Health::Warning, format!("{why}. {instead}")),
    };
    [pool].into_iter().chain(warnings.iter().map(|warning| Check::new("pi", Health::Warning, warning))).collect()
}

/// All machines are checked at once, since any may be slow to answer.
async fn check_machines(config: &Arc<Config>, catalog: &Catalog, cwd: &Path) -> Vec<Check> {
    let check = |machine| remote::diagnose(Arc::clone(config), machine, cwd.to_owned());
    let mut checks = catalog.machines().map(check).collect::<JoinSet<_>>().join_all().await;
    checks.sort_by(|a, b| a.detail.cmp(&b.detail));
    checks
}
