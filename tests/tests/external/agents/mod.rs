//! Codex and Claude Code, from their makers' npm packages, against the scripted model.

/// Makes two tests of each `fn(Agent)`: `codex::NAME` and `claude::NAME`.
macro_rules! on_both_agents {
    ($($test:ident),+ $(,)?) => {
        mod codex {
            $(#[test] fn $test() { crate::agents::with_agent("codex", super::$test) })+
        }
        mod claude {
            $(#[test] fn $test() { crate::agents::with_agent("claude", super::$test) })+
        }
    };
}

mod as_parents;
mod both;
mod budgets;
mod own_ways;
mod remote;

use muster_testkit::{Lab, Tools};
use serde_json::{Value, json};

use crate::isolation::isolated;

pub struct Agent {
    pub lab: Lab,
    pub backend: &'static str,
}

impl Agent {
    /// A plan of one step on this backend, with these further fields.
    fn plan(&self, mut fields: Value) -> Value {
        fields["backend"] = self.backend.into();
        fields["task"] = "THE TASK".into();
        fields
    }

    fn writer(&self, mut fields: Value) -> Value {
        fields["tools"] = json!(["read", "bash", "edit", "write"]);
        self.plan(fields)
    }

    /// A model that both programs take, and that has a price.
    fn priced_model(&self) -> &'static str {
        if self.backend == "codex" { "priced" } else { "sonnet" }
    }

    fn add_to_codex_config(&self, toml: &str) {
        let path = self.lab.home.join(".codex/config.toml");
        self.lab.write(&path, self.lab.read(&path) + toml);
    }
}

fn with_agent(backend: &'static str, test: fn(Agent)) {
    with_agent_and(&[], backend, test);
}

fn with_agent_and(packages: &[&str], backend: &'static str, test: fn(Agent)) {
    let modules = Tools::get().unwrap().agents().unwrap();
    isolated(packages, || {
        let lab = Lab::new();
        let origin = lab.model.origin();
        let config = format!(
            "model = 'default'\nmodel_provider = 'lab'\n[model_providers.lab]\nname = 'lab'\nbase_url = '{origin}/v1'\n\
             env_key = 'OPENAI_API_KEY'\nwire_api = 'responses'\nrequest_max_retries = 0\nstream_max_retries = 0\n"
        );
        lab.write(lab.home.join(".codex/config.toml"), config);
        // Claude Code's own launcher is put in place by an install script, which the tools never run.
        let claude = json!(["node", modules.join("@anthropic-ai/claude-code/cli-wrapper.cjs")]);
        let codex = json!({"command": modules.join(".bin/codex"), "env": ["PASSED_*"],
                           "prices": {"priced": {"input": 1000, "output": 1000}}});
        let backends = json!({"codex": codex, "claude": {"command": claude, "env": ["PASSED_*"]}});
        lab.settings(json!({"subagents": {"backends": backends}}));
        let env = [
            ("OPENAI_API_KEY", "made-up"),
            ("ANTHROPIC_API_KEY", "made-up"),
            ("ANTHROPIC_BASE_URL", &origin),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_MAX_RETRIES", "0"),
            ("PASSED_ON", "listed"),
            ("OTHER_SECRET", "unlisted"),
        ];
        test(Agent { lab: env.into_iter().fold(lab, |lab, (name, value)| lab.with_env(name, value)), backend });
    });
}
