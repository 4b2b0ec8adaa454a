//! What children get of the way in which their parent was started: keys, extensions and providers.

use muster_testkit::{Gate, Lab, Running, bash, call, paths, say};
use serde_json::{Value, json};

use crate::extension::{delegate, text, tool_results};
use crate::support::{Text, column};

/// The results of a headless parent's tool calls.
fn results_with(lab: &Lab, flags: &[&str]) -> Vec<Value> {
    let mut parent = lab.parent_command(flags);
    tool_results(Running::start(parent.args(["--mode", "json", "-p", "PARENT"]), b"").finish().exited(0).json_lines())
}

#[test]
fn the_parents_key_pays_for_every_child_and_is_kept_nowhere() {
    const KEY: &str = "key-from-the-flag";
    let (lab, working) = (Lab::new(), Gate::new());
    lab.write(lab.agent_dir.join("auth.json"), json!({"lab": {"type": "api_key", "key": "stored"}}).to_string());
    lab.model.on("LEAF", [bash("env"), say("leaf").held_by(&working)]);
    lab.model.on("BOSS", [call("subagent", json!({"task": "LEAF", "host": "process"})), bash("env"), say("boss")]);
    let plan = json!({"task": "BOSS", "model": "lab/b", "spawns": ["*"], "async": true});
    lab.model.on("PARENT", [call("subagent", plan), call("subagent", json!({"action": "wait"})), say("bye")]);
    let mut parent = lab.parent_command(&["--model", "lab/a", "--api-key", KEY, "--mode", "json", "-p", "PARENT"]);
    let parent = Running::start(&mut parent, b"");

    working.wait_for(1);
    assert_eq!(lab.sh(&format!("grep -rls {KEY} {:?} || true", lab.root)), "");
    assert!(lab.processes().iter().all(|process| process.pid == parent.pid() || !process.command.contains(KEY)));
    working.open();
    let results = tool_results(parent.finish().exited(0).json_lines());
    assert_has!(*text(&results[0]), "Nothing will tell you");
    assert_has!(*text(&results[1]), "boss");
    assert_eq!(results[1]["details"]["warnings"], json!([]));
    for request in lab.model.requests() {
        assert_eq!(request.key.as_deref(), Some(KEY));
        assert_lacks!(request.body.to_string(), KEY);
    }

    let paid = lab.model.requests().len();
    let resumed = lab.muster(&["resume", results[1]["details"]["runId"].text(), "--message", "more"]);
    assert_has!(resumed.stderr, "does not store", "--api-key KEY");
    assert_eq!(lab.model.requests().len(), paid);
}

#[test]
fn children_load_what_the_parent_was_given_and_not_what_it_switched_off() {
    let lab = Lab::new();
    let guard = |reason| {
        format!(
            "export default (pi) => pi.on('tool_call', (call) => call.toolName === 'bash' \
        ? {{ block: true, reason: `{reason} in ${{process.argv.includes('--no-session') ? 'the pool' : 'a process'}}` }} \
        : undefined);"
        )
    };
    lab.write("guards/index.js", guard("the flag's guard"));
    lab.extension("ambient.js", "throw new Error('it was switched off');");
    lab.write("elsewhere/file", "");
    lab.model.on("POOLED", [bash("true"), say("ok")]).on("BARE", [bash("true"), say("ok")]);
    delegate(&lab, json!({"tasks": [{"task": "POOLED", "cwd": "elsewhere"}, {"task": "BARE", "extensions": false}]}));
    results_with(&lab, &["--no-extensions", "-e", "./guards"]);

    assert_has!(lab.model.last("POOLED").last_tool_result(), "the flag's guard in the pool");
    assert_has!(lab.model.last("BARE").last_tool_result(), "the flag's guard in a process");
}

