//! A pi that is not the one that muster was written for, or that is upgraded under a run.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use muster_testkit::{Gate, Lab, call, fail, paths, say, wait_until};
use serde_json::json;

use crate::support::{column, complete, ending};

on_both_hosts!(a_run_goes_on_across_an_upgrade);

/// Installs a copy of pi in the lab, with these words replaced in its bundle and in the names of its files.
fn install(lab: &Lab, folder: &str, renames: &[(&str, &str)]) -> PathBuf {
    let modules = paths::root().join("target/tools/node_modules");
    let (original, copy) = (modules.join("@earendil-works/pi-coding-agent"), lab.root.join(folder));
    fs::create_dir_all(copy.join("dist")).unwrap();
    symlink(modules, copy.join("node_modules")).unwrap();
    symlink(original.join("dist/modes"), copy.join("dist/modes")).unwrap();
    fs::copy(original.join("package.json"), copy.join("package.json")).unwrap();
    copy_renaming(&original.join("dist/bundle"), &copy.join("dist/bundle"), renames);
    copy
}

fn copy_renaming(from: &Path, to: &Path, renames: &[(&str, &str)]) {
    let renamed = |text: String| renames.iter().fold(text, |text, (old, new)| text.replace(old, new));
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(renamed(entry.file_name().into_string().unwrap()));
        if entry.path().is_dir() {
            copy_renaming(&entry.path(), &target, renames);
        } else {
            fs::write(&target, renamed(fs::read_to_string(entry.path()).unwrap())).unwrap();
            fs::set_permissions(target, entry.metadata().unwrap().permissions()).unwrap();
        }
    }
}

fn with_changed_pi(lab: Lab, renames: &[(&str, &str)]) -> Lab {
    let entry = install(&lab, "pi", renames).join("dist/bundle/cli.js");
    lab.with_env("MUSTER_PI", entry)
}

#[test]
fn what_pi_has_renamed_is_named_and_done_without() {
    let renames = [("streamFunction", "streamer"), ("getProviderRetrySettings", "retrySettingsOfProviders")];
    let lab = with_changed_pi(Lab::on_host("pooled"), &renames);
    lab.settings(json!({"retry": {"enabled": false, "provider": {"maxRetries": 2}}}));
    lab.model.on("", [fail(500, "down")]);
    let mut server = lab.serve();
    server.call("host.warm", json!({"cwd": lab.repo}));
    let run = server.run(json!({"task": "work", "maxTurns": 5}));
    assert_eq!(ending(&run), "failed/provider_error");
    assert_eq!(lab.model.requests().len(), 1, "the warm-up or a retry sent a request that nobody allowed");
    for said in [run["warnings"].to_string(), server.call("host.doctor", json!({})).to_string()] {
        assert_has!(said, "has changed streamFunction", "has changed getProviderRetrySettings");
    }
}

#[test]
fn a_budget_holds_when_a_request_cannot_be_measured() {
    let lab = with_changed_pi(Lab::new(), &[("getCurrentSystemMessage", "currentSystemMessage")]);
    lab.model.on("", [call("ls", json!({}))]);
    let run = lab.run(json!({"task": "work", "maxTurns": 9, "usageBudget": {"costUsd": 0.2}}));
    assert_eq!((ending(&run).as_str(), lab.model.requests().len()), ("partial/usage_budget", 2));
}

/// This pi passes every check, but does not use the function that the warm-up puts in place of the model.
#[test]
fn the_warm_up_reaches_no_provider_even_if_pi_ignores_it() {
    let noting = "signal,async(...args)=>{
        const stream = await this.streamer(...args);
        await stream.result();
        process.getBuiltinModule('fs').writeFileSync(`${process.env.HOME}/tried`, '');
        return stream;
    })";
    let renames =
        [("this.streamFunction=", "this.streamFunction=this.streamer="), ("signal,this.streamFunction)", noting)];
    let lab = with_changed_pi(Lab::on_host("pooled"), &renames);
    lab.model.on("", [say("ok")]);
    let mut server = lab.serve();
    server.call("host.warm", json!({"cwd": lab.repo}));
    wait_until("a rehearsal's request", || lab.has(lab.home.join("tried")));
    assert_eq!(lab.model.requests().len(), 0);
    complete(server.run(json!({"task": "work"})));
    assert_eq!(lab.model.requests().len(), 1);
}

/// The first child needs codemode's chunk only after the upgrade has taken it away.
fn a_run_goes_on_across_an_upgrade(lab: Lab) {
    let (lab, gate) = (with_changed_pi(lab, &[]), Gate::new());
    let newer = install(&lab, "newer", &[("virtual-modules-", "virtual-modules-2"), ("/execute-", "/execute-2")]);
    let chunks = newer.join("dist/bundle/chunks");
    let names = fs::read_dir(&chunks).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    for name in names.filter(|name| name.starts_with("execute-")).collect::<Vec<_>>() {
        fs::rename(chunks.join(&name), chunks.join(name.replace("execute-", "execute-2"))).unwrap();
    }
    let script = || call("codemode", json!({"code": "return 6 * 7"}));
    lab.model.on("FIRST", [script().held_by(&gate), script(), say("ok")]).on("SECOND", [say("ok")]);
    let running = lab.start(json!({"chain": [{"task": "FIRST", "tools": ["codemode"]}, {"task": "SECOND"}]}));
    gate.wait_for(1);
    fs::remove_dir_all(lab.root.join("pi")).unwrap();
    fs::rename(newer, lab.root.join("pi")).unwrap();
    gate.open();

    let run = complete(running.finish().json());
    let results = lab.model.last("FIRST").tool_results();
    assert_has!(results[0], "Cannot find module");
    assert_has!(results[1], "42");
    assert_eq!(run["warnings"], json!([]));
    assert_eq!(column(&run, "host")[0], column(&run, "host")[1]);
}
