//! A prompt is paid for once: siblings share a prefix, and a fork reads its parent's.

use muster_testkit::{Api, Lab, Request, Turn, bash, call, fail, say};
use serde_json::{Value, json};

use crate::support::{Text, complete};

/// OpenAI caches in steps, so a hit may fall short of the shared prefix by this many tokens.
const STEP: u64 = 128;

#[test]
fn siblings_in_worktrees_share_a_prefix_and_know_where_they_work() {
    let lab = Lab::new().metered(Api::Responses);
    lab.write("AGENTS.md", "Keep each change small.\n".repeat(1000));
    lab.write(".agents/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies\n---\nTidy.\n");
    lab.commit();
    lab.model.on("", [call("read", json!({"path": ".agents/skills/tidy/SKILL.md"})), say("ok")]);
    let step = |name: &str| json!({"task": name, "worktree": true, "output": format!("{name}.md")});
    let plan = json!({"tasks": [step("ONE"), step("TWO")], "concurrency": 1});
    let run = complete(lab.muster_with_stdin(&["run", "-", "--approve", "--json"], plan.to_string()).json());

    let [one, two] = ["ONE", "TWO"].map(|task| lab.model.asked(task).remove(0));
    assert_eq!((one.system_text(), &one.sent["tools"]), (two.system_text(), &two.sent["tools"]));
    assert_has!(two.system_text(), "<location>.agents/skills/tidy/SKILL.md<");
    assert_lacks!(two.system_text(), lab.repo.to_string_lossy());
    assert_has!(two.user_text(), format!("working directory is {}", run["steps"][1]["worktree"]["path"].text()));
    assert_has!(lab.model.last("TWO").last_tool_result(), "Tidy.");
    assert!(two.bill().input < 500 && two.bill().cache_read > 6000, "{:?}", two.bill());

    let rates = [&run["steps"][0], &run, &run["steps"][1]].map(|row| row["cacheHitRate"].as_f64().unwrap());
    assert!(rates.is_sorted() && rates[0] < 0.51 && rates[2] > 0.9, "{rates:?}");
    let status = lab.muster(&["status", run["runId"].text()]).stdout;
    assert_has!(status, format!("{:.0}% cache hits", rates[1] * 100.0), "CACHE", format!("{:.0}%", rates[2] * 100.0));
}

#[test]
fn a_child_that_outgrows_the_prefix_takes_its_own_key_and_keeps_its_notes_through_a_compaction() {
    let lab = Lab::new().metered(Api::Responses);
    lab.settings(json!({"compaction": {"keepRecentTokens": 10}}));
    lab.model.rule(|request| request.tools().is_empty().then(|| say("THE SUMMARY")));
    lab.model.on("THE SUMMARY", [say("finished")]);
    lab.model.on("", [read_a_lot(), bash("seq 500"), fail(400, "prompt is too long: 9 tokens > 8 maximum")]);
    let run = complete(lab.run(json!({"task": "WORK", "worktree": true, "output": "answer.md"})));

    let requests = lab.model.requests();
    let key = |turn: usize| requests[turn].sent["prompt_cache_key"].text();
    assert!(key(0) == key(1) && key(1) != key(2));
    let last = requests.last().unwrap().user_text();
    assert_lacks!(last, "WORK");
    assert_has!(last, run["steps"][0]["worktree"]["path"].text(), run["steps"][0]["savedPath"].text());
}

/// About 11,000 tokens.
fn read_a_lot() -> Turn {
    bash("seq -f 'this is line %g of the long notes' 1200")
}

fn indirectly(tool: &str, arguments: Value) -> Turn {
    call("subagent", json!({"agent": format!("tool:{tool}"), "task": arguments.to_string()}))
}

/// Scripts a fork, whose conversation begins with its parent's two replies.
fn on_fork(lab: &Lab, cue: &str, turns: impl IntoIterator<Item = Turn>) {
    lab.model.on(cue, [Turn::default(), Turn::default()].into_iter().chain(turns));
}

/// Runs a parent that reads a lot and then makes these replies. Returns its request that led to the first of them.
fn run_parent(lab: &Lab, turns: impl IntoIterator<Item = Turn>) -> Request {
    lab.model.on("PARENT", [read_a_lot()].into_iter().chain(turns).chain([say("done")]));
    lab.parent("PARENT");
    lab.model.requests().remove(1)
}

/// Insists that each request of a fork reads all that the one before it has cached, and adds little.
#[track_caller]
fn assert_goes_on_from(parent: &Request, requests: &[Request]) {
    assert!(!requests.is_empty());
    let mut before = parent.bill();
    for bill in requests.iter().map(Request::bill) {
        let is_cheap = bill.cache_read + STEP > before.prompt() && bill.prompt() - bill.cache_read < 2500;
        assert!(is_cheap, "{bill:?} after {before:?}");
        before = bill;
    }
}

