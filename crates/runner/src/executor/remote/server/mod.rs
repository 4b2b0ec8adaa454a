//! The server: it greets, takes on its environment, and serves until it is done or has lost its client.

mod claim;
mod greeting;
mod replica;
mod requests;
mod step;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use muster_platform::signals::Interrupts;
use tokio::time::timeout;

use self::requests::Requests;
use self::step::StepServer;
use super::error::RemoteError;
use super::messages::{ToClient, ToServer};
use super::wire::{EFFECTS_QUEUED, EVENTS_QUEUED, Inbox, Item, Lines, Outbox};
use crate::config::Config;
use crate::executor::health;
use crate::executor::local::backend::{BackendConfig, Backends};

/// How long the last files may take to go back. Slurm kills a job 30 s after it has asked it to end, by default.
const LEAVING_LIMIT: Duration = Duration::from_secs(10);

/// Runs the server. `args` are those after the subcommand: none, or once it has greeted, the limit on silence in ms.
pub fn main(args: Vec<OsString>) -> ExitCode {
    let outcome = match args.first().and_then(|ms| ms.to_str()?.parse().ok()) {
        None => Err(greeting::greet_and_restart().into()),
        Some(ms) => serve_on_stdio(Duration::from_millis(ms)),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "muster: {error}");
    ExitCode::FAILURE
}

fn serve_on_stdio(lost_after: Duration) -> Result<(), Box<dyn std::error::Error>> {
    muster_platform::this_process::raise_file_limit();
    let config = Config::from_env()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let interrupts = Interrupts::catch()?;
        Ok(Server::new(config, lost_after).run(interrupts).await?)
    });
    // A read of stdin cannot be cancelled.
    runtime.shutdown_background();
    outcome
}

struct Server {
    config: Config,
    backends: Backends,
    lost_after: Duration,
    outbox: Outbox<ToClient>,
    /// Set once the client has opened its step.
    step: Option<StepServer>,
}

impl Server {
    fn new(config: Config, lost_after: Duration) -> Self {
        let pi = config.pi.clone().unwrap_or_else(|| vec!["pi".into()]);
        let backends = Backends::new(BackendConfig::new(&config, pi));
        let outbox = Outbox::start(tokio::io::stdout(), lost_after, EVENTS_QUEUED);
        Self { config, backends, lost_after, outbox, step: None }
    }

    /// Returns only an error that the client could not be told of.
    async fn run(mut self, mut interrupts: Interrupts) -> Result<(), RemoteError> {
        let (requests, lost) = Inbox::start(Lines::new(tokio::io::stdin()), self.lost_after, EFFECTS_QUEUED).split();
        let outcome = tokio::select! {
            biased;
            () = interrupts.next() => Err(RemoteError::Terminated),
            error = lost => Err(RemoteError::ClientLost(error)),
            outcome = self.serve(Requests::new(requests)) => outcome,
        };
        if let Some(step) = &mut self.step {
            step.abort().await;
        }
        self.backends.shutdown().await;
        match (outcome, self.step) {
            (Ok(()), Some(step)) => step.clean_up().await,
            (Ok(()), None) => {}
            (Err(error @ RemoteError::ClientLost(_)), _) => return Err(error),
            (Err(error), step) => drop(timeout(LEAVING_LIMIT, leave(self.outbox, step, error)).await),
        }
        Ok(())
    }

    async fn serve(&mut self, mut requests: Requests) -> Result<(), RemoteError> {
        loop {
            match requests.next().await {
                Some(Item::Message(ToServer::Diagnose { folders })) => {
                    let checks = health::as_server(&self.config, &self.backends, folders).await;
                    self.outbox.send(ToClient::Diagnosis(checks)).await;
                }
                Some(Item::Message(ToServer::Open { step, files })) => {
                    let opening =
                        StepServer::open(&self.config, &self.backends, step, files, self.lost_after, &self.outbox);
                    return self.step.insert(opening.await?).serve(&mut requests, &self.outbox).await;
                }
                _ => return Ok(()),
            }
        }
    }
}

/// Sends the step's latest work, and then why the server gives up.
async fn leave(outbox: Outbox<ToClient>, step: Option<StepServer>, error: RemoteError) {
    if let Some(step) = &step {
        outbox.send_files(step.last_changes().await).await;
    }
    outbox.send(ToClient::Leaving(error.to_string())).await;
    outbox.flush().await;
}
