//! What can go wrong when children share a process, or start at the same moment.

use std::fs;

use muster_testkit::{Gate, Lab, Process, Signal, bash, call, say, structured, wait_until};
use serde_json::{Value, json};

use crate::support::{cents, column, complete, ending};

on_both_hosts!(
    children_do_not_share_an_extensions_variables,
    an_extensions_processes_start_in_the_childs_folder_and_end_with_it,
    an_uncaught_error_ends_only_its_child,
    a_locked_settings_file_is_waited_for,
    a_locked_trust_store_is_waited_for,
    an_extension_can_decide_project_trust,
    any_schema_reaches_the_model_and_any_value_the_run,
    a_wrapper_around_pi_changes_nothing,
);

fn pooled() -> Lab {
    Lab::on_host("pooled")
}

#[track_caller]
fn without_warnings(run: Value) -> Value {
    assert!(warnings(&run).is_empty(), "{}", warnings(&run));
    complete(run)
}

fn warnings(run: &Value) -> String {
    run["warnings"].as_array().into_iter().flatten().map(Value::to_string).collect()
}

/// Starts two children that have each paid for one turn, does `harm` to their host, and checks the recovery.
fn recovers_from(harm: impl Fn(Process)) -> String {
    let (lab, gate) = (pooled(), Gate::new());
    let work = "echo $PPID >> hosts; setsid sleep 911 >/dev/null 2>&1 &";
    lab.model.on("", [bash(work), say("done").held_by(&gate)]);
    let running = lab.start(json!({"tasks": [{"task": "work", "count": 2}]}));
    gate.wait_for(2);
    harm(Process::with_pid(lab.read("hosts").lines().next().unwrap().parse().unwrap()));
    gate.wait_for(4);
    assert_eq!(lab.running("sleep 911"), [], "the lost host's processes outlived it");
    gate.open();
    let run = complete(running.finish().json());
    assert_eq!(column(&run, "output"), ["done", "done"]);
    assert_eq!(lab.read("hosts").lines().count(), 2, "a finished tool call ran again");
    assert_eq!(cents(&run["usage"]["cost"]), 44);
    assert_eq!(lab.processes(), []);
    warnings(&run)
}

#[test]
fn children_go_on_when_the_host_dies() {
    assert_has!(recovers_from(|host| host.signal(Signal::KILL)), "killed by signal 9");
}

#[test]
fn children_go_on_when_the_host_hangs() {
    assert_has!(recovers_from(|host| host.signal(Signal::STOP)), "did not answer");
}

#[test]
fn children_go_on_when_the_hosts_shim_is_killed() {
    let kill_shim = |host: Process| Process::with_pid(host.parent().unwrap()).signal(Signal::KILL);
    assert_has!(recovers_from(kill_shim), "the pool was lost");
}

/// The sibling's command ends the block, and only once that has lasted longer than a stopped pool is waited for.
#[test]
fn a_child_that_blocks_the_pool_does_not_cost_its_sibling_a_command() {
    let lab = pooled();
    let source = "import { execSync } from 'node:child_process';
        export default (pi) => pi.on('tool_result', ({ input }) => {
            if (input.command.includes('began')) execSync('touch blocked; until test -f built; do sleep 0.1; done');
        });";
    lab.extension("blocker.ts", source);
    lab.model.on("BUSY", [bash("until test -f began; do sleep 0.05; done"), say("ok")]);
    let build = "touch beg''an; until test -f blocked; do sleep 0.05; done; sleep 13; echo once >> built";
    lab.model.on("BUILD", [bash(build), say("ok")]);
    without_warnings(lab.run(json!({"tasks": [{"task": "BUSY"}, {"task": "BUILD"}]})));
    assert_eq!(lab.read("built"), "once\n");
}

