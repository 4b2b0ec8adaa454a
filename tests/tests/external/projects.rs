//! Real projects, built with their real tools. Each is broken from one worktree and improved from another, while an
//! install runs in both.

use std::path::{Path, PathBuf};

use muster_testkit::{Lab, Tools, bash, say};
use serde_json::{Value, json};

use crate::isolation::isolated;
use crate::support::{Text, endings};

struct Project<'a> {
    /// The source file that holds the number 41.
    source: &'a str,
    /// Reinstalls or cleans. It must do no harm to the checkout.
    install: &'a str,
    /// Prints the number, by way of the project's packages.
    print: &'a str,
}

impl Project<'_> {
    /// The checks do not install, so they pass or fail on what the worktree came with.
    fn try_from_worktrees(&self, lab: &Lab) -> Value {
        let Self { source, install, print } = self;
        lab.commit();
        assert_eq!(lab.sh(print).trim(), "41");
        lab.model.on("BREAK", [bash(&format!("echo ')(' >> {source}")), say("ok")]);
        lab.model.on("IMPROVE", [bash(&format!("sed -i s/41/42/ {source}")), say("ok")]);
        lab.model.on("INSTALL", [bash(install), say("ok")]);
        let step = |task, number| {
            let checks = json!({"verify": [format!("test \"$({print})\" = {number}")], "maxFinalizationTurns": 0});
            json!({"task": task, "acceptance": checks})
        };
        let (before, steps) = (lab.checkout(), [step("BREAK", 41), step("IMPROVE", 42), step("INSTALL", 41)]);
        let mut run = lab.run(json!({"tasks": steps, "worktree": true}));
        assert_eq!(endings(&run), ["failed/acceptance_rejected", "complete", "complete"], "{run:#}");
        assert_eq!(run["steps"][2]["worktree"]["files"], json!([]));
        let is_of_the_install = |warning: &Value| warning.text().starts_with("step-1-agent-3: what it installed");
        assert!(run["warnings"].as_array().unwrap().iter().all(is_of_the_install), "{}", run["warnings"]);
        assert!(!run["steps"][1]["worktree"]["path"].path().exists(), "{}", run["steps"][1]["worktree"]);
        assert_lacks!(lab.model.last("INSTALL").last_tool_result(), "exited with code");
        // What the third step has verified is the old number.
        run["steps"].as_array_mut().unwrap().pop();
        lab.apply_checked(&before, &run);
        run
    }
}

pub fn with_path(lab: Lab, folder: &Path) -> Lab {
    let path = format!("{}:{}", folder.display(), lab.sh("printf %s \"$PATH\""));
    lab.with_env("PATH", path)
}

/// An app that uses a sibling package through its command, and one that comes from a tarball.
fn workspace(lab: &Lab, sibling: &str) -> &'static str {
    lab.write("vendored/package.json", r#"{"name": "one", "version": "1.0.0"}"#);
    lab.write("vendored/index.js", "module.exports = 1");
    lab.sh("npm pack --silent ./vendored; rm -r vendored; echo node_modules > .gitignore");
    let core = json!({"name": "core", "version": "1.0.0", "bin": {"number": "cli.js"}, "dependencies": {"one": "file:../../one-1.0.0.tgz"}});
    lab.write("packages/core/package.json", core.to_string());
    lab.write("packages/core/index.js", "module.exports = 41 * require('one');\n");
    lab.write("packages/core/cli.js", "#!/usr/bin/env node\nconsole.log(require('.'))");
    lab.write(
        "packages/app/package.json",
        json!({"name": "app", "dependencies": {"core": sibling}, "scripts": {"n": "number"}}).to_string(),
    );
    "packages/core/index.js"
}

#[test]
fn an_npm_workspace() {
    isolated(&[], || {
        let lab = Lab::new().with_env("npm_config_offline", "true").with_env("npm_config_audit", "false");
        let source = workspace(&lab, "1.0.0");
        lab.write(
            "package.json",
            r#"{"workspaces": ["packages/*"], "scripts": {"prepare": "git config core.hooksPath .husky"}}"#,
        );
        lab.sh("npm install; git config --unset core.hooksPath");
        Project { source, install: "npm ci", print: "npm run --silent -w app n" }.try_from_worktrees(&lab);
    });
}

