//! A user who has pi and Rust but no muster, and who follows the manual.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs};

use muster_testkit::{Finished, Lab, Tools, call, paths, say};
use serde_json::json;

/// A lab with this toolchain and the crates that it has downloaded, and with no network for Cargo or npm.
pub fn user() -> Lab {
    let tools = Tools::get().unwrap().path();
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().to_owned();
    let inherited = env::split_paths(&tools).filter(|folder| !folder.join("muster").exists());
    let lab = Lab::new()
        .with_env("PATH", env::join_paths([toolchain].into_iter().chain(inherited)).unwrap())
        .with_env("CARGO_HOME", cargo_home())
        .with_env("CARGO_NET_OFFLINE", "true")
        .with_env("npm_config_offline", "true")
        .with_env("npm_config_update_notifier", "false");
    lab.model.on("KID", [say("the child's answer")]);
    lab.model.on("PARENT", [call("subagent", json!({"agent": "scout", "task": "KID"})), say("bye")]);
    lab
}

pub fn cargo_home() -> PathBuf {
    env::var_os("CARGO_HOME").map_or_else(|| env::home_dir().unwrap().join(".cargo"), PathBuf::from)
}

/// The program behind `cargo xtask`.
pub fn xtask() -> &'static Path {
    static XTASK: LazyLock<PathBuf> = LazyLock::new(|| {
        finish(paths::cargo().args(["build", "--quiet", "--package", "xtask"])).exited(0);
        paths::profile_dir().with_file_name("debug").join("xtask")
    });
    &XTASK
}

/// Runs a command to its end with no deadline, since a build on a busy machine can take any time.
pub fn finish(command: &mut Command) -> Finished {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Finished { code: output.status.code(), stdout, stderr }
}

/// Runs a shell script, up to its first failure.
pub fn sh(lab: &Lab, script: &str) -> Finished {
    finish(lab.command("sh").args(["-ec", script]))
}

/// Every shell example under a heading of docs/install.md.
#[track_caller]
pub fn manual<const N: usize>(heading: &str) -> [String; N] {
    let page = fs::read_to_string(paths::root().join("docs/install.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.lines().next() == Some(heading)).unwrap();
    let examples = section.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap().to_owned());
    examples.collect::<Vec<_>>().try_into().unwrap()
}

/// Has the user's pi call `subagent`, and returns what its model is told.
#[track_caller]
pub fn ask_pi(lab: &Lab) -> String {
    sh(lab, "pi -p PARENT").exited(0);
    lab.model.last("PARENT").last_tool_result().to_owned()
}

#[track_caller]
pub fn assert_pi_delegates(lab: &Lab) {
    let told = ask_pi(lab);
    assert!(told.starts_with("the child's answer\n\n[Run "), "{told}");
}

#[track_caller]
pub fn assert_command_delegates(lab: &Lab, muster: &Path) {
    let run = finish(lab.command(muster).args(["run", "-a", "scout", "-t", "KID", "--json"])).exited(0).json();
    assert_eq!(run["output"], "the child's answer");
}

/// The packages in the user's pi settings.
pub fn packages(lab: &Lab) -> Vec<String> {
    let mut settings: serde_json::Value = serde_json::from_str(&lab.read(lab.agent_dir.join("settings.json"))).unwrap();
    serde_json::from_value::<Option<_>>(settings["packages"].take()).unwrap().unwrap_or_default()
}
