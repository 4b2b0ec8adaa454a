//! Installs Node and the pinned npm packages under `target/tools`, or where `MUSTER_TEST_TOOLS` says.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::stderr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use semver::Version;

use crate::paths;

/// The oldest Node that pi runs on.
const OLDEST_NODE: Version = Version::new(22, 19, 0);

const PYTEST_VERSION: &str = "8.4.2";
const UV_VERSION: &str = "0.13.15";

/// Node, pi, TypeScript and the linter.
pub struct Tools {
    node: PathBuf,
    dir: PathBuf,
}

impl Tools {
    /// The tools, installed first if they are missing or out of date.
    pub fn get() -> Result<&'static Self> {
        static TOOLS: OnceLock<Tools> = OnceLock::new();
        if let Some(tools) = TOOLS.get() {
            return Ok(tools);
        }
        let dir = env::var_os("MUSTER_TEST_TOOLS").map_or_else(|| paths::root().join("target/tools"), PathBuf::from);
        let _lock = lock(&dir)?;
        let tools = Self { node: find_or_install_node(&dir)?, dir };
        tools.install_packages("")?;
        Ok(TOOLS.get_or_init(|| tools))
    }

    /// The `node_modules` that holds Codex and Claude Code, which are installed first if they are missing.
    pub fn agents(&self) -> Result<PathBuf> {
        let _lock = lock(&self.dir.join("agents"))?;
        self.install_packages("agents")
    }

    /// The folder that holds `pnpm`, which is installed first if it is missing.
    pub fn pnpm(&self) -> Result<PathBuf> {
        let _lock = lock(&self.dir.join("pnpm"))?;
        Ok(self.install_packages("pnpm")?.join(".bin"))
    }

    /// The folder that holds `uv`, which is installed first, with pip, if it is missing.
    pub fn uv(&self) -> Result<PathBuf> {
        Ok(self.install_with_pip("uv", UV_VERSION)?.join("bin"))
    }

    /// The folder to import pytest from, which is installed first if it is missing.
    pub fn pytest(&self) -> Result<PathBuf> {
        self.install_with_pip("pytest", PYTEST_VERSION)
    }

    fn install_with_pip(&self, name: &str, version: &str) -> Result<PathBuf> {
        let dir = self.dir.join(format!("{name}-{version}"));
        let _lock = lock(&dir)?;
        if !dir.join("bin").join(name).exists() {
            let mut pip = Command::new("python3");
            run(pip.args(["-m", "pip", "install", "--quiet", "--target"]).arg(&dir).arg(format!("{name}=={version}")))?;
        }
        Ok(dir)
    }

    /// Installs the pinned packages into `dir`, as they are for Windows. `link` must then make their launchers.
    pub fn install_for_windows(&self, dir: &Path, link: impl FnOnce() -> Result<()>) -> Result<()> {
        let _lock = lock(dir)?;
        self.install("", dir, &["--os=win32", "--no-bin-links"], link).map(drop)
    }

    /// Installs what this folder of `tests/tools` pins.
    fn install_packages(&self, folder: &str) -> Result<PathBuf> {
        self.install(folder, &self.dir.join(folder), &[], || Ok(()))
    }

    fn install(
        &self,
        folder: &str,
        dir: &Path,
        flags: &[&str],
        finish: impl FnOnce() -> Result<()>,
    ) -> Result<PathBuf> {
        let source = paths::root().join("tests/tools").join(folder);
        let (wanted, modules) = (fs::read(source.join("package-lock.json"))?, dir.join("node_modules"));
        let stamp = modules.join(".installed-lock");
        if !fs::read(&stamp).is_ok_and(|installed| installed == wanted) {
            eprintln!("Installing the packages of {} into {}", source.display(), dir.display());
            for name in ["package.json", "package-lock.json"] {
                fs::copy(source.join(name), dir.join(name))?;
            }
            run(self.command("npm").args(["ci", "--ignore-scripts"]).args(NPM_QUIET).args(flags).current_dir(dir))?;
            finish()?;
            fs::write(stamp, wanted)?;
        }
        Ok(modules)
    }

    /// Where they are.
    pub(crate) fn folder(&self) -> &Path {
        &self.dir
    }

    fn modules(&self) -> PathBuf {
        self.dir.join("node_modules")
    }

    /// This process's `PATH`, with the tools first.
    pub fn path(&self) -> OsString {
        let ours = [self.modules().join(".bin")].into_iter().chain(self.node.parent().map(Path::to_owned));
        let inherited = env::var_os("PATH").unwrap_or_default();
        env::join_paths(ours.chain(env::split_paths(&inherited))).expect("no folder's name holds a colon")
    }

    /// A command that finds the tools on its `PATH`.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(launcher(program.as_ref(), &self.path()));
        command.env("PATH", self.path()).current_dir(paths::root());
        command
    }
}

