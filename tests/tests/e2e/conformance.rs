//! A pooled child behaves as a child in a process of its own does. `processes` covers how they end.

use std::collections::BTreeSet;

use muster_testkit::{Gate, HOSTS, Lab, Running, bash, call, say};
use serde_json::json;

use crate::support::{Text, cents, column, complete};

on_both_hosts!(
    each_child_works_in_its_own_folder_with_its_context_files,
    the_users_skills_and_prompt_additions_are_there,
    each_child_gets_its_own_tools,
    the_users_extensions_run_once_for_each_child,
    a_provider_from_an_extension_answers,
    a_proxy_in_the_environment_is_used,
    a_proxy_in_the_settings_is_used,
    the_session_file_is_one_that_pi_continues,
    dialogs_are_cancelled,
    shell_commands_get_the_users_environment_and_settings,
    children_started_together_leave_pis_files_alone,
);

fn each_child_works_in_its_own_folder_with_its_context_files(lab: Lab) {
    lab.write("AGENTS.md", "RULES OF THE ROOT");
    lab.write("inner/AGENTS.md", "RULES OF THE INNER FOLDER");
    let write = call("write", json!({"path": "written.txt", "content": "hello"}));
    lab.model.on("OUTER", [bash("pwd"), say("ok")]).on("INNER", [write, bash("pwd"), say("ok")]);
    let run = complete(lab.run(json!({"tasks": [{"task": "OUTER"}, {"task": "INNER", "cwd": "inner"}]})));

    let (outer, inner) = (lab.model.last("OUTER"), lab.model.last("INNER"));
    assert_eq!(outer.last_tool_result(), format!("{}\n", lab.repo.display()));
    assert_eq!(inner.last_tool_result(), format!("{}/inner\n", lab.repo.display()));
    assert_eq!(lab.read("inner/written.txt"), "hello");
    assert_has!(outer.system_text(), "RULES OF THE ROOT");
    assert_lacks!(outer.system_text(), "RULES OF THE INNER FOLDER");
    assert_has!(inner.system_text(), "RULES OF THE ROOT", "RULES OF THE INNER FOLDER");
    let usage = &run["usage"];
    assert_eq!([&usage["turns"], &usage["input"], &usage["output"]], [5, 500, 50]);
    assert_eq!(cents(&usage["cost"]), 55);
}

fn the_users_skills_and_prompt_additions_are_there(lab: Lab) {
    let skill = "---\nname: knots\ndescription: HOW TO TIE KNOTS\n---\nLeft over right.\n";
    lab.write(lab.agent_dir.join("skills/knots/SKILL.md"), skill);
    lab.write(lab.agent_dir.join("APPEND_SYSTEM.md"), "THE USER'S ADDITION");
    lab.agent("sailor", "---\ndescription: Sails\nsystemPromptMode: append\ninheritSkills: true\n---\nTHE CHARTER\n");
    lab.model.on("", [say("ok")]);
    complete(lab.run(json!({"agent": "sailor", "task": "work"})));
    assert_has!(lab.model.last("").system_text(), "HOW TO TIE KNOTS", "THE USER'S ADDITION", "THE CHARTER");
}

fn each_child_gets_its_own_tools(lab: Lab) {
    lab.model.on("LISTED", [bash("touch made"), say("ok")]).on("", [say("ok")]);
    complete(lab.run(json!({"tasks": [
        {"task": "DEFAULT"},
        {"task": "LISTED", "tools": ["read", "grep"]},
        {"task": "EXCLUDED", "excludeTools": ["bash", "write"]},
        {"task": "NONE", "tools": []},
    ]})));
    assert_eq!(lab.model.last("DEFAULT").tools(), ["bash", "contact_supervisor", "edit", "read", "write"]);
    assert_eq!(lab.model.last("LISTED").tools(), ["grep", "read"]);
    assert_eq!(lab.model.last("EXCLUDED").tools(), ["contact_supervisor", "edit", "read"]);
    assert_eq!(lab.model.last("NONE").tools(), [""; 0]);
    assert!(!lab.has("made"), "a tool that was not offered ran");
}

