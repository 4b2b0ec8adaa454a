//! The crate's front door. An [`Engine`] only wires the parts together, and passes each call to the one that does it.

mod attached;
#[allow(missing_docs, reason = "it is no part of the public API")]
mod overview;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use muster_core::RunId;
use muster_core::admit::Caller;
use muster_core::child::Providers;
use muster_core::control::{Control, Resume};
use muster_core::plan::Host;
use muster_core::view::{AgentList, Document, Outline, RunList};
use muster_core::workflow::Workflow;
use serde_json::Value;

use self::attached::{AttachedRuns, Which};
use self::overview::LastEnded;
pub use self::overview::{Order, Overview, Scope};
use crate::admission::{self, Admitter, callers_cwd};
use crate::blocking::{blocking, briefly};
use crate::config::{Attachment, Config};
use crate::detach::{self, Assignment, Work};
use crate::doctor::{self, Diagnosis};
use crate::error::Error;
use crate::export::{self, Export};
use crate::gc::{self, Collected, Sweep};
use crate::handle::RunHandle;
use crate::lazy_backends::LazyBackends;
use crate::supervisor::store::Store;

/// Runs plans. Clones share their runs and their pool. It needs a tokio runtime.
///
/// [`Self::open`], [`Self::list`] and [`Self::agents`] read files. Call them on a blocking thread if this engine has runs under way.
#[derive(Clone)]
pub struct Engine {
    config: Arc<Config>,
    store: Store,
    backends: LazyBackends,
    admitter: Admitter,
    attached: Arc<AttachedRuns>,
    last_ended: LastEnded,
}

impl Engine {
    /// An engine that has started nothing yet. It raises this process's limit on open files.
    pub fn new(config: Config) -> Self {
        muster_platform::this_process::raise_file_limit();
        let config = Arc::new(config);
        let store = Store::new(&config.home);
        let backends = LazyBackends::new(Arc::clone(&config));
        let admitter = Admitter { config: Arc::clone(&config), store: store.clone(), backends: backends.clone() };
        let attached =
            Arc::new(AttachedRuns::new(Arc::clone(&config), store.clone(), backends.clone(), admitter.clone()));
        Self { config, store, backends, admitter, attached, last_ended: LastEnded::default() }
    }

    /// Names the caller's own pi. It is used unless the user has chosen one, or a run has already started.
    pub fn prefer_pi(&self, command: Vec<OsString>) {
        self.backends.prefer_pi(command);
    }

    /// Gives the caller's keys and registered providers to the runs that start or resume from now on.
    #[doc(hidden)]
    pub fn set_providers(&self, providers: Providers) {
        self.backends.set_providers(providers);
    }

    /// Starts the pool now, for a plan that is about to come.
    pub fn warm(&self, caller: &Caller) -> Result<(), Error> {
        if self.config.default_host == Host::Pooled {
            self.backends.get().warm(&callers_cwd(caller)?);
        }
        Ok(())
    }

    /// Checks a plan, or the name of a saved one. pi is started only if the plan names models.
    pub async fn admit(&self, plan: Value, caller: &Caller) -> Result<Workflow, Error> {
        self.admitter.admit(plan, caller.clone()).await
    }

    /// What a plan would run.
    pub async fn check(&self, plan: Value, caller: &Caller) -> Result<Outline, Error> {
        self.admitter.outline(plan, caller.clone()).await
    }

    /// Starts a run, and returns once it is on record.
    pub async fn start(&self, workflow: Workflow, attachment: Attachment) -> Result<RunHandle, Error> {
        self.begin(Work::Start(Box::new(workflow)), attachment).await
    }

    /// Continues a run under the same ID, and returns once that is on record. A complete run is left as it is.
    pub async fn resume(&self, id: &str, resume: Resume, attachment: Attachment) -> Result<RunHandle, Error> {
        let resume = blocking(move || admission::with_checked_script(resume)).await?;
        self.begin(Work::Resume(self.find(id).await?.id, Box::new(resume)), attachment).await
    }

    async fn begin(&self, work: Work, attachment: Attachment) -> Result<RunHandle, Error> {
        match attachment {
            Attachment::Attached => self.attached.begin(work, attachment).await,
            Attachment::Detached => {
                let (pi, providers) = (self.backends.pi_command(), self.backends.providers());
                let id = detach::spawn(&self.config, Assignment { work, pi, providers }).await?;
                self.find(id.as_str()).await
            }
        }
    }

