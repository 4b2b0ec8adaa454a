//! Takes a run's claims to the keepers of its shared budgets: each outer run, and then the day's [`tally`].

mod outer;
mod tally;

use std::path::Path;
use std::time::Duration;

use muster_core::child::Launch;
use muster_core::run::shared::{Balance, Claim, DailyLimits, OuterStep, Sharing};
use muster_core::run::{Effect, Event, Vacated};
use muster_core::{Refusal, RunId};
use tokio::sync::mpsc;

use self::outer::OuterRun;
use self::tally::TallyFile;
use crate::blocking::blocking;
use crate::config::Config;
use crate::discover::Discovery;
use crate::executor::Executor;

/// A keeper that is suspended holds up the end of a run for no longer than this.
const LAST_CLAIM_LIMIT: Duration = Duration::from_secs(10);

/// The budgets that one run shares.
pub(crate) struct SharedBudgets {
    tally: TallyFile,
    pub sharing: Sharing,
}

/// The day's tally, under the limits of the settings in reach of `cwd`. Blocks.
pub(crate) fn daily(config: &Config, cwd: &Path) -> Result<TallyFile, Refusal> {
    Ok(TallyFile::new(&config.home, DailyLimits::of(&Discovery::new(&config.agent_dir).settings(cwd)?)))
}

impl SharedBudgets {
    /// The settings are read for each start and each resume, so a daily budget that has been raised takes effect. Blocks.
    pub fn read(config: &Config, cwd: &Path) -> Result<Self, Refusal> {
        let tally = daily(config, cwd)?;
        let sharing = Sharing { daily: tally.limits.unit(), outer: config.outer.clone(), balance: tally.balance() };
        Ok(Self { tally, sharing })
    }

    /// An executor that performs this run's claims, and leaves every other effect to `executor`.
    pub fn around<E>(self, run: RunId, executor: E) -> Claiming<E> {
        // A run has one claim under way, and at its end one more.
        let ((claims, to_take), (answers, balances)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        tokio::spawn(take_claims(run, self.sharing.outer, self.tally, to_take, answers));
        Claiming { executor, claims: Some(claims), balances }
    }
}

/// Every run asks its keepers in the same order, so no two can each hold what the other waits for.
async fn take_claims(
    run: RunId,
    outer: Vec<OuterStep>,
    tally: TallyFile,
    mut claims: mpsc::UnboundedReceiver<Claim>,
    answers: mpsc::UnboundedSender<Balance>,
) {
    let mut outer: Vec<OuterRun> = outer.into_iter().map(|step| OuterRun::new(step, run.clone())).collect();
    while let Some(mut claim) = claims.recv().await {
        let mut balance = Balance::granting(&claim);
        for keeper in &mut outer {
            balance.add(keeper.claim(&claim).await);
            claim.wanted.truncate(balance.granted);
        }
        let (tally, run) = (tally.clone(), run.clone());
        balance.add(blocking(move || tally.claim(&run, &claim)).await);
        let _ = answers.send(balance);
    }
}

pub(crate) struct Claiming<E> {
    executor: E,
    /// `None` once the run has ended.
    claims: Option<mpsc::UnboundedSender<Claim>>,
    balances: mpsc::UnboundedReceiver<Balance>,
}

impl<E: Executor> Executor for Claiming<E> {
    fn submit(&mut self, effect: Effect) {
        match (effect, &self.claims) {
            (Effect::Claim(claim), Some(claims)) => drop(claims.send(claim)),
            (effect, _) => self.executor.submit(effect),
        }
    }

    async fn next(&mut self) -> Event {
        tokio::select! {
            Some(balance) = self.balances.recv() => Event::Balance(balance),
            event = self.executor.next() => event,
        }
    }

    async fn clear_away(&mut self, vacated: Vec<Vacated>) -> Vec<String> {
        self.executor.clear_away(vacated).await
    }

    /// The run's result waits for its last claim, so that whoever reads the result finds its cost counted.
    async fn close(&mut self, jobs: Vec<Launch>) -> Vec<String> {
        self.claims = None;
        let counted = tokio::time::timeout(LAST_CLAIM_LIMIT, async { while self.balances.recv().await.is_some() {} });
        let late = counted.await.err().map(|_| "the run's last replies may be missing from its shared budgets".into());
        self.executor.close(jobs).await.into_iter().chain(late).collect()
    }
}
