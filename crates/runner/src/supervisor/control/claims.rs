//! Claims on a run's budget by the runs that its children start from their shells.
//!
//! An inner run keeps one connection for all of its claims, so what it has reserved is freed when it dies.

use muster_core::run::shared::{Balance, Claim};
use muster_core::{RunId, StepId};
use muster_platform::socket::Stream;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, BufReader};
use tokio::sync::{mpsc, oneshot};

use crate::jsonl::{receive, send};

const MAX_CLAIM_BYTES: u64 = 16 << 20;

/// An inner run, and the step whose child started it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Claimant {
    pub run: RunId,
    pub step: StepId,
}

#[derive(Debug)]
pub(in crate::supervisor) struct Request {
    pub claimant: Claimant,
    /// `None` once the inner run has ended.
    pub claim: Option<Claim>,
    pub reply: oneshot::Sender<Balance>,
}

/// Passes an inner run's claims to the supervisor, until either has ended.
pub(super) async fn serve(mut stream: BufReader<Stream>, claimant: Claimant, supervisor: mpsc::Sender<Request>) {
    let ask = async |claim| {
        let (reply, balance) = oneshot::channel();
        supervisor.send(Request { claimant: claimant.clone(), claim, reply }).await.ok()?;
        balance.await.ok()
    };
    while let Ok(claim) = receive(&mut (&mut stream).take(MAX_CLAIM_BYTES)).await
        && let Some(balance) = ask(Some(claim)).await
        && send(&mut stream, &balance).await.is_ok()
    {}
    ask(None).await;
}
