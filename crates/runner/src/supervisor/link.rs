//! The way to a run that this process supervises.

use std::sync::Arc;

use muster_core::Refusal;
use muster_core::control::Control;
use muster_core::journal::Live;
use muster_core::view::Document;
use serde::{Deserialize, Serialize};
use tokio::sync::{broadcast, mpsc, oneshot, watch};

#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub(super) requests: mpsc::Sender<Request>,
    pub(super) notices: broadcast::WeakSender<Notice>,
    pub(super) result: watch::Receiver<Option<Arc<Document>>>,
}

#[derive(Debug)]
pub(super) struct Request {
    pub order: Option<Control>,
    pub answer: oneshot::Sender<Result<Document, Refusal>>,
}

/// For subscribers. Entries themselves are read from the journal, so a slow reader misses none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Notice {
    /// The journal can be read up to this entry.
    Recorded(u64),
    Live(Live),
}

impl Link {
    /// Gives the order, if any, and returns the document after it. `None` if the run has ended.
    pub async fn ask(&self, order: Option<Control>) -> Option<Result<Document, Refusal>> {
        let (answer, answered) = oneshot::channel();
        self.requests.send(Request { order, answer }).await.ok()?;
        answered.await.ok()
    }

    /// `None` if the run has ended.
    pub fn watch(&self) -> Option<broadcast::Receiver<Notice>> {
        Some(self.notices.upgrade()?.subscribe())
    }

    pub fn has_ended(&self) -> bool {
        self.requests.is_closed()
    }

    /// The last document. It comes from memory, since a full disk may not have it.
    pub async fn result(&self) -> Option<Document> {
        self.result.clone().wait_for(Option::is_some).await.ok()?.as_deref().cloned()
    }
}
