//! How others reach a supervisor: in its own process by a [`SupervisorHandle`], and from others by its [`socket`].

pub(crate) mod claims;
pub(crate) mod socket;

use std::sync::Arc;

use muster_core::Refusal;
use muster_core::control::Control;
use muster_core::journal::Live;
use muster_core::view::Document;
use serde::{Deserialize, Serialize};
use tokio::sync::{broadcast, mpsc, oneshot, watch};

const REQUESTS_QUEUED: usize = 64;
const NOTICES_QUEUED: usize = 1024;

/// What a caller wants of a supervisor. On the socket it is the order, or `null`, as muster 0.1.0 has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Option<Control>", into = "Option<Control>")]
pub(crate) enum Query {
    Document,
    Order(Control),
}

impl From<Option<Control>> for Query {
    fn from(order: Option<Control>) -> Self {
        order.map_or(Self::Document, Self::Order)
    }
}

impl From<Query> for Option<Control> {
    fn from(query: Query) -> Self {
        match query {
            Query::Document => None,
            Query::Order(order) => Some(order),
        }
    }
}

/// The run document after a query, or why its order was refused.
pub(crate) type Answer = Result<Document, Refusal>;

#[derive(Debug)]
pub(super) struct Request {
    pub query: Query,
    pub reply: oneshot::Sender<Answer>,
}

/// For watchers. Entries themselves are read from the journal, so a slow reader misses none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Notice {
    /// The journal can be read up to this entry.
    Recorded(u64),
    Live(Live),
}

impl Notice {
    /// For a watcher that is new, or has missed notices: the journal can be read to its end.
    pub const CATCH_UP: Self = Self::Recorded(u64::MAX);
}

/// The way to a supervisor in this process.
#[derive(Clone, Debug)]
pub(crate) struct SupervisorHandle {
    requests: mpsc::Sender<Request>,
    claims: mpsc::Sender<claims::Request>,
    notices: broadcast::WeakSender<Notice>,
    result: watch::Receiver<Option<Arc<Document>>>,
}

/// The supervisor's end of its handles.
pub(super) struct Inbox {
    pub requests: mpsc::Receiver<Request>,
    pub claims: mpsc::Receiver<claims::Request>,
    notices: broadcast::Sender<Notice>,
    result: watch::Sender<Option<Arc<Document>>>,
}

pub(super) fn channel() -> (SupervisorHandle, Inbox) {
    let (request_sender, requests) = mpsc::channel(REQUESTS_QUEUED);
    let (claim_sender, claims) = mpsc::channel(REQUESTS_QUEUED);
    let (result, result_receiver) = watch::channel(None);
    let notices = broadcast::Sender::new(NOTICES_QUEUED);
    let handle = SupervisorHandle {
        requests: request_sender,
        claims: claim_sender,
        notices: notices.downgrade(),
        result: result_receiver,
    };
    (handle, Inbox { requests, claims, notices, result })
}

impl SupervisorHandle {
    /// `None` if the run has ended.
    pub async fn ask(&self, query: Query) -> Option<Answer> {
        let (reply, answer) = oneshot::channel();
        self.requests.send(Request { query, reply }).await.ok()?;
        answer.await.ok()
    }

    /// `None` if the run has ended.
    pub fn watch(&self) -> Option<broadcast::Receiver<Notice>> {
        Some(self.notices.upgrade()?.subscribe())
    }

    pub fn has_ended(&self) -> bool {
        self.requests.is_closed()
    }

    pub async fn ended(&self) {
        self.requests.closed().await;
    }

    /// The last document. It comes from memory, since a full disk may not have it. `None` if the supervisor panicked.
    pub async fn result(&self) -> Option<Document> {
        self.result.clone().wait_for(Option::is_some).await.ok()?.as_deref().cloned()
    }
}

impl Inbox {
    pub fn notify(&self, notice: Notice) {
        let _ = self.notices.send(notice);
    }

    /// Ends every request and every watch, and gives out the run's last document.
    pub fn publish(self, document: Arc<Document>) {
        drop((self.requests, self.notices));
        self.result.send_replace(Some(document));
    }
}
