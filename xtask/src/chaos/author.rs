//! Writes a random plan, and notes the jobs that it must come to.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::fault::{Fault, LITTER, Mode, REINSTALL};
use super::job::{Answer, Job, JobId, Need, task};
use super::machine::{COPYING, SHARING};

/// The feature of a plan with a step on another machine.
pub const REMOTE: &str = "a remote step";

pub struct Author<'a> {
    pub rng: Rng,
    /// Chooses where steps run, which changes nothing else of a seed's plan.
    pub placing: Rng,
    pub jobs: Vec<Job>,
    pub report: Option<Vec<JobId>>,
    pub features: Vec<&'static str>,
    mode: Mode,
    faults: &'a [Fault],
    names: usize,
    args: Map<String, Value>,
    shares_a_worktree: bool,
    /// The name of the last step of the chain to have a worktree of its own.
    last_worktree: Option<String>,
}

/// A step of the plan. It makes a job each time that it runs.
struct Step {
    fields: Value,
    name: String,
    edits: usize,
    padding: usize,
    amends: Option<String>,
}

impl<'a> Author<'a> {
    pub fn new(rng: Rng, mode: Mode, faults: &'a [Fault]) -> Self {
        Self {
            placing: Rng::with_seed(!rng.get_seed()),
            rng,
            jobs: Vec::new(),
            report: None,
            features: Vec::new(),
            mode,
            faults,
            names: 0,
            args: Map::new(),
            shares_a_worktree: false,
            last_worktree: None,
        }
    }

