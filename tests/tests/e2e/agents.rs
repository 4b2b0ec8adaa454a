//! Agent files, and what they make of a child.

use muster_testkit::{Lab, bash, say};
use serde_json::{Value, json};

use crate::support::{Text, complete, each};

on_both_hosts!(prompt_modes_context_and_skills);

const BUILT_IN: [&str; 7] = ["delegate", "oracle", "planner", "researcher", "reviewer", "scout", "worker"];

fn listed(lab: &Lab, name: &str) -> Value {
    let list = lab.muster(&["agents", "--json"]).exited(0).json();
    let found = list["agents"].as_array().unwrap().iter().find(|agent| agent["name"] == name).cloned();
    assert!(found.is_some(), "no {name} in {list:#}");
    found.unwrap()
}

fn prompt_modes_context_and_skills(lab: Lab) {
    lab.write("AGENTS.md", "HOUSE RULES");
    lab.write("inner/.pi/skills/local/SKILL.md", "---\nname: local\ndescription: Near\n---\nTHE LOCAL SKILL\n");
    lab.write(lab.agent_dir.join("skills/ambient/SKILL.md"), "---\nname: ambient\ndescription: AMBIENT\n---\nText.\n");
    lab.agent("alone", "---\ninheritProjectContext: false\ninheritSkills: false\n---\nONLY THIS\n");
    lab.agent("added", "---\nsystemPromptMode: append\n---\nTHIS TOO\n");
    lab.model.on("", [say("ok")]);
    let plan = json!({"tasks": [
        {"agent": "alone", "task": "ALONE"},
        {"agent": "added", "task": "ADDED", "cwd": "inner", "skills": ["local"]},
    ]});
    lab.muster_with_stdin(&["run", "-", "--approve"], plan.to_string()).exited(0);

    let (alone, added) = (lab.model.last("ALONE").system_text(), lab.model.last("ADDED").system_text());
    assert_has!(alone, "ONLY THIS");
    assert_lacks!(alone, "HOUSE RULES", "AMBIENT", "coding assistant");
    assert_has!(added, "THIS TOO", "HOUSE RULES", "THE LOCAL SKILL", "coding assistant");
    assert_lacks!(added, "AMBIENT");
}

#[test]
fn every_built_in_agent_runs_with_a_prompt_of_its_own() {
    let lab = Lab::new();
    let list = lab.muster(&["agents", "--json"]).json();
    assert_eq!(each(&list["agents"], "name"), BUILT_IN);
    assert_eq!(list["warnings"], json!([]));

    lab.model.on("worker", [bash("touch changed"), say("ok")]).on("", [say("ok")]);
    complete(lab.run(json!({"tasks": BUILT_IN.map(|agent| json!({"agent": agent, "task": agent}))})));
    let prompts = std::collections::BTreeSet::from(BUILT_IN.map(|agent| lab.model.last(agent).system_text()));
    assert_eq!(prompts.len(), BUILT_IN.len());
    for agent in ["oracle", "planner", "reviewer", "scout"] {
        assert!(!lab.model.last(agent).tools().contains(&"edit"), "{agent} can edit");
        assert!(lab.model.last(agent).tools().contains(&"contact_supervisor"), "{agent} cannot ask");
    }
}

#[test]
fn each_dialect_restricts_the_child() {
    let lab = Lab::new();
    let dialects: [(&str, &str, &[&str]); 5] = [
        ("subagents", "tools: read, bash, grep\nexcludeTools: bash", &["grep", "read"]),
        ("tintinweb", "disallowed_tools: write, edit\nprompt_mode: append", &["bash", "contact_supervisor", "read"]),
        ("profile", "profile: explore", &["find", "grep", "ls", "read"]),
        (
            "claude-code",
            "description: Use when: odd\ntools: Read, Glob, Bash, WebFetch\ndisallowedTools: Bash",
            &["find", "read"],
        ),
        ("emptied", "tools: WebFetch", &[]),
    ];
    for (name, fields, _) in dialects {
        lab.write(lab.home.join(format!(".claude/agents/team/{name}.md")), format!("---\n{fields}\n---\nWork.\n"));
    }
    lab.model.on("", [say("ok")]);
    let run = complete(lab.run(json!({"tasks": dialects.map(|(name, ..)| json!({"agent": name, "task": name}))})));

    for (name, _, tools) in dialects {
        assert_eq!(lab.model.last(name).tools(), tools, "{name}");
    }
    assert_has!(run["warnings"].to_string(), "WebFetch");
}

