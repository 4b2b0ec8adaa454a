//! What a parent has been told of a run, and what it has paid. Each piece of news and each cent is passed on once.

use muster_core::Usage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::call::Waiting;
use crate::report::{News, NewsKind};

/// How many keys of news that a run no longer shows are remembered.
const OLD_NEWS_KEPT: usize = 256;

/// One run of a conversation. The parent stores this, so that it outlives any one process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Account {
    /// The run's ID.
    pub run_id: String,
    /// Whether the run has a supervisor of its own.
    pub background: bool,
    /// Whether the parent has yet to hear of the run's end.
    pub open: bool,
    /// The keys of the news that the parent has had.
    pub heard: Vec<String>,
    /// What the parent has been charged.
    pub billed: Usage,
    /// Grows with each change. Of two copies, store the one with the higher revision.
    #[serde(default)]
    pub revision: u64,
}

impl Account {
    /// For a run that had consumed `spent_before` when it became the parent's. The parent does not pay for that.
    pub(super) fn new(run_id: String, spent_before: Usage) -> Self {
        Self { run_id, background: false, open: false, heard: Vec::new(), billed: spent_before, revision: 0 }
    }

    /// The parent has started or resumed the run.
    pub(super) fn start(&mut self, waiting: Waiting) {
        self.background = waiting == Waiting::Background;
        self.open = true;
        self.revise();
    }

    /// How the run was last started.
    pub(super) fn waiting(&self) -> Waiting {
        if self.background { Waiting::Background } else { Waiting::Foreground }
    }

    pub(super) fn has_heard(&self, news: &News) -> bool {
        self.heard.contains(&news.key)
    }

    /// The parent is being given a report with this news.
    pub(super) fn hear(&mut self, news: &[News]) {
        self.heard.retain(|key| news.iter().all(|news| news.key != *key));
        self.heard.drain(..self.heard.len().saturating_sub(OLD_NEWS_KEPT));
        self.heard.extend(news.iter().map(|news| news.key.clone()));
        self.open = news.iter().all(|news| news.kind != NewsKind::Ended);
        self.revise();
    }

    /// Marks a run's total as billed, and returns the part that was not.
    pub(super) fn bill(&mut self, spent: Usage) -> Usage {
        let due = spent.since(self.billed);
        self.billed += due;
        self.revise();
        due
    }

    /// Takes over what another process with the same conversation has heard and paid.
    pub(super) fn catch_up(&mut self, other: &Self) {
        let new: Vec<String> = other.heard.iter().filter(|key| !self.heard.contains(key)).cloned().collect();
        self.heard.extend(new);
        self.revision = self.revision.max(other.revision);
        self.bill(other.billed);
    }

    /// Closes the account if the end among this news was told to another process.
    pub(super) fn close_if_heard(&mut self, news: &[News]) {
        self.open &= !news.iter().any(|news| news.kind == NewsKind::Ended && self.has_heard(news));
    }

    fn revise(&mut self) {
        self.revision = self.revision.saturating_add(1);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn spent(input: u64) -> Usage {
        Usage { input, cost: input as f64, ..Usage::default() }
    }

    fn news(kind: NewsKind, key: impl ToString) -> News {
        News { key: key.to_string(), kind }
    }

    #[test]
    fn each_cent_is_billed_once_even_from_an_older_report() {
        let mut account = Account::new("a".into(), spent(2));
        assert_eq!([5, 5, 3, 6].map(|total| account.bill(spent(total))), [3, 0, 0, 1].map(spent));
    }

    #[test]
    fn only_the_end_closes_an_account_and_a_resume_opens_it() {
        let mut account = Account::new("a".into(), Usage::default());
        account.start(Waiting::Background);
        account.hear(&[news(NewsKind::Question, "q")]);
        assert!(account.open);
        account.hear(&[news(NewsKind::Ended, "e")]);
        assert!(!account.open);
        account.start(Waiting::Foreground);
        assert!(account.open && !account.background && account.has_heard(&news(NewsKind::Ended, "e")));
    }

    #[test]
    fn old_news_is_forgotten_but_never_what_a_run_still_shows() {
        let mut account = Account::new("a".into(), Usage::default());
        let many: Vec<News> = (0..1000).map(|key| news(NewsKind::Question, key)).collect();
        account.hear(&many);
        assert!(many.iter().all(|news| account.has_heard(news)));
        account.hear(&many[..1]);
        assert!(account.has_heard(&many[0]));
        assert_eq!(account.heard.len(), OLD_NEWS_KEPT + 1);
    }

    #[test]
    fn an_account_that_the_first_release_stored_is_read() {
        let stored = json!({
            "runId": "a", "sessionId": "s", "background": true, "open": true, "heard": ["q"], "billed": spent(1),
        });
        let account: Account = serde_json::from_value(stored).unwrap();
        assert!(account.open && account.has_heard(&news(NewsKind::Question, "q")) && account.billed == spent(1));
    }
}
