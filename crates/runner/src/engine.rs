//! The front door: admit a plan, start it, find a run.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use muster_core::admit::{self, Caller, World};
use muster_core::child::{Launch, Powers};
use muster_core::control::{Control, Resume};
use muster_core::plan::{Host, Plan};
use muster_core::view::{AgentList, Document, Outline, RunList};
use muster_core::workflow::{Seed, Workflow};
use muster_core::{Refusal, RunId};
use serde_json::{Value, json};

use crate::config::absolute;
use crate::detach::{Attachment, Work};
use crate::discover::Discovery;
use crate::executor::local::backend::{HostConfig, Hosts};
use crate::executor::slots::Slots;
use crate::supervisor::store::{self, Lease, Store, journal};
use crate::{Config, Error, RunHandle, supervisor};

/// Runs plans. Clones share their runs and their pool. It needs a tokio runtime.
#[derive(Clone)]
pub struct Engine {
    pub(crate) config: Arc<Config>,
    pub(crate) slots: Arc<Slots>,
    store: Store,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Made on first use, so that the caller can still say which pi it is.
    hosts: Option<Hosts>,
    callers_pi: Option<Vec<OsString>>,
    /// The runs that this engine supervises.
    runs: HashMap<RunId, RunHandle>,
    closing: bool,
}

