//! Random plans, with every kind of node, and a random model to run them on.

use muster_core::child::{Exit, ReplyEnd};
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::pretend::{Act, say};
use crate::simulator::Call;

/// A task that wants structured output starts with this.
const STRUCTURED: &str = "DATA";

fn data_step() -> Value {
    json!({"task": STRUCTURED, "outputSchema": {"type": "object", "required": ["items", "done"]}})
}

fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

fn step() -> impl Strategy<Value = Value> {
    let kinds = prop_oneof![3 => Just(json!({"task": "WORK {previous}"})), 1 => Just(data_step())];
    (kinds, prop::sample::subsequence(vec!["p/b", "p/c"], 0..=2), prop::sample::select(vec!["pooled", "process"]))
        .prop_map(|(step, fallbacks, host)| with(step, json!({"fallbackModels": fallbacks, "host": host})))
}

fn sharing() -> impl Strategy<Value = Value> {
    (1..4, any::<bool>())
        .prop_map(|(concurrency, fail_fast)| json!({"concurrency": concurrency, "failFast": fail_fast}))
}

fn members() -> impl Strategy<Value = Vec<Value>> {
    vec((step(), 1..3).prop_map(|(step, count)| with(step, json!({"count": count}))), 1..4)
}

fn done(equals: bool) -> Value {
    json!({"output": "data", "path": "/done", "equals": equals})
}

fn node() -> impl Strategy<Value = Value> {
    let group = (members(), sharing()).prop_map(|(members, sharing)| with(json!({"parallel": members}), sharing));
    let fan_out = (step(), sharing(), 2..5).prop_map(|(step, sharing, most)| {
        with(
            json!({"expand": {"from": {"output": "data", "path": "/items"}, "maxItems": most}, "parallel": step}),
            sharing,
        )
    });
    let conditional = |node: BoxedStrategy<Value>| {
        (node, prop::option::weighted(0.25, any::<bool>()))
            .prop_map(|(node, when)| with(node, json!({"when": when.map(done)})))
    };
    conditional(prop_oneof![step(), group, fan_out].boxed()).prop_recursive(2, 8, 3, move |inner| {
        let repeat = (vec(inner, 1..3), 1..4).prop_map(|(mut body, rounds)| {
            body.push(with(data_step(), json!({"as": "data"})));
            json!({"repeat": body, "until": done(true), "maxRounds": rounds})
        });
        conditional(repeat.boxed())
    })
}

pub fn plan() -> impl Strategy<Value = Value> {
    let chain = vec(node(), 0..4).prop_map(|mut nodes| {
        nodes.insert(0, with(data_step(), json!({"as": "data"})));
        json!({"chain": nodes})
    });
    let tasks = (members(), sharing()).prop_map(|(members, sharing)| with(json!({"tasks": members}), sharing));
    let limits = (prop_oneof![4 => Just(3_600_000), 1 => 1..3000], prop_oneof![4 => Just(1000), 1 => 4..20]);
    (prop_oneof![1 => step(), 2 => tasks, 7 => chain], limits)
        .prop_map(|(plan, (timeout, children))| with(plan, json!({"timeoutMs": timeout, "maxChildren": children})))
}

/// A model that misbehaves in one of `1 / calm` requests.
pub fn model(seed: u64, calm: u32) -> impl FnMut(&Call) -> Act {
    let mut random = fastrand::Rng::with_seed(seed);
    move |call| {
        let faults = [
            Act::End(ReplyEnd::Error("503".into())),
            Act::End(ReplyEnd::Done),
            Act::End(ReplyEnd::Length),
            Act::End(ReplyEnd::Aborted),
            Act::Overflow,
            Act::CompactThenAbort,
            Act::Submit(json!("wrong")),
            Act::SayAndLinger("lingering".into()),
            Act::Hang("half".into()),
            Act::Exit(Exit::Died("exit 3".into())),
            Act::Exit(Exit::HostLost("host killed".into())),
        ];
        match (random.u32(..calm), random.u32(..3)) {
            (0, _) => random.choice(faults).unwrap(),
            (_, 0) => Act::Tool { name: "bash", ms: random.u64(..500) },
            _ if call.task().starts_with(STRUCTURED) => {
                Act::Submit(json!({"items": vec![0; random.usize(..4)], "done": random.bool()}))
            }
            _ => say("answer"),
        }
    }
}
