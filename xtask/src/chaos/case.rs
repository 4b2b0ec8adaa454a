//! What a seed stands for: a plan, the jobs that it must come to, and the faults.

use fastrand::Rng;
use serde_json::{Value, json};

use super::fault::{Fault, LITTER, Strike};
use super::job::{Answer, Job, JobId, task};

/// Makes the checkout a workspace whose `node_modules` has a link to the project itself, and a package.
pub const WORKSPACE: &str = "echo node_modules > .gitignore; mkdir node_modules; ln -s .. node_modules/self
    echo installed > node_modules/package; git add .; git commit --quiet --message Workspace";

/// In a worktree, overwrites an installed package, as an install does.
pub const REINSTALL: &str = "{ test -d .git || echo reinstalled > node_modules/package; }";

/// About how many entries of the journal a job makes.
const ENTRIES_PER_JOB: usize = 5;

/// Who supervises the run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Attached,
    Detached,
    Rpc,
}

pub struct Case {
    pub seed: u64,
    pub mode: Mode,
    pub plan: Value,
    pub jobs: Vec<Job>,
    pub strikes: Vec<Strike>,
    /// The parts of the plan language that it uses.
    pub features: Vec<&'static str>,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mode = [Mode::Attached, Mode::Detached, Mode::Rpc][rng.usize(..3)];
        let faults: Vec<Fault> = (0..rng.usize(1..=4)).map(|_| Fault::pick(&mut rng)).collect();
        let mut author = Author { rng, faults: &faults, jobs: Vec::new(), features: Vec::new(), names: 0 };
        let plan = author.plan();
        let Author { mut rng, jobs, mut features, .. } = author;
        let gap = (jobs.len() * ENTRIES_PER_JOB / faults.len()).max(2);
        let strike = |fault: &Fault| Strike { fault: *fault, entries: rng.usize(1..=gap), delay_ms: rng.u64(..40) };
        let strikes = faults.iter().map(strike).collect();
        features.sort_unstable();
        features.dedup();
        Self { seed, mode, plan, jobs, strikes, features }
    }
}

struct Author<'a> {
    rng: Rng,
    faults: &'a [Fault],
    jobs: Vec<Job>,
    features: Vec<&'static str>,
    names: usize,
}

/// A step of the plan. It makes a job each time that it runs.
struct Step {
    fields: Value,
    name: String,
    edits: usize,
    padding: usize,
    amends: Option<String>,
}