#[test]
fn the_nearest_folder_wins_and_an_override_beats_the_file() {
    let lab = Lab::new();
    let homes = [".claude/agents", ".agents", ".pi/agent/agents"].map(|folder| (lab.home.join(folder), "user"));
    let projects = [".claude/agents", ".agents", ".pi/agents"].map(|folder| (lab.repo.join(folder), "project"));
    assert_eq!(listed(&lab, "scout")["source"], "builtin");
    for (folder, source) in homes.into_iter().chain(projects) {
        let path = lab.write(folder.join("scout.md"), "---\nmodel: lab/b\n---\nLook.\n");
        let scout = listed(&lab, "scout");
        assert_eq!((scout["path"].path(), scout["source"].text()), (path, source));
    }

    lab.settings(json!({"subagents": {"agentOverrides": {"scout": {"model": "lab/c"}, "worker": {"disabled": true}}}}));
    assert_eq!(listed(&lab, "scout")["model"], "lab/c");
    assert_has!(lab.refusal(json!({"agent": "worker", "task": "work"})), "disabled");
}

#[test]
fn a_broken_file_hides_no_other_and_nothing_stands_in_for_it() {
    let lab = Lab::new();
    lab.agent("reviewer", b"---\ntools: [\xff\xfe\n");
    lab.agent("colourful", "---\ncolor: red\n---\nWork.\n");
    assert_has!(listed(&lab, "colourful")["ignored"].to_string(), "color");
    assert_has!(lab.muster(&["agents", "--json"]).json()["warnings"].to_string(), "reviewer.md");
    assert_has!(lab.refusal(json!({"agent": "reviewer", "task": "work"})), "reviewer.md");
}

/// The ways that editors save one text.
fn encodings(text: &str) -> [Vec<u8>; 4] {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    [text.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
}

#[test]
fn ordinary_variants_of_each_file_mean_what_the_clean_one_does() {
    let lab = Lab::with_fake_pi();
    let check = |plan: &[u8], agent: &[u8], settings: &[u8]| {
        lab.write("plan", plan);
        lab.agent("auditor", agent);
        lab.write(lab.agent_dir.join("settings.json"), settings);
        lab.muster(&["check", "./plan", "--json"]).exited(0).json()
    };
    let clean = check(
        br#"{"tasks": [{"agent": "auditor", "task": "caf\u00e9", "count": 2}], "failFast": true, "timeoutMs": 5000}"#,
        b"---\ntools: [read, grep]\nthinking: off\n---\nAudit.\n",
        br#"{"subagents": {"agentOverrides": {"auditor": {"excludeTools": ["grep"]}}}}"#,
    );
    let plans = [
        "# A comment\ntasks:\n  - {agent: Auditor, task: café, count: \"2\"}\nfail_fast: yes\ntimeout_ms: '5000'\n",
        "// A comment\n{\"Tasks\": [{\"agent\": \"auditor\", \"task\": \"café\", \"count\": 2}],\n\"failFast\": \"true\", \"timeoutMs\": 5e3}\n",
    ];
    let agent = "---\n# A comment\nTools: Read, Grep\nthinking: \"OFF\"\n---\nAudit.\n";
    let settings =
        "// A comment\n{\"subagents\": {\"agent_overrides\": {\"Auditor\": {\"exclude_tools\": \"Grep\"}}}}\n";
    for plan in plans {
        for ((plan, agent), settings) in encodings(plan).iter().zip(encodings(agent)).zip(encodings(settings)) {
            assert_eq!(check(plan, &agent, &settings), clean);
        }
    }
}
