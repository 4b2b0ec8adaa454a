//! One line in, its responses out: single calls, batches and notifications, as the specification has them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use jsonrpsee::core::server::{BoundedSubscriptions, MethodSink, SubscriptionState};
use jsonrpsee::core::traits::IdProvider;
use jsonrpsee::types::{ErrorCode, ErrorObject, ErrorObjectOwned, Id, Params, SubscriptionId};
use jsonrpsee::{ConnectionId, Extensions, MethodCallback, MethodResponse, Methods};
use muster_core::Refusal;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc};

use crate::params::Unsubscribe;
use crate::table::parse;

const MAX_CALLS: usize = 1024;
const MAX_SUBSCRIPTIONS: u32 = 1024;
const NOTIFICATIONS_QUEUED: usize = 16;
const CONNECTION: ConnectionId = ConnectionId(0);

/// The notifications of one subscription.
type Feed = mpsc::Receiver<Box<RawValue>>;

/// What a line is answered with.
pub struct Answer {
    pub response: Option<String>,
    /// Subscriptions that it opened. Their notifications must follow the response.
    pub feeds: Vec<Feed>,
}

pub struct Dispatcher {
    methods: Methods,
    calls: Semaphore,
    subscriptions: BoundedSubscriptions,
    ids: Counter,
}

/// jsonrpsee's `Id` has no negative or fractional numbers, so it never sees a call's ID, which is kept as written.
#[derive(Deserialize)]
struct Call {
    jsonrpc: Option<Value>,
    #[serde(default, deserialize_with = "present")]
    id: Option<Box<RawValue>>,
    method: Option<Value>,
    params: Option<Box<RawValue>>,
}

/// Tells a field that is `null` from one that is absent.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

#[derive(Serialize)]
struct Response {
    jsonrpc: &'static str,
    id: Option<Box<RawValue>>,
    #[serde(flatten)]
    outcome: Outcome,
    #[serde(skip)]
    feed: Option<Feed>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Result(Box<RawValue>),
    Error(ErrorObjectOwned),
}

impl Dispatcher {
    pub fn new(methods: Methods) -> Self {
        let subscriptions = BoundedSubscriptions::new(MAX_SUBSCRIPTIONS);
        Self { methods, calls: Semaphore::new(MAX_CALLS), subscriptions, ids: Counter::default() }
    }

    pub async fn line(self: Arc<Self>, line: Vec<u8>) -> Answer {
        let message = match serde_json::from_slice::<Box<RawValue>>(&line) {
            Ok(message) => message,
            Err(error) => {
                let problem = format!("not valid JSON at column {}", error.column());
                return refuse(ErrorCode::ParseError, &problem, "send one JSON value a line");
            }
        };
        drop(line);
        if !message.get().starts_with('[') {
            return Answer::single(self.call(message).await);
        }
        let batch: Vec<&RawValue> = serde_json::from_str(message.get()).unwrap_or_default();
        if !(1..=MAX_CALLS).contains(&batch.len()) {
            let problem = format!("the batch has {} calls", batch.len());
            return refuse(ErrorCode::InvalidRequest, &problem, &format!("send 1 to {MAX_CALLS}"));
        }
        let calls: Vec<_> = batch.into_iter().map(|call| tokio::spawn(self.clone().call(call.to_owned()))).collect();
        let mut responses = Vec::new();
        for call in calls {
            responses.extend(call.await.unwrap_or_default());
        }
        Answer::batch(responses)
    }

    /// `None` for a notification, which has no response.
    async fn call(self: Arc<Self>, message: Box<RawValue>) -> Option<Response> {
        let invalid = || {
            let hint = r#"send {"jsonrpc": "2.0", "id", "method", "params"}"#;
            Response::error(ErrorCode::InvalidRequest, "not a request", hint)
        };
        let is_id = |id: &RawValue| !id.get().starts_with(['{', '[', 't', 'f']);
        let call = serde_json::from_str::<Call>(message.get()).ok().filter(|_| message.get().starts_with('{'));
        let Some(call) = call.filter(|call| call.id.as_deref().is_none_or(is_id)) else { return Some(invalid()) };
        drop(message);
        let structured = call.params.as_ref().is_none_or(|params| params.get().starts_with(['{', '[']));
        match call.method.as_ref().and_then(Value::as_str) {
            Some(method) if structured && call.jsonrpc == Some("2.0".into()) => {
                let response = self.invoke(method, Params::new(call.params.as_deref().map(RawValue::get))).await;
                call.id.map(|id| Response { id: Some(id), ..response })
            }
            _ => Some(Response { id: call.id, ..invalid() }),
        }
    }