impl Author<'_> {
    fn plan(&mut self) -> Value {
        let mut plan = match self.rng.u8(..8) {
            0 => self.single(&[]).0,
            1 => json!({"tasks": self.group(&[]).0["parallel"]}),
            _ => self.chain(),
        };
        if self.chance(40, "a budget") {
            plan["usageBudget"] = json!({"tokens": {"hard": 100_000_000}});
        }
        plan
    }

    fn chain(&mut self) -> Value {
        self.features.push("a chain");
        let (mut nodes, mut given) = (Vec::new(), Vec::new());
        for _ in 0..self.rng.u8(2..=3) {
            let (node, answers) = match (self.rng.u8(..6), given.is_empty()) {
                (0 | 1, _) => self.group(&given),
                (2, false) => self.repeat(&given),
                (3, _) => {
                    let (lister, fan_out, answers) = self.fan_out(&given);
                    nodes.push(lister);
                    (fan_out, answers)
                }
                _ => self.single(&given),
            };
            nodes.push(node);
            given = answers;
        }
        json!({"chain": nodes})
    }

    fn single(&mut self, given: &[JobId]) -> (Value, Vec<JobId>) {
        let step = self.step(previous(given));
        let id = self.expect(&step, given);
        (step.fields, vec![id])
    }

    fn group(&mut self, given: &[JobId]) -> (Value, Vec<JobId>) {
        self.features.push("a group");
        let (steps, answers): (Vec<_>, Vec<_>) = (0..self.rng.u8(2..=3)).map(|_| self.single(given)).unzip();
        (json!({"parallel": steps, "concurrency": self.rng.u8(1..=3)}), answers.concat())
    }

    fn repeat(&mut self, given: &[JobId]) -> (Value, Vec<JobId>) {
        self.features.push("a loop");
        let mut step = Step { padding: 0, ..self.step("{previous}") };
        step.fields["as"] = json!(step.name);
        let first = self.expect(&step, given);
        let last = (0..self.rng.u8(..3)).fold(first, |last, _| self.expect(&step, &[last]));
        let until = json!({"output": step.name, "equals": last.answer()});
        (json!({"repeat": [step.fields], "until": until, "maxRounds": 3}), vec![last])
    }

    fn fan_out(&mut self, given: &[JobId]) -> (Value, Value, Vec<JobId>) {
        self.features.push("a fan-out");
        let name = self.name();
        let id = JobId::new(&name, given);
        let items: Vec<JobId> = (0..self.rng.u8(1..=3)).map(|index| JobId::new(&index.to_string(), &[id])).collect();
        let list: Vec<String> = items.iter().map(|item| item.answer()).collect();
        self.jobs.push(Job::answering(id, Answer::Value(json!({"items": list}))));
        let mut lister = json!({"task": task(&name, previous(given)), "as": name, "outputSchema": {"type": "object"}});
        self.add_limits(&mut lister);
        let step = self.step("{item}");
        let answers = items.iter().map(|item| self.expect(&step, &[*item])).collect();
        let expand = json!({"from": {"output": name, "path": "/items"}, "maxItems": 3});
        (lister, json!({"expand": expand, "parallel": step.fields}), answers)
    }

    fn step(&mut self, given: &str) -> Step {
        let name = self.name();
        let mut fields = json!({"task": task(&name, given)});
        // A process costs a second of CPU, so there are few.
        let needs_a_process = self.faults.contains(&Fault::KillChild) && !self.features.contains(&"a process host");
        if self.chance(if needs_a_process { 60 } else { 2 }, "a process host") {
            fields["host"] = json!("process");
        }
        let needs_git = self.faults.iter().any(|fault| fault.needs_git());
        if self.chance(if needs_git { 70 } else { 20 }, "a worktree") {
            fields["worktree"] =
                if self.rng.bool() { json!(true) } else { json!({"setup": format!("{LITTER}; {REINSTALL}")}) };
        }
        let mut amends = None;
        if self.chance(25, "a verify command") {
            amends = self.chance(40, "a repair").then(|| format!("{name}.amended"));
            let file = amends.as_deref().unwrap_or("notes.txt");
            fields["acceptance"]["verify"] = json!([format!("{LITTER}; sleep 0.05; test -f node_modules/self/{file}")]);
        }
        if self.chance(8, "a reviewer") {
            fields["acceptance"]["review"] = json!({"agent": "reviewer"});
        }
        if self.chance(8, "a nested run") {
            fields["spawns"] = json!("*");
        }
        self.add_limits(&mut fields);
        // Long enough to need a new block of the disk, or a file of its own beside the journal.
        let padding = [0, 0, 0, 5000, 5000, 70_000][self.rng.usize(..6)];
        Step { fields, name, edits: self.rng.usize(..=2), padding, amends }
    }

    /// Only muster's own clocks end a hang.
    fn add_limits(&mut self, fields: &mut Value) {
        if self.faults.contains(&Fault::ModelHangs) {
            fields["stallAfterMs"] = json!(1000);
            fields["stallKillAfterMs"] = json!(2000);
        }
        if self.faults.contains(&Fault::ToolHangs) {
            fields["toolTimeoutMs"] = json!(3000);
        }
    }

    /// Notes the job that `step` makes when it is given these answers.
    fn expect(&mut self, step: &Step, given: &[JobId]) -> JobId {
        let id = JobId::new(&step.name, given);
        if step.fields["acceptance"]["review"].is_object() {
            let verdict = json!({"verdict": "no-blockers", "findings": []});
            self.jobs.push(Job::answering(id.review(), Answer::Value(verdict)));
        }
        let delegates = step.fields.get("spawns").map(|_| {
            let inner = JobId::new("inner", &[id]);
            self.jobs.push(Job { edits: 1, ..Job::answering(inner, Answer::Text(inner.answer())) });
            task("inner", &id.answer())
        });
        let answer = Answer::Text(id.answer() + &".".repeat(step.padding));
        self.jobs.push(Job { id, edits: step.edits, amends: step.amends.clone(), delegates, answer });
        id
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("s{}", self.names)
    }

    fn chance(&mut self, percent: u8, feature: &'static str) -> bool {
        let chosen = self.rng.u8(..100) < percent;
        self.features.extend(chosen.then_some(feature));
        chosen
    }
}

fn previous(given: &[JobId]) -> &'static str {
    if given.is_empty() { "nothing" } else { "{previous}" }
}