#[test]
fn a_provider_that_is_registered_late_reaches_a_child_or_the_child_does_not_start() {
    let lab = Lab::new();
    let config = lab.model.provider(&["m"]);
    let source = format!(
        "const oauth = {{ name: 'x', login() {{}}, refreshToken() {{}}, getApiKey() {{}} }};
        export default (pi) => {{
          pi.on('session_start', () => pi.registerProvider('coded', {{ ...{config}, oauth }}));
          pi.on('input', ({{ text }}) => {{
            if (text !== 'PARENT') return;
            pi.registerProvider('plain', {config});
            pi.registerProvider('lab', {{ oauth }});
          }});
        }};"
    );
    lab.extension("late.js", &source);
    lab.model.on("KID", [say("ok")]);
    let tasks = json!([
        {"task": "KID", "model": "plain/m", "extensions": false},
        {"task": "KID", "model": "coded/m"},
        {"task": "KID"},
    ]);
    delegate(&lab, json!({"tasks": tasks}));
    let run = results_with(&lab, &[]).remove(0)["details"].take();

    assert_eq!(column(&run, "status"), ["complete", "complete", "failed"], "{run:#}");
    assert_has!(run["steps"][2]["error"], "the parent registered provider `lab`");
    assert_eq!(lab.model.asked("KID").len(), 2);
}

#[test]
fn a_late_provider_that_is_slow_to_list_its_models_is_waited_for() {
    let lab = Lab::new();
    let config = lab.model.provider(&["m"]);
    let source = format!(
        "import {{ setTimeout }} from 'node:timers/promises';
        const oauth = {{ name: 'x', login() {{}}, refreshToken() {{}}, getApiKey() {{}} }};
        const config = {{ ...{config}, oauth }};
        const slow = {{ ...config, models: [], refreshModels: () => setTimeout(500, config.models) }};
        const isChild = process.argv.includes('rpc');
        export default (pi) => pi.on('session_start', () => pi.registerProvider('slow', isChild ? slow : config));"
    );
    lab.extension("late.js", &source);
    lab.model.on("KID", [say("the answer")]);
    delegate(&lab, json!({"task": "KID", "model": "slow/m"}));

    assert_has!(*text(&results_with(&lab, &[])[0]), "the answer");
}

#[test]
fn a_program_that_embeds_pi_delegates_on_its_own_models_and_is_not_started_again() {
    let lab = Lab::new();
    let mut provider = lab.model.provider(&["m"]);
    provider["apiKey"] = "the program's".into();
    let models = lab.write(lab.root.join("app/models.json"), json!({"providers": {"app": provider}}).to_string());
    let sdk = paths::root().join("target/tools/node_modules/@earendil-works/pi-coding-agent/dist/index.js");
    let program = format!(
        "import fs from 'node:fs';
        import * as pi from {sdk:?};
        fs.appendFileSync('starts', 'once');
        const options = {{ cwd: process.cwd(), agentDir: pi.getAgentDir(), additionalExtensionPaths: [{:?}] }};
        const resourceLoader = new pi.DefaultResourceLoader(options);
        await resourceLoader.reload();
        const modelRuntime = await pi.ModelRuntime.create({{ modelsPath: {models:?} }});
        const model = modelRuntime.getModel('app', 'm');
        const {{ session }} = await pi.createAgentSession({{ resourceLoader, modelRuntime, model }});
        await session.prompt('PARENT');",
        paths::root(),
    );
    lab.model.on("KID", [say("the answer")]);
    delegate(&lab, json!({"task": "KID"}));
    let mut node = lab.command("node");
    node.arg(lab.write(lab.root.join("app/cli.mjs"), program)).args(["-e", "its-own-flag"]);
    Running::start(node.env("MUSTER_BIN", lab.binary()), b"").finish().exited(0);

    assert_has!(lab.model.last("PARENT").last_tool_result(), "the answer");
    assert_eq!(lab.model.last("KID").key.as_deref(), Some("the program's"));
    assert_eq!(lab.read("starts"), "once");
}
