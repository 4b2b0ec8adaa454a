//! Keys and tokens that take time to get.

use muster_testkit::{Lab, Signal, fail, say, wait_until};
use serde_json::json;

use crate::support::{cents, column, complete};

on_both_hosts!(a_token_refresh_outlasts_a_stop_and_its_supervisor);

/// Signs the user in to `lab` with an expired token. Its refresh takes longer than a closing child is otherwise given.
fn with_slow_refresh(lab: &Lab) {
    let provider = lab.model.provider(&["a"]);
    let source = format!(
        "import {{ writeFileSync }} from 'node:fs';
        const refreshToken = async (old) => {{
            writeFileSync(`${{process.env.HOME}}/refreshing-${{old.refresh}}`, '');
            await new Promise((done) => setTimeout(done, 5000));
            return {{ access: 'new', refresh: `${{old.refresh}}+`, expires: 0 }};
        }};
        const oauth = {{ name: 'Lab', login: refreshToken, refreshToken, getApiKey: (token) => token.access }};
        export default (pi) => pi.registerProvider('lab', {{ ...{provider}, oauth }});"
    );
    lab.extension("oauth.js", &source);
    let token = json!({"type": "oauth", "access": "old", "refresh": "token", "expires": 0});
    lab.write(lab.agent_dir.join("auth.json"), json!({"lab": token}).to_string());
}

fn a_token_refresh_outlasts_a_stop_and_its_supervisor(lab: Lab) {
    with_slow_refresh(&lab);
    lab.model.on("", [say("ok")]);
    for (signal, token) in [(Signal::INT, "token"), (Signal::KILL, "token+")] {
        let running = lab.start(json!({"task": "work"}));
        wait_until("the refresh", || lab.has(lab.home.join(format!("refreshing-{token}"))));
        running.signal(signal);
        running.finish();
        lab.wait_until_quiet();
        assert_has!(lab.read(lab.agent_dir.join("auth.json")), format!("\"{token}+\""));
        assert!(!lab.has(lab.agent_dir.join("auth.json.lock")));
    }
    assert_eq!(lab.model.requests().len(), 0);
}

#[test]
fn a_provider_that_runs_a_command_for_each_request_is_kept_out_of_the_pool() {
    let lab = Lab::on_host("pooled");
    let [mut by_key, mut by_header] = ["k", "h"].map(|id| lab.model.provider(&[id]));
    by_key["apiKey"] = "!echo made-up".into();
    by_header["models"][0]["headers"] = json!({"x-team": "!echo ours"});
    let providers = json!({"lab": lab.model.provider(&["a"]), "keyed": by_key, "headed": by_header});
    lab.write(lab.agent_dir.join("models.json"), json!({"providers": providers}).to_string());
    lab.model.on_request("FALLS", |request| if request.model() == "a" { fail(400, "no") } else { say("ok") });
    lab.model.on("", [say("ok")]);
    let falling = json!({"task": "FALLS", "fallbackModels": ["headed/h"]});
    let run = complete(lab.run(json!({"tasks": [{"task": "plain"}, {"task": "own", "model": "keyed/k"}, falling]})));
    assert_eq!(column(&run, "host"), ["pooled", "process", "process"]);
    assert_has!(run["warnings"].to_string(), "keyed takes a key or a header from a command", "provider headed");
    assert_eq!((lab.model.requests().len(), cents(&run["usage"]["cost"])), (4, 33));
}

#[test]
fn a_stored_key_whose_command_failed_works_once_it_is_saved_again() {
    let lab = Lab::on_host("pooled");
    let mut vault = lab.model.provider(&["v"]);
    vault.as_object_mut().unwrap().remove("apiKey");
    let providers = json!({"lab": lab.model.provider(&["a"]), "vault": vault});
    lab.write(lab.agent_dir.join("models.json"), json!({"providers": providers}).to_string());
    let keys = json!({"vault": {"type": "api_key", "key": "!cat \"$HOME/secret\""}}).to_string();
    lab.write(lab.agent_dir.join("auth.json"), &keys);
    lab.model.on("", [say("ok")]);
    let (mut server, plan) = (lab.serve(), json!({"task": "work", "model": "vault/v"}));
    server.error("run.start", json!({"plan": plan}));

    lab.write(lab.home.join("secret"), "made-up");
    lab.write(lab.agent_dir.join("auth.json"), &keys);
    assert_eq!(column(&complete(server.run(plan)), "host"), ["pooled"]);
}
