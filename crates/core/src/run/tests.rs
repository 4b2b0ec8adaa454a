//! What no event can bring about, and so needs a hand inside the run. `tests/sim` has all the rest.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::*;
use crate::admit::{Caller, Surroundings, World, admit};
use crate::agent::{Agent, AgentFile, Catalog, Origin};
use crate::child::{ChildCommand, ChildEvent, Exit, Reply, ReplyEnd};
use crate::ledger::{Outputs, Results};
use crate::plan::Plan;
use crate::workflow::Skill;
use crate::{Status, Usage};

struct Anywhere;

impl Surroundings for Anywhere {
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

fn start(plan: Value) -> (Run, Vec<Effect>) {
    let mut catalog = Catalog::default();
    catalog.add(Agent::from_file(AgentFile::new("delegate.md".into(), Origin::Builtin, Default::default(), "".into())));
    let admitted = admit(&Plan::from_value(&plan).unwrap(), World::new(&Caller::default(), &catalog, &Anywhere));
    Run::start(Timestamp(0), Identity::new(RunId::new("r"), RunDir::new("/r"), 0), admitted.unwrap().workflow)
}

/// Performs effects until none is left, with children that answer with their task. Returns how many were launched.
fn drive(run: &mut Run, effects: Vec<Effect>) -> usize {
    let mut effects = VecDeque::from(effects);
    let mut launches = 0;
    while let Some(effect) = effects.pop_front() {
        launches += usize::from(matches!(effect, Effect::Launch(..)));
        let of_child =
            |step: StepId, events: Vec<_>| events.into_iter().map(|it| Event::Child(step.clone(), it)).collect();
        let events = match effect {
            Effect::Prepare(step, _) => vec![Event::Prepared(step, Ok(Default::default()))],
            Effect::Save(step, _) => vec![Event::Saved(step, Saved::default())],
            Effect::Launch(step, _) => {
                of_child(step, vec![ChildEvent::Spawned, ChildEvent::Ready { model: None, priced: false }])
            }
            Effect::Send(step, ChildCommand::Prompt(task)) => {
                let reply = Reply::new(&*task, ReplyEnd::Done, Usage::default());
                of_child(step, vec![ChildEvent::Reply(reply), ChildEvent::Settled])
            }
            Effect::Close(step, _) => of_child(step, vec![ChildEvent::Gone(Exit::Closed)]),
            _ => Vec::new(),
        };
        effects.extend(events.into_iter().flat_map(|event| run.handle(Timestamp(0), event)));
    }
    launches
}

#[track_caller]
fn assert_failed_internally(run: &Run, words: &str) {
    let document = run.document();
    assert_eq!((document.state, document.stop_reason), (Status::Failed, Some(StopReason::InternalError)));
    assert!(document.error.as_ref().unwrap().contains(words), "{:?}", document.error);
    assert!(run.children.is_empty());
}

#[test]
fn a_decision_that_the_ledger_refuses_is_not_made_again_for_ever() {
    let (mut run, effects) = start(json!({"chain": [{"task": "one"}, {"task": "two"}]}));
    let node = run.cx.ledger[FlowIx::ROOT].nodes[0];
    run.cx.ledger[node].has_begun = false;
    assert_eq!(drive(&mut run, effects), 1);
    assert_failed_internally(&run, "the node has steps that are not complete");
}

#[test]
fn a_refused_fact_ends_the_children_and_then_the_run() {
    let (mut run, mut effects) = start(json!({"tasks": [{"task": "one", "count": 3}], "concurrency": 2}));
    run.cx.record(Fact::StepProgress { step: StepId::new("nobody"), text: String::new() });
    effects.extend(run.conclude());
    assert!(!run.is_over(), "two children are still being prepared");
    assert_eq!(drive(&mut run, effects), 0);
    assert_failed_internally(&run, "there is no step `nobody`");
}

#[test]
fn a_collection_is_built_once_and_a_view_joins_only_what_it_shows() {
    let items = json!(Vec::from_iter((0..50).map(|number| format!("{number:0100}"))));
    let list = json!({"task": items.to_string(), "as": "list", "outputSchema": {"type": "array"}});
    let expand = json!({"from": {"output": "list"}, "maxItems": 50});
    let fan_out = json!({"expand": expand, "parallel": {"task": "{item}"}, "collect": {"as": "all"}});
    let (mut run, effects) = start(json!({"chain": [list, fan_out]}));
    assert_eq!(drive(&mut run, effects), 51);

    let ledger = run.ledger();
    let [first, second] = [(); 2].map(|()| Outputs { ledger, flow: FlowIx::ROOT }.named("all").unwrap());
    assert!(Arc::ptr_eq(&first.text, &second.text));

    let results = Results { ledger, node: ledger[FlowIx::ROOT].nodes[1] };
    let (whole, start) = (results.text(), results.text_beyond(300));
    assert!(whole.len() > 5000 && (301..600).contains(&start.len()) && whole.starts_with(&*start), "{start}");
}
