//! Random plans, with every kind of node, and a random model to run them on.

use muster_core::child::{Exit, ReplyEnd};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::pretend::{Act, say, tool};
use crate::simulator::Call;

/// A task that wants structured output starts with this.
const STRUCTURED: &str = "DATA";
/// The file that the plans' checks want changed.
const FILE: &str = "fix";

fn data_step() -> Value {
    json!({"task": STRUCTURED, "outputSchema": {"type": "object", "required": ["items", "done"]}})
}

pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// An object with each of these fields now and then.
fn some_of(weight: f64, fields: Vec<(&'static str, Vec<Value>)>) -> impl Strategy<Value = Value> {
    let field = |(name, values)| prop::option::weighted(weight, select(values)).prop_map(move |value| (name, value));
    let fields: Vec<_> = fields.into_iter().map(field).collect();
    fields.prop_map(|fields| fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
}

fn acceptance() -> impl Strategy<Value = Value> {
    some_of(
        0.4,
        vec![
            (
                "verify",
                vec![
                    json!("true"),
                    json!(["true", FILE]),
                    json!({"command": "hang", "timeoutMs": 300, "allowFailure": true}),
                ],
            ),
            ("criteria", vec![json!("it works")]),
            ("review", vec![json!("critic")]),
            ("watchdog", vec![json!({"agent": "critic", "everyTools": 1})]),
            ("maxFinalizationTurns", vec![json!(1), json!(3)]),
        ],
    )
}

/// Whether a plan may have limits that even a model that does everything right can reach.
#[derive(Clone, Copy, PartialEq)]
pub enum Room {
    Ample,
    Tight,
}

fn limits(room: Room, fields: Vec<(&'static str, Vec<Value>)>) -> impl Strategy<Value = Value> {
    some_of(0.15, if room == Room::Tight { fields } else { Vec::new() })
}

fn shell_step(room: Room) -> impl Strategy<Value = Value> {
    let commands =
        if room == Room::Tight { vec!["cat", "sleep 400", "sleep 400", "exit 3"] } else { vec!["sleep 400"] };
    let features = vec![
        ("worktree", vec![json!(true)]),
        ("env", vec![json!({"BEFORE": "{previous}"})]),
        ("acceptance", vec![json!({"verify": "true"}), json!({"review": "critic"})]),
    ];
    let limits = limits(room, vec![("maxExecutionTimeMs", vec![json!(100)])]);
    (select(commands), some_of(0.25, features), limits)
        .prop_map(|(run, features, limits)| with(with(json!({"run": run, "task": "INPUT"}), features), limits))
}

fn any_step(room: Room) -> impl Strategy<Value = Value> {
    prop_oneof![7 => step(room), 1 => shell_step(room)]
}

fn step(room: Room) -> impl Strategy<Value = Value> {
    let kinds = prop_oneof![3 => Just(json!({"task": "WORK {previous}"})), 1 => Just(data_step())];
    let features = some_of(
        0.25,
        vec![
            ("fallbackModels", vec![json!("p/b"), json!("p/b, p/c")]),
            ("host", vec![json!("process")]),
            ("systemPrompt", vec![json!("You are here once.")]),
            ("completionGuard", vec![json!(true)]),
            ("worktree", vec![json!(true), json!({"baseRef": "main"})]),
            ("spawns", vec![json!("*")]),
            ("permissions", vec![json!({"bash": "ask"})]),
            ("toolBudget", vec![json!({"soft": 1, "hard": 2, "block": "bash"})]),
        ],
    );
    let limits = limits(
        room,
        vec![
            ("maxTurns", vec![json!(1), json!(2)]),
            ("maxTokens", vec![json!(200)]),
            ("maxCost", vec![json!(0.1), json!(0.3)]),
            ("graceTurns", vec![json!(0), json!(1)]),
            ("maxExecutionTimeMs", vec![json!(600), json!(20_000)]),
            ("toolTimeoutMs", vec![json!(1), json!(200)]),
        ],
    );
    (kinds, features, limits, prop::option::weighted(0.35, acceptance())).prop_map(
        |(step, features, limits, acceptance)| {
            with(with(with(step, features), limits), json!({"acceptance": acceptance}))
        },
    )
}

fn sharing() -> impl Strategy<Value = Value> {
    let (calm, hasty) = (json!({"failFast": false}), json!({"failFast": true}));
    let picks = [json!({"pick": "first"}), json!({"pick": {"agent": "critic"}})];
    let manners = [calm.clone(), calm, hasty.clone(), hasty].into_iter().chain(picks).collect::<Vec<_>>();
    (1..4, select(manners)).prop_map(|(concurrency, manner)| with(json!({"concurrency": concurrency}), manner))
}

fn members(room: Room) -> impl Strategy<Value = Vec<Value>> {
    vec((any_step(room), 1..3).prop_map(|(step, count)| with(step, json!({"count": count}))), 1..4)
}

fn done(equals: bool) -> Value {
    with(json!({"output": "data", "path": "/done"}), json!({if equals { "equals" } else { "notEquals" }: true}))
}

/// The steps of a chain or a loop that shares a worktree can have none of their own, and so cannot compete.
fn sharing_a_worktree(mut node: Value, shares: bool) -> Value {
    fn remove_worktrees(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(remove_worktrees),
            Value::Object(fields) => {
                fields.retain(|name, _| name != "worktree" && name != "pick");
                fields.values_mut().for_each(remove_worktrees);
            }
            _ => {}
        }
    }
    if shares {
        remove_worktrees(&mut node);
        node["worktree"] = json!(true);
    }
    node
}

fn node(room: Room) -> impl Strategy<Value = Value> {
    let group = (members(room), sharing()).prop_map(|(members, sharing)| with(json!({"parallel": members}), sharing));
    let from_data = |most: u8| json!({"from": {"output": "data", "path": "/items"}, "maxItems": most});
    let lists = select(vec![
        from_data(2),
        from_data(3),
        from_data(4),
        json!({"items": ["a"]}),
        json!({"from": {"arg": "list"}}),
    ]);
    let fan_out = (step(room), sharing(), (lists, select(vec![1, 1, 2])), prop::option::of(acceptance()));
    let fan_out = fan_out.prop_map(|(step, sharing, (list, count), acceptance)| {
        let step = with(step, json!({"count": count}));
        let acceptance = acceptance.filter(|_| sharing["pick"].is_null());
        with(json!({"expand": list, "parallel": step, "acceptance": acceptance}), sharing)
    });
    let conditional = |node: BoxedStrategy<Value>| {
        let on_failure = some_of(0.2, vec![("allowFailure", vec![json!(true)]), ("always", vec![json!(true)])]);
        (node, prop::option::weighted(0.25, any::<bool>()), on_failure)
            .prop_map(|(node, when, on_failure)| with(with(node, on_failure), json!({"when": when.map(done)})))
    };
    let approval = Just(json!({"approve": "Go on? {previous}"}));
    let leaf = prop_oneof![4 => any_step(room), 4 => group, 4 => fan_out, 1 => approval];
    conditional(leaf.boxed()).prop_recursive(2, 8, 3, move |inner| {
        let repeat = (vec(inner, 1..3), 1..4, prop::bool::weighted(0.2)).prop_map(|(mut body, rounds, shares)| {
            body.push(with(data_step(), json!({"as": "data"})));
            sharing_a_worktree(json!({"repeat": body, "until": done(true), "maxRounds": rounds}), shares)
        });
        conditional(repeat.boxed())
    })
}

pub fn plan(room: Room) -> impl Strategy<Value = Value> {
    let chain = (vec(node(room), 0..4), 0..6).prop_map(|(mut nodes, worktrees)| {
        nodes.insert(0, with(data_step(), json!({"as": "data"})));
        if worktrees == 0 {
            nodes.insert(1, json!({"task": "WORK first", "as": "source", "worktree": true}));
            nodes.push(json!({"task": "WORK on", "worktree": {"from": "source"}}));
        }
        sharing_a_worktree(json!({"chain": nodes}), worktrees == 1)
    });
    let tasks = (members(room), sharing()).prop_map(|(members, sharing)| with(json!({"tasks": members}), sharing));
    let budgets =
        vec![json!({"costUsd": {"soft": 0.3, "hard": 0.8}}), json!({"costUsd": 2}), json!({"tokens": {"hard": 500}})];
    let limits = limits(
        room,
        vec![
            ("timeoutMs", vec![json!(20), json!(700), json!(2000)]),
            ("maxChildren", vec![json!(4), json!(10)]),
            ("usageBudget", budgets),
            ("maxDepth", vec![json!(1), json!(3)]),
        ],
    );
    (prop_oneof![2 => step(room), 3 => tasks, 6 => chain], limits)
        .prop_map(|(plan, limits)| with(with(plan, json!({"maxChildren": 1000, "args": {"list": ["a"]}})), limits))
}

/// The reviewers' tasks start with this.
pub fn is_review(call: &Call) -> bool {
    call.task().starts_with("Review")
}

/// A judge's answer: the first candidate that it is shown. `None` if the call is no judge's.
fn first_candidate(call: &Call) -> Option<Act> {
    let (_, rest) = call.task().strip_prefix("Pick the best")?.split_once("ID: ")?;
    Some(Act::Submit(json!({"pick": rest.lines().next()})))
}

/// An answer that has all that these plans ask for, once the file has been changed.
fn answer(call: &Call, data: Value) -> Act {
    if let Some(pick) = first_candidate(call) {
        return pick;
    }
    let report = json!({"criteriaSatisfied": [
        {"id": "criterion-1", "status": "satisfied"},
        {"id": "group-criterion-1", "status": "satisfied"},
    ]});
    let wants_report = call.task().ends_with("```") || call.task().ends_with("calls structured_output.");
    let block = if wants_report { format!("\n```acceptance-report\n{report}\n```") } else { String::new() };
    match call.task().starts_with(STRUCTURED) {
        true if !wants_report => Act::Submit(data),
        true => say(&format!("{data}{block}")),
        false => say(&format!("answer{block}")),
    }
}

fn subplan() -> Value {
    json!({"tasks": [{"task": "PART", "spawns": "*"}, {"task": "PART", "acceptance": {"review": "critic"}}], "worktree": true})
}

/// A model that does what is asked, and nothing twice. It goes by its session, as a real one does.
pub fn steady(call: &Call) -> Act {
    let has_done = |tool: &str| call.tools.iter().any(|done| done == tool);
    if is_review(call) {
        Act::Submit(json!({"verdict": "no-blockers"}))
    } else if call.may_delegate && !has_done("subagent") && !call.heard.concat().contains("subagent call has ended") {
        Act::Delegate(subplan())
    } else if !has_done("edit") {
        Act::Edit(FILE)
    } else {
        answer(call, json!({"items": [0, 0], "done": true}))
    }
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
            say("no value, no report"),
            Act::SayAndLinger("lingering".into()),
            Act::Hang("half".into()),
            Act::Exit(Exit::Died("exit 3".into())),
            Act::Exit(Exit::HostLost("host killed".into())),
        ];
        let work = [
            tool("bash", random.u64(..500)),
            Act::Edit(FILE),
            Act::Edit(FILE),
            tool("ls", 50),
            Act::Retry(300),
            Act::Compact(300),
            Act::Question("which?"),
            Act::Progress("halfway"),
        ];
        match (random.u32(..calm), random.u32(..5)) {
            (0, _) => random.choice(faults).unwrap(),
            (_, 0) if is_review(call) => Act::Submit(json!({"verdict": "blockers", "findings": ["off by one"]})),
            _ if is_review(call) => Act::Submit(json!({"verdict": "no-blockers"})),
            (_, 0) if call.may_delegate => Act::Delegate(subplan()),
            (_, 0 | 1) => random.choice(work).unwrap(),
            _ => answer(call, json!({"items": vec![0; random.usize(..4)], "done": random.bool()})),
        }
    }
}
