//! The runs that this process supervises. Here each gets its executor and its supervisor.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use muster_core::child::Providers;
use muster_core::control::Control;
use muster_core::layout::RunDir;
use muster_core::run::Delegation;
use muster_core::{Refusal, RunId};
use tokio::sync::RwLock;

use crate::admission::Admitter;
use crate::blocking::{blocking, uncancellable};
use crate::budgets::SharedBudgets;
use crate::config::{Attachment, Config};
use crate::detach::{self, Work};
use crate::error::Error;
use crate::executor::local::Local;
use crate::executor::remote::Remote;
use crate::executor::slots::Slots;
use crate::executor::{Admit, Router};
use crate::handle::RunHandle;
use crate::lazy_backends::LazyBackends;
use crate::supervisor;
use crate::supervisor::control::{Query, SupervisorHandle};
use crate::supervisor::store::{self, Lease, Store};
use crate::worktree::Worktrees;

const STOP: Query = Query::Order(Control::Stop { step: None });

struct Supervised {
    supervisor: SupervisorHandle,
    /// Whether it outlives whoever started it.
    is_in_background: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Which {
    All,
    Foreground,
}

pub(super) struct AttachedRuns {
    config: Arc<Config>,
    store: Store,
    backends: LazyBackends,
    admitter: Admitter,
    slots: Arc<Slots>,
    supervisors: Mutex<HashMap<RunId, Supervised>>,
    /// Whether every run is to be stopped. A run that is being started holds it for reading, so a stop misses none.
    is_closing: RwLock<bool>,
}

impl AttachedRuns {
    pub fn new(config: Arc<Config>, store: Store, backends: LazyBackends, admitter: Admitter) -> Self {
        let slots = Slots::new(config.home.join("slots"), config.max_live.get());
        let slots = Arc::new(slots.borrowing_from(config.outer.last()));
        Self { config, store, backends, admitter, slots, supervisors: Mutex::default(), is_closing: RwLock::default() }
    }

    fn supervisors(&self) -> MutexGuard<'_, HashMap<RunId, Supervised>> {
        self.supervisors.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn supervisor_of(&self, run: &RunId) -> Option<SupervisorHandle> {
        self.supervisors().get(run).map(|run| &run.supervisor).filter(|supervisor| !supervisor.has_ended()).cloned()
    }

    /// Starts or resumes a run. A detached one has this process to itself.
    pub async fn begin(self: &Arc<Self>, work: Work, attachment: Attachment) -> Result<RunHandle, Error> {
        let this = Arc::clone(self);
        // A caller that stops waiting must not leave a run on record that has no supervisor.
        uncancellable(async move {
            let is_closing = this.is_closing.read().await;
            let run = this.supervise(work, attachment).await?;
            if let Some(supervisor) = &run.supervisor {
                this.remember(&run.id, supervisor);
                if *is_closing {
                    supervisor.ask(STOP).await;
                }
            }
            Ok(run)
        })
        .await
    }

    async fn supervise(&self, work: Work, attachment: Attachment) -> Result<RunHandle, Error> {
        let budgets = self.budgets_for(&work).await?;
        let lease = self.lease_for(&work).await?;
        let (id, dir) = (lease.id.clone(), lease.dir.clone());
        let lease = blocking(move || {
            if attachment == Attachment::Detached {
                detach::log_stderr_in(&lease.dir);
            }
            lease
        });
        let sharing = budgets.sharing.clone();
        let providers = self.backends.providers();
        let executor = budgets.around(id.clone(), self.executor(&id, &dir, providers.clone()));
        let supervisor = match work {
            Work::Start(workflow) => {
                Some(supervisor::start(lease.await, *workflow, sharing, executor, attachment).await?)
            }
            Work::Resume(_, resume) => {
                supervisor::resume(lease.await, *resume, sharing, providers, executor, attachment).await?
            }
        };
        Ok(RunHandle { id, dir, supervisor, config: Arc::clone(&self.config) })
    }

    async fn budgets_for(&self, work: &Work) -> Result<SharedBudgets, Error> {
        let cwd = match work {
            Work::Start(workflow) => workflow.cwd().to_owned(),
            Work::Resume(id, _) => {
                let dir = self.store.dir(id);
                blocking(move || store::document(&dir)).await?.cwd
            }
        };
        let config = Arc::clone(&self.config);
        Ok(blocking(move || SharedBudgets::read(&config, &cwd)).await?)
    }

    async fn lease_for(&self, work: &Work) -> Result<Lease, Error> {
        let store = self.store.clone();
        let Work::Resume(id, _) = work else { return blocking(move || store.create()).await };
        let id = id.clone();
        let (id, dir) = blocking(move || store.find(id.as_str())).await?;
        let running = || Refusal::new("runId", format!("run {id} is running"), "wait for it, or steer it");
        Ok(Lease::take(&id, &dir).await?.ok_or_else(running)?)
    }

    fn executor(&self, id: &RunId, dir: &RunDir, providers: Providers) -> Router {
        let worktrees = Worktrees::new(self.config.shim(), &self.config.home, dir.clone());
        let slots = Some(Arc::clone(&self.slots));
        let local = Local::new(&self.config, self.backends.get(), worktrees.clone(), slots);
        let remote = Remote::new(Arc::clone(&self.config), id.clone(), dir.clone(), worktrees, local.sandbox_records());
        let admitter = self.admitter.clone();
        let admit: Admit = Box::new(move |delegation: Delegation| {
            let admitter = admitter.clone();
            Box::pin(async move { admitter.admit(delegation.plan, delegation.caller).await })
        });
        Router::new(local, remote, admit, providers)
    }

    /// Keeps a supervisor's handle until its run has ended.
    fn remember(self: &Arc<Self>, run: &RunId, supervisor: &SupervisorHandle) {
        self.supervisors().insert(run.clone(), Supervised { supervisor: supervisor.clone(), is_in_background: false });
        let (this, supervisor) = (Arc::clone(self), supervisor.clone());
        tokio::spawn(async move {
            supervisor.ended().await;
            // By now the run may have been resumed, under the same ID.
            this.supervisors().retain(|_, run| !run.supervisor.has_ended());
        });
    }

    pub async fn send_to_background(&self, id: &RunId) -> Result<(), Error> {
        let elsewhere =
            || Refusal::new("runId", format!("run {id} is not under way in this process"), "leave it as it is");
        let supervisor = self.supervisor_of(id).ok_or_else(elsewhere)?;
        self.supervisors().entry(id.clone()).and_modify(|run| run.is_in_background = true);
        supervisor.ask(Query::Order(Control::Detach)).await;
        Ok(())
    }

    fn chosen(&self, which: Which) -> Vec<SupervisorHandle> {
        let is_chosen = |run: &&Supervised| which == Which::All || !run.is_in_background;
        self.supervisors().values().filter(is_chosen).map(|run| run.supervisor.clone()).collect()
    }

    pub async fn stop(&self, which: Which) {
        *self.is_closing.write().await = true;
        for supervisor in self.chosen(which) {
            supervisor.ask(STOP).await;
        }
        self.until_ended(which).await;
    }

    pub async fn until_ended(&self, which: Which) {
        for supervisor in self.chosen(which) {
            supervisor.ended().await;
        }
    }
}
