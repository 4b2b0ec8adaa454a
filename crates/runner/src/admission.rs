//! Gathers what core needs to admit a plan: saved plans, agents, an earlier run's results, and pi's models.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use muster_core::Refusal;
use muster_core::admit::{self, Admitted, Caller, World};
use muster_core::agent::Catalog;
use muster_core::child::{Models, Powers};
use muster_core::control::Resume;
use muster_core::layout::RunDir;
use muster_core::plan::{Plan, Written};
use muster_core::script::Source;
use muster_core::view::{AgentList, Outline};
use muster_core::workflow::{Seed, Workflow};
use muster_script::Header;
use serde_json::Value;

use crate::blocking::briefly;
use crate::budgets;
use crate::config::{Config, absolute};
use crate::discover::{Discovery, scripts};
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
    cwd: PathBuf,
    catalog: Catalog,
    seed: Seed,
}

impl Admitter {
    pub async fn admit(&self, plan: Value, caller: Caller) -> Result<Workflow, Error> {
        Ok(self.admit_plan(plan, caller).await?.workflow)
    }

    async fn admit_plan(&self, plan: Value, caller: Caller) -> Result<Admitted, Error> {
        self.admit_from(move |config| Ok((read(config, plan, &caller, Written::into_plan)?, caller, Seed::default())))
            .await
    }

    /// Admits a plan's nodes, one node or a list of them, to follow the last node of a run.
    pub async fn admit_appendix(&self, dir: RunDir, plan: Value) -> Result<Workflow, Error> {
        let appendix = move |config: &Config| {
            let (caller, seed) = journal::replay(&dir)?.scope_for_appending();
            Ok((read(config, plan, &caller, Written::into_appendix)?, caller, seed))
        };
        Ok(self.admit_from(appendix).await?.workflow)
    }

    pub async fn outline(&self, plan: Value, mut caller: Caller) -> Result<Outline, Error> {
        let Admitted { workflow, budget, .. } = self.admit_plan(plan, caller.clone()).await?;
        caller.cwd = Some(callers_cwd(&caller)?);
        let config = Arc::clone(&self.config);
        let outline = move || {
            let default_model = Discovery::new(&config.agent_dir).configured_model(&caller, workflow.cwd());
            let tally = budgets::daily(&config, workflow.cwd())?;
            let mut outline = Outline::of(workflow, default_model.as_deref());
            outline.budget = budget;
            outline.budget.extend(tally.limits.stated(tally.spent_today().ok()));
            outline.warnings.extend(tally.balance().obstacle.and_then(|verdict| verdict.error));
            Ok(outline)
        };
        briefly(outline).await
    }

    /// A plan is admitted once without pi, and only if it names models again with pi's list of them.
    async fn admit_from(
        &self,
        read: impl FnOnce(&Config) -> Result<(Plan, Caller, Seed), Error> + Send + 'static,
    ) -> Result<Admitted, Error> {
        let this = self.clone();
        let first_pass = move || {
            let (plan, caller, seed) = read(&this.config)?;
            let gathered = this.gather(plan, caller, seed)?;
            Ok::<_, Error>((gathered.examine(&this.config, None), gathered))
        };
        let ((unchecked, models_wanted), gathered) = briefly(first_pass).await?;
        let Some(powers) = models_wanted else { return Ok(unchecked?) };
        let mut survey = gathered.caller.survey(gathered.cwd.clone(), powers, self.config.default_host);
        survey.setup.providers = self.backends.providers();
        match self.backends.get().models(survey).await {
            Ok(models) => {
                let config = Arc::clone(&self.config);
                Ok(briefly(move || gathered.examine(&config, Some(&models))).await.0?)
            }
            Err(error) if unchecked.is_ok() && gathered.catalog.has_model_scope() => {
                let message = format!("pi could not be asked for its models, so they cannot be checked: {error}");
                Err(Refusal::new("modelScope", message, "`muster doctor` shows what is wrong with pi").into())
            }
            // Each child will fail for the same cause, and report it.
            Err(error) => {
                tracing::warn!(%error, "pi could not be asked for its models");
                Ok(unchecked?)
            }
        }
    }

