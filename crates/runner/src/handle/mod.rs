//! Watching and controlling one run, whichever process supervises it.

mod account;
mod apply;
mod commit;
mod feed;
mod patches;
mod release;
mod results;
mod transcript;

use std::sync::Arc;
use std::time::Duration;

use muster_core::admit::Caller;
use muster_core::control::Control;
use muster_core::layout::RunDir;
use muster_core::view::{Document, StepRow};
use muster_core::{Ledger, Refusal, RunId};
use tokio::time::timeout;

pub use self::account::AccountFile;
pub(crate) use self::apply::recover;
pub use self::feed::{Feed, Update};
use self::patches::with_fates_of_format_1;
pub use self::patches::{Commit, PatchOutcome, PatchReport, Patches};
use self::release::released;
pub use self::transcript::{transcript_of, whole_transcript};
use crate::blocking::briefly;
use crate::config::Config;
use crate::error::Error;
use crate::executor::local::backend::cancel_jobs;
use crate::supervisor;
use crate::supervisor::control::{Answer, Query, SupervisorHandle, socket};
use crate::supervisor::store::{self, Lease, journal};

/// A supervisor that takes longer than this is suspended, or stuck.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

/// One run, live or ended.
#[derive(Clone, Debug)]
pub struct RunHandle {
    pub(crate) id: RunId,
    pub(crate) dir: RunDir,
    /// Set if this process supervises it.
    pub(crate) supervisor: Option<SupervisorHandle>,
    pub(crate) config: Arc<Config>,
}

impl RunHandle {
    /// The run's ID.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// The run's folder.
    pub fn dir(&self) -> &RunDir {
        &self.dir
    }

    /// `None` if no supervisor answers.
    async fn ask(&self, query: Query) -> Option<Answer> {
        match &self.supervisor {
            Some(supervisor) => supervisor.ask(query).await,
            None => timeout(ANSWER_LIMIT, socket::ask(&self.dir, query)).await.ok()?,
        }
    }

    pub(crate) async fn stored_document(&self) -> Result<Document, Error> {
        let dir = self.dir.clone();
        Ok(with_fates_of_format_1(briefly(move || store::document(&dir)).await?).await)
    }

    /// The run document as it is now.
    pub async fn document(&self) -> Result<Document, Error> {
        match self.ask(Query::Document).await {
            Some(document) => Ok(with_fates_of_format_1(document?).await),
            None if self.supervisor.is_some() => self.wait().await,
            None => self.stored_document().await,
        }
    }

    /// The run document, once the run has ended and none of its children's processes is left.
    pub async fn wait(&self) -> Result<Document, Error> {
        if let Some(supervisor) = &self.supervisor
            && let Some(document) = supervisor.result().await
        {
            return Ok(with_fates_of_format_1(document).await);
        }
        // Another supervisor may take the run over in the moment that it is released.
        loop {
            released(&self.dir).await;
            let document = self.stored_document().await?;
            if document.state.is_over() {
                return Ok(document);
            }
        }
    }

    /// The `seq` of the journal's last entry. It blocks while it reads the journal.
    #[doc(hidden)]
    pub fn last_seq(&self) -> Result<u64, Error> {
        let mut reader = journal::Reader::open(&self.dir)?;
        while reader.next_line().map_err(|error| Error::storage(&self.dir.journal(), &error))?.is_some() {}
        Ok(reader.lines)
    }

    /// The run's `output`, not cut at `maxOutput`. It blocks while it reads the journal.
    pub fn whole_output(&self) -> Result<Arc<str>, Error> {
        Ok(journal::replay(&self.dir)?.output())
    }

    /// Whether a caller that the user has confined may do something with this run, by one of the ledger's checks.
    #[doc(hidden)]
    pub async fn permits(
        &self,
        caller: &Caller,
        check: fn(&Ledger, &Caller) -> Result<(), Refusal>,
    ) -> Result<(), Error> {
        if !caller.is_confined() {
            return Ok(());
        }
        let (dir, caller) = (self.dir.clone(), caller.clone());
        briefly(move || Ok(check(&journal::replay(&dir)?, &caller)?)).await
    }

    /// Gives an order, and returns the document without waiting for the order to take effect.
    pub async fn control(&self, order: Control) -> Result<Document, Error> {
        if self.config.is_started_by_model && matches!(order, Control::Reply { .. }) {
            self.document().await?.check_model_may_reply()?;
        }
        if let Some(answer) = self.ask(Query::Order(order.clone())).await {
            return Ok(answer?);
        }
        let unreachable =
            || Refusal::new("runId", "the run's supervisor does not answer", "see whether its `pid` is suspended");
        let lease = Lease::take(&self.id, &self.dir).await?.ok_or_else(|| Error::Failed(unreachable()))?;
        // The lease is held until the jobs are cancelled, so that no resume can take one of them up meanwhile.
        let lease = Arc::new(lease);
        let (document, jobs) = supervisor::order_in_absence(&lease, order).await?;
        let problems = Vec::from_iter(cancel_jobs(&self.config.shim(), jobs).await.iter().map(ToString::to_string));
        let failed = || Refusal::new("job.cancel", problems.join("; "), "stop the run again, or cancel it by hand");
        if problems.is_empty() { Ok(document) } else { Err(Error::Failed(failed())) }
    }

    /// As [`Self::control`], but a whole run that is stopped or paused is waited for.
    pub async fn control_and_wait(&self, order: Control) -> Result<Document, Error> {
        let ends_the_run = matches!(order, Control::Stop { step: None } | Control::Pause { step: None });
        let document = self.control(order).await?;
        if ends_the_run && !document.state.is_over() { self.wait().await } else { Ok(document) }
    }

    /// The run's events after `after_seq`: its history first, with no gaps, then what happens next.
    pub async fn subscribe(&self, after_seq: u64) -> Result<Feed, Error> {
        let notices = match &self.supervisor {
            Some(supervisor) => supervisor.watch(),
            None => timeout(ANSWER_LIMIT, socket::watch(&self.dir)).await.unwrap_or_default(),
        };
        Feed::open(self.dir.clone(), after_seq, notices).await
    }
}

/// The row with this ID or label; with none, every row that `fits`. Nested rows count too.
pub fn select_steps<'a>(
    document: &'a Document,
    step: Option<&str>,
    fits: fn(&StepRow) -> bool,
) -> Result<Vec<&'a StepRow>, Refusal> {
    match step {
        Some(name) => document.step(name).map(|row| vec![row]),
        None => Ok(document.all_steps().into_iter().filter(|row| fits(row)).collect()),
    }
}
