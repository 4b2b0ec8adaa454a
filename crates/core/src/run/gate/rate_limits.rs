//! What a run has learnt of each provider's limits: until when it is closed, and how many requests it takes at once.
//!
//! A refusal narrows the requests in flight to those that the provider has accepted. Each reply then widens them by
//! one, but only after a pause: a try that fails closes the provider to every child, so tries must be rare.

use std::collections::{BTreeMap, BTreeSet};

use crate::Timestamp;
use crate::child::model::RateLimit;
use crate::text::{duration, excerpt};

/// A provider that asks for no wait at all must not be asked again in a tight loop.
const MIN_WAIT_MS: u64 = 250;
/// The bounds on a wait whose length the provider has not given. Each is as long as all before it.
const MIN_BACKOFF_MS: u64 = 1000;
const MAX_BACKOFF_MS: u64 = 60_000;
/// The first pause before widening is this many times the wait that a failed try would cost.
const PAUSE_PER_WAIT: u64 = 3;
/// The pause doubles with each failed try, up to this.
const MAX_DOUBLED_PAUSE_MS: u64 = 30_000;

#[derive(Debug, Default)]
pub(super) struct RateLimits {
    /// Only those that have refused a request.
    providers: BTreeMap<String, Provider>,
    default_model: Option<String>,
}

#[derive(Debug, Default)]
struct Provider {
    /// The last refusal of each model, until that model answers again.
    closures: BTreeMap<String, Closure>,
    /// The models that children have fallen back to. A limit may be one model's alone, so they heed only their own.
    exempt: BTreeSet<String>,
    width: Option<usize>,
    widen_from: Timestamp,
    pause_ms: u64,
    refusals: usize,
}

/// A time in which a model's requests are refused.
#[derive(Clone, Debug)]
pub(in crate::run) struct Closure {
    model: String,
    /// The first refusal that no reply has followed.
    since: Timestamp,
    pub until: Timestamp,
    message: String,
}

impl Closure {
    pub fn length_ms(&self) -> u64 {
        self.until.since(self.since)
    }

    pub fn describe(&self, now: Timestamp) -> String {
        let Self { model, message, .. } = self;
        let (past, left) = (now.since(self.since), duration(self.until.since(now)));
        let so_far = if past >= MAX_BACKOFF_MS { format!(", after {}", duration(past)) } else { String::new() };
        format!("{model} is rate-limited for another {left}{so_far} ({message})")
    }
}

/// How a provider stood when a request left for it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Departure {
    pub at: Timestamp,
    in_flight: usize,
    refusals: usize,
}

pub(super) fn provider_of(model: &str) -> &str {
    model.split_once('/').map_or(model, |(provider, _)| provider)
}

impl RateLimits {
    /// What keeps a request to this model from leaving now.
    pub fn closure(&self, model: &str, now: Timestamp) -> Option<Closure> {
        let provider = self.provider(model)?;
        let heeds = |closure: &&Closure| closure.model == model || !provider.exempt.contains(model);
        let last_to_open = provider.closures.values().filter(heeds).max_by_key(|closure| closure.until);
        last_to_open.filter(|closure| now < closure.until).cloned()
    }

    /// The end of this very model's last closure.
    pub fn refused_until(&self, model: &str) -> Option<Timestamp> {
        Some(self.provider(model)?.closures.get(model)?.until)
    }

    /// The most requests that this model's provider may have in flight.
    pub fn width(&self, model: &str) -> Option<usize> {
        self.provider(model)?.width
    }

    pub fn departure(&self, model: &str, in_flight: usize, at: Timestamp) -> Departure {
        Departure { at, in_flight, refusals: self.provider(model).map_or(0, |provider| provider.refusals) }
    }

    /// `others` are the provider's requests that are still in flight.
    pub fn refused(&mut self, model: &str, limit: &RateLimit, departure: Departure, others: usize, now: Timestamp) {
        let provider = self.providers.entry(provider_of(model).into()).or_default();
        // pi sleeps for up to a minute before it tries again, so a longer gap is a new spell of refusals.
        let earlier = provider.closures.remove(model).filter(|it| departure.at.since(it.until) <= MAX_BACKOFF_MS);
        let since = earlier.as_ref().map_or(now, |earlier| earlier.since);
        let backoff_ms = now.since(since).clamp(MIN_BACKOFF_MS, MAX_BACKOFF_MS);
        let wait_ms = limit.wait_ms.unwrap_or(backoff_ms).max(MIN_WAIT_MS);
        let until = earlier.map_or(now, |earlier| earlier.until).max(now.plus(wait_ms));
        let message = excerpt(&limit.message, 300);
        provider.closures.insert(model.into(), Closure { model: model.into(), since, until, message });

        // Some that were ahead of this request may have ended while its refusal was on the way.
        let refused_meanwhile = provider.refusals.saturating_sub(departure.refusals);
        let accepted = others.max(departure.in_flight.saturating_sub(refused_meanwhile));
        provider.refusals += 1;
        provider.width = Some(accepted.clamp(1, provider.width.unwrap_or(usize::MAX)));
        if accepted == 0 || wait_ms > MAX_BACKOFF_MS {
            // A quota is spent, which says nothing of how many requests fit at once.
            provider.widen_from = now;
            return;
        }
        if refused_meanwhile == 0 {
            provider.pause_ms = (2 * provider.pause_ms).min(MAX_DOUBLED_PAUSE_MS).max(PAUSE_PER_WAIT * wait_ms);
        }
        provider.widen_from = until.plus(provider.pause_ms);
    }

    pub fn answered(&mut self, model: &str, others: usize, now: Timestamp) {
        let Some(provider) = self.providers.get_mut(provider_of(model)) else { return };
        provider.closures.retain(|refused, closure| refused != model || now < closure.until);
        if let Some(closure) = provider.closures.get_mut(model) {
            closure.since = now;
        }
        if provider.closures.is_empty() {
            provider.exempt.clear();
        }
        // A width that is not in use has not been tested.
        if let Some(width) = provider.width.as_mut().filter(|width| now >= provider.widen_from && others + 1 >= **width)
        {
            *width += 1;
        }
    }

    pub fn exempt(&mut self, model: &str) {
        if let Some(provider) = self.providers.get_mut(provider_of(model)) {
            provider.exempt.insert(model.into());
        }
    }

    pub fn default_model(&self) -> Option<&str> {
        self.default_model.as_deref()
    }

    pub fn set_default_model(&mut self, model: &str) {
        self.default_model = Some(model.into());
    }

    fn provider(&self, model: &str) -> Option<&Provider> {
        self.providers.get(provider_of(model))
    }
}
