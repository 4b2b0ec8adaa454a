//! One parent's runs: which calls wait, what the parent has been told, and what it has paid.

mod account;
mod changes;
mod delivery;
mod follower;
mod reading;
mod runs;
mod turn;
mod waiting;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use muster_core::admit::Caller;
use muster_core::view::Document;
use muster_runner::Engine;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::watch;

pub use self::account::Account;
pub use self::changes::{Change, Changes, RunView};
pub use self::delivery::{Charge, Delivery};
use self::reading::Reading;
use self::runs::{Run, Runs};
pub use self::turn::Client;
use self::waiting::Wait;
pub use self::waiting::{Interruption, Pending};
use crate::call::Waiting;
use crate::hints;
use crate::parent::{Parent, Program, Updates};
use crate::perform::{Called, Next, perform};
use crate::report::{self, Heading};

/// How long [`Conversation::restore`] waits for its runs to be read. A suspended supervisor must not hold up the parent.
const RESTORE_LIMIT: Duration = Duration::from_secs(2);

/// The tool, for one parent. It needs a tokio runtime.
///
/// 1. [`restore`](Self::restore) the accounts that the parent has stored, if any.
/// 2. For each call of the model, [`begin`](Self::begin), and [`finish`](Self::finish) what is left. A person's
///    call is only begun: the model then hears of its outcome as news.
/// 3. When [`changes`](Self::changes) says that there is news, [`take_news`](Self::take_news) and wake the parent.
/// 4. [`close`](Self::close) it when the parent leaves.
///
/// Whatever returns a [`Delivery`] has changed the accounts in it, and the parent stores those.
pub struct Conversation {
    engine: Engine,
    parent: Parent,
    /// Set if another process may have the same conversation open.
    client: OnceLock<Client>,
    runs: Mutex<Runs>,
    /// Signalled whenever a reading, an account or a count of waiters has changed.
    changes: watch::Sender<()>,
}

/// A call that has had its effect.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Begun {
    /// The model's answer, unless something is pending.
    pub delivery: Delivery,
    /// What is left to finish.
    pub pending: Option<Pending>,
}

impl Conversation {
    /// A conversation with no runs.
    pub fn new(engine: Engine, parent: Parent) -> Self {
        let changes = watch::Sender::new(());
        let runs = Mutex::new(Runs::new(engine.clone(), changes.clone()));
        Self { engine, parent, client: OnceLock::new(), runs, changes }
    }

    /// Names the parent's process, so that of several with this conversation only one is told and billed each thing.
    pub fn identify(&self, client: Client) {
        let _ = self.client.set(client);
    }

    /// Takes up stored accounts, the oldest run first, and follows the open ones. It may be repeated.
    pub async fn restore(&self, accounts: Vec<Account>) {
        for stored in accounts {
            let mut runs = self.runs();
            let run = runs.entry(&stored.run_id);
            if run.account.as_ref().is_none_or(|known| known.revision < stored.revision) {
                run.account = Some(stored);
            }
        }
        let open = self.runs().own().open;
        for id in &open {
            self.runs().follow(id);
        }
        let all_read = self.until(|runs| open.iter().filter_map(|id| runs.get(id)).all(|run| run.latest().is_some()));
        let _ = tokio::time::timeout(RESTORE_LIMIT, all_read).await;
    }

    /// Carries out a call, given as the JSON that the model wrote. It does not wait for a run that the call starts.
    pub async fn begin(&self, caller: &Caller, arguments: &str, updates: Updates) -> Begun {
        self.runs().prune();
        let own = self.runs().own();
        let parent = Parent { updates, ..self.parent.clone() };
        let mut begun = match perform(&self.engine, &parent, caller, arguments, &own).await {
            Ok(called) => self.take_up(called).await,
            Err(error) => Begun {
                delivery: Delivery { is_error: true, ..Delivery::of(hints::refusal(&error, &parent, caller)) },
                pending: None,
            },
        };
        parent.result_limit.inspect(|limit| limit.fit(&mut begun.delivery.text));
        begun
    }

    /// Follows the runs that a call has touched, and works out what the call still waits for.
    async fn take_up(&self, Called { text, runs, next, spent_before }: Called) -> Begun {
        let mut delivery = Delivery::of(text);
        let run_ids: Vec<String> = runs.iter().map(|run| run.run_id.to_string()).collect();
        for (id, run) in run_ids.iter().zip(runs) {
            match next {
                Next::Foreground | Next::Background => {
                    let waiting = if next == Next::Background { Waiting::Background } else { Waiting::Foreground };
                    let mut runs = self.runs();
                    delivery.accounts.push(runs.adopt(id, waiting, spent_before));
                    delivery.show(Arc::new(run));
                    runs.follow(id);
                }
                Next::Wait => {
                    // It may be the parent's own from an earlier session, and an account keeps old news from ending each wait.
                    if self.parent.program == Program::Other && self.runs().entry(id).account.is_none() {
                        self.runs().adopt(id, Waiting::Background, run.usage);
                    }
                    self.refresh(id).await
                }
                Next::Answer | Next::Report | Next::Rejoin => {
                    let is_own = self.runs().get(id).is_some_and(|run| run.account.is_some());
                    if is_own && !run.state.is_over() {
                        self.refresh(id).await;
                    }
                }
            }
        }
        let in_foreground = || run_ids.iter().all(|id| self.runs().get(id).is_some_and(Run::is_in_foreground));
        let rest = match next {
            Next::Foreground => Some((Wait::Foreground, Heading::IfNeeded)),
            Next::Rejoin if in_foreground() => Some((Wait::Foreground, Heading::Always)),
            Next::Wait => Some((Wait::Background, Heading::Always)),
            Next::Report => Some((Wait::None, Heading::Always)),
            Next::Answer | Next::Background | Next::Rejoin => None,
        };
        Begun { delivery, pending: rest.map(|(wait, heading)| Pending { run_ids, wait, heading }) }
    }

