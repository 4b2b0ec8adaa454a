//! The connection by which an inner run sends its claims to an outer run's supervisor.

use std::io;

use muster_core::RunId;
use muster_core::run::shared::{Balance, Claim, OuterStep};
use muster_platform::socket::Stream;
use tokio::io::BufReader;

use crate::jsonl::{receive, send};
use crate::supervisor::control::claims::Claimant;
use crate::supervisor::control::socket;

pub(super) struct OuterRun {
    outer: OuterStep,
    run: RunId,
    stream: Option<BufReader<Stream>>,
}

impl OuterRun {
    pub fn new(outer: OuterStep, run: RunId) -> Self {
        Self { outer, run, stream: None }
    }

    /// It waits for as long as the outer run's supervisor is suspended.
    pub async fn claim(&mut self, claim: &Claim) -> Balance {
        self.exchange(claim).await.unwrap_or_else(|_| self.outer.unanswered(claim))
    }

    async fn exchange(&mut self, claim: &Claim) -> io::Result<Balance> {
        let claimant = Claimant { run: self.run.clone(), step: self.outer.step.clone() };
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => socket::open_for_claims(&self.outer.run_dir, claimant).await?,
        };
        send(&mut stream, claim).await?;
        let balance = receive(&mut stream).await?;
        self.stream = Some(stream);
        Ok(balance)
    }
}
