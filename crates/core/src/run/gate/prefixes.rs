//! Lets one sibling write a shared prompt to the provider's cache before the others read it.
//!
//! An entry can be read only once the reply that wrote it has begun. Siblings that leave together each pay in full.

use std::collections::BTreeMap;

use super::Call;
use super::estimates::CACHE_LIFE_MS;
use crate::Timestamp;
use crate::ledger::StepIx;

/// The longest that a request waits for a sibling's.
const MAX_HOLD_MS: u64 = 4000;
/// Providers cache nothing shorter.
const MIN_CACHED_TOKENS: u64 = 1024;

/// A model, and the hash of a prefix.
type Key = (String, String);

#[derive(Debug, Default)]
pub(super) struct Prefixes {
    /// When a reply with each prefix last began.
    cached: BTreeMap<Key, Timestamp>,
    /// The requests whose replies have not begun, and when each left.
    being_written: BTreeMap<StepIx, (Key, Timestamp)>,
}

impl Prefixes {
    /// Until when a request should wait for another with its prefix.
    pub fn wait(&self, call: &Call, now: Timestamp) -> Option<Timestamp> {
        let key = key(call).filter(|key| self.cached.get(key).is_none_or(|at| now.since(*at) >= CACHE_LIFE_MS))?;
        let first_left = self.being_written.values().filter(|(other, _)| *other == key).map(|(_, at)| *at).min()?;
        Some(first_left.min(call.since).plus(MAX_HOLD_MS)).filter(|until| now < *until)
    }

    pub fn sent(&mut self, call: &Call, now: Timestamp) {
        self.being_written.extend(key(call).map(|key| (call.step, (key, now))));
    }

    /// A step's reply has begun. Returns whether that is news.
    pub fn written(&mut self, step: StepIx, now: Timestamp) -> bool {
        let Some((key, _)) = self.being_written.remove(&step) else { return false };
        self.cached.retain(|_, at| now.since(*at) < CACHE_LIFE_MS);
        self.cached.insert(key, now).is_none()
    }

    /// A step's request has failed, so the next with its prefix goes first in its place.
    pub fn abandon(&mut self, step: StepIx) {
        self.being_written.remove(&step);
    }
}

/// `None` where there is nothing to gain by waiting.
fn key(call: &Call) -> Option<Key> {
    let request = &call.request;
    let prefix = request.prefix.as_ref().filter(|prefix| prefix.tokens >= MIN_CACHED_TOKENS)?;
    request.prices?.show_a_cache().then(|| (request.model.clone(), prefix.hash.clone()))
}