#[test]
fn a_pnpm_workspace() {
    let tools = Tools::get().unwrap().pnpm().unwrap();
    isolated(&[], || {
        let lab = with_path(Lab::new(), &tools).with_env("CI", "true");
        let source = workspace(&lab, "workspace:*");
        lab.write("package.json", "{}");
        lab.write("pnpm-workspace.yaml", "packages: [packages/*]\n");
        lab.sh("pnpm install --offline");
        let install =
            "pnpm install --offline --force && echo 'module.exports = 1 ' > packages/core/node_modules/one/edited.js";
        Project { source, install, print: "pnpm --silent --filter app n" }.try_from_worktrees(&lab);
    });
}

/// The interpreter itself, since a version manager's shim needs the real home folder.
pub fn python() -> String {
    let python = which::which("python3")
        .map(|python| std::process::Command::new(python).args(["-c", "import sys; print(sys.executable)"]).output());
    String::from_utf8(python.unwrap().unwrap().stdout).unwrap().trim().to_owned()
}

fn uv_project(uv: &Path) -> Lab {
    let lab = with_path(Lab::new(), uv).with_env("UV_OFFLINE", "1").with_env("UV_PYTHON", python());
    lab.sh("uv init --quiet --package --name shop --build-backend uv --vcs none; echo __pycache__ > .gitignore");
    lab.write("src/shop/__init__.py", "def main():\n    print(41)\n");
    lab.sh("uv sync");
    lab
}

#[test]
fn a_uv_project() {
    let uv = Tools::get().unwrap().uv().unwrap();
    isolated(&[], || {
        let project =
            Project { source: "src/shop/__init__.py", install: "uv sync --reinstall", print: "uv run --quiet shop" };
        assert_has!(project.try_from_worktrees(&uv_project(&uv))["warnings"][0], "built in .venv/ is in no patch");
    });
}

#[test]
fn an_activated_python_environment() {
    let uv = Tools::get().unwrap().uv().unwrap();
    isolated(&[], || {
        let lab = uv_project(&uv);
        let environment = lab.repo.join(".venv");
        let lab = with_path(lab, &environment.join("bin")).with_env("VIRTUAL_ENV", environment);
        let install = "uv pip uninstall shop && uv pip install -e .";
        Project { source: "src/shop/__init__.py", install, print: "shop" }.try_from_worktrees(&lab);
    });
}

#[test]
fn a_cargo_workspace_with_a_shared_target_folder() {
    isolated(&[], || {
        let sysroot = crate::isolation::must(std::process::Command::new("rustc").args(["--print", "sysroot"]));
        let lab = with_path(Lab::new(), &PathBuf::from(sysroot.trim()).join("bin"));
        lab.write(
            lab.home.join(".cargo/config.toml"),
            format!("[build]\ntarget-dir = {:?}\n", lab.repo.join("target")),
        );
        lab.sh("cargo init --quiet --name app; cargo new --quiet --lib core --name shop; cargo add --quiet --offline --path core");
        lab.write("core/src/lib.rs", "pub const NUMBER: u8 = 41;\n");
        lab.write("src/main.rs", "fn main() { println!(\"{}\", shop::NUMBER) }\n");
        lab.sh("cargo generate-lockfile --offline");
        Project { source: "core/src/lib.rs", install: "cargo clean", print: "cargo run --quiet --offline" }
            .try_from_worktrees(&lab);
    });
}

#[test]
fn git_lfs_and_git_crypt() {
    isolated(&["git-lfs", "git-crypt"], || {
        let lab = Lab::new();
        lab.sh("git lfs install --local; git lfs track '*.bin'; git-crypt init; echo '*.key filter=git-crypt' >> .gitattributes
                head -c 3000000 /dev/urandom > model.bin; echo secret > api.key");
        lab.commit();
        let work = "cksum < model.bin > sum; echo rotated >> api.key; git add -A; git commit -qm work; git show HEAD:api.key | grep -c secret";
        lab.model.on("", [bash(work), say("ok")]);
        let checks =
            json!({"verify": ["cksum < model.bin | cmp - sum", "grep -q secret api.key && grep -q rotated api.key"]});
        let (before, run) = (
            lab.checkout(),
            lab.run(json!({"agent": "worker", "task": "work", "worktree": true, "acceptance": checks})),
        );
        assert_eq!(run["steps"][0]["worktree"]["files"], json!(["api.key", "sum"]), "{run:#}");
        assert!(lab.model.last("").last_tool_result().starts_with("0\n"), "the child's own commit is encrypted");
        lab.apply_checked(&before, &run);
    });
}