    /// The response has no ID yet.
    async fn invoke(&self, method: &str, params: Params<'_>) -> Response {
        let busy = || {
            Response::error(ErrorCode::ServerIsBusy, "too many calls or subscriptions are open", "wait for some to end")
        };
        let Ok(_slot) = self.calls.try_acquire() else { return busy() };
        let (id, unlimited, extensions) = (Id::Null, usize::MAX, Extensions::new());
        tracing::debug!(method, "call");
        match self.methods.method(method) {
            Some(MethodCallback::Async(call)) => {
                call(id, params.into_owned(), CONNECTION, unlimited, extensions).await.into()
            }
            Some(MethodCallback::Sync(call)) => call(id, params, unlimited, extensions).into(),
            Some(MethodCallback::Subscription(call)) => {
                let Some(subscription_permit) = self.subscriptions.acquire() else { return busy() };
                let state = SubscriptionState { conn_id: CONNECTION, id_provider: &self.ids, subscription_permit };
                let (sink, mut feed) = mpsc::channel(NOTIFICATIONS_QUEUED);
                let response = call(id, params, MethodSink::new(sink), state, extensions).await;
                // jsonrpsee also puts the response in the sink. That copy is dropped, since a batch could not use it.
                feed.recv().await;
                Response { feed: Some(feed), ..response.into() }
            }
            Some(MethodCallback::Unsubscription(call)) => {
                // jsonrpsee takes a subscription's ID by position only.
                let positional =
                    parse(&params).ok().map(|Unsubscribe { subscription }| json!([subscription]).to_string());
                call(id, Params::new(positional.as_deref()), CONNECTION, unlimited, extensions).into()
            }
            None => {
                let refusal = Refusal::unknown("method", "method", method, self.methods.method_names());
                Response::error(ErrorCode::MethodNotFound, &refusal.message, &refusal.hint)
            }
        }
    }
}

/// The answer to a line that holds no call.
pub fn refuse(code: ErrorCode, problem: &str, hint: &str) -> Answer {
    Answer::single(Some(Response::error(code, problem, hint)))
}

impl Answer {
    fn single(response: Option<Response>) -> Self {
        let json = response.as_ref().and_then(|response| serde_json::to_string(response).ok());
        Self { response: json, feeds: response.and_then(|response| response.feed).into_iter().collect() }
    }

    fn batch(responses: Vec<Response>) -> Self {
        let json = serde_json::to_string(&responses).ok().filter(|_| !responses.is_empty());
        Self { response: json, feeds: responses.into_iter().filter_map(|response| response.feed).collect() }
    }
}

impl Response {
    fn new(outcome: Outcome) -> Self {
        Self { jsonrpc: "2.0", id: None, outcome, feed: None }
    }

    fn error(code: ErrorCode, problem: &str, hint: &str) -> Self {
        Self::new(Outcome::Error(ErrorObject::owned(
            code.code(),
            code.message(),
            Some(Refusal::new("", problem, hint)),
        )))
    }
}

/// jsonrpsee gives a response only as JSON, so its result or error is read out of that.
impl From<MethodResponse> for Response {
    fn from(response: MethodResponse) -> Self {
        #[derive(Deserialize)]
        struct Fields {
            result: Option<Box<RawValue>>,
            error: Option<ErrorObjectOwned>,
        }
        match serde_json::from_str(response.as_json().get()) {
            Ok(Fields { error: Some(error), .. }) => Self::new(Outcome::Error(error)),
            Ok(Fields { result, .. }) => Self::new(Outcome::Result(result.unwrap_or_default())),
            Err(error) => Self::error(ErrorCode::InternalError, &error.to_string(), "report this as a bug in muster"),
        }
    }
}

/// Small IDs, which a JavaScript client can hold exactly.
#[derive(Debug, Default)]
struct Counter(AtomicU64);

impl IdProvider for Counter {
    fn next_id(&self) -> SubscriptionId<'static> {
        (self.0.fetch_add(1, Ordering::Relaxed) + 1).into()
    }
}
