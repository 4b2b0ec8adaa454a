//! What has changed in a conversation, for a parent that draws its runs or can be woken.

use std::collections::HashMap;
use std::sync::Arc;

use muster_core::view::{Document, Row};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::sync::watch;

use super::Conversation;
use super::reading::Reading;
use super::runs::Run;
use crate::report::Heading;

/// What differs from the change before. Reading it tells the model nothing.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Change {
    /// The runs that have been read again.
    pub runs: Vec<RunView>,
    /// Whether there is news to wake the parent with.
    pub has_news: bool,
}

/// A followed run, as it is now.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunView {
    /// The run's ID.
    pub run_id: String,
    /// Its document, if that can be read.
    pub run: Option<Arc<Document>>,
    /// The same, as the rows of a view.
    pub rows: Vec<Row>,
    /// The same, in words.
    pub text: String,
    /// False once it has ended, and while it cannot be read.
    pub under_way: bool,
}

/// A conversation's changes. A slow reader gets only the latest of each run.
pub struct Changes<'a> {
    conversation: &'a Conversation,
    signal: watch::Receiver<()>,
    shown: HashMap<String, Arc<Reading>>,
    had_news: bool,
}

impl<'a> Changes<'a> {
    pub(super) fn new(conversation: &'a Conversation) -> Self {
        Self { conversation, signal: conversation.changes.subscribe(), shown: HashMap::new(), had_news: false }
    }

    /// The next change. The first has every followed run. Cancel-safe.
    pub async fn next(&mut self) -> Change {
        loop {
            if let Some(change) = self.difference() {
                return change;
            }
            // This cannot fail, since the borrowed conversation holds a sender.
            let _ = self.signal.changed().await;
        }
    }

    fn difference(&mut self) -> Option<Change> {
        let runs = self.conversation.runs();
        let latest: HashMap<_, _> = runs.iter().filter_map(|run| Some((run.id.clone(), run.latest()?))).collect();
        let has_news = runs.iter().any(Run::should_wake_parent);
        drop(runs);

        let is_shown = |id: &str, reading| self.shown.get(id).is_some_and(|shown| Arc::ptr_eq(shown, reading));
        let views = latest.iter().filter(|(id, reading)| !is_shown(id, reading)).map(|(id, reading)| RunView {
            run_id: id.clone(),
            run: reading.document().cloned(),
            rows: reading.document().map(|run| run.rows()).unwrap_or_default(),
            text: reading.text(id, Heading::Always, &self.conversation.parent),
            under_way: reading.is_under_way(),
        });
        let change = Change { runs: views.collect(), has_news };
        let differs = !change.runs.is_empty() || has_news != self.had_news;
        self.shown = latest;
        self.had_news = has_news;
        differs.then_some(change)
    }
}