impl Engine {
    /// An engine that has started nothing yet. It raises this process's limit on open files.
    pub fn new(config: Config) -> Self {
        muster_platform::this_process::raise_file_limit();
        let slots = Arc::new(Slots::new(config.home.join("slots"), config.max_live.get()));
        Self { slots, store: Store::new(&config.home), config: Arc::new(config), state: Arc::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Names the caller's own pi. It is used unless the user has chosen one, or a child has already run.
    pub fn prefer_pi(&self, command: Vec<OsString>) {
        self.state().callers_pi = Some(command).filter(|command| !command.is_empty());
    }

    pub(crate) fn pi_command(&self) -> Vec<OsString> {
        self.config.pi.clone().or_else(|| self.state().callers_pi.clone()).unwrap_or_else(|| vec!["pi".into()])
    }

    pub(crate) fn hosts(&self) -> Hosts {
        let pi = self.pi_command();
        let create = || Hosts::new(HostConfig { shim: self.config.shim(), pi, home: self.config.home.clone() });
        self.state().hosts.get_or_insert_with(create).clone()
    }

    /// Starts the pool now, for a plan that is about to come.
    pub fn warm(&self, caller: &Caller) -> Result<(), Error> {
        if self.config.default_host == Host::Pooled {
            self.hosts().warm(&callers_cwd(caller)?);
        }
        Ok(())
    }

    /// Checks a plan, or the name of a saved one. pi is started only if the plan names models.
    pub async fn admit(&self, plan: Value, caller: &Caller) -> Result<Workflow, Error> {
        self.admit_from(plan, caller, Seed::default()).await
    }

    async fn admit_from(&self, plan: Value, caller: &Caller, seed: Seed) -> Result<Workflow, Error> {
        let mut caller = caller.clone();
        caller.cwd = Some(callers_cwd(&caller)?);
        caller.ceiling = caller.ceiling.narrowed_by(&self.config.ceiling);
        let (plan, catalog) = {
            let discovery = Discovery::new(&self.config.agent_dir);
            let plan = Plan::from_value(&discovery.resolve_saved(plan, &callers_cwd(&caller)?)?)?;
            let catalog = discovery.catalog(&admit::run_cwd(&plan, &caller, &discovery)?)?;
            (plan, catalog)
        };
        let seed = plan.earlier_run().map(|id| self.seed(id)).transpose()?.unwrap_or(seed);
        let admit = |models| {
            let surroundings = Discovery::new(&self.config.agent_dir);
            let mut world = World::new(&caller, &catalog, &surroundings);
            (world.models, world.seed, world.default_host) = (models, &seed, self.config.default_host);
            admit::admit(&plan, world)
        };
        let unchecked = admit(None)?;
        let Some(powers) = unchecked.models_wanted else { return Ok(unchecked.workflow) };
        match self.hosts().models(self.probe(unchecked.workflow.cwd(), powers)).await {
            Ok(models) => Ok(admit(Some(&models))?.workflow),
            // Each child will fail for the same cause, and report it.
            Err(error) => {
                tracing::warn!(error, "pi could not be asked for its models");
                Ok(unchecked.workflow)
            }
        }
    }

    /// A child that is only asked for its models.
    pub(crate) fn probe(&self, cwd: &Path, powers: Powers) -> Launch {
        let host = if powers.need_own_process() { Host::Process } else { self.config.default_host };
        Launch::new(cwd.to_owned(), host, powers)
    }

    fn seed(&self, id: &str) -> Result<Seed, Error> {
        let (id, dir) = self.store.find(id).map_err(|error| error.details().clone().within("fromRun"))?;
        let not_complete = || Refusal::new("fromRun", format!("run {id} is not complete"), "start from a complete run");
        Ok(journal::replay(&dir)?.seed().ok_or_else(not_complete)?)
    }

    /// What a plan would run.
    pub async fn check(&self, plan: Value, caller: &Caller) -> Result<Outline, Error> {
        let workflow = self.admit(plan, caller).await?;
        let default_model = Discovery::new(&self.config.agent_dir).configured_model(workflow.cwd());
        Ok(Outline::of(workflow, default_model.as_deref()))
    }

    /// Starts a run, and returns once it is on record.
    pub async fn start(&self, workflow: Workflow, attachment: Attachment) -> Result<RunHandle, Error> {
        self.begin(Work::Start(Box::new(workflow)), attachment).await
    }

    /// Continues a run under the same ID, and returns once that is on record. A complete run is left as it is.
    pub async fn resume(&self, id: &str, resume: Resume, attachment: Attachment) -> Result<RunHandle, Error> {
        self.begin(Work::Resume(self.store.find(id)?.0, resume), attachment).await
    }

    /// Adds a plan's nodes, one node or a list of them to the end of a running chain.
    pub async fn append(&self, run: &RunHandle, plan: Value) -> Result<Document, Error> {
        let (caller, scope) = journal::replay(&run.dir)?.scope_for_appending();
        let plan = Discovery::new(&self.config.agent_dir).resolve_saved(plan, &callers_cwd(&caller)?)?;
        let workflow = Box::new(self.admit_from(as_chain(plan), &caller, scope).await?);
        run.control(Control::Append { workflow }).await
    }

    async fn begin(&self, work: Work, attachment: Attachment) -> Result<RunHandle, Error> {
        match attachment {
            Attachment::Attached => self.attach(work).await,
            Attachment::Detached => self.detach(work).await,
        }
    }

    pub(crate) async fn attach(&self, work: Work) -> Result<RunHandle, Error> {
        let run = match work {
            Work::Start(workflow) => {
                let lease = self.store.create()?;
                let dir = lease.dir.clone();
                supervisor::start(self, lease, *workflow).inspect_err(|_| store::abandon(&dir))?
            }
            Work::Resume(id, resume) => {
                let (id, dir) = self.store.find(id.as_str())?;
                let running = || Refusal::new("runId", format!("run {id} is running"), "wait for it, or steer it");
                supervisor::resume(self, Lease::take(&id, &dir).await?.ok_or_else(running)?, &resume).await?
            }
        };
        self.state().runs.insert(run.id.clone(), run.clone());
        let (engine, watched) = (self.clone(), run.clone());
        tokio::spawn(async move {
            let _ = watched.wait().await;
            // By now the run may have been resumed, under the same ID.
            engine.state().runs.retain(|_, run| run.link.as_ref().is_some_and(|link| !link.has_ended()));
        });
        if self.state().closing {
            run.control(Control::Stop { step: None }).await?;
        }
        Ok(run)
    }

    /// The run whose ID is, or starts with, this text.
    pub fn open(&self, id: &str) -> Result<RunHandle, Error> {
        let (id, dir) = self.store.find(id)?;
        Ok(self.state().runs.get(&id).cloned().unwrap_or(RunHandle {
            id,
            dir,
            link: None,
            config: self.config.clone(),
        }))
    }

    /// Every stored run.
    pub fn list(&self) -> Result<RunList, Error> {
        self.store.list()
    }

    /// The agents in reach of the caller's folder.
    pub fn agents(&self, caller: &Caller) -> Result<AgentList, Error> {
        Ok(AgentList::of(&Discovery::new(&self.config.agent_dir).catalog(&callers_cwd(caller)?)?))
    }

    /// Stops this engine's runs, and any that it starts later, and waits for them.
    pub async fn stop_all(&self) {
        self.state().closing = true;
        let runs: Vec<RunHandle> = self.state().runs.values().cloned().collect();
        for run in &runs {
            if let Some(link) = &run.link {
                link.ask(Some(Control::Stop { step: None })).await;
            }
        }
        for link in runs.iter().filter_map(|run| run.link.as_ref()) {
            link.result().await;
        }
    }

    /// Stops every run, and ends the pool. No process of this engine is left when it returns.
    pub async fn shutdown(&self) {
        self.stop_all().await;
        let hosts = self.state().hosts.take();
        if let Some(hosts) = hosts {
            hosts.shutdown().await;
        }
    }
}

/// Fields of a whole run are then refused by name, since a running one cannot take them.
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

pub(crate) fn callers_cwd(caller: &Caller) -> Result<PathBuf, Refusal> {
    absolute(caller.cwd.as_deref().unwrap_or(Path::new(".")), "cwd")
}
