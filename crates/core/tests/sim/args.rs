//! Data in a plan: arguments, lists that are known beforehand, parts of outputs, and `notEquals`.

use muster_core::Refusal;
use muster_core::journal::Fact;
use muster_core::plan::Written;
use muster_core::workflow::Workflow;
use serde_json::{Value, json};

use crate::plans::with;
use crate::pretend::{Act, say};
use crate::scenarios::statuses;
use crate::setting::Setting;
use crate::simulator::{Call, play};

fn model(call: &Call) -> Act {
    if call.task().starts_with("DATA") { Act::Submit(json!({"a": {"b": ["x", 2]}, "n": null})) } else { say("ok") }
}

fn tasks(plan: Value) -> Vec<String> {
    let (run, sim) = play(&plan, model);
    assert!(run.success, "{:?}", run.error);
    sim.calls.iter().map(|call| call.task().to_owned()).collect()
}

fn refusal(plan: Value) -> Refusal {
    Setting::new().admit(&plan).unwrap_err()
}

fn data() -> Value {
    json!({"task": "DATA", "as": "d", "outputSchema": {"type": "object"}})
}

#[test]
fn arguments_are_filled_in_once_and_only_where_there_are_any() {
    let args = json!({"focus": "{previous}", "deep": {"list": [1]}});
    assert_eq!(tasks(json!({"args": args, "task": "{args.focus} {args.deep.list}"})), ["{previous} [1]"]);
    assert_eq!(tasks(json!({"task": "{args.focus}"})), ["{args.focus}"]);
    assert_eq!(tasks(json!({"args": {"a": "A"}, "chain": [{"task": "do {args.a}"}, {"task": "{task}!"}]}))[1], "do A!");
    assert_eq!(refusal(json!({"args": {"a": null}, "task": "t"})).path, "args.a");
    assert_eq!(refusal(json!({"args": {"focus": 1}, "task": "{args.fokus}"})).hint, "did you mean `focus`?");
}

#[test]
fn a_caller_gives_only_arguments_that_the_plan_has() {
    let give = |given: Value| {
        let mut plan = json!({"args": {"a": 1, "b": 2}, "task": "Review {task}"});
        Written::give(&mut plan, given.as_object().unwrap().clone()).map(|()| plan)
    };
    assert_eq!(
        give(json!({"args": {"b": 3}, "task": "x"})).unwrap(),
        json!({"args": {"a": 1, "b": 3}, "task": "Review x"})
    );
    assert!(give(json!({"args": {"c": 3}})).unwrap_err().message.contains("`c`"));
}

#[test]
fn a_fan_out_takes_a_list_of_its_own_or_an_argument_and_makes_copies() {
    let over = |expand: Value, count: u64| {
        let fan_out = json!({"expand": expand, "parallel": {"count": count}, "concurrency": 1});
        json!({"args": {"files": ["a", "b"], "one": "a"}, "chain": [fan_out]})
    };
    assert_eq!(tasks(over(json!({"items": ["x", "y"]}), 1)), ["x", "y"]);
    assert_eq!(tasks(over(json!({"from": {"arg": "files"}}), 2)), ["a", "a", "b", "b"]);
    assert_eq!(refusal(over(json!({"from": {"arg": "files"}, "maxItems": 1}), 1)).path, "chain[0].expand.maxItems");
    assert!(refusal(over(json!({"from": {"arg": "one"}}), 1)).message.contains("not a list"));
    assert_eq!(refusal(over(json!({"items": [1, 2]}), 40)).path, "maxChildren");
}