fn forks_of_each_kind_read_their_parents_cache(lab: Lab, use_tool: fn(&str, Value) -> Turn) -> Lab {
    lab.write("AGENTS.md", "Keep each change small.\n".repeat(1000));
    lab.commit();
    let write = call("write", json!({"path": "notes.txt", "content": "changed"}));
    let hand_in = use_tool("structured_output", json!({"value": 7}));
    on_fork(&lab, "SCOUT", [write.clone(), use_tool("ls", json!({"path": "."})), hand_in]);
    let news = json!({"reason": "progress_update", "message": "half way"});
    on_fork(&lab, "APART", [write, use_tool("contact_supervisor", news), say("written")]);
    let tasks = json!([
        {"task": "SCOUT", "context": "fork", "agent": "scout", "outputSchema": {"type": "integer"}},
        {"task": "APART", "context": "fork", "worktree": true},
    ]);
    let parent = run_parent(&lab, [call("subagent", json!({"tasks": tasks}))]);

    for task in ["SCOUT", "APART"] {
        assert_goes_on_from(&parent, &lab.model.asked(task));
        let sent = lab.model.last(task).sent.to_string();
        assert_has!(sent, "You are now the child", "Your parent made this call");
        assert_lacks!(sent, "No result provided");
    }
    let run = complete(lab.status(lab.muster(&["list", "--json"]).json()["runs"][0]["runId"].text()));
    assert_eq!((&run["steps"][0]["structuredOutput"], lab.read("notes.txt")), (&json!(7), "first line\n".into()));
    let (scout, apart) = (lab.model.last("SCOUT"), lab.model.last("APART"));
    assert_has!(scout.sent.to_string(), "You are a scout");
    assert_has!(scout.last_tool_result(), "notes.txt");
    assert_has!(apart.user_text(), run["steps"][1]["worktree"]["path"].text());
    assert_eq!(apart.last_tool_result(), "Noted.");
    lab
}

#[test]
fn forks_read_their_parents_cache_on_anthropics_api() {
    let lab = forks_of_each_kind_read_their_parents_cache(Lab::new().metered(Api::Messages), indirectly);
    let scout = lab.model.last("SCOUT");
    assert_has!(scout.user_text(), "a call is refused: bash, edit, write", "- structured_output: ", r#""integer""#);
    assert_has!(scout.sent.to_string(), r#""agent":"tool:ls""#);
}

#[test]
fn forks_in_processes_read_their_parents_cache_on_openais_api_though_an_extension_replaces_the_prompt() {
    let lab = Lab::on_host("process").metered(Api::Responses);
    let source = "export default (pi) => pi.on('before_agent_start', (e) => ({systemPrompt: e.systemPrompt + 'MORE'}))";
    lab.extension("more.js", source);
    forks_of_each_kind_read_their_parents_cache(lab, indirectly);
}

#[test]
fn forks_get_their_own_tools_on_a_model_that_takes_late_changes() {
    let late = json!({"supportsMidConvoSystemMessages": true, "supportsMidConvoToolChanges": true});
    let lab = forks_of_each_kind_read_their_parents_cache(Lab::new().metered_with(Api::Messages, late), call);
    let sent = lab.model.last("SCOUT").sent.to_string();
    assert_has!(sent, "tool_removal", "tool_addition");
    assert_lacks!(sent, "tool:NAME");
}

#[test]
fn a_fork_delegates_to_a_fork_and_is_resumed_on_the_same_prefix() {
    let lab = Lab::new().metered(Api::Messages);
    lab.model.on("INNER", [say("from within")]);
    let unreadable = call("subagent", json!({"agent": "tool:contact_supervisor", "task": "{"}));
    let delegation = call("subagent", json!({"task": "INNER", "context": "fork"}));
    on_fork(&lab, "OUTER", [delegation, unreadable, say("first answer"), say("second answer")]);
    // So many calls put the parent's entry out of reach of pi's own breakpoint.
    let plan = json!({"task": "OUTER", "context": "fork", "spawns": ["delegate"]});
    let crowded = (0..12).fold(call("subagent", plan), |turn, _| turn.and_call("read", json!({"path": "notes.txt"})));
    let parent = run_parent(&lab, [crowded]);
    let id = lab.muster(&["list", "--json"]).json()["runs"][0]["runId"].take();
    let run = complete(lab.muster(&["resume", id.text(), "--message", "Again", "--json"]).json());

    assert_eq!(run["output"], "second answer");
    let (inner, outer): (Vec<_>, Vec<_>) = lab.model.asked("OUTER").into_iter().partition(|it| it.mentions("INNER"));
    assert_goes_on_from(&parent, &outer);
    assert_goes_on_from(&outer[0], &inner);
    assert_has!(outer[1].last_tool_result(), "from within");
    assert_has!(outer[2].last_tool_result(), "not a valid JSON object");
    assert_eq!(outer[3].user_text().matches("You are now the child").count(), 1);
}

#[test]
fn forks_on_another_model_have_their_own_tools_and_share_one_entry() {
    let lab = Lab::new().metered(Api::Messages);
    on_fork(&lab, "OTHER", [say("ok")]);
    let step = |task| json!({"task": task, "context": "fork", "model": "lab/b", "tools": ["read"]});
    run_parent(&lab, [call("subagent", json!({"tasks": [step("OTHER 1"), step("OTHER 2")], "concurrency": 1}))]);

    let second = lab.model.last("OTHER 2");
    assert!(second.tools().contains(&"read") && !second.tools().contains(&"write"));
    assert!(second.bill().cache_read > 10_000 && second.bill().cache_write < 500, "{:?}", second.bill());
}
