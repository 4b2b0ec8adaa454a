//! The model's side of a case. It works as a careful agent would: it repeats what it has not seen succeed, and
//! nothing else. So whatever muster loses stays lost.

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use muster_testkit::{Gate, Lab, Request, Turn, bash, call, fail, rate_limited, say, structured};
use serde_json::json;

use super::case::Case;
use super::fault::{Fault, LITTER, REINSTALL};
use super::job::{Answer, Job, JobId};
use super::journal::Journal;

/// Every reply reports a number of input tokens that no other has, so the journal says which ones it has counted.
const FIRST_PRICE: u64 = 1000;
pub const OUTPUT_TOKENS: u64 = 10;
pub const RETRY_AFTER_S: u64 = 1;

#[derive(Clone)]
pub struct Script(Arc<Mutex<Stage>>);

pub struct Stage {
    jobs: Vec<Job>,
    state: PathBuf,
    rng: Rng,
    /// Every job that the journal has ever shown as complete.
    finished: BTreeSet<JobId>,
    /// Faults that wait for the next request.
    pub armed: VecDeque<Fault>,
    pub landed: Vec<Fault>,
    pub exchanges: Vec<Exchange>,
    /// Promises that a request has shown to be broken.
    pub breaches: Vec<String>,
}

pub struct Exchange {
    pub job: JobId,
    pub at_ms: u64,
    /// The input tokens that the reply reported, unless a fault took its place.
    pub price: Option<u64>,
    pub fault: Option<Fault>,
    pub request: Request,
}

impl Script {
    pub fn install(lab: &Lab, case: &Case) -> Self {
        let script = Self(Arc::new(Mutex::new(Stage {
            jobs: case.jobs.clone(),
            state: lab.state.clone(),
            rng: Rng::with_seed(case.seed),
            finished: BTreeSet::new(),
            armed: VecDeque::new(),
            landed: Vec::new(),
            exchanges: Vec::new(),
            breaches: Vec::new(),
        })));
        // With pi's retries off, as they otherwise are, muster waits for no rate limit either.
        if case.is_rate_limited || case.strikes.iter().any(|strike| strike.fault == Fault::RateLimit) {
            lab.settings(json!({"retry": {"enabled": true, "baseDelayMs": 50}}));
        }
        if case.is_rate_limited {
            lab.model.limit_to(1, rate_limited().header("Retry-After", RETRY_AFTER_S));
        }
        let shared = script.clone();
        lab.model.rule(move |request| Some(shared.stage().answer(request)));
        script
    }

    pub fn stage(&self) -> MutexGuard<'_, Stage> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stage {
    pub fn note_finished_jobs(&mut self) {
        self.finished.extend(Journal::read(&self.state).finished_jobs());
    }

    /// A reviewer or a judge is shown only the start of a long task.
    fn review_of_long_task(&self, text: &str) -> Option<JobId> {
        let start = text.split_once("<task>\n")?.1.get(..1000)?;
        let reviewed = self.exchanges.iter().rfind(|exchange| exchange.request.user_text().starts_with(start))?;
        Some(reviewed.job.review())
    }

    fn answer(&mut self, request: &Request) -> Turn {
        let (text, at_ms) = (request.user_text(), now_ms());
        let planned = |id: Option<JobId>| self.jobs.iter().find(|job| Some(job.id) == id).cloned();
        let Some(job) = planned(JobId::of_task(&text)).or_else(|| planned(self.review_of_long_task(&text))) else {
            self.breaches.push(format!("a child's task, or an answer in it, was lost: {text:.300}"));
            return fail(400, "nobody planned this task");
        };
        self.note_finished_jobs();
        if self.finished.contains(&job.id) {
            self.breaches.push(format!("job {} had finished, and its model was asked again", job.id));
        }

        let price = FIRST_PRICE + self.exchanges.len() as u64;
        let pace = Duration::from_millis(self.rng.u64(..15));
        // A nested child or a reviewer has the default limits, and would hang for minutes.
        let is_planned = !text.contains("<task>") && !text.contains("JOB:inner");
        let fault = self.armed.pop_front_if(|_| is_planned);
        self.landed.extend(fault);
        let (turn, price) = match fault {
            Some(Fault::ModelHangs) => (say("so far").interrupted_by(&Gate::new()), None),
            Some(Fault::ToolHangs) => (bash("trap '' TERM; sleep 900"), Some(price)),
            Some(Fault::RateLimit) => (rate_limited().header("Retry-After", RETRY_AFTER_S), None),
            Some(_) => (fail([400, 429, 500, 503][self.rng.usize(..4)], "the provider is down"), None),
            None => (next_turn(&job, request), Some(price)),
        };
        self.exchanges.push(Exchange { job: job.id, at_ms, price, fault, request: request.clone() });
        turn.usage(price.unwrap_or_default(), OUTPUT_TOKENS).chunked(30_000).paced(pace).typed_in(pace)
    }
}

fn next_turn(job: &Job, request: &Request) -> Turn {
    let seen = request.tool_results().concat() + &request.user_text();
    // A nested run that has failed may still show an answer.
    let results = request.tool_results().into_iter().filter(|result| !result.starts_with("The run is "));
    let trusted = results.collect::<String>() + &request.user_text();
    let unseen = |task: &&String| JobId::of_task(task).is_some_and(|inner| !trusted.contains(&inner.answer()));
    if let Some(task) = job.delegates.as_ref().filter(unseen) {
        return call("subagent", json!({"task": task}));
    }
    let amends = job.amends.clone().filter(|_| request.mentions("was not accepted"));
    match (job.files().chain(amends).find(|file| !seen.contains(&format!("wrote {file}"))), &job.answer) {
        (Some(file), _) => {
            bash(&format!("{LITTER}; {REINSTALL}; echo {file} > {file} && sleep 0.02 && echo wrote {file}"))
        }
        (None, Answer::Text(text)) => say(text),
        (None, Answer::Value(value)) => structured(value.clone()),
    }
}

pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
