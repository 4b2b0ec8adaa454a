//! The `conversation` methods' params and results, and the pairing of an abort with its call.

use std::collections::VecDeque;

use muster_tool::{Account, Client, Delivery, Pending, Updates};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::watch;

const ABORTS_KEPT: usize = 1024;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    /// The latest revision of each stored account, the oldest run first.
    pub accounts: Vec<Account>,
    /// With this, two processes that have the conversation open are not both told and billed.
    pub client: Option<Client>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Begin {
    /// As the model wrote them.
    #[schemars(with = "serde_json::Value")]
    pub arguments: Box<RawValue>,
    /// `on_request` for a parent that cannot be woken.
    #[serde(default)]
    pub updates: Updates,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Finish {
    /// A number that the client uses once, by which it can abort this call.
    pub call_id: u64,
    /// As `conversation.begin` returned it, from this server or an earlier one.
    pub pending: Pending,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Abort {
    /// As in `conversation.finish`.
    pub call_id: u64,
}

/// What `conversation.takeNews` found.
#[derive(Clone, Serialize, JsonSchema)]
pub struct TakenNews {
    /// Null if there is none.
    pub news: Option<Delivery>,
}

/// The latest aborted calls. Calls are served concurrently, so an abort may be seen before its call is.
#[derive(Default)]
pub struct Aborts(watch::Sender<VecDeque<u64>>);

impl Aborts {
    pub fn abort(&self, call_id: u64) {
        self.0.send_modify(|aborted| {
            aborted.push_front(call_id);
            aborted.truncate(ABORTS_KEPT);
        });
    }

    pub async fn aborted(&self, call_id: u64) {
        // This cannot fail, since `self` is the sender.
        let _ = self.0.subscribe().wait_for(|aborted| aborted.contains(&call_id)).await;
    }
}
