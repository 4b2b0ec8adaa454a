//! Siblings that share a prompt: one writes it to the provider's cache, and the others wait to read it.

use muster_core::child::ReplyEnd;
use muster_core::child::model::Prices;
use serde_json::json;

use crate::pretend::{Act, after, say};
use crate::provider::{PRICES, Provider};
use crate::simulator::{Call, play_on};

fn caching(prefix_tokens: u64) -> Provider {
    Provider { prices: Prices { cache_read: 50.0, ..PRICES }, prefix_tokens, ..Provider::unlimited() }
}

/// The second in which each of four siblings' requests left.
fn departures(provider: Provider, script: impl FnMut(&Call) -> Act) -> Vec<u64> {
    let (_, sim) = play_on(provider, &json!({"tasks": [{"task": "t", "count": 4}]}), script);
    sim.calls.iter().map(|call| call.at / 1000).collect()
}

#[test]
fn siblings_leave_once_the_first_reply_has_begun() {
    assert_eq!(departures(caching(5000), |_| after(1000, say("ok"))), [0, 1, 1, 1]);
}

#[test]
fn they_wait_a_few_seconds_at_most() {
    assert_eq!(departures(caching(5000), |_| after(50_000, say("ok"))), [0, 4, 4, 4]);
}

#[test]
fn if_the_first_fails_the_next_takes_its_place() {
    let mut acts = [Act::End(ReplyEnd::Error("400".into()))].into_iter();
    assert_eq!(departures(caching(5000), |_| after(1000, acts.next().unwrap_or(say("ok")))), [0, 1, 2, 2]);
}

#[test]
fn nobody_waits_where_there_is_nothing_to_gain() {
    for provider in [caching(500), Provider { prefix_tokens: 5000, ..Provider::unlimited() }] {
        assert_eq!(departures(provider, |_| after(1000, say("ok"))), [0; 4]);
    }
}
