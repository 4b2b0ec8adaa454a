//! What holds for every plan, every model and every order of events.

use std::collections::{BTreeMap, BTreeSet};

use muster_core::journal::Fact;
use muster_core::plan::Host;
use muster_core::run::Event;
use muster_core::view::{Document, GraphNode, GraphNodeKind, Outline, OutlineNode};
use muster_core::{Ledger, Status, Usage};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::Value;

use crate::plans;
use crate::setting::Setting;
use crate::simulator::Sim;

pub struct Case<'a> {
    pub plan: Value,
    pub outline: Outline,
    pub sim: Sim<'a>,
    pub document: Document,
}

/// `Sim::finish` itself checks that every run ends, with no child left.
fn for_all_runs(check: impl Fn(&Case)) {
    let interruption =
        prop_oneof![Just(None), Just(Some(Event::StorageFailed("disk full".into()))), Just(Some(Event::Tick))];
    let interruptions = prop_oneof![3 => Just(vec![]), 1 => prop::collection::vec((0..2500_u64, interruption), 1..4)];
    let cases = (plans::plan(), any::<u64>(), prop::sample::select(vec![4, 30, 1000]), interruptions);
    let config = ProptestConfig {
        cases: 300,
        max_shrink_iters: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    };
    let outcome = TestRunner::new(config).run(&cases, |(plan, seed, calm, interruptions)| {
        let admitted = Setting::new().admit(&plan);
        prop_assume!(!admitted.as_ref().is_err_and(|refusal| refusal.path == "maxChildren"));
        let workflow = admitted.unwrap();
        let mut sim = Sim::new(workflow.clone(), seed, plans::model(seed, calm));
        for (time, event) in interruptions {
            match event {
                Some(event) => sim.at(time, event),
                None => sim.until_time(time).order(serde_json::json!({"order": "stop"})),
            };
        }
        check(&Case { plan, outline: Outline::of(workflow, None), document: sim.finish(), sim });
        Ok(())
    });
    outcome.unwrap();
}

fn facts<'a>(case: &'a Case) -> impl Iterator<Item = &'a Fact> {
    case.sim.journal.iter().map(|entry| &entry.fact)
}

#[test]
fn the_random_runs_reach_every_kind_of_end() {
    let seen = std::cell::RefCell::new(BTreeSet::new());
    for_all_runs(|case| {
        let end = case.document.stop_reason.map_or(case.document.state.to_string(), |reason| reason.to_string());
        seen.borrow_mut().insert(end);
    });
    let expected = "complete stopped timeout crashed provider_error empty_output output_limit context_overflow \
                    max_rounds max_items max_children storage_error";
    let missed: Vec<_> = expected.split(' ').filter(|end| !seen.borrow().contains(*end)).collect();
    assert_eq!(missed, [""; 0]);
}

#[test]
fn a_child_starts_once_unless_its_pool_fails_it() {
    for_all_runs(|case| {
        let mut hosts = BTreeMap::<_, Vec<Host>>::new();
        case.sim.launches.iter().for_each(|(step, launch)| hosts.entry(step).or_default().push(launch.host));
        for (step, hosts) in &hosts {
            let moved = facts(case).any(|fact| matches!(fact, Fact::StepMoved { step: moved, .. } if moved == *step));
            assert!(hosts.len() == 1 || (moved && *hosts == [Host::Pooled, Host::Process]), "{step}: {hosts:?}");
        }
        assert!(hosts.len() as u64 <= case.plan["maxChildren"].as_u64().unwrap());
    });
}

/// The node of a step, as the outline names it: in round 1 of each loop.
fn node_of(step: &str) -> String {
    let words: Vec<&str> = step.split('-').take_while(|word| !["agent", "item"].contains(word)).collect();
    let first_round = |(index, word)| if index > 0 && words[index - 1] == "round" { "1" } else { word };
    words.iter().copied().enumerate().map(first_round).collect::<Vec<_>>().join("-")
}

fn concurrency(nodes: &[OutlineNode], id: &str) -> Option<u64> {
    nodes.iter().find_map(|node| {
        if node.id.as_str() == id { node.concurrency.or(Some(1)) } else { concurrency(&node.children, id) }
    })
}

