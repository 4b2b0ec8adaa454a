//! The report block. The input is the one reply of a child whose work has a criterion.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use muster_core::acceptance::Changes;
use muster_core::admit::{Caller, Surroundings, World, admit};
use muster_core::agent::{Agent, AgentFile, Catalog, Origin};
use muster_core::child::{ChildCommand, ChildEvent, Exit, Reply, ReplyEnd};
use muster_core::journal::Fact;
use muster_core::layout::RunDir;
use muster_core::plan::Plan;
use muster_core::run::{Effect, Event, Identity, Run, Saved};
use muster_core::workflow::{Skill, Workflow};
use muster_core::{RunId, Timestamp, Usage};
use serde_json::{Value, json};

const GOOD: &str = "```acceptance-report\n{\"criteriaSatisfied\": [{\"id\": \"c\", \"status\": \"satisfied\"}]}\n```";

pub fn check(bytes: &[u8]) {
    let reply = String::from_utf8_lossy(bytes);
    let outcome = answer(&reply);
    // Never a false success.
    if outcome.accepted {
        let report = outcome.report.expect("accepted with no report").to_string().to_lowercase();
        let letters: String = report.chars().filter(char::is_ascii_alphabetic).collect();
        assert!(letters.contains("criteriasatisfied") && letters.contains("statussatisfied"), "{report}");
    }
    // The answer is the reply less its reports: nothing is added or moved.
    let mut written = reply.chars();
    assert!(outcome.output.chars().filter(|c| !c.is_whitespace()).all(|c| written.any(|other| other == c)));

    if !reply.contains("```") && !reply.contains("ACCEPTANCE_REPORT:") {
        assert_eq!((outcome.accepted, outcome.output.trim()), (false, reply.trim()), "prose was lost");
        let reported = answer(&format!("{reply}\n{GOOD}"));
        assert_eq!((reported.accepted, reported.output.as_str()), (true, reply.trim()));
    }
}

struct Outcome {
    accepted: bool,
    output: String,
    report: Option<Value>,
}

fn answer(text: &str) -> Outcome {
    static WORKFLOW: LazyLock<Workflow> = LazyLock::new(workflow);
    let identity = Identity::new(RunId::new("fuzz"), RunDir::new("/unused"), 0);
    let (mut run, effects) = Run::start(Timestamp(0), identity, WORKFLOW.clone());
    let (mut effects, mut report) = (VecDeque::from(effects), None);
    while let Some(effect) = effects.pop_front() {
        if let Effect::Record(entry) = &effect
            && let Fact::StepReported { report: found, .. } = &entry.fact
        {
            report = Some(Value::clone(found));
        }
        perform(effect, text).into_iter().for_each(|event| effects.extend(run.handle(Timestamp(0), event)));
    }
    assert!(run.is_over());
    let document = run.document();
    Outcome { accepted: document.success, output: document.steps[0].output.to_string(), report }
}

/// A world in which every effect succeeds at once, and each child replies with `text`.
pub fn perform(effect: Effect, text: &str) -> Vec<Event> {
    let (step, events) = match effect {
        Effect::Prepare(step, _) => return vec![Event::Prepared(step, Ok(Default::default()))],
        Effect::Inspect(step, ..) => return vec![Event::Inspected(step, Ok(Changes::default()))],
        Effect::Verify(step, _) => return vec![Event::Verified(step, Default::default())],
        Effect::Save(step, _) => return vec![Event::Saved(step, Saved::default())],
        Effect::Launch(step, _) => (step, vec![ChildEvent::Spawned, ChildEvent::Ready { model: None, priced: false }]),
        Effect::Send(step, ChildCommand::Prompt(prompt)) => {
            let reply = Reply::new(text, ReplyEnd::Done, Usage::default());
            (step, vec![ChildEvent::Heard(prompt.to_string()), ChildEvent::Reply(reply), ChildEvent::Settled])
        }
        Effect::Close(step, _) => (step, vec![ChildEvent::Gone(Exit::Closed)]),
        _ => return Vec::new(),
    };
    events.into_iter().map(|event| Event::Child(step.clone(), event)).collect()
}

fn workflow() -> Workflow {
    let acceptance = json!({"criteria": [{"id": "c", "must": "hold"}], "maxFinalizationTurns": 0});
    let plan = Plan::from_value(&json!({"task": "work", "acceptance": acceptance})).unwrap();
    let (path, fields) = ("delegate.md".into(), Default::default());
    let mut catalog = Catalog::default();
    catalog.add(Agent::from_file(AgentFile::new(path, Origin::Builtin, fields, String::new())));
    let caller = Caller::default();
    let world = World::new(&caller, &catalog, &Nowhere);
    admit(&plan, world).unwrap().workflow
}

struct Nowhere;

impl Surroundings for Nowhere {
    fn is_dir(&self, _: &Path) -> bool {
        true
    }

    fn exists(&self, _: &Path) -> bool {
        false
    }

    fn home(&self) -> Option<PathBuf> {
        None
    }

    fn skills(&self, _: &Path) -> Vec<Skill> {
        Vec::new()
    }

    fn trusts(&self, _: &Path) -> bool {
        false
    }
}
