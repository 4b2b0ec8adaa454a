//! An engine's backends. They are made on first use, so that until then its caller can still say which pi it is.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use muster_core::child::Providers;

use crate::config::Config;
use crate::executor::local::backend::{BackendConfig, Backends};

#[derive(Clone)]
pub(crate) struct LazyBackends {
    config: Arc<Config>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    backends: Option<Backends>,
    callers_pi: Option<Vec<OsString>>,
    callers_providers: Providers,
}

impl LazyBackends {
    pub fn new(config: Arc<Config>) -> Self {
        Self { config, state: Arc::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn prefer_pi(&self, command: Vec<OsString>) {
        self.state().callers_pi = Some(command).filter(|command| !command.is_empty());
    }

    /// The user's choice, or else the caller's own pi, or else the one on `PATH`.
    pub fn pi_command(&self) -> Vec<OsString> {
        self.config.pi.clone().or_else(|| self.state().callers_pi.clone()).unwrap_or_else(|| vec!["pi".into()])
    }

    pub fn set_providers(&self, providers: Providers) {
        self.state().callers_providers = providers;
    }

    pub fn providers(&self) -> Providers {
        self.state().callers_providers.clone()
    }

    pub fn get(&self) -> Backends {
        let pi = self.pi_command();
        let create = || Backends::new(BackendConfig::new(&self.config, pi));
        self.state().backends.get_or_insert_with(create).clone()
    }

    pub async fn shutdown(&self) {
        let backends = self.state().backends.take();
        if let Some(backends) = backends {
            backends.shutdown().await;
        }
    }
}
