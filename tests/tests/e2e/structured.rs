//! Structured output.

use muster_testkit::{Lab, say, structured};
use serde_json::{Value, json};

use crate::support::{Text, complete, ending};

on_both_hosts!(a_wrong_value_is_repaired, three_wrong_values_end_the_step, json_in_prose_counts_and_none_is_asked_for);

fn listing(task: &str) -> Value {
    let files = json!({"type": "array", "items": {"$ref": "#/$defs/file"}});
    let schema = json!({"type": "object", "required": ["files"], "properties": {"files": files},
                        "$defs": {"file": {"type": "string"}}});
    json!({"task": task, "outputSchema": schema, "tools": ["read"]})
}

fn a_wrong_value_is_repaired(lab: Lab) {
    lab.model.on("", [structured(json!({"files": ["a", 3]})), structured(json!({"files": ["a"]})), say("")]);
    let run = complete(lab.run(listing("list")));

    let second = &lab.model.requests()[1];
    assert_eq!(second.tools(), ["read", "structured_output"]);
    assert_has!(second.last_tool_result(), "/files/1");
    assert_eq!(run["steps"][0]["structuredOutput"], json!({"files": ["a"]}));
    assert_eq!(serde_json::from_str::<Value>(run["output"].text()).unwrap(), json!({"files": ["a"]}));
}

fn three_wrong_values_end_the_step(lab: Lab) {
    lab.model.on("", [say("my notes").and_call("structured_output", json!({"value": {"wrong": 1}}))]);
    let run = lab.run(listing("list"));
    assert_eq!(ending(&run), "partial/schema_mismatch");
    assert_eq!(run["steps"][0]["output"], "my notes");
    assert_eq!(lab.model.requests().len(), 3);
}

fn json_in_prose_counts_and_none_is_asked_for(lab: Lab) {
    lab.model.on("FENCED", [say("Here:\n```json\n{\"files\": [\"x\"]}\n```")]);
    lab.model.on("PROSE", [say("The file is y."), say(r#"{"files": ["y"]}"#)]);
    let run = complete(lab.run(json!({"tasks": [listing("FENCED"), listing("PROSE")]})));

    assert_eq!(run["steps"][0]["structuredOutput"], json!({"files": ["x"]}));
    assert_eq!(run["steps"][1]["structuredOutput"], json!({"files": ["y"]}));
    assert_eq!([lab.model.asked("FENCED").len(), lab.model.asked("PROSE").len()], [1, 2]);
}

#[test]
fn the_value_need_not_be_an_object() {
    let lab = Lab::new();
    lab.model.on("", [structured(json!([1, 2])), say("counted")]);
    let run = complete(lab.run(json!({"task": "count", "outputSchema": {"type": "array"}})));
    assert_eq!(run["steps"][0]["structuredOutput"], json!([1, 2]));
}

#[test]
fn a_value_is_taken_with_or_without_its_wrapper() {
    let lab = Lab::new();
    let measure = json!({"type": "object", "required": ["value"], "properties": {"value": {"type": "number"}}});
    let cases = [
        ("BARE", json!({"type": "object"}), json!({"name": "x"}), json!({"name": "x"})),
        ("EXTRA", json!({"type": "object"}), json!({"value": {"a": 1}, "note": "n"}), json!({"a": 1})),
        ("OWN", measure.clone(), json!({"value": 3}), json!({"value": 3})),
        ("TWICE", measure, json!({"value": {"value": 3}}), json!({"value": 3})),
    ];
    for (task, _, arguments, _) in &cases {
        lab.model.on(task, [say("Here:").and_call("structured_output", arguments.clone())]);
    }
    let tasks: Vec<Value> =
        cases.iter().map(|(task, schema, ..)| json!({"task": task, "outputSchema": schema})).collect();
    let run = complete(lab.run(json!({"tasks": tasks})));
    for (index, (.., value)) in cases.iter().enumerate() {
        assert_eq!(&run["steps"][index]["structuredOutput"], value);
    }
    assert_has!(run["output"], "Here:\n\n{\n  \"name\": \"x\"\n}");
}

#[test]
fn an_invalid_schema_or_a_remote_ref_is_refused_unfetched() {
    let lab = Lab::new();
    let remote = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/schema.json", remote.local_addr().unwrap());
    let file = format!("file://{}", lab.write("schema.json", "{}").display());
    for schema in [json!({"type": "strnig"}), json!({"$ref": url}), json!({"$ref": file})] {
        assert_has!(lab.refusal(json!({"task": "a", "outputSchema": schema})), "outputSchema");
    }
    remote.set_nonblocking(true).unwrap();
    assert!(remote.accept().is_err());
}