    pub fn plan(&mut self) -> Value {
        let mut plan = match self.rng.u8(..10) {
            8 | 9 => self.script(),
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
        self.shares_a_worktree = self.chance(20, "a shared worktree");
        let (mut nodes, mut given) = (Vec::new(), Vec::new());
        for _ in 0..self.rng.u8(2..=3) {
            let (node, answers) = match (self.rng.u8(..7), given.is_empty()) {
                (0 | 1, _) => self.group(&given),
                (2, false) => self.repeat(&given),
                (3, _) => {
                    let (lister, fan_out, answers) = self.fan_out(&given);
                    nodes.push(lister);
                    (fan_out, answers)
                }
                (4, true) => self.fan_out_over_a_list(),
                _ => self.link(&given),
            };
            nodes.push(node);
            nodes.extend(self.actions());
            given = answers;
        }
        // Faults decide who wins, so no job can follow.
        if !self.shares_a_worktree && self.chance(25, "a pick") {
            nodes.push(self.pick(&std::mem::take(&mut given)));
        }
        if self.chance(25, "an always step") {
            let fields = json!({"task": "{previous}", "always": true, "label": "report"});
            nodes.push(command("grep -o 'ANSWER:[0-9a-f]*' || true", fields));
            self.report = Some(given);
        }
        json!({"chain": nodes, "args": self.args, "worktree": self.shares_a_worktree.then_some(true)})
    }

    /// Stages of calls side by side. It returns early after a failure, and so is `partial` until a resume.
    fn script(&mut self) -> Value {
        self.features.push("a script");
        let (mut stages, mut given) = (Vec::new(), Vec::new());
        for _ in 0..self.rng.u8(2..=3) {
            let (steps, answers): (Vec<_>, Vec<_>) = (0..self.rng.u8(1..=3)).map(|_| self.single(&given)).unzip();
            stages.push(steps);
            given = answers.concat();
        }
        let source = "let answers = []
            for (const stage of args) {
                const call = ({task, ...options}) => agent(task.replace('{previous}', answers.join()), options)
                answers = await pipeline(stage, call)
                if (answers.includes(null)) return
            }";
        json!({"script": source, "args": stages, "concurrency": self.rng.u8(1..=3)})
    }

    /// Nodes with no model, through which `{previous}` passes.
    fn actions(&mut self) -> Vec<Value> {
        let mut nodes = Vec::new();
        if self.chance(15, "a shell step") {
            nodes.push(command("$SHOW", json!({"task": "{previous}", "env": {"SHOW": "cat"}})));
        }
        // An attached run has no terminal here.
        if self.mode != Mode::Attached && self.chance(15, "an approval") {
            nodes.push(json!({"approve": "Go on?"}));
        }
        if self.chance(5, "a skipped step") {
            self.args.insert("mode".into(), json!("safe"));
            nodes.push(command("exit 1", json!({"when": {"arg": "mode", "notEquals": "safe"}})));
        }
        nodes
    }

    /// A step of the chain itself, whose worktree may start from an earlier one's.
    fn link(&mut self, given: &[JobId]) -> (Value, Vec<JobId>) {
        let mut step = self.step(previous(given));
        // On another machine, that is refused.
        let percent = if step.fields.get("machine").is_some() { 0 } else { 70 };
        if self.last_worktree.is_some() && self.chance(percent, "a worktree from a result") {
            step.fields["worktree"] = json!({"from": self.last_worktree});
        }
        if step.fields.get("worktree").is_some() {
            step.fields["as"] = json!(self.last_worktree.insert(step.name.clone()));
        }
        let id = self.expect(&step, given);
        (step.fields, vec![id])
    }

    fn pick(&mut self, given: &[JobId]) -> Value {
        let mut candidates = Vec::new();
        for _ in 0..self.rng.u8(2..=3) {
            let name = self.name();
            let id = JobId::new(&name, given);
            let candidate = Job::answering(id, Answer::Text(id.answer()));
            self.jobs.push(Job { edits: self.rng.usize(1..=2), need: Need::IfPicked, ..candidate });
            // A judge's task reads like a review of the first candidate that it is shown.
            let judge = Job::answering(id.review(), Answer::Value(json!({"pick": name, "reason": "It came first."})));
            self.jobs.push(Job { need: Need::Never, ..judge });
            let mut fields = json!({"task": task(&name, previous(given)), "label": name});
            self.add_limits(&mut fields);
            candidates.push(fields);
        }
        let pick = if self.rng.bool() { json!("first") } else { json!({"agent": "reviewer"}) };
        json!({"parallel": candidates, "worktree": true, "pick": pick, "concurrency": self.rng.u8(1..=3)})
    }

    fn single(&mut self, given: &[JobId]) -> (Value, Vec<JobId>) {
        let step = self.step(previous(given));
        let id = self.expect(&step, given);
        (step.fields, vec![id])
    }

    fn group(&mut self, given: &[JobId]) -> (Value, Vec<JobId>) {
        self.features.push("a group");
        let (mut steps, answers): (Vec<_>, Vec<_>) = (0..self.rng.u8(2..=3)).map(|_| self.single(given)).unzip();
        if self.chance(20, "an allowed failure") {
            steps.push(command("exit 3", json!({"allowFailure": true})));
        }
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

    fn fan_out_over_a_list(&mut self) -> (Value, Vec<JobId>) {
        self.features.push("a fan-out");
        let step = self.step("{item}");
        let items: Vec<JobId> = (0..self.rng.u8(1..=3)).map(|index| JobId::new(&index.to_string(), &[])).collect();
        let list: Value = items.iter().map(|item| item.answer()).collect();
        let expand = if self.chance(50, "an argument") {
            self.args.insert("list".into(), list);
            json!({"from": {"arg": "list"}})
        } else {
            json!({"items": list})
        };
        let answers = items.iter().map(|item| self.expect(&step, &[*item])).collect();
        (json!({"expand": expand, "parallel": step.fields}), answers)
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
        if !self.shares_a_worktree && self.chance(if needs_git { 70 } else { 20 }, "a worktree") {
            fields["worktree"] =
                [json!(true), json!({"baseRef": "HEAD"}), json!({"setup": format!("{LITTER}; {REINSTALL}")})]
                    [self.rng.usize(..3)]
                .take();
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
        self.place(&mut fields);
        // Long enough to need a new block of the disk, or a file of its own beside the journal.
        let padding = [0, 0, 0, 5000, 5000, 70_000][self.rng.usize(..6)];
        Step { fields, name, edits: self.rng.usize(..=2), padding, amends }
    }

    /// A remote step costs a pi of its own, so there are few.
    fn place(&mut self, fields: &mut Value) {
        if self.placing.u8(..100) < 20 {
            self.features.push("a sandbox");
            fields["sandbox"] = json!("workspace");
        }
        if self.placing.u8(..100) < 6 && !self.shares_a_worktree {
            let needs_packages = fields["acceptance"]["verify"].is_array() || fields["worktree"]["setup"].is_string();
            let copies = !needs_packages && self.placing.bool();
            self.features.extend([REMOTE, if copies { "a remote copy" } else { "remote shared files" }]);
            fields["machine"] = json!(if copies { COPYING } else { SHARING });
        }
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
        self.jobs.push(Job {
            id,
            edits: step.edits,
            amends: step.amends.clone(),
            delegates,
            answer,
            need: Need::Always,
        });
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

/// A shell step that leaves a process behind, and lasts long enough for a fault to hit it.
fn command(script: &str, mut fields: Value) -> Value {
    fields["run"] = json!(format!("{LITTER}; sleep 0.05; {script}"));
    fields
}