    fn gather(&self, mut plan: Plan, mut caller: Caller, mut seed: Seed) -> Result<Gathered, Error> {
        let cwd = callers_cwd(&caller)?;
        let discovery = Discovery::new(&self.config.agent_dir);
        caller.cwd = Some(cwd.clone());
        caller.ceiling = caller.ceiling.narrowed_by(&self.config.ceiling);
        // Admission reports a wrong folder, among the plan's other faults.
        let cwd = admit::run_cwd(&plan, &caller, &discovery).unwrap_or(cwd);
        let catalog = discovery.catalog(&caller, &cwd)?;
        match plan.earlier_run().map(|id| self.seed_of(id)).transpose() {
            Err(Error::Refused(why)) => plan.lacks_earlier_run(why),
            earlier => seed = earlier?.unwrap_or(seed),
        }
        Ok(Gathered { plan, caller, cwd, catalog, seed })
    }

    fn seed_of(&self, run: &str) -> Result<Seed, Error> {
        let (id, dir) = self.store.find(run)?;
        let not_complete = || {
            Refusal::new("fromRun", format!("run {id} is not complete"), "`resume` it until it is, or leave this out")
        };
        Ok(journal::replay(&dir)?.seed().ok_or_else(not_complete)?)
    }
}

impl Gathered {
    fn examine(&self, config: &Config, models: Option<&Models>) -> (Result<Admitted, Refusal>, Option<Powers>) {
        let surroundings = Discovery::new(&config.agent_dir);
        let mut world = World::new(&self.caller, &self.catalog, &surroundings);
        world.models = models;
        world.seed = &self.seed;
        world.default_host = config.default_host;
        admit::examine(&self.plan, world)
    }
}

/// The agents and saved plans in reach of the caller's folder. Blocks.
pub(crate) fn agents(config: &Config, caller: &Caller) -> Result<AgentList, Error> {
    let (discovery, cwd) = (Discovery::new(&config.agent_dir), callers_cwd(caller)?);
    let mut list = AgentList::of(&discovery.catalog(caller, &cwd)?);
    discovery.list_plans(&cwd, &mut list);
    Ok(list)
}

pub(crate) fn callers_cwd(caller: &Caller) -> Result<PathBuf, Refusal> {
    absolute(caller.cwd.as_deref().unwrap_or(Path::new(".")), "cwd")
}

/// Reads a plan in the given form, with the saved plan that it names, if it names one. Blocks.
fn read(
    config: &Config,
    plan: Value,
    caller: &Caller,
    form: fn(Written) -> Result<Plan, Refusal>,
) -> Result<Plan, Refusal> {
    let mut project_file = None;
    let written = Written::resolve(plan, |name| {
        let saved;
        (saved, project_file) = Discovery::new(&config.agent_dir).saved_plan(name, &callers_cwd(caller)?)?;
        Ok(saved)
    })?;
    let mut plan = form(written)?.saved_in_project(project_file);
    if let Some(source) = plan.script() {
        plan.name_by_default(Header::of(&source)?.name);
    }
    Ok(plan)
}

/// Reads the script that a resume names, and refuses one that does not parse. Blocks.
pub(crate) fn with_checked_script(mut resume: Resume) -> Result<Resume, Refusal> {
    let source = match (&resume.script, &resume.script_path) {
        (Some(text), file) => Source::new(text, file.as_deref()),
        (None, Some(path)) => scripts::read_source(path.as_ref())?,
        (None, None) => return Ok(resume),
    };
    Header::of(&source)?;
    resume.project_file = resume.script.is_none().then(|| source.file.into());
    resume.script = Some(source.text.to_string());
    Ok(resume)
}
