//! A scripted model on loopback, for pi, Codex and Claude Code.

mod apis;
mod http;
mod request;
mod turn;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use serde_json::{Value, json};

pub use self::request::Request;
pub use self::turn::{Gate, Turn, bash, call, fail, say, structured};

type Responder = Arc<dyn Fn(&Request) -> Option<Turn> + Send + Sync>;

/// The model. Each request goes to its rules in the order they were added, and the first that applies answers.
pub struct Model {
    address: SocketAddr,
    script: Arc<Script>,
}

#[derive(Default)]
struct Script {
    rules: Mutex<Vec<Responder>>,
    requests: Mutex<Vec<Request>>,
    closed: AtomicBool,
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
                thread::spawn(move || http::serve(stream, |request| script.answer(request)).ok());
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

    /// Every request so far, in the order of arrival.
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
}

impl Drop for Model {
    fn drop(&mut self) {
        self.script.closed.store(true, Ordering::Relaxed);
        // Wakes the listener, so that it sees the flag.
        TcpStream::connect(self.address).ok();
    }
}

impl Script {
    fn answer(&self, request: &Request) -> Turn {
        locked(&self.requests).push(request.clone());
        // A rule may block, so it runs outside the lock.
        let rules = locked(&self.rules).clone();
        let turn = rules.iter().find_map(|rule| rule(request));
        turn.unwrap_or_else(|| fail(400, format!("the script has no rule for: {:.200}", request.user_text())))
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