    /// The life of a detached supervisor. It returns when its run ends, or `interrupt` fires.
    #[doc(hidden)]
    pub async fn serve_detached(&self, interrupt: impl Future<Output = ()>) {
        let begin = async |Assignment { work, pi, providers }| {
            self.prefer_pi(pi);
            self.set_providers(providers);
            self.attached.begin(work, Attachment::Detached).await
        };
        detach::serve(begin, interrupt).await;
    }

    /// Adds a plan's nodes, one node or a list of them to the end of a running chain.
    pub async fn append(&self, run: &RunHandle, plan: Value) -> Result<Document, Error> {
        let workflow = Box::new(self.admitter.admit_appendix(run.dir.clone(), plan).await?);
        run.control(Control::Append { workflow }).await
    }

    /// The run whose ID is, or starts with, this text.
    pub fn open(&self, id: &str) -> Result<RunHandle, Error> {
        let (id, dir) = self.store.find(id)?;
        Ok(RunHandle { supervisor: self.attached.supervisor_of(&id), id, dir, config: Arc::clone(&self.config) })
    }

    /// As [`Self::open`], but it never blocks. A run that this process supervises is found at once, with no look at the
    /// disk, so orders for it stay in order and reach it while the disk is stalled.
    #[doc(hidden)]
    pub async fn find(&self, id: &str) -> Result<RunHandle, Error> {
        let run = RunId::new(id);
        if let Some(supervisor) = self.attached.supervisor_of(&run) {
            let (dir, config) = (self.store.dir(&run), Arc::clone(&self.config));
            return Ok(RunHandle { id: run, dir, supervisor: Some(supervisor), config });
        }
        let (engine, id) = (self.clone(), id.to_owned());
        briefly(move || engine.open(&id)).await
    }

    /// Whether this process descends from a child, even through a program that has cleared its variables. It blocks.
    #[doc(hidden)]
    pub fn is_below_a_child(&self) -> bool {
        !self.config.outer.is_empty() || muster_platform::process::is_in_a_tree()
    }

    /// Every stored run.
    pub fn list(&self) -> Result<RunList, Error> {
        self.list_some(|_| true, usize::MAX, Order::NewestFirst)
    }

    /// The agents in reach of the caller's folder.
    pub fn agents(&self, caller: &Caller) -> Result<AgentList, Error> {
        admission::agents(&self.config, caller)
    }

    /// Checks the state folder, the agents, pi, its models, the pool, git, other agents and each machine. It calls no model.
    pub async fn diagnose(&self, caller: &Caller) -> Result<Diagnosis, Error> {
        doctor::diagnose(&self.config, &self.backends.get(), caller).await
    }

    /// Writes a child's session as HTML: by default the last child's, into its step's folder.
    pub async fn export(&self, run: &RunHandle, step: Option<&str>, to: Option<&Path>) -> Result<Export, Error> {
        export::export(self.backends.pi_command(), run, step, to).await
    }

    /// Puts an exported page in a secret gist, which anyone who has its address can read.
    pub async fn share(&self, export: Export) -> Result<Export, Error> {
        export::share(&self.config, export).await
    }

    /// Removes runs that ended at least this long ago, but none that could go on or holds unapplied work.
    pub async fn collect_garbage(&self, older_than: Duration, sweep: Sweep) -> Result<Collected, Error> {
        gc::collect(&self.config, &self.store, older_than, sweep).await
    }

    /// Finishes or takes back any `apply` that was killed, and returns what the user should know of that.
    /// A program calls it once as it starts. Otherwise that is left to the next `apply`.
    pub async fn recover(&self) -> Vec<String> {
        crate::handle::recover(&self.config).await
    }

    /// Stops this engine's runs, and any that it starts later, and waits for them.
    pub async fn stop_all(&self) {
        self.attached.stop(Which::All).await;
    }

    /// Treats a run that this engine supervises as a detached one from now on. Its children notice nothing.
    #[doc(hidden)]
    pub async fn send_to_background(&self, id: &str) -> Result<(), Error> {
        self.attached.send_to_background(&RunId::new(id)).await
    }

    /// As [`Self::stop_all`], but the runs that were sent to the background go on.
    #[doc(hidden)]
    pub async fn stop_foreground(&self) {
        self.attached.stop(Which::Foreground).await;
    }

    /// Returns once none of this engine's runs is under way.
    #[doc(hidden)]
    pub async fn until_idle(&self) {
        self.attached.until_ended(Which::All).await;
    }

    /// Stops every run, and ends the pool. No process of this engine is left when it returns.
    pub async fn shutdown(&self) {
        self.stop_all().await;
        self.backends.shutdown().await;
    }
}