/// The name to start a program by. Windows finds only an `.exe` by itself, and npm installs a `.cmd`.
pub(crate) fn launcher(program: &OsStr, path: &OsStr) -> OsString {
    let found = cfg!(windows).then(|| which::which_in(program, Some(path), ".").ok()).flatten();
    found.map_or_else(|| program.into(), Into::into)
}

const NPM_QUIET: [&str; 3] = ["--no-audit", "--no-fund", "--loglevel=error"];

/// Keeps other threads and processes out of `dir` until the file is dropped.
pub(crate) fn lock(dir: &Path) -> Result<File> {
    fs::create_dir_all(dir)?;
    let file = File::create(dir.join("lock"))?;
    file.lock()?;
    Ok(file)
}

fn find_or_install_node(dir: &Path) -> Result<PathBuf> {
    let (conda_prefix, npm_prefix) = (dir.join("conda-node"), dir.join("npm-node"));
    let from_conda = conda_prefix.join("bin/node");
    let from_npm = npm_prefix.join("node_modules/node/bin/node");
    let mut candidates = which::which("node").into_iter().chain([from_conda.clone(), from_npm.clone()]);
    if let Some(node) = candidates.find(|node| is_new_enough(node)) {
        return Ok(node);
    }
    if let Some(conda) = ["micromamba", "conda"].iter().find_map(|name| which::which(name).ok()) {
        eprintln!("Installing Node 22 from conda-forge into {}", conda_prefix.display());
        let mut create = Command::new(conda);
        // The packages that it unpacks would otherwise stay in the user's home.
        create.env("CONDA_PKGS_DIRS", dir.join("conda-packages"));
        create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        match run(create.arg(&conda_prefix).arg(format!("nodejs>={OLDEST_NODE},<23"))) {
            Ok(()) => return Ok(from_conda),
            Err(error) => eprintln!("{error:#}; trying npm instead"),
        }
    }
    eprintln!("Installing Node 22 from npm into {}", npm_prefix.display());
    fs::create_dir_all(&npm_prefix)?;
    // The package's install script is what fetches the binary for this platform.
    fs::write(npm_prefix.join("package.json"), r#"{"dependencies": {"node": "22"}, "allowScripts": {"node": true}}"#)?;
    run(Command::new("npm").arg("install").args(NPM_QUIET).current_dir(&npm_prefix))?;
    ensure!(is_new_enough(&from_npm), "npm's `node` package did not install; put Node {OLDEST_NODE} or later on PATH");
    Ok(from_npm)
}

fn is_new_enough(node: &Path) -> bool {
    Command::new(node).arg("--version").output().is_ok_and(|output| {
        let printed = String::from_utf8_lossy(&output.stdout);
        Version::parse(printed.trim().trim_start_matches('v')).is_ok_and(|version| version >= OLDEST_NODE)
    })
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.stdin(Stdio::null()).stdout(stderr()).status();
    let status = status.with_context(|| format!("cannot start `{program}`; install it and put it on PATH"))?;
    ensure!(status.success(), "`{program}` failed ({status})");
    Ok(())
}
