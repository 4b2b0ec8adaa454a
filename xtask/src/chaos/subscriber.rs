//! A client that subscribes to a run, and then stops reading.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use muster_testkit::Rpc;
use serde_json::{Value, json};

/// Enough that a short history fills the pipe and the server's queues.
const SUBSCRIPTIONS: usize = 32;
const PIPE_BYTES: usize = 64 << 10;

pub fn subscribe(server: &mut Rpc, run_id: &str) {
    for _ in 0..SUBSCRIPTIONS {
        server.request("run.subscribe", json!({"runId": run_id}));
    }
}

/// Reads again, until each subscription has given `entries` entries, which must have no gap. Returns whether more
/// was waiting than a pipe holds.
pub fn catch_up(server: &mut Rpc, entries: u64) -> Result<bool> {
    let (mut seen, mut bytes) = (HashMap::<String, u64>::new(), 0);
    while seen.values().filter(|seq| **seq >= entries).count() < SUBSCRIPTIONS {
        let message: Value = server.wire.receive();
        ensure!(message.get("error").is_none(), "a subscription failed: {message}");
        bytes += message.to_string().len();
        if let Some(seq) = message["params"]["result"]["seq"].as_u64() {
            let last = seen.entry(message["params"]["subscription"].to_string()).or_default();
            ensure!(seq == *last + 1, "a subscriber got entry {seq} after entry {last}");
            *last = seq;
        }
    }
    Ok(bytes > PIPE_BYTES)
}
