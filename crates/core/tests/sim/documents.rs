//! What the run document and its summary show of long answers.

use serde_json::{Value, json};

use crate::pretend::say;
use crate::setting::Setting;
use crate::simulator::{Sim, play};

#[test]
fn max_output_cuts_a_collection_in_the_document_but_not_for_later_steps() {
    let long = "x".repeat(100_000);
    let plan = json!({"maxOutput": {"bytes": 100}, "chain": [
        {"task": "LIST", "as": "list", "outputSchema": {"type": "array"}},
        {"expand": {"from": {"output": "list"}, "maxItems": 3}, "parallel": {"task": "{item}"}, "collect": {"as": "all"}},
        {"task": "SUM {outputs.all}"},
    ]});
    let (run, sim) = play(&plan, |call| match call.task() {
        "LIST" => say(r#"["short", "long", "long"]"#),
        "long" => say(&long),
        _ => say("ok"),
    });
    let all = run.outputs["all"].structured.as_deref().unwrap();
    assert_eq!(json!([all[0]["text"], all[0]["truncated"]]), json!(["ok", Value::Null]));
    assert_eq!(json!([all[1]["text"], all[1]["truncated"]]), json!([long[..100], true]));
    assert!(json!(run).to_string().len() < 20_000);
    assert_eq!(sim.calls.last().unwrap().task().matches(&long).count(), 2);

    let mut setting = Setting::new();
    setting.seed = sim.replay().seed().unwrap();
    let plan = json!({"maxOutput": {"bytes": 100}, "chain": [{"task": "AGAIN {outputs.all}"}]});
    let mut later = Sim::new(setting.admit(&plan).unwrap(), 0, |_| say("ok"));
    assert_eq!(later.finish().outputs["all"].structured.as_deref(), Some(all), "a run that starts from it cuts it too");
    assert_eq!(later.calls[0].task().matches(&long).count(), 2);
}

#[test]
fn the_output_of_a_group_is_the_start_of_all_its_answers() {
    for bytes in [1, 40, 41, 90, 131, 132, 1000] {
        let plan = json!({"maxOutput": {"bytes": bytes}, "tasks": [{"task": "t", "count": 3}]});
        let (run, sim) = play(&plan, |_| say("é🦀"));
        let whole = sim.replay().output();
        assert_eq!(run.output, whole[..whole.floor_char_boundary(bytes)]);
        assert_eq!(run.truncated, whole.len() > bytes);
    }
}

#[test]
fn the_summary_names_the_latest_answer() {
    let (first, done) = play(&json!({"task": "t", "maxOutput": {"bytes": 3}}), |_| say("first"));
    assert!(first.to_markdown().contains("steps/step-1/output.md"));
    let second = done.resume(json!({"message": "more"}), |_| say("second")).finish();
    assert!(second.steps[0].output_path.ends_with("output-2.md"));
    assert!(second.to_markdown().contains("steps/step-1/output-2.md"), "{}", second.to_markdown());
}
