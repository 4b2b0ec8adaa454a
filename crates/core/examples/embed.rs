//! Another tool using core alone: `cargo run -p muster-core --example embed`.
//!
//! It has no processes, files or clock. Its "children" are a function that shouts its task back.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use muster_core::admit::{Caller, Surroundings, World, admit};
use muster_core::agent::{Agent, AgentFile, Catalog, Origin};
use muster_core::child::{ChildCommand, ChildEvent, Exit, Reply, ReplyEnd};
use muster_core::layout::RunDir;
use muster_core::plan::Plan;
use muster_core::run::{Effect, Event, Identity, Run, Saved};
use muster_core::workflow::{Skill, Workflow};
use muster_core::{Refusal, RunId, Timestamp, Usage};

fn main() -> Result<(), Refusal> {
    let plan = serde_json::json!({"chain": [
        {"parallel": [{"task": "left", "as": "left"}, {"task": "right", "as": "right"}]},
        {"task": "{outputs.left} and {outputs.right}"},
    ]});
    let identity = Identity::new(RunId::new("example"), RunDir::new("/unused"), 0);
    let (mut run, effects) = Run::start(Timestamp(0), identity, workflow(&plan)?);
    let mut effects = VecDeque::from(effects);
    while let Some(effect) = effects.pop_front() {
        for event in perform(effect) {
            effects.extend(run.handle(Timestamp(0), event));
        }
    }
    let document = run.document();
    println!("{}: {}", document.state, document.output);
    assert_eq!(document.output, "LEFT AND RIGHT");
    Ok(())
}

fn perform(effect: Effect) -> Vec<Event> {
    let (step, events) = match effect {
        Effect::Prepare(step, _) => return vec![Event::Prepared(step, Ok(Default::default()))],
        Effect::Save(step, _) => return vec![Event::Saved(step, Saved::default())],
        Effect::Launch(step, _) => (step, vec![ChildEvent::Spawned, ChildEvent::Ready { model: None, priced: false }]),
        Effect::Send(step, ChildCommand::Prompt(task)) => {
            let reply = Reply::new(task.to_uppercase(), ReplyEnd::Done, Usage::default());
            (step, vec![ChildEvent::Reply(reply), ChildEvent::Settled])
        }
        Effect::Close(step, _) => (step, vec![ChildEvent::Gone(Exit::Closed)]),
        _ => return Vec::new(),
    };
    events.into_iter().map(|event| Event::Child(step.clone(), event)).collect()
}

fn workflow(plan: &serde_json::Value) -> Result<Workflow, Refusal> {
    let mut catalog = Catalog::default();
    let file = AgentFile::new("delegate.md".into(), Origin::Builtin, Default::default(), String::new());
    catalog.add(Agent::from_file(file));
    Ok(admit(&Plan::from_value(plan)?, World::new(&Caller::default(), &catalog, &Nowhere))?.workflow)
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

#[test]
fn the_example_runs() {
    main().unwrap();
}