#[test]
fn a_task_takes_a_part_of_an_output_and_a_missing_one_is_warned_of() {
    assert_eq!(tasks(json!({"chain": [data(), {"task": "{outputs.d.a.b.0} {outputs.d.a}"}]}))[1], r#"x {"b":["x",2]}"#);
    let (run, _) = play(&json!({"chain": [data(), {"task": "<{outputs.d.z}>"}]}), model);
    assert!(run.warnings[0].contains("{outputs.d.z}"));
    assert!(
        refusal(json!({"chain": [{"task": "t", "as": "t"}, {"task": "{outputs.t.a}"}]})).message.contains("plain text")
    );
}

#[test]
fn not_equals_never_holds_for_what_is_not_there() {
    let step =
        |path: &str, other: Value| json!({"task": "t", "when": {"output": "d", "path": path, "notEquals": other}});
    let by_arg = json!({"task": "t", "when": {"arg": "strict", "equals": true}});
    let chain = [
        data(),
        step("/a/b/1", json!(2.0)),
        step("/a/b/1", Value::Null),
        step("/n", Value::Null),
        step("/z", json!(0)),
        by_arg,
    ];
    let (run, sim) = play(&json!({"args": {"strict": true}, "chain": chain}), model);
    assert_eq!(statuses(&run), "complete skipped complete skipped skipped complete");
    let Fact::RunStarted { workflow, .. } = &sim.journal[0].fact else { panic!() };
    assert_eq!(serde_json::from_value::<Workflow>(json!(workflow)).unwrap(), **workflow);
}

#[test]
fn a_loops_step_reads_its_own_last_output() {
    let step = json!({"task": "<{outputs.draft}>", "as": "draft"});
    let plan = json!({"chain": [{"repeat": [step], "until": {"output": "draft", "equals": "<<>>"}, "maxRounds": 3}]});
    let (run, sim) = play(&plan, |call| say(call.task()));
    assert_eq!((run.success, sim.calls[0].task(), sim.calls.len()), (true, "<>", 2));
}

#[test]
fn a_forgotten_task_is_refused_in_a_file_and_near_misses_are_warned_of() {
    let mut file = Setting::new();
    file.caller.plan_awaits_task = true;
    let chain = json!({"chain": [{"parallel": [{"task": "Review {task}"}]}]});
    let after = |first: Value| json!({"chain": [first, {"task": "Do {task}"}]});
    for first in
        [json!({"run": "cat", "task": "input"}), json!({"expand": {"items": [1]}, "parallel": {"task": "{item}"}})]
    {
        assert!(file.admit(&after(first)).unwrap_err().message.contains("was given none"));
    }
    for plan in [&chain, &json!({"task": "Review {task}"}), &json!({"tasks": [{"task": "Review {task}"}]})] {
        assert!(file.admit(plan).unwrap_err().message.contains("was given none"), "{plan}");
    }
    assert!(Setting::new().admit(&chain).unwrap().warnings()[0].contains("stays as written"));
    assert_eq!(tasks(json!({"tasks": [{"task": "Review {task}"}], "task": "this"})), ["Review this"]);

    let warnings =
        |task: &str| Setting::new().admit(&json!({"chain": [data(), {"task": task}]})).unwrap().warnings().concat();
    for (written, meant) in
        [("{prev}", "{previous}"), ("{ Task }", "{task}"), ("{output.d}", "{outputs.d}"), ("{d.a}", "{outputs.d.a}")]
    {
        assert!(warnings(written).contains(&format!("did you mean `{meant}`")), "{written}");
    }
    assert_eq!(warnings("${prev} {\"a\": 1} {name} {item}"), "");
}

#[test]
fn a_system_prompt_makes_a_one_off_agent() {
    let (_, sim) = play(&json!({"task": "t", "systemPrompt": "You count sheep."}), model);
    assert!(json!(sim.launches[0].1.setup).to_string().contains("You count sheep."));
}

#[test]
fn a_condition_that_cannot_hold_is_warned_of() {
    let warnings = |when: Value| {
        let chain = json!([data(), {"task": "t", "when": with(json!({"output": "d"}), when)}]);
        play(&json!({"chain": chain}), model).0.warnings.concat()
    };
    assert!(warnings(json!({"path": "/a/B", "notEquals": 0})).contains("is not there"));
    assert!(warnings(json!({"path": "/a/b/1", "equals": "2"})).contains(r#"is 2, which is not the same as "2""#));
    assert_eq!(warnings(json!({"path": "/a/b/1", "equals": 3})), "");
}

#[test]
fn text_for_an_argument_takes_the_type_of_its_default() {
    let mut plan = json!({"args": {"deep": false, "files": [], "name": "", "n": 1}});
    let given = json!({"args": {"deep": "true", "files": "[1]", "name": "7", "n": "many"}});
    Written::give(&mut plan, given.as_object().unwrap().clone()).unwrap();
    assert_eq!(plan["args"], json!({"deep": true, "files": [1], "name": "7", "n": "many"}));
}

#[test]
fn a_placeholder_in_a_field_that_takes_none_is_warned_of() {
    let plan = json!({"args": {"f": 1}, "task": "t", "systemPrompt": "{args.f}", "output": "{chain_dir}/{args.f}.md"});
    let workflow = Setting::new().admit(&plan).unwrap();
    assert_eq!(workflow.warnings().iter().filter(|it| it.contains("`{args.f}` is never filled in")).count(), 2);
}
