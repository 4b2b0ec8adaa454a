//! Gathers what core needs to admit a plan: saved plans, agents, an earlier run's results, and pi's models.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_core::Refusal;
use muster_core::admit::{self, Caller, World};
use muster_core::agent::Catalog;
use muster_core::child::{Launch, Models};
use muster_core::layout::RunDir;
use muster_core::plan::{Host, Plan};
use muster_core::view::{AgentList, Outline};
use muster_core::workflow::{Seed, Workflow};
use serde_json::{Value, json};

use crate::blocking::blocking;
use crate::config::{Config, absolute};
use crate::discover::Discovery;
use crate::error::Error;
use crate::lazy_backends::LazyBackends;
use crate::supervisor::store::{Store, journal};

/// Admits plans. Its walks through folders, and its replays, are done on other threads.
#[derive(Clone)]
pub(crate) struct Admitter {
    pub config: Arc<Config>,
    pub store: Store,
    pub backends: LazyBackends,
}

/// All that a plan is admitted against, but for the models.
struct Gathered {
    plan: Plan,
    caller: Caller,
    catalog: Catalog,
    seed: Seed,
}

impl Admitter {
    pub async fn admit(&self, plan: Value, caller: Caller) -> Result<Workflow, Error> {
        self.admit_from(plan, caller, Seed::default()).await
    }

    /// Admits a plan's nodes, one node or a list of them, to follow the last node of a run.
    pub async fn admit_appendix(&self, dir: RunDir, plan: Value) -> Result<Workflow, Error> {
        let config = Arc::clone(&self.config);
        let read = move || {
            let (caller, seed) = journal::replay(&dir)?.scope_for_appending();
            let plan = Discovery::new(&config.agent_dir).resolve_saved(plan, &callers_cwd(&caller)?)?;
            Ok::<_, Error>((as_chain(plan), caller, seed))
        };
        let (plan, caller, seed) = blocking(read).await?;
        self.admit_from(plan, caller, seed).await
    }

    pub async fn outline(&self, plan: Value, caller: Caller) -> Result<Outline, Error> {
        let (workflow, config) = (self.admit(plan, caller).await?, Arc::clone(&self.config));
        let outline = move || {
            let default_model = Discovery::new(&config.agent_dir).configured_model(workflow.cwd());
            Outline::of(workflow, default_model.as_deref())
        };
        Ok(blocking(outline).await)
    }

    /// A plan is admitted once without pi, and only if it names models again with pi's list of them.
    async fn admit_from(&self, plan: Value, caller: Caller, seed: Seed) -> Result<Workflow, Error> {
        let this = self.clone();
        let first_pass = move || {
            let gathered = this.gather(plan, caller, seed)?;
            Ok::<_, Error>((gathered.admit(&this.config, None)?, gathered))
        };
        let (unchecked, gathered) = blocking(first_pass).await?;
        let Some(powers) = unchecked.models_wanted else { return Ok(unchecked.workflow) };
        let host = if powers.need_own_process() { Host::Process } else { self.config.default_host };
        match self.backends.get().models(Launch::new(unchecked.workflow.cwd().to_owned(), host, powers)).await {
            Ok(models) => {
                let config = Arc::clone(&self.config);
                Ok(blocking(move || gathered.admit(&config, Some(&models))).await?.workflow)
            }
            // Each child will fail for the same cause, and report it.
            Err(error) => {
                tracing::warn!(%error, "pi could not be asked for its models");
                Ok(unchecked.workflow)
            }
        }
    }

    fn gather(&self, plan: Value, mut caller: Caller, seed: Seed) -> Result<Gathered, Error> {
        let cwd = callers_cwd(&caller)?;
        let discovery = Discovery::new(&self.config.agent_dir);
        let plan = Plan::from_value(&discovery.resolve_saved(plan, &cwd)?)?;
        caller.cwd = Some(cwd);
        caller.ceiling = caller.ceiling.narrowed_by(&self.config.ceiling);
        let catalog = discovery.catalog(&admit::run_cwd(&plan, &caller, &discovery)?)?;
        let seed = plan.earlier_run().map(|id| self.seed_of(id)).transpose()?.unwrap_or(seed);
        Ok(Gathered { plan, caller, catalog, seed })
    }

    fn seed_of(&self, run: &str) -> Result<Seed, Error> {
        let (id, dir) = self.store.find(run).map_err(|error| error.details().clone().within("fromRun"))?;
        let not_complete = || Refusal::new("fromRun", format!("run {id} is not complete"), "start from a complete run");
        Ok(journal::replay(&dir)?.seed().ok_or_else(not_complete)?)
    }
}

impl Gathered {
    fn admit(&self, config: &Config, models: Option<&Models>) -> Result<admit::Admitted, Refusal> {
        let surroundings = Discovery::new(&config.agent_dir);
        let mut world = World::new(&self.caller, &self.catalog, &surroundings);
        world.models = models;
        world.seed = &self.seed;
        world.default_host = config.default_host;
        admit::admit(&self.plan, world)
    }
}

/// The agents in reach of the caller's folder. Blocks.
pub(crate) fn agents(config: &Config, caller: &Caller) -> Result<AgentList, Error> {
    Ok(AgentList::of(&Discovery::new(&config.agent_dir).catalog(&callers_cwd(caller)?)?))
}

pub(crate) fn callers_cwd(caller: &Caller) -> Result<PathBuf, Refusal> {
    absolute(caller.cwd.as_deref().unwrap_or(Path::new(".")), "cwd")
}

/// Wraps what is to be appended as a chain. Fields of a whole run end up inside a node, where they are refused by name.
fn as_chain(plan: Value) -> Value {
    match plan {
        Value::Array(nodes) => json!({"chain": nodes}),
        Value::Object(mut fields) => match (fields.shift_remove("chain"), fields.shift_remove("tasks")) {
            (Some(nodes), None) if fields.is_empty() => json!({"chain": nodes}),
            (chain, tasks) => {
                fields.extend(
                    chain
                        .map(|nodes| ("chain".into(), nodes))
                        .into_iter()
                        .chain(tasks.map(|steps| ("parallel".into(), steps))),
                );
                json!({"chain": [fields]})
            }
        },
        other => other,
    }
}
