//! What a seed stands for: a plan, the jobs that it must come to, and the faults.

use fastrand::Rng;
use serde_json::Value;

use super::author::{Author, REMOTE};
use super::fault::{Fault, Mode, Strike};
use super::job::{Job, JobId};

/// Makes the checkout a workspace whose `node_modules` has a link to the project itself, and a package.
pub const WORKSPACE: &str = "echo node_modules > .gitignore; mkdir node_modules; ln -s .. node_modules/self
    echo installed > node_modules/package; git add .; git commit --quiet --message Workspace";

/// About how many entries of the journal a job makes.
const ENTRIES_PER_JOB: usize = 5;

pub struct Case {
    pub seed: u64,
    pub mode: Mode,
    pub plan: Value,
    pub jobs: Vec<Job>,
    /// If the plan ends in an `always` command: the answers that it must list, besides a picked one.
    pub report: Option<Vec<JobId>>,
    pub strikes: Vec<Strike>,
    /// Whether the provider refuses a second request while one is in flight.
    pub is_rate_limited: bool,
    /// The parts of the plan language that it uses.
    pub features: Vec<&'static str>,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mode = [Mode::Attached, Mode::Detached, Mode::Rpc][rng.usize(..3)];
        let mut faults: Vec<Fault> = (0..rng.usize(1..=4)).map(|_| Fault::pick(&mut rng)).collect();
        let mut author = Author::new(rng, mode, &faults);
        let plan = author.plan();
        let Author { mut rng, mut placing, jobs, report, mut features, .. } = author;
        // A model that hangs would keep its place under the limit for ever.
        let is_rate_limited = placing.u8(..100) < 15 && !faults.contains(&Fault::ModelHangs);
        features.extend(is_rate_limited.then_some("a provider that takes one request at a time"));
        for (fault, percent) in
            [(Fault::RateLimit, 12), (Fault::CutLink, if features.contains(&REMOTE) { 50 } else { 0 })]
        {
            if placing.u8(..100) < percent {
                faults.insert(placing.usize(..=faults.len()), fault);
            }
        }
        let gap = (jobs.len() * ENTRIES_PER_JOB / faults.len()).max(2);
        let strike = |fault: &Fault| Strike { fault: *fault, entries: rng.usize(1..=gap), delay_ms: rng.u64(..40) };
        let strikes = faults.iter().map(strike).collect();
        features.sort_unstable();
        features.dedup();
        Self { seed, mode, plan, jobs, report, strikes, is_rate_limited, features }
    }
}
