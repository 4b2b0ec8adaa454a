//! muster and its peers, as extensions of a parent pi.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use muster_testkit::{Lab, Running, Tools, Turn, call, paths};
use serde_json::{Value, json};

use crate::shell;

const PACKAGES: [&str; 3] =
    ["pi-subagents@0.88.1", "@tintinweb/pi-subagents@0.19.0", "@earendil-works/pi-coding-agent@1.10.0"];

#[derive(Clone, Copy)]
pub enum Contender {
    Muster,
    PiSubagents,
    PiSubagentsInProcess,
    Tintinweb,
}

/// How children start.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Fresh,
    Forked,
    InWorktree,
}

/// Returns the peers' `node_modules`.
pub fn install_peers() -> Result<PathBuf> {
    let dir = paths::root().join("target/peers");
    let stamp = dir.join("installed");
    if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == PACKAGES.join(" ")) {
        fs::create_dir_all(&dir)?;
        let flags = ["install", "--silent", "--save-exact", "--ignore-scripts", "--prefix"];
        shell::run(Tools::get()?.command("npm").args(flags).arg(&dir).args(PACKAGES))?;
        fs::write(stamp, PACKAGES.join(" "))?;
    }
    Ok(dir.join("node_modules"))
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Muster => "muster",
            Self::PiSubagents => "pi-subagents, default",
            Self::PiSubagentsInProcess => "pi-subagents, in-process",
            Self::Tintinweb => "@tintinweb/pi-subagents",
        }
    }

    /// Starts a headless pi that has this extension.
    pub fn start_parent(self, lab: &Lab, modules: &Path, prompt: &str) -> Running {
        let package = match self {
            Self::Muster => paths::root().into(),
            Self::PiSubagents => modules.join("pi-subagents"),
            Self::PiSubagentsInProcess => {
                // On a model that takes late tool changes, its tool would otherwise have to be loaded first.
                let config = r#"{"asyncByDefault": false, "toolActivation": "eager"}"#;
                lab.write(lab.agent_dir.join("extensions/subagent/config.json"), config);
                modules.join("pi-subagents")
            }
            Self::Tintinweb => modules.join("@tintinweb/pi-subagents"),
        };
        let mut pi = lab.pi_command(&["--mode", "json", "-p", prompt, "-e"]);
        Running::start(pi.arg(package).env("MUSTER_BIN", lab.binary()), b"")
    }

    /// The reply that starts this many children at once, in the foreground. Each task holds `CHILD`.
    pub fn delegation(self, children: usize, start: Start) -> Turn {
        let tasks = (0..children).map(|number| format!("CHILD {number}"));
        let steps: Vec<Value> = tasks.clone().map(|task| json!({"agent": "delegate", "task": task})).collect();
        let as_started = |mut arguments: Value| {
            match (self, start) {
                (_, Start::Fresh) => {}
                (Self::Tintinweb, Start::Forked) => arguments["inherit_context"] = true.into(),
                (Self::Tintinweb, Start::InWorktree) => arguments["isolation"] = "worktree".into(),
                (_, Start::Forked) => arguments["context"] = "fork".into(),
                (_, Start::InWorktree) => arguments["worktree"] = true.into(),
            }
            arguments
        };
        match self {
            Self::Muster => call("subagent", as_started(json!({"tasks": steps, "concurrency": children}))),
            Self::PiSubagents | Self::PiSubagentsInProcess => {
                let mut arguments = match steps.as_slice() {
                    [only] => only.clone(),
                    _ => json!({"workflow": "parallel", "args": {"tasks": steps}}),
                };
                arguments["async"] = false.into();
                call("subagent", as_started(arguments))
            }
            Self::Tintinweb => tasks.fold(Turn::default(), |turn, task| {
                let arguments = json!({"prompt": task, "description": "child", "subagent_type": "general-purpose",
                                       "run_in_background": false});
                turn.and_call("Agent", as_started(arguments))
            }),
        }
    }
}
