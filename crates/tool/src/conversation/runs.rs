//! The table of a conversation's runs: each one's account, follower and waiting calls.

use std::sync::Arc;

use muster_core::Usage;
use muster_runner::Engine;
use tokio::sync::watch;

use super::account::Account;
use super::follower::Follower;
use super::reading::Reading;
use crate::call::{OwnRuns, Waiting};
use crate::report::{News, NewsKind};

/// The runs, in the order in which they became known.
pub(super) struct Runs {
    engine: Engine,
    changes: watch::Sender<()>,
    runs: Vec<Run>,
}

pub(super) struct Run {
    pub id: String,
    /// `None` for another parent's run, which is neither billed nor announced here.
    pub account: Option<Account>,
    pub follower: Option<Follower>,
    /// How many calls wait for it. They tell its news, so it wakes nobody.
    pub waiters: usize,
}

impl Runs {
    pub fn new(engine: Engine, changes: watch::Sender<()>) -> Self {
        Self { engine, changes, runs: Vec::new() }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter()
    }

    pub fn get(&self, id: &str) -> Option<&Run> {
        self.runs.iter().find(|run| run.id == id)
    }

    /// The run with this ID, which is added if it is new.
    pub fn entry(&mut self, id: &str) -> &mut Run {
        let index = self.runs.iter().position(|run| run.id == id).unwrap_or_else(|| {
            self.runs.push(Run { id: id.to_owned(), account: None, follower: None, waiters: 0 });
            self.runs.len() - 1
        });
        &mut self.runs[index]
    }

    pub fn own(&self) -> OwnRuns {
        let ids = |wanted: fn(&&Run) -> bool| self.runs.iter().filter(wanted).map(|run| run.id.clone()).collect();
        OwnRuns { all: ids(|run| run.account.is_some()), open: ids(|run| run.is_open()) }
    }

    /// Makes a run the parent's own, and returns its account.
    pub fn adopt(&mut self, id: &str, waiting: Waiting, spent_before: Usage) -> Account {
        let run = self.entry(id);
        // A follower from before a resume would report the earlier end.
        run.follower = None;
        let account = run.account.get_or_insert_with(|| Account::new(id.to_owned(), spent_before));
        account.start(waiting);
        account.clone()
    }

    /// The run's follower, which is started if there is none.
    pub fn follow(&mut self, id: &str) -> &Follower {
        let (engine, changes) = (self.engine.clone(), self.changes.clone());
        self.entry(id).follower.get_or_insert_with(|| Follower::start(engine, id.to_owned(), changes))
    }

    /// As [`Self::follow`], but a follower that is not live is replaced: somebody may have resumed the run since.
    pub fn follow_again(&mut self, id: &str) -> &Follower {
        self.entry(id).follower.take_if(|follower| !follower.is_live());
        self.follow(id)
    }

    /// Frees the documents of ended runs that have nothing more to tell.
    pub fn prune(&mut self) {
        for run in self.runs.iter_mut().filter(|run| !run.is_open() && run.waiters == 0) {
            run.follower.take_if(|follower| !follower.is_live());
        }
        self.runs.retain(|run| run.account.is_some() || run.follower.is_some() || run.waiters > 0);
    }

    pub fn stop_following(&mut self) {
        self.runs.iter_mut().for_each(|run| run.follower = None);
    }
}

impl Run {
    pub fn is_open(&self) -> bool {
        self.account.as_ref().is_some_and(|account| account.open)
    }

    pub fn is_in_foreground(&self) -> bool {
        self.account.as_ref().is_some_and(|account| !account.background)
    }

    pub fn is_in_background(&self) -> bool {
        self.account.as_ref().is_some_and(|account| account.background)
    }

    pub fn latest(&self) -> Option<Arc<Reading>> {
        self.follower.as_ref()?.latest()
    }

    /// Whether it has ended, or cannot be read. Either ends a wait.
    pub fn is_over(&self) -> bool {
        self.latest().is_some_and(|reading| !reading.is_under_way())
    }

    /// Whether a child waits for a reply, even to a question that the parent has heard.
    pub fn asks(&self) -> bool {
        self.news().iter().any(|news| news.kind == NewsKind::Question)
    }

    /// Whether it waits for an approval that the parent has not heard of.
    pub fn newly_needs_approval(&self) -> bool {
        self.unheard().any(|news| news.kind == NewsKind::Approval)
    }

    /// Whether a stuck child or an approval holds it up, and the parent has not heard of that.
    pub fn is_newly_held_up(&self) -> bool {
        self.unheard().any(|news| matches!(news.kind, NewsKind::Attention | NewsKind::Approval))
    }

    /// An approval is put to the person, and is not worth a turn of the model.
    pub fn should_wake_parent(&self) -> bool {
        self.is_open() && self.waiters == 0 && self.unheard().any(|news| news.kind != NewsKind::Approval)
    }

    fn news(&self) -> Vec<News> {
        self.latest().map(|reading| reading.news()).unwrap_or_default()
    }

    fn unheard(&self) -> impl Iterator<Item = News> {
        self.news().into_iter().filter(|news| !self.account.as_ref().is_some_and(|account| account.has_heard(news)))
    }
}
