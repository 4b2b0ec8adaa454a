//! What a parent is handed: words for its model, what it owes, and the accounts that it must store.

use std::sync::Arc;

use muster_core::Usage;
use muster_core::view::{Document, Row};
use schemars::JsonSchema;
use serde::Serialize;

use super::account::Account;
use super::reading::Reading;

/// A tool result, a wake-up, or the last word of a conversation. It counts as told and paid once it is returned.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Delivery {
    /// The words.
    pub text: String,
    /// Whether they tell of a refused call, or of a run that did not succeed.
    pub is_error: bool,
    /// The runs that they are about.
    pub runs: Vec<Arc<Document>>,
    /// The same, as the rows of a view.
    pub rows: Vec<Row>,
    /// What to add to the parent's own spend.
    pub charges: Vec<Charge>,
    /// The accounts that have changed. Store them.
    pub accounts: Vec<Account>,
}

/// What a run has spent since it was last billed.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Charge {
    /// The run's ID.
    pub run_id: String,
    /// The amount.
    pub usage: Usage,
}

impl Delivery {
    pub(super) fn of(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Adds a run's report. If the run is the parent's own, its news is then heard and its spend billed.
    pub(super) fn tell(&mut self, report: &str, reading: &Reading, account: Option<&mut Account>) {
        if !self.text.is_empty() {
            self.text.push_str("\n\n");
        }
        self.text.push_str(report);
        reading.document().into_iter().for_each(|run| self.show(Arc::clone(run)));
        // A run that could not be read has told nothing, so its account stays as it is.
        if let Some(account) = account.filter(|_| !matches!(reading, Reading::Unreadable(_))) {
            account.hear(&reading.news());
            self.bill(reading, account);
        }
    }

    pub(super) fn show(&mut self, run: Arc<Document>) {
        self.rows.extend(run.rows());
        self.runs.push(run);
    }

    pub(super) fn bill(&mut self, reading: &Reading, account: &mut Account) {
        let due = reading.document().map(|run| account.bill(run.usage)).filter(|due| *due != Usage::default());
        self.charges.extend(due.map(|usage| Charge { run_id: account.run_id.clone(), usage }));
        self.accounts.push(account.clone());
    }
}
