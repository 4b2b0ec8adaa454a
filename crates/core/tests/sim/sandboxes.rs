//! Which sandbox a step gets, and what can be written in one.

use std::path::PathBuf;

use muster_core::agent::Origin;
use muster_core::child::sandbox::Reach;
use muster_core::view::Outline;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::plans::with;
use crate::setting::Setting;

fn sandbox(setting: &Setting, fields: Value) -> Result<String, String> {
    let workflow = setting.admit(&with(json!({"task": "x"}), fields)).map_err(|refusal| refusal.to_string())?;
    let outline = Outline::of(workflow, None);
    let sandbox = outline.nodes[0].child.as_ref().unwrap().sandbox.as_ref();
    let warned = if outline.warnings.iter().any(|warning| warning.contains("can only narrow")) { "!" } else { "" };
    Ok(sandbox.map_or("none".into(), ToString::to_string).replace("/repo", ".") + warned)
}

#[test]
fn a_default_is_replaced_and_everything_else_is_only_narrowed() {
    let wide = json!({"mode": "workspace", "write": ["/data"], "network": true});
    let by_default = || Setting::new().settings(json!({"defaults": {"sandbox": "read-only"}}));
    let capped = || Setting::new().settings(json!({"ceiling": {"sandbox": wide}}));
    let agent = |setting: Setting, origin, sandbox: &Value| setting.agent(origin, "a", json!({"sandbox": sandbox}));
    let project =
        |key: &str, sandbox: &Value| Setting::new().settings_of(Origin::Project, json!({key: {"sandbox": sandbox}}));
    let climbing = json!({"mode": "workspace", "write": ["./../out"]});
    let writes = |paths: Value| json!({"sandbox": {"mode": "read-only", "write": paths}});
    let table = [
        (Setting::new(), json!({}), "none"),
        (Setting::new(), json!({"sandbox": true}), "workspace, no network"),
        (by_default(), json!({}), "read-only, no network"),
        (by_default(), json!({"sandbox": false}), "none"),
        (agent(by_default(), Origin::User, &wide), json!({"agent": "a"}), "workspace, writes /data, with network"),
        (agent(by_default(), Origin::Project, &wide), json!({"agent": "a"}), "read-only, no network!"),
        (agent(by_default(), Origin::Project, &json!(false)), json!({"agent": "a"}), "read-only, no network!"),
        (
            agent(Setting::new(), Origin::User, &json!("read-only")),
            json!({"agent": "a", "sandbox": wide}),
            "read-only, no network!",
        ),
        (
            project("defaults", &wide).settings(json!({"defaults": {"sandbox": "read-only"}})),
            json!({}),
            "read-only, no network!",
        ),
        (by_default(), json!({"run": "true", "sandbox": false}), "none"),
        (
            project("ceiling", &climbing).settings(json!({"ceiling": {"sandbox": true}})),
            json!({}),
            "workspace, no network",
        ),
        (capped(), json!({"cwd": "/data/a"}), "workspace, writes /data, with network"),
        (capped(), json!({}), "workspace, writes /data, with network"),
        (capped(), json!({"sandbox": false}), "workspace, writes /data, with network!"),
        (capped(), json!({"sandbox": "workspace"}), "workspace, no network"),
        (
            capped(),
            writes(json!(["out", "{chain_dir}/a"])),
            "read-only, writes ./out, writes {chain_dir}/a, no network",
        ),
        (capped(), writes(json!(["/data/../etc", "/data/a"])), "read-only, writes /data/a, no network!"),
    ];
    for (setting, fields, expected) in table {
        assert_eq!(sandbox(&setting, fields.clone()).unwrap(), expected, "{fields}");
    }
}

#[test]
fn what_cannot_be_held_or_read_is_refused() {
    let job = json!({"start": "a", "status": "b", "result": "c", "cancel": "d"});
    let table = [
        (json!({"backend": "codex", "tools": "read bash edit write"}), None),
        (json!({"backend": "claude"}), None),
        (json!({"backend": "claude", "tools": "read bash"}), Some("with `bash`")),
        (json!({"backend": "claude", "tools": "read WebFetch"}), Some("would reach the network")),
        (json!({"backend": "cursor"}), Some("cannot be held")),
        (json!({"backend": "job", "job": job}), Some("cannot be held")),
        (json!({"acceptance": {"review": {"agent": "far"}}}), Some("cannot be held")),
        (json!({"sandbox": "workspce"}), Some("`workspace`")),
        (json!({"sandbox": {"network": true}}), Some("no `mode`")),
        (json!({"sandbox": {"mode": "workspace", "write": [".git"]}}), Some("`worktree: true`")),
        (json!({"sandbox": {"mode": "workspace", "netwrk": true}}), Some("`network`")),
        (json!({"sandbox": {"mode": "workspace", "write": ["$HOME/a"]}}), Some("no plain path")),
        (json!({"sandbox": {"mode": "workspace", "write": ["{chain_dir}/.."]}}), Some("no plain path")),
    ];
    let setting = Setting::new().agent(Origin::User, "far", json!({"backend": "cursor"}));
    for (fields, part) in table {
        let refusal = sandbox(&setting, with(json!({"sandbox": "workspace"}), fields.clone())).err();
        assert_eq!(refusal.is_some(), part.is_some(), "{fields}: {refusal:?}");
        assert!(refusal.as_ref().zip(part).is_none_or(|(refusal, part)| refusal.contains(part)), "{refusal:?}");
    }
}

#[test]
fn the_judge_of_sandboxed_candidates_only_reads() {
    let plan = json!({"tasks": [{"task": "x", "sandbox": "workspace", "count": 2}], "worktree": true, "pick": {"agent": "critic"}});
    let outline = Outline::of(Setting::new().admit(&plan).unwrap(), None);
    let judge = outline.nodes[0].children.last().unwrap().child.as_ref().unwrap();
    assert_eq!(judge.sandbox.as_ref().unwrap().to_string(), "read-only, no network");
}

fn path() -> impl Strategy<Value = PathBuf> {
    prop::collection::vec(prop::sample::select(&["a", "b"][..]), 0..4)
        .prop_map(|names| PathBuf::from("/").join(names.join("/")))
}

fn paths() -> impl Strategy<Value = Vec<PathBuf>> {
    prop::collection::vec(path(), 0..4)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn a_nested_step_writes_only_what_it_asks_for_and_its_parent_can(
        write in paths(), protect in paths(), asked in paths(), guarded in paths(), file in path(),
    ) {
        let outer = Reach::new(Vec::new(), &write, &protect, None);
        let inner = Reach::new(Vec::new(), &asked, &guarded, Some(&outer));
        let is_asked = asked.iter().any(|above| file.starts_with(above));
        prop_assert!(!inner.permits(&file) || (is_asked && outer.permits(&file)));
        if guarded.is_empty() && protect.is_empty() {
            prop_assert_eq!(inner.permits(&file), is_asked && outer.permits(&file));
        }
    }
}
