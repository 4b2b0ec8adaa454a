//! One line in, its responses out: single calls, batches and notifications, as the specification has them.

use jsonrpsee::core::server::{BoundedSubscriptions, MethodSink, SubscriptionState};
use jsonrpsee::core::traits::IdProvider;
use jsonrpsee::types::{ErrorCode, ErrorObject, Params, SubscriptionId};
use jsonrpsee::{ConnectionId, Extensions, MethodCallback, MethodResponse, Methods};
use muster_core::Refusal;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tokio::sync::{Semaphore, mpsc};

use crate::params::Unsubscribe;
use crate::table::parse;

const MAX_CALLS: usize = 1024;
const MAX_SUBSCRIPTIONS: u32 = 1024;
const NOTIFICATIONS_QUEUED: usize = 16;
const CONNECTION: ConnectionId = ConnectionId(0);

/// What a line is answered with.
#[derive(Default)]
pub struct Answer {
    pub response: Option<String>,
    /// Subscriptions that it opened. Their notifications must follow the response.
    pub feeds: Vec<mpsc::Receiver<Box<RawValue>>>,
}

pub struct Dispatcher {
    methods: Methods,
    calls: Semaphore,
    subscriptions: BoundedSubscriptions,
    ids: Counter,
}

/// jsonrpsee's `Id` has no negative or fractional numbers, so an ID is passed around it, as written.
#[derive(Deserialize)]
struct Call {
    jsonrpc: Option<Value>,
    #[serde(default, deserialize_with = "present")]
    id: Option<Box<RawValue>>,
    method: Option<Value>,
    params: Option<Box<RawValue>>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl Dispatcher {
    pub fn new(methods: Methods) -> Self {
        let subscriptions = BoundedSubscriptions::new(MAX_SUBSCRIPTIONS);
        Self { methods, calls: Semaphore::new(MAX_CALLS), subscriptions, ids: Counter::default() }
    }

    pub async fn line(self: Arc<Self>, line: Vec<u8>) -> Answer {
        let message = match serde_json::from_slice::<Box<RawValue>>(&line) {
            Ok(message) => message,
            Err(error) => return refuse(ErrorCode::ParseError, &error.to_string(), "send one JSON value a line"),
        };
        drop(line);
        if !message.get().starts_with('[') {
            return self.call(message).await;
        }
        let batch: Vec<&RawValue> = serde_json::from_str(message.get()).unwrap_or_default();
        if !(1..=MAX_CALLS).contains(&batch.len()) {
            let problem = format!("the batch has {} calls", batch.len());
            return refuse(ErrorCode::InvalidRequest, &problem, &format!("send 1 to {MAX_CALLS}"));
        }
        let calls: Vec<_> = batch.into_iter().map(|call| tokio::spawn(self.clone().call(call.to_owned()))).collect();
        let (mut responses, mut feeds) = (Vec::new(), Vec::new());
        for call in calls {
            let answer = call.await.unwrap_or_default();
            responses.extend(answer.response);
            feeds.extend(answer.feeds);
        }
        Answer { response: (!responses.is_empty()).then(|| format!("[{}]", responses.join(","))), feeds }
    }

    async fn call(self: Arc<Self>, message: Box<RawValue>) -> Answer {
        let invalid = || {
            refuse(ErrorCode::InvalidRequest, "not a request", r#"send {"jsonrpc": "2.0", "id", "method", "params"}"#)
        };
        let is_id = |id: &RawValue| !id.get().starts_with(['{', '[', 't', 'f']);
        let call = serde_json::from_str::<Call>(message.get()).ok().filter(|_| message.get().starts_with('{'));
        let Some(call) = call.filter(|call| call.id.as_deref().is_none_or(is_id)) else { return invalid() };
        drop(message);
        let structured = call.params.as_ref().is_none_or(|params| params.get().starts_with(['{', '[']));
        let answer = match call.method.as_ref().and_then(Value::as_str) {
            Some(method) if structured && call.jsonrpc == Some("2.0".into()) => {
                let answer = self.invoke(method, Params::new(call.params.as_deref().map(RawValue::get))).await;
                if call.id.is_none() {
                    return Answer::default();
                }
                answer
            }
            _ => invalid(),
        };
        let id = format!(r#""id":{}"#, call.id.as_deref().map_or("null", RawValue::get));
        Answer { response: answer.response.map(|response| response.replacen(r#""id":null"#, &id, 1)), ..answer }
    }

    /// The response has a null ID, which comes before its result.
    async fn invoke(&self, method: &str, params: Params<'_>) -> Answer {
        let busy =
            || refuse(ErrorCode::ServerIsBusy, "too many calls or subscriptions are open", "wait for some to end");
        let Ok(_slot) = self.calls.try_acquire() else { return busy() };
        let (id, unlimited, extensions) = (jsonrpsee::types::Id::Null, usize::MAX, Extensions::new());
        tracing::debug!(method, "call");
        let mut feeds = Vec::new();
        let response = match self.methods.method(method) {
            Some(MethodCallback::Async(call)) => call(id, params.into_owned(), CONNECTION, unlimited, extensions).await,
            Some(MethodCallback::Sync(call)) => call(id, params, unlimited, extensions),
            Some(MethodCallback::Subscription(call)) => {
                let Some(subscription_permit) = self.subscriptions.acquire() else { return busy() };
                let state = SubscriptionState { conn_id: CONNECTION, id_provider: &self.ids, subscription_permit };
                let (sink, mut feed) = mpsc::channel(NOTIFICATIONS_QUEUED);
                let response = call(id, params, MethodSink::new(sink), state, extensions).await;
                // jsonrpsee puts the response in the sink too, where a batch could not use it.
                feed.recv().await;
                feeds.push(feed);
                response
            }
            Some(MethodCallback::Unsubscription(call)) => {
                // jsonrpsee takes this one's param by position only.
                let positional =
                    parse(&params).ok().map(|Unsubscribe { subscription }| json!([subscription]).to_string());
                call(id, Params::new(positional.as_deref()), CONNECTION, unlimited, extensions)
            }
            None => {
                let refusal = Refusal::unknown("method", "method", method, self.methods.method_names());
                return refuse(ErrorCode::MethodNotFound, &refusal.message, &refusal.hint);
            }
        };
        Answer { response: Some(Box::<str>::from(response.into_json()).into()), feeds }
    }
}

pub fn refuse(code: ErrorCode, problem: &str, hint: &str) -> Answer {
    let error = ErrorObject::owned(code.code(), code.message(), Some(Refusal::new("", problem, hint)));
    let response = MethodResponse::error(jsonrpsee::types::Id::Null, error);
    Answer { response: Some(response.as_json().get().to_owned()), feeds: Vec::new() }
}

/// Small IDs, which a JavaScript client can hold exactly.
#[derive(Debug, Default)]
struct Counter(AtomicU64);

impl IdProvider for Counter {
    fn next_id(&self) -> SubscriptionId<'static> {
        (self.0.fetch_add(1, Ordering::Relaxed) + 1).into()
    }
}