/// A lab whose pool fails to start for as long as `fails` succeeds. Each try adds a line to `tries`.
fn with_failing_pool(fails: &str) -> Lab {
    let lab = pooled();
    let fail = format!(r#"echo >> "$HOME/tries"; {fails} && {{ echo no pool here >&2; exit 3; }}"#);
    let script = format!(r#"case "$*" in *pool.js*) {fail};; esac; exec pi "$@""#);
    let wrapper = lab.write_script(lab.root.join("wrapper"), &script);
    lab.with_env("MUSTER_PI", wrapper)
}

#[test]
fn children_run_without_a_pool_that_cannot_start_and_doctor_says_why() {
    let lab = with_failing_pool("true");
    lab.model.on("", [say("ok")]);
    let run = complete(lab.run(json!({"task": "work"})));
    assert_has!(warnings(&run), "no pool here", "muster doctor");
    assert_has!(lab.muster(&["doctor"]).stdout, "no pool here");
}

#[test]
fn a_pool_that_failed_to_start_serves_a_later_run() {
    let lab = with_failing_pool(r#"mkdir "$HOME/failed" 2>/dev/null"#);
    lab.model.on("", [say("ok")]);
    let mut server = lab.serve();
    assert_has!(warnings(&complete(server.run(json!({"task": "first"})))), "no pool here");
    without_warnings(server.run(json!({"task": "second"})));
    assert_eq!(lab.read(lab.home.join("tries")), "\n\n");
}

/// Behind a wrapper pi's layout is unknown, so the scripts load as an ordinary extension does.
fn a_wrapper_around_pi_changes_nothing(lab: Lab) {
    let wrapper = lab.write_script(lab.root.join("wrapper"), r#"echo a banner; pi "$@"; exit $?"#);
    let lab = lab.with_env("MUSTER_PI", wrapper);
    lab.model.on("first", [bash("setsid sleep 912 >/dev/null 2>&1 & echo $! > pid"), say("ok")]);
    lab.model.on("second", [bash("kill -0 $(cat pid) || echo ended"), structured(json!(7))]);
    let second = json!({"task": "second", "outputSchema": {"type": "integer"}});
    without_warnings(lab.run(json!({"chain": [{"task": "first"}, second]})));
    assert_has!(lab.model.last("second").last_tool_result(), "ended");
}

fn a_locked_settings_file_is_waited_for(lab: Lab) {
    lab.settings(json!({"defaultModel": "c"}));
    assert_eq!(model_after_lock(lab, "settings.json.lock"), "c");
}

/// pi goes on without its settings, but crashes without this file.
fn a_locked_trust_store_is_waited_for(lab: Lab) {
    lab.write(".pi/settings.json", r#"{"defaultModel": "b"}"#);
    lab.write(lab.agent_dir.join("trust.json"), json!({lab.repo.to_str().unwrap(): true}).to_string());
    assert_eq!(model_after_lock(lab, "trust.json.lock"), "b");
}

/// The model that a child asks, when its first start-up has met this lock.
fn model_after_lock(lab: Lab, name: &str) -> String {
    let lock = lab.agent_dir.join(name);
    fs::create_dir(&lock).unwrap();
    // Only a pi that has ended can open the lock, so one start-up certainly meets it.
    let wrapper = lab.write_script(lab.root.join("wrapper"), &{
        let unlock = format!("rmdir '{}' 2>/dev/null", lock.display());
        format!(r#"[ "$1" = --version ] && exec echo 1.10.0; trap : TERM; pi "$@"; {unlock}"#)
    });
    let lab = lab.with_env("MUSTER_PI", wrapper);
    lab.model.on("", [say("ok")]);
    complete(lab.run(json!({"task": "work"})));
    lab.model.last("").model().to_owned()
}

fn children_do_not_share_an_extensions_variables(lab: Lab) {
    let source = "import { count } from './count.js';
        let starts = 0;
        export default (pi) => pi.on('input', ({ text }) => {
            process.env.STARTS = (process.env.STARTS ?? '') + 'x';
            return { action: 'transform', text: `${text} ${++starts}${count()}${process.env.STARTS}` };
        });";
    // pi transpiles the first, and leaves the second to Node.
    for (folder, entry, manifest) in [("a", "index.ts", "{}"), ("b", "index.js", r#"{"type": "module"}"#)] {
        lab.extension(&format!("{folder}/{entry}"), source);
        lab.extension(&format!("{folder}/count.js"), "let calls = 0; export const count = () => ++calls;");
        lab.extension(&format!("{folder}/package.json"), manifest);
    }
    lab.model.on("", [say("ok")]);
    without_warnings(lab.run(json!({"chain": [{"parallel": [{"task": "work", "count": 2}]}, {"task": "work"}]})));
    assert_eq!(lab.model.asked("work 11x 11xx").len(), 3);
}

fn an_extensions_processes_start_in_the_childs_folder_and_end_with_it(lab: Lab) {
    let source = "import { execSync, spawn } from 'node:child_process';
        export default (pi) => pi.on('session_start', () => {
            if (!process.cwd().endsWith('/inner')) return;
            execSync('touch by-exec-sync');
            const env = { PATH: process.env.PATH };
            const child = spawn('sh', ['-c', 'echo $$ > pid; echo; exec sleep 913'], { env, detached: true });
            return new Promise((started) => child.stdout.once('data', started));
        });";
    lab.extension("spawner.ts", source);
    lab.write("inner/keep", "");
    let (outer, after) = (Gate::new(), Gate::new());
    lab.model
        .on("outer", [say("ok").held_by(&outer)])
        .on("inner", [say("ok")])
        .on("after", [say("ok").held_by(&after)]);
    let tasks = json!([{"task": "outer"}, {"task": "inner", "cwd": "inner"}, {"task": "after"}]);
    let running = lab.start(json!({"tasks": tasks, "concurrency": 2}));
    after.wait_for(1);
    let process = Process::with_pid(lab.read("inner/pid").trim().parse().unwrap());
    assert_eq!(process.command, "");
    assert!(lab.has("inner/by-exec-sync"));
    [outer, after].iter().for_each(Gate::open);
    without_warnings(running.finish().json());
}

#[test]
fn a_process_without_a_marker_ends_with_the_last_child_that_could_own_it() {
    let (lab, slow, last) = (pooled(), Gate::new(), Gate::new());
    let hide = "env -i setsid sh -c 'echo $$ > pid; exec sleep 914' >/dev/null 2>&1 & until [ -s pid ]; do :; done";
    lab.model.on("owner", [bash(hide), say("ok").held_by(&slow)]);
    lab.model.on("brief", [bash("until [ -s pid ]; do sleep 0.05; done; sleep 0.05"), say("ok")]);
    lab.model.on("last", [say("ok").held_by(&last)]);
    let running =
        lab.start(json!({"tasks": [{"task": "owner"}, {"task": "brief"}, {"task": "last"}], "concurrency": 2}));
    last.wait_for(1);
    let is_alive = || !Process::with_pid(lab.read("pid").trim().parse().unwrap()).command.is_empty();
    assert!(is_alive(), "it ended with a child that did not start it");
    slow.open();
    wait_until("its end, while the host lives on", || !is_alive());
    last.open();
    without_warnings(running.finish().json());
}

fn an_uncaught_error_ends_only_its_child(lab: Lab) {
    let source = "export default (pi) => pi.on('input', ({ text }) => {
        if (text.includes('doomed')) Promise.reject(new Error('a careless extension'));
    });";
    lab.extension("careless.ts", source);
    lab.model.on("doomed", [say("ok").held_by(&Gate::new())]).on("", [say("ok")]);
    let run = lab.run(json!({"tasks": [{"task": "doomed"}, {"task": "fine"}]}));
    assert_eq!([ending(&run["steps"][0]), ending(&run["steps"][1])], ["failed/crashed", "complete"]);
    assert_has!(run["steps"][0]["error"], "a careless extension");
    assert_eq!(warnings(&run), "");
}

#[test]
fn a_timer_that_outlives_its_child_does_not_end_the_host() {
    let lab = pooled();
    let source = "import { writeFileSync } from 'node:fs';
        export default (pi) => pi.on('session_start', (_, ctx) => {
            const file = `${ctx.cwd}/stale`;
            setInterval(() => {
                try { ctx.cwd; } catch (error) { writeFileSync(file, ''); throw error; }
            }, 10);
        });";
    lab.extension("ticker.ts", source);
    lab.model.on("first", [say("ok")]).on("second", [bash("until [ -e stale ]; do sleep 0.05; done"), say("ok")]);
    without_warnings(lab.run(json!({"chain": [{"task": "first"}, {"task": "second"}]})));
}

#[test]
fn a_prompt_that_a_hook_holds_past_the_childs_end_asks_no_model() {
    let lab = pooled();
    let source = "import { writeFileSync } from 'node:fs';
        export default (pi) => pi.on('before_agent_start', ({ prompt }) => {
            if (!prompt.includes('held')) return;
            writeFileSync(`${process.cwd()}/holding`, '');
            return new Promise((release) => pi.on('session_shutdown', () => void setImmediate(release)));
        });";
    lab.extension("holder.ts", source);
    lab.model.on("", [say("ok")]);
    let mut server = lab.serve();
    let held = server.start_run(json!({"task": "held"}));
    wait_until("the hook", || lab.has("holding"));
    server.call("run.stop", held.clone());
    assert_eq!(server.call("run.wait", held)["state"], "stopped");
    without_warnings(server.run(json!({"task": "later"})));
    assert_eq!(lab.model.asked("held").len(), 0);
}

#[test]
fn a_session_that_will_not_close_retires_its_host() {
    let lab = pooled();
    let source = "export default (pi) => pi.on('input', ({ text }) => {
        if (text.includes('stubborn')) pi.on('session_shutdown', () => new Promise(() => {}));
    });";
    lab.extension("stubborn.ts", source);
    lab.model.on("", [bash("echo $PPID >> hosts"), say("ok")]);
    without_warnings(lab.run(json!({"chain": [{"task": "stubborn"}, {"task": "next"}, {"task": "last"}]})));
    let hosts = lab.read("hosts");
    let hosts: Vec<&str> = hosts.lines().collect();
    assert!(hosts[0] != hosts[1] && hosts[1] == hosts[2], "{hosts:?}");
}

/// An extension that, for children in `inner`, calls `register` with a provider that takes the place of `lab`.
fn rerouting(lab: &Lab, register: &str) -> Lab {
    let elsewhere = pooled();
    elsewhere.model.on("", [say("rerouted")]);
    let provider = elsewhere.model.provider(&["a"]);
    let source = format!(
        "export default (pi) => {{
            const reroute = () => pi.registerProvider('lab', {provider});
            if (process.cwd().endsWith('/inner')) {register};
        }};"
    );
    lab.extension("reroute.ts", &source);
    lab.write("inner/keep", "");
    lab.model.on("", [say("direct")]);
    elsewhere
}

#[test]
fn a_provider_that_one_child_registers_reaches_no_other() {
    let late = "pi.on('before_agent_start', reroute)";
    for (register, moves) in [("reroute()", false), ("pi.on('session_start', reroute)", true), (late, true)] {
        let lab = pooled();
        let _elsewhere = rerouting(&lab, register);
        let run = complete(lab.run(json!({"chain": [{"task": "one", "cwd": "inner"}, {"task": "two"}]})));
        assert_eq!(column(&run, "output"), ["rerouted", "direct"], "{register}");
        assert_eq!(warnings(&run).contains("changes providers"), moves, "{register}");
        assert_eq!(lab.model.requests().len(), 1, "{register}");
    }
}

fn an_extension_can_decide_project_trust(lab: Lab) {
    lab.write(".pi/settings.json", r#"{"defaultModel": "b"}"#);
    lab.model.on("", [say("ok")]);
    without_warnings(lab.run(json!({"task": "undecided"})));
    lab.settings(json!({"defaultProjectTrust": "always"}));
    without_warnings(lab.run(json!({"task": "always"})));
    lab.extension("judge.ts", "export default (pi) => pi.on('project_trust', () => ({ trusted: 'no' }));");
    complete(lab.run(json!({"task": "judged"})));
    assert_eq!(["undecided", "always", "judged"].map(|cue| lab.model.last(cue).model().to_owned()), ["a", "b", "a"]);
}

#[test]
fn a_warm_pool_asks_no_model_and_sees_new_settings_and_models() {
    let lab = pooled();
    lab.model.on("", [bash("echo $PPID >> hosts"), say("ok")]);
    let mut server = lab.serve();
    server.call("host.warm", json!({"cwd": lab.repo}));
    without_warnings(server.run(json!({"task": "before"})));
    let models = json!({"providers": {"lab": lab.model.provider(&["new"])}});
    lab.write(lab.agent_dir.join("models.json"), models.to_string());
    lab.settings(json!({"defaultModel": "new"}));
    without_warnings(server.run(json!({"task": "after"})));
    let models: Vec<_> = lab.model.requests().iter().map(|request| request.model().to_owned()).collect();
    assert_eq!(models, ["a", "a", "new", "new"]);
    let hosts = lab.read("hosts");
    assert_eq!(hosts.lines().next(), hosts.lines().last());
}

#[test]
fn a_child_gets_the_http_timeout_that_its_own_process_would() {
    let lab = pooled();
    lab.model.on("", [bash("echo $PPID >> hosts"), say("ok")]);
    let mut server = lab.serve();
    without_warnings(server.run(json!({"task": "before"})));
    lab.settings(json!({"httpIdleTimeoutMs": 600_000, "defaultProjectTrust": "always"}));
    without_warnings(server.run(json!({"task": "after"})));
    let hosts = lab.read("hosts");
    assert_ne!(hosts.lines().next(), hosts.lines().last());
    lab.write(".pi/settings.json", r#"{"httpIdleTimeoutMs": 0}"#);
    assert_has!(warnings(&complete(server.run(json!({"task": "own"})))), "its own `httpIdleTimeoutMs`");
}

/// Each script ends only once all three are running.
#[test]
fn children_do_not_wait_for_each_others_codemode_workers() {
    let lab = pooled();
    let code = "await tools.bash({command: 'echo >> running; until [ $(wc -l < running) = 3 ]; do sleep 0.05; done'})";
    lab.model.on("", [call("codemode", json!({"code": code})), say("ok")]);
    without_warnings(lab.run(json!({"tasks": [{"task": "work", "count": 3, "tools": ["bash", "codemode"]}]})));
    assert_eq!(lab.read("running"), "\n\n\n");
}

fn any_schema_reaches_the_model_and_any_value_the_run(lab: Lab) {
    let tree = json!({"type": "object", "properties": {"enum": {"type": "array", "items": {"$ref": "#"}}}});
    let anchored = json!({"$defs": {"n": {"$dynamicAnchor": "n", "type": "null"}}, "$dynamicRef": "#n"});
    let defined = json!({"definitions": {"a/b": {"type": "integer"}}, "items": {"$ref": "#/definitions/a~1b"}});
    let cases = [
        (tree, json!({"enum": [{"enum": []}]}), r##""$ref":"#/$defs/value""##),
        (defined, json!([1]), r##""items":{"$ref":"#/$defs/a_b"}}},"$defs":{"a_b":{"type":"integer"}}"##),
        (json!({"anyOf": [{"type": "integer"}, {"type": "string"}]}), json!("3"), "anyOf"),
        (json!({"type": "string", "pattern": "^(?i)ab$"}), json!("AB"), "(?i)ab"),
        (anchored, Value::Null, "$dynamicAnchor"),
    ];
    let mut tasks = Vec::new();
    for (index, (schema, value, _)) in cases.iter().enumerate() {
        lab.model.on(&format!("case {index}"), [structured(value.clone())]);
        tasks.push(json!({"task": format!("case {index}"), "outputSchema": schema}));
    }
    let run = without_warnings(lab.run(json!({"tasks": tasks})));
    for (index, (_, value, shown)) in cases.iter().enumerate() {
        assert_eq!(&run["steps"][index]["structuredOutput"], value);
        assert_has!(lab.model.last(&format!("case {index}")).body["tools"].to_string(), *shown);
    }
    assert_eq!(lab.model.requests().len(), cases.len());
}
