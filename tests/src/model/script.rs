//! How a request gets its reply: past the rate limits, through the rules, and onto the bill.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::billing::{Prefix, PromptCache};
use super::limits::Limits;
use super::{Bill, Request, Turn, fail, locked};

type Responder = Arc<dyn Fn(&Request) -> Option<Turn> + Send + Sync>;

const FLAT_BILL: Bill = Bill { input: 100, output: 10, cache_read: 0, cache_write: 0 };

#[derive(Default)]
pub(super) struct Script {
    pub rules: Mutex<Vec<Responder>>,
    pub requests: Mutex<Vec<Request>>,
    pub limits: Mutex<Limits>,
    /// Whether usage follows a request's size, and the cache is on.
    pub metered: AtomicBool,
    cache: Mutex<PromptCache>,
    pub closed: AtomicBool,
}

/// A reply on its way to the client.
pub(super) struct Reply<'a> {
    script: &'a Script,
    pub request: &'a Request,
    pub turn: &'a Turn,
    bill: Bill,
    cache_entries: Vec<Prefix>,
    in_flight: bool,
}

impl Script {
    pub fn answer<T>(&self, request: &Request, send: impl FnOnce(Reply) -> T) -> T {
        let refusal = locked(&self.limits).enter(request.at);
        let metered = self.metered.load(Ordering::Relaxed);
        let looked_up = metered.then(|| locked(&self.cache).look_up(request.api, &request.sent));
        locked(&self.requests).push(request.clone());

        let in_flight = refusal.is_none();
        let turn = refusal.unwrap_or_else(|| self.turn_for(request));
        let (bill, cache_entries) = match looked_up {
            Some((prompt, entries)) => (Bill { output: turn.tokens(), ..prompt }, entries),
            None => (FLAT_BILL, Vec::new()),
        };
        let bill = turn.usage.unwrap_or(bill);
        send(Reply { script: self, request, turn: &turn, bill, cache_entries, in_flight })
    }

    fn turn_for(&self, request: &Request) -> Turn {
        // A rule may block, so it runs outside the lock.
        let rules = locked(&self.rules).clone();
        let turn = rules.iter().find_map(|rule| rule(request));
        turn.unwrap_or_else(|| fail(400, format!("the script has no rule for: {:.200}", request.user_text())))
    }
}

impl Reply<'_> {
    /// From here on the request is billed, and others can read what it has cached.
    pub fn begin(&mut self) {
        locked(&self.script.cache).store(std::mem::take(&mut self.cache_entries));
        self.request.billed.get_or_init(|| self.bill);
    }

    /// The usage to report.
    pub fn usage(&self) -> Option<Bill> {
        (!self.turn.hides_usage).then_some(self.bill)
    }

    /// Comes before the last bytes, so that the client's next request never finds this one still in flight.
    pub fn end(&mut self) {
        if std::mem::take(&mut self.in_flight) {
            locked(&self.script.limits).leave();
        }
    }
}

impl Drop for Reply<'_> {
    fn drop(&mut self) {
        self.end();
    }
}
