//! A scripted model on loopback, for pi, Codex and Claude Code.

mod apis;
mod billing;
mod http;
mod limits;
mod request;
mod script;
mod streams;
mod turn;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};

pub use self::apis::Api;
pub use self::billing::Bill;
pub use self::request::Request;
use self::script::Script;
pub use self::turn::{Gate, Turn, bash, call, fail, rate_limited, say, structured};

/// The model. Each request goes to its rules in the order they were added, and the first that applies answers.
pub struct Model {
    address: SocketAddr,
    script: Arc<Script>,
}

impl Model {
    /// Starts a model with no rules on a free port.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port on loopback");
        let model = Self { address: listener.local_addr().expect("the port"), script: Arc::default() };
        let script = Arc::clone(&model.script);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if script.closed.load(Ordering::Relaxed) {
                    return;
                }
                let script = Arc::clone(&script);
                // An I/O error only means that the child was stopped in the middle of a reply.
                thread::spawn(move || http::serve(stream, &script).ok());
            }
        });
        model
    }

    /// Answers conversations whose user messages hold `cue` with these turns in order. The last one repeats.
    pub fn on(&self, cue: &str, turns: impl IntoIterator<Item = Turn>) -> &Self {
        let (cue, turns): (String, Vec<Turn>) = (cue.into(), turns.into_iter().collect());
        self.rule(move |request| request.mentions(&cue).then(|| turns.get(request.turn()).or(turns.last()).cloned())?)
    }

    /// Answers conversations whose user messages hold `cue` with what `reply` makes of each request.
    pub fn on_request(&self, cue: &str, reply: impl Fn(&Request) -> Turn + Send + Sync + 'static) -> &Self {
        let cue = cue.to_owned();
        self.rule(move |request| request.mentions(&cue).then(|| reply(request)))
    }

    /// Adds a rule that passes a request on by returning `None`.
    pub fn rule(&self, rule: impl Fn(&Request) -> Option<Turn> + Send + Sync + 'static) -> &Self {
        locked(&self.script.rules).push(Arc::new(rule));
        self
    }

    /// Answers with `refusal` while `most` requests are in flight. A held reply counts even if its client has left.
    pub fn limit_to(&self, most: usize, refusal: Turn) -> &Self {
        locked(&self.script.limits).at_once = Some((most, refusal));
        self
    }

    /// Answers every request with `refusal` until `renewal`. A later call replaces this one.
    pub fn spend_quota_until(&self, renewal: Instant, refusal: Turn) -> &Self {
        locked(&self.script.limits).quota = Some((renewal, refusal));
        self
    }

    /// The most requests that were in flight at once, without those that a limit refused.
    pub fn most_in_flight(&self) -> usize {
        locked(&self.script.limits).most_in_flight
    }

    /// How many requests a limit has refused.
    pub fn refusals(&self) -> usize {
        locked(&self.script.limits).refusals
    }

    /// What the requests whose user messages hold `cue` have cost, on a metered provider.
    pub fn dollars(&self, cue: &str) -> f64 {
        self.asked(cue).iter().map(|request| request.bill().dollars()).sum()
    }

    /// Every request so far, refused ones too, in the order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        locked(&self.script.requests).clone()
    }

    /// The requests whose user messages hold `cue`.
    pub fn asked(&self, cue: &str) -> Vec<Request> {
        locked(&self.script.requests).iter().filter(|request| request.mentions(cue)).cloned().collect()
    }

    /// The latest request whose user messages hold `cue`.
    #[track_caller]
    pub fn last(&self, cue: &str) -> Request {
        let Some(request) = self.asked(cue).pop() else { panic!("the model was never asked {cue:?}") };
        request
    }

    /// `http://127.0.0.1:PORT`. It also serves as an HTTP proxy that answers every request itself.
    pub fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A provider for pi's `models.json` with these models. A token costs $0.001, so a default turn costs $0.11.
    pub fn provider(&self, ids: &[&str]) -> Value {
        let cost = json!({"input": 1000, "output": 1000, "cacheRead": 0, "cacheWrite": 0});
        let model = |id| {
            json!({"id": id, "name": id, "cost": cost, "reasoning": true, "input": ["text"],
                   "contextWindow": 10_000_000, "maxTokens": 8192})
        };
        json!({
            "baseUrl": format!("{}/v1", self.origin()),
            "api": "openai-completions",
            "apiKey": "made-up",
            "models": ids.iter().map(model).collect::<Vec<_>>(),
        })
    }

    /// A provider with a real one's prices. From now on usage follows each request's size, at four bytes a token, and
    /// prompts are cached by the rule of their API.
    pub fn metered_provider(&self, api: Api, ids: &[&str]) -> Value {
        self.script.metered.store(true, Ordering::Relaxed);
        let mut provider = self.provider(ids);
        provider["api"] = api.name_in_pi().into();
        if api == Api::Messages {
            provider["baseUrl"] = self.origin().into();
        }
        for model in provider["models"].as_array_mut().into_iter().flatten() {
            model["cost"] = billing::prices(api);
        }
        provider
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.script.closed.store(true, Ordering::Relaxed);
        // Wakes the listener, so that it sees the flag.
        TcpStream::connect(self.address).ok();
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