fn the_users_extensions_run_once_for_each_child(lab: Lab) {
    let source = r#"
        import { appendFileSync } from "node:fs";
        export default function (pi) {
          let calls = 0;
          pi.registerTool({ name: "tally", label: "Tally", description: "Counts its calls",
            parameters: { type: "object", properties: {} },
            execute: async (_id, _input, _signal, _update, ctx) =>
              ({ content: [{ type: "text", text: `${++calls} in ${ctx.cwd}` }], details: {} }) });
          pi.on("tool_call", (event) => event.toolName === "bash" ? { block: true, reason: "NO SHELL" } : undefined);
          pi.on("session_start", (_, ctx) => appendFileSync(`${ctx.cwd}/life`, "start\n"));
          pi.on("session_shutdown", (_, ctx) => appendFileSync(`${ctx.cwd}/life`, "end\n"));
        }"#;
    lab.extension("tally.ts", source);
    lab.model.on("", [call("tally", json!({})), bash("touch made"), say("ok")]);
    let folders = ["one", "two"];
    folders.iter().for_each(|folder| drop(lab.write(format!("{folder}/life"), "")));
    complete(lab.run(json!({"tasks": folders.map(|folder| json!({"task": folder, "cwd": folder}))})));

    for folder in folders {
        let counted = format!("1 in {}", lab.repo.join(folder).display());
        assert_eq!(lab.model.last(folder).tool_results(), [&counted, "NO SHELL"]);
        assert_eq!(lab.read(format!("{folder}/life")), "start\nend\n");
    }
}

fn a_provider_from_an_extension_answers(lab: Lab) {
    let provider = lab.model.provider(&["plugged"]);
    lab.extension("provider.js", &format!("export default (pi) => pi.registerProvider('extra', {provider});"));
    lab.model.on("", [say("ok")]);
    let run = complete(lab.run(json!({"task": "work", "model": "extra/plugged"})));
    assert_eq!(column(&run, "model"), ["extra/plugged"]);
    assert_eq!(lab.model.last("").model(), "plugged");
}

fn a_proxy_in_the_environment_is_used(lab: Lab) {
    let proxy = lab.model.origin();
    assert_proxied(&lab.with_env("HTTP_PROXY", proxy));
}

fn a_proxy_in_the_settings_is_used(lab: Lab) {
    lab.settings(json!({"httpProxy": lab.model.origin()}));
    assert_proxied(&lab);
}

fn assert_proxied(lab: &Lab) {
    lab.model.on("", [say("ok")]);
    complete(lab.run(json!({"task": "work"})));
    assert!(lab.model.last("").proxied);
}

fn the_session_file_is_one_that_pi_continues(lab: Lab) {
    lab.model.on("", [bash("cat notes.txt"), say("first answer"), say("second answer")]);
    let run = complete(lab.run(json!({"task": "FIRST"})));
    assert!(!lab.model.last("").proxied);
    let session = run["steps"][0]["sessionFile"].text();
    assert!(session.starts_with(run["runDir"].text()));
    assert_eq!(
        lab.git(&["-C", "../home", "grep", "--no-index", "-l", "-e", "FIRST", "-e", "defaultModel"]),
        ".pi/agent/settings.json\n"
    );

    let continued = Running::start(&mut lab.pi_command(&["--session", session, "-p", "SECOND"]), b"").finish();
    assert_eq!(continued.exited(0).stdout, "second answer\n");
    assert_eq!(lab.model.last("SECOND").tool_results(), ["first line\n"]);
}

fn dialogs_are_cancelled(lab: Lab) {
    let source = r#"
        export default (pi) => pi.on("tool_call", async (_, { ui }) => {
          const answers = [await ui.confirm("Sure?", ""), await ui.select("Which?", ["a"]), await ui.input("Name?")];
          return { block: true, reason: answers.map(String).join() };
        });"#;
    lab.extension("asks.js", source);
    lab.model.on("", [bash("true"), say("ok")]);
    complete(lab.run(json!({"task": "work"})));
    assert_eq!(lab.model.last("").last_tool_result(), "false,undefined,undefined");
}

fn shell_commands_get_the_users_environment_and_settings(lab: Lab) {
    let lab = lab.with_env("FROM_SHELL", "one");
    lab.settings(json!({"shellCommandPrefix": "FROM_SETTINGS=two"}));
    lab.model.on("", [bash("echo $FROM_SHELL $FROM_SETTINGS $PI_MODEL"), say("ok")]);
    complete(lab.run(json!({"task": "work", "model": "lab/b"})));
    assert_eq!(lab.model.last("").last_tool_result(), "one two b\n");
}

fn children_started_together_leave_pis_files_alone(lab: Lab) {
    let settings = lab.read(lab.agent_dir.join("settings.json"));
    lab.model.on("", [say("ok").held_by(&Gate::opening_at(8))]);
    complete(lab.run(json!({"tasks": [{"task": "work", "count": 8, "model": "lab/b", "thinking": "high"}]})));
    assert_eq!(lab.read(lab.agent_dir.join("settings.json")), settings);
}

/// Without this, a silent fallback would have the suite test one host twice.
#[test]
fn only_pooled_children_share_a_process() {
    let processes = HOSTS.map(|host| {
        let lab = Lab::on_host(host);
        lab.model.on("", [bash("echo $PPID >> parents"), say("ok")]);
        complete(lab.run(json!({"tasks": [{"task": "work", "count": 2}]})));
        lab.read("parents").lines().collect::<BTreeSet<_>>().len()
    });
    assert_eq!(processes, [1, 2]);
}
