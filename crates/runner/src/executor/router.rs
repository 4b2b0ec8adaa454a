//! A run's executor: it hands each effect to the machine that its step works on.

use futures_util::future::BoxFuture;
use muster_core::child::{Launch, Providers};
use muster_core::run::{Delegation, Effect, Event, Vacated};
use muster_core::workflow::Workflow;

use tokio_util::sync::CancellationToken;

use super::Executor;
use super::local::Local;
use super::remote::Remote;
use super::script::ScriptThread;
use super::tasks::Tasks;
use crate::error::Error;

/// Admits a child's own plan. That happens here, wherever the child works, since the user's agents are here.
pub(crate) type Admit = Box<dyn Fn(Delegation) -> BoxFuture<'static, Result<Workflow, Error>> + Send>;

pub(crate) struct Router {
    local: Local,
    remote: Remote,
    script: ScriptThread,
    admit: Admit,
    /// For the children on this machine alone.
    providers: Providers,
    admissions: Tasks,
    /// No step waits for its admissions to end, so any that are left are cancelled with the run.
    closed: CancellationToken,
}

impl Router {
    pub fn new(local: Local, remote: Remote, admit: Admit, providers: Providers) -> Self {
        Self {
            local,
            remote,
            script: ScriptThread::default(),
            admit,
            providers,
            admissions: Tasks::new(),
            closed: CancellationToken::new(),
        }
    }
}

impl Executor for Router {
    fn submit(&mut self, effect: Effect) {
        match (effect.pending(), effect) {
            (Some(pending), Effect::Admit(step, delegation)) => {
                let request = delegation.request.clone();
                let admission = self.closed.clone().run_until_cancelled_owned((self.admit)(*delegation));
                self.admissions.spawn(pending, async move {
                    let admitted = match admission.await {
                        Some(admitted) => admitted.map(Box::new).map_err(|error| error.to_string()),
                        None => Err("the run has ended".into()),
                    };
                    Event::Admitted(step, request, admitted)
                });
            }
            (_, Effect::Script(order)) => self.script.submit(order),
            (_, effect) if self.remote.takes(&effect) => self.remote.submit(effect),
            (_, Effect::Launch(step, mut launch)) => {
                launch.setup.providers = self.providers.clone();
                self.local.submit(Effect::Launch(step, launch));
            }
            (_, effect) => self.local.submit(effect),
        }
    }

    async fn next(&mut self) -> Event {
        tokio::select! {
            event = self.local.next() => event,
            event = self.remote.next() => event,
            event = self.script.next() => event,
            event = self.admissions.next() => event,
        }
    }

    async fn clear_away(&mut self, vacated: Vec<Vacated>) -> Vec<String> {
        self.local.clear_away(vacated).await
    }

    async fn close(&mut self, jobs: Vec<Launch>) -> Vec<String> {
        self.closed.cancel();
        self.script = ScriptThread::default();
        let mut warnings = self.remote.close(Vec::new()).await;
        warnings.extend(self.local.close(jobs).await);
        warnings
    }
}
