//! Another agent on another machine.

use muster_testkit::{bash, say};
use serde_json::{Value, json};

use super::{Agent, with_agent_and};
use crate::machines::PACKAGES;
use crate::sshd::Sshd;
use crate::support::{Text, ending};

#[test]
fn codex_and_claude_code_are_held_to_their_limits_and_resumed_over_ssh() {
    with_agent_and(&PACKAGES, "pi", |Agent { lab, .. }| {
        let section = || {
            serde_json::from_str::<Value>(&lab.read(lab.agent_dir.join("settings.json"))).unwrap()["subagents"].take()
        };
        let backends = section()["backends"].take();
        let made_up =
            ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"];
        let sshd = Sshd::start(&lab, json!({"forwardEnv": made_up}));
        lab.settings(json!({"subagents": {"backends": backends, "machines": section()["machines"]}}));
        lab.write(sshd.home.join(".codex/config.toml"), lab.read(lab.home.join(".codex/config.toml")));

        for backend in ["codex", "claude"] {
            let task = format!("TASK for {backend}");
            lab.model.on(&task, [bash(&format!("echo once >> {backend}")), say("made")]);
            let run = lab.run(json!({"backend": backend, "task": task, "tools": "read, bash, edit, write",
                                     "machine": "far", "worktree": true, "maxTurns": 1, "graceTurns": 0}));
            assert_eq!((ending(&run).as_str(), lab.model.asked(&task).len()), ("partial/max_turns", 1), "{run:#}");
            assert_eq!(lab.muster(&["resume", run["runId"].text()]).exited(0).stdout, "made\n");
            lab.muster(&["apply", run["runId"].text()]).exited(0);
            assert_eq!(lab.read(backend), "once\n");
        }
    });
}
