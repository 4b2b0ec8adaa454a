//! Random runs: a plan, a model, and orders at random times.

use muster_core::control::{Control, SteerMode};
use muster_core::run::Event;
use muster_core::view::{Document, Outline};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::plans::{self, Room};
use crate::provider::Provider;
use crate::setting::Setting;
use crate::simulator::Sim;

pub struct Case<'a> {
    pub plan: Value,
    pub outline: Outline,
    pub sim: Sim<'a>,
    pub document: Document,
    pub halts: Vec<Halt>,
}

/// A stop or a pause that was taken, and how far the run had come.
#[derive(Debug)]
pub struct Halt {
    /// What the IDs of the steps that it is for begin with.
    pub target: String,
    pub entries: usize,
    pub calls: usize,
}

#[derive(Clone, Copy, Debug)]
enum Order {
    Stop,
    Pause,
    Steer(SteerMode),
    Reply,
    Append,
    Tick,
    FillDisk,
}

pub fn is_under(step: &str, owner: &str) -> bool {
    step.strip_prefix(owner).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

pub fn is_nested(step: &str) -> bool {
    ["-run", "-review", "-watch"].iter().any(|kind| step.contains(kind))
}

/// The same cases each time. `MUSTER_SIM_SEED` gives others.
pub fn for_all<S: Strategy>(cases: u32, strategy: S, check: impl Fn(S::Value)) {
    let seed = std::env::var("MUSTER_SIM_SEED").map_or(1, |seed| seed.parse().unwrap());
    let config = ProptestConfig {
        cases,
        max_shrink_iters: 200,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Default::default()
    };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        check(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// `Sim::finish` itself checks that every run ends, with no child left.
pub fn for_all_runs(check: impl Fn(&Case)) {
    for_runs(200, check);
}

pub fn for_runs(cases: u32, check: impl Fn(&Case)) {
    use Order::*;
    let (now, later) = (Steer(SteerMode::Steer), Steer(SteerMode::FollowUp));
    let kinds = select(vec![Stop, Pause, now, now, now, later, later, Reply, Reply, Append, Tick, FillDisk]);
    let orders = prop::collection::vec((0..600_u64, kinds, any::<Option<Index>>()), 1..6);
    let orders = prop_oneof![Just(vec![]), orders];
    let providers = vec![None, Some(Provider::unlimited()), Some(Provider::taking(2, Some(100)))];
    let inputs = (plans::plan(Room::Tight), any::<u64>(), select(vec![4, 30, 1000]), orders, select(providers));
    for_all(cases, inputs, |(plan, seed, calm, orders, provider)| {
        let workflow = match Setting::new().admit(&plan) {
            Err(refusal) if refusal.path == "maxChildren" => return,
            admitted => admitted.unwrap(),
        };
        let mut sim = Sim::new(workflow.clone(), seed, plans::model(seed, calm));
        sim.provider = provider;
        let halts = orders.into_iter().filter_map(|(ms, order, step)| give(sim.until_time(sim.now + ms), order, step));
        let halts = halts.collect();
        check(&Case { plan, outline: Outline::of(workflow, None), document: sim.finish(), sim, halts });
    });
}

fn give(sim: &mut Sim, order: Order, step: Option<Index>) -> Option<Halt> {
    let before = sim.run.document();
    let step = step.map(|step| step.get(&before.all_steps()).id.to_string());
    let halt =
        Halt { target: step.clone().unwrap_or("step".into()), entries: sim.journal.len(), calls: sim.calls.len() };
    let control = match order {
        Order::Stop => Control::Stop { step },
        Order::Pause => Control::Pause { step },
        Order::Steer(mode) => Control::Steer { step, text: format!("STEER {}.", halt.entries), mode },
        Order::Reply => Control::Reply { step: None, text: "yes".into() },
        Order::Append => {
            Control::Append { workflow: Box::new(Setting::new().admit(&json!({"task": "MORE"})).unwrap()) }
        }
        Order::Tick | Order::FillDisk => {
            sim.at(
                sim.now,
                if matches!(order, Order::Tick) { Event::Tick } else { Event::StorageFailed("full".into()) },
            );
            return None;
        }
    };
    if sim.control(control).is_err() {
        assert_eq!(sim.run.document(), before, "a refused order has changed the run");
        return None;
    }
    matches!(order, Order::Stop | Order::Pause).then_some(halt)
}