    /// Reads a run now. Otherwise a question that has just been answered would still end a wait, or wake the parent.
    async fn refresh(&self, id: &str) {
        let reader = self.runs().follow_again(id).reader();
        reader.refresh().await;
    }

    /// Sends the foreground runs that are under way to the background, at a person's wish. Their calls then return.
    pub async fn send_to_background(&self) -> Delivery {
        let mut delivery = Delivery::default();
        let open = self.runs().own().open;
        for id in open {
            let in_foreground = self.runs().get(&id).is_some_and(Run::is_in_foreground);
            if in_foreground && self.engine.send_to_background(&id).await.is_ok() {
                let mut runs = self.runs();
                let Some(account) = &mut runs.entry(&id).account else { continue };
                account.start(Waiting::Background);
                delivery.accounts.push(account.clone());
            }
        }
        self.changes.send_replace(());
        delivery
    }

    /// Where a call's runs stand, in one line. Empty until one has been read.
    pub fn glance(&self, pending: &Pending) -> String {
        let runs = self.runs();
        let readings = pending.run_ids.iter().filter_map(|id| runs.get(id)?.latest());
        readings.filter_map(|reading| Some(report::glance(reading.document()?))).collect::<Vec<_>>().join("; ")
    }

    /// What changes from now on.
    pub fn changes(&self) -> Changes<'_> {
        Changes::new(self)
    }

    /// All the news that no call waits to tell, as one message for the model.
    pub async fn take_news(&self) -> Option<Delivery> {
        let waking: Vec<_> =
            self.runs().iter().filter(|run| run.should_wake_parent()).map(|run| run.id.clone()).collect();
        let turn = self.take_turn(&waking).await;
        let mut delivery = Delivery::of(report::NEWS_PREFACE);
        let mut runs = self.runs();
        for id in &waking {
            let run = runs.entry(id);
            let Some(reading) = run.latest() else { continue };
            if run.should_wake_parent() {
                delivery.tell(&reading.text(id, Heading::Always, &self.parent), &reading, run.account.as_mut());
            } else if let Some(account) = &mut run.account {
                account.close_if_heard(&reading.news());
            }
        }
        turn.end(&delivery);
        self.changes.send_replace(());
        (!delivery.accounts.is_empty()).then_some(delivery)
    }

    /// Stops the foreground runs, and bills all that is spent. The text is for a person: a line for each run whose
    /// end the model has not heard. Those accounts stay open.
    pub async fn close(&self) -> Delivery {
        self.runs().stop_following();
        let open = self.runs().own().open;
        let mut stopping = Vec::new();
        for id in &open {
            let in_foreground = self.runs().get(id).is_some_and(Run::is_in_foreground);
            // A run that another process supervises is in the foreground of that one.
            let is_live_here = |run: &Arc<Document>| !run.state.is_over() && run.pid == std::process::id();
            if in_foreground && self.read(id).await.document().is_some_and(is_live_here) && self.stop(id).await.is_ok()
            {
                stopping.push(id);
            }
        }
        let mut readings = Vec::new();
        for id in &open {
            readings.push(if stopping.contains(&id) {
                Reading::of(async { self.engine.find(id).await?.wait().await }.await)
            } else {
                self.read(id).await
            });
        }
        let turn = self.take_turn(&open).await;
        let mut delivery = Delivery::default();
        for (id, reading) in open.iter().zip(&readings) {
            let mut runs = self.runs();
            let Some(account) = &mut runs.entry(id).account else { continue };
            account.close_if_heard(&reading.news());
            if account.open {
                delivery.text += &report::parting_note(id, account.waiting(), reading.document().map(|run| &**run));
                delivery.bill(reading, account);
            }
        }
        turn.end(&delivery);
        delivery
    }

    fn runs(&self) -> MutexGuard<'_, Runs> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn until(&self, holds: impl Fn(&Runs) -> bool) {
        let mut changes = self.changes.subscribe();
        while !holds(&self.runs()) {
            // This cannot fail, since `self` holds a sender.
            let _ = changes.changed().await;
        }
    }
}