#[test]
fn one_node_runs_at_a_time_within_its_concurrency() {
    for_all_runs(|case| {
        let mut running = BTreeSet::new();
        for fact in facts(case) {
            match fact {
                Fact::StepStarted { step, .. } => {
                    let node = node_of(step.as_str());
                    assert!(running.insert(step.as_str()) && running.iter().all(|other| node_of(other) == node));
                    assert!(running.len() as u64 <= concurrency(&case.outline.nodes, &node).unwrap());
                }
                Fact::StepCompleted(end) | Fact::StepFailed(end) => assert!(running.remove(end.step.as_str())),
                _ => {}
            }
        }
        assert!(running.is_empty());
    });
}

#[test]
fn cancellation_only_escalates_and_starts_nothing() {
    for_all_runs(|case| {
        let order = [Status::Partial, Status::Paused, Status::Failed, Status::Stopped];
        let mut halt = None;
        for fact in facts(case) {
            match fact {
                Fact::RunStopping { verdict } => {
                    let rank = order.iter().position(|status| *status == verdict.status);
                    assert!(rank > halt);
                    halt = rank;
                }
                Fact::StepStarted { .. } | Fact::StepMoved { .. } => assert_eq!(halt, None),
                _ => {}
            }
        }
    });
}

#[test]
fn usage_adds_up() {
    for_all_runs(|case| {
        let steps = &case.document.steps;
        assert_eq!(case.document.usage, case.sim.served);
        assert_eq!(steps.iter().map(|step| step.usage).sum::<Usage>(), case.sim.served);
        for step in steps {
            assert_eq!(step.model_attempts.iter().map(|attempt| attempt.usage).sum::<Usage>(), step.usage);
        }
    });
}

#[test]
fn replaying_the_journal_gives_the_same_document() {
    for_all_runs(|case| {
        assert_eq!(case.sim.replay().document(), case.document);
        assert!(matches!(facts(case).last(), Some(Fact::RunCompleted { .. })));
    });
}

#[test]
fn success_means_that_every_step_is_complete_or_was_not_wanted() {
    for_all_runs(|case| {
        let steps = &case.document.steps;
        assert!(steps.iter().all(|step| step.status.is_over()));
        let bypassed = |id: &str| {
            let covers = |node: &str| id == node || id.starts_with(&format!("{node}-"));
            facts(case).any(|fact| matches!(fact, Fact::NodeSkipped { node } if covers(node.as_str())))
        };
        let all_well = steps.iter().all(|step| step.status == Status::Complete || bypassed(step.id.as_str()));
        let node_failed = facts(case).any(|fact| matches!(fact, Fact::NodeFailed { .. }));
        assert_eq!(case.document.success, all_well && !node_failed);
        assert!(steps.iter().filter(|step| step.status == Status::Complete).all(|step| !step.output.is_empty()));
    });
}

fn leaves<'a>(nodes: &'a [GraphNode], ids: &mut Vec<&'a str>) {
    for node in nodes {
        let placeholder = node.kind == GraphNodeKind::DynamicParallelGroup && node.status != Status::Complete;
        match node.kind {
            GraphNodeKind::Step | GraphNodeKind::Agent => ids.push(node.id.as_str()),
            _ if placeholder && node.children.is_empty() => ids.push(node.id.as_str()),
            _ => leaves(&node.children, ids),
        }
    }
}

#[test]
fn ids_are_stable_and_the_graph_matches_the_rows_throughout() {
    for_all_runs(|case| {
        let mut ledger = Ledger::open(&case.sim.journal[0]).unwrap();
        let mut before: Vec<String> = Vec::new();
        for entry in case.sim.journal[1..].iter() {
            ledger.apply(entry).unwrap();
            if let Fact::NodeExpanded { node, .. } = &entry.fact {
                before.retain(|id| id != node.as_str());
            }
            if !matches!(entry.fact, Fact::NodeCompleted { .. } | Fact::RoundStarted { .. } | Fact::RunCompleted { .. })
            {
                continue;
            }
            let document = ledger.document();
            let ids: Vec<String> = document.steps.iter().map(|step| step.id.to_string()).collect();
            assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), ids.len());
            assert_eq!(ids.iter().filter(|id| before.contains(id)).cloned().collect::<Vec<_>>(), before);
            let mut in_graph = Vec::new();
            leaves(&document.workflow_graph.nodes, &mut in_graph);
            assert_eq!(in_graph, ids);
            before = ids;
        }
    });
}
