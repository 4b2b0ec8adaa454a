//! One scratch user.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::tools::launcher;
use crate::wait::{PATIENCE, poll};
use crate::{Api, Finished, Model, Process, Rpc, Running, Tools, paths};

/// The values of `host`.
pub const HOSTS: [&str; 2] = ["pooled", "process"];

/// With `portable`, muster finds processes as it does on macOS. A lab inherits it.
pub const SUPERVISION: &str = "MUSTER_SUPERVISION";

const MARKER: &str = "MUSTER_TEST_LAB";

/// A home folder, a git repository and a scripted model, which pi knows as `lab/a` (its default), `lab/b` and
/// `lab/c`. Programs start in the repository and inherit only `PATH`. Dropping the lab kills what is left of them.
pub struct Lab {
    /// The model.
    pub model: Model,
    /// The folder that holds the rest.
    pub root: PathBuf,
    /// `HOME`.
    pub home: PathBuf,
    /// pi's configuration: `~/.pi/agent`.
    pub agent_dir: PathBuf,
    /// A git repository with one commit, of `notes.txt`.
    pub repo: PathBuf,
    /// `MUSTER_HOME`.
    pub state: PathBuf,
    binary: Option<PathBuf>,
    env: BTreeMap<String, OsString>,
    _scratch: TempDir,
}

impl Default for Lab {
    fn default() -> Self {
        Self::new()
    }
}

impl Lab {
    /// A new lab, on muster's default host.
    pub fn new() -> Self {
        let tools = Tools::get().expect("the tools install");
        let scratch = TempDir::with_prefix("muster-lab-").expect("a scratch folder");
        let root = dunce::canonicalize(scratch.path()).expect("the scratch folder");
        let [home, repo, state, tmp] = ["home", "repo", "state", "tmp"].map(|name| root.join(name));
        fs::create_dir(&tmp).expect("a folder for temporary files");
        let env = [
            (MARKER, root.clone().into()),
            ("HOME", home.clone().into()),
            ("TMPDIR", tmp.clone().into()),
            ("MUSTER_HOME", state.clone().into()),
            ("PATH", tools.path()),
            ("LANG", "C.UTF-8".into()),
            // A user's pi has its compiled code from earlier starts too.
            ("NODE_COMPILE_CACHE", tools.folder().join("compile-cache").into()),
            ("PI_OFFLINE", "1".into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        let supervision = std::env::var_os(SUPERVISION).map(|value| (SUPERVISION, value));
        let env = env.into_iter().chain(supervision).chain(windows_variables(&home, &tmp));
        let env = env.map(|(name, value)| (name.to_owned(), value)).collect();
        let (model, agent_dir) = (Model::start(), home.join(".pi/agent"));
        let lab = Self { model, root, home, agent_dir, repo, state, binary: None, env, _scratch: scratch };
        lab.furnish();
        lab
    }

    fn furnish(&self) {
        let models = json!({"providers": {"lab": self.model.provider(&["a", "b", "c"])}});
        self.write(self.agent_dir.join("models.json"), models.to_string());
        self.settings(json!({"defaultProvider": "lab", "defaultModel": "a", "retry": {"enabled": false}}));
        self.write(self.home.join(".gitconfig"), "[user]\nname = Lab\nemail = lab@example.com\n");
        self.write("notes.txt", "first line\n");
        self.git(&["init", "--quiet"]);
        self.commit();
    }

    /// A new lab whose children run on this host unless their step says otherwise.
    pub fn on_host(host: &str) -> Self {
        Self::new().with_env("MUSTER_HOST", host)
    }

    /// A new lab whose children are `fake-pi` processes.
    pub fn with_fake_pi() -> Self {
        Self::on_host("process").with_env("MUSTER_PI", paths::profile_dir().join("fake-pi"))
    }

    /// Serves the lab's models on this API, with a real provider's prices, usage and prompt cache.
    pub fn metered(self, api: Api) -> Self {
        self.metered_with(api, json!({}))
    }

    /// The same, with these `compat` settings of pi's.
    pub fn metered_with(self, api: Api, compat: Value) -> Self {
        let mut provider = self.model.metered_provider(api, &["a", "b", "c"]);
        provider["compat"] = compat;
        self.write(self.agent_dir.join("models.json"), json!({"providers": {"lab": provider}}).to_string());
        self
    }

    /// Sets a variable for every program.
    pub fn with_env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Puts a shell script first on `PATH`, under this name. In it, `PATH` is as it was.
    pub fn with_program(self, name: &str, body: &str) -> Self {
        let (folder, path) = (self.root.join("bin"), self.env["PATH"].clone());
        self.write_script(folder.join(name), &format!("PATH=${{PATH#*:}}\n{body}"));
        self.with_env("PATH", [folder.into(), path].join(OsStr::new(":")))
    }

    /// Uses this build of muster.
    pub fn with_binary(mut self, binary: &Path) -> Self {
        self.binary = Some(binary.into());
        self
    }

    /// Writes a file, and returns its whole path. A relative path starts at the repository.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.repo.join(path);
        fs::create_dir_all(path.parent().expect("a folder")).expect("the folder is made");
        fs::write(&path, content).expect("the file is written");
        path
    }

    /// Writes a shell script that can be run.
    pub fn write_script(&self, path: impl AsRef<Path>, body: &str) -> PathBuf {
        let path = self.write(path, format!("#!/bin/sh\n{body}\n"));
        paths::make_executable(&path).expect("the mode is set");
        path
    }

    /// Reads a file. A relative path starts at the repository.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.repo.join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
    }

    /// Whether a file exists. A relative path starts at the repository.
    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.repo.join(path).exists()
    }

    /// Writes one of the user's agent files.
    pub fn agent(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        self.write(self.agent_dir.join(format!("agents/{name}.md")), content)
    }

    /// Writes one of the user's pi extensions.
    pub fn extension(&self, name: &str, source: &str) -> PathBuf {
        self.write(self.agent_dir.join("extensions").join(name), source)
    }

    /// Sets these top-level keys of the user's pi settings.
    pub fn settings(&self, changes: Value) {
        let path = self.agent_dir.join("settings.json");
        let current = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut settings: serde_json::Map<String, Value> = current.unwrap_or_default();
        settings.extend(changes.as_object().expect("settings are an object").clone());
        self.write(path, Value::Object(settings).to_string());
    }

    /// A command with the lab's environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(launcher(program.as_ref(), &self.env["PATH"]));
        command.env_clear().envs(&self.env).current_dir(&self.repo);
        command
    }

    /// Runs git, and returns its stdout.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        Running::start(self.command("git").args(args), b"").finish().exited(0).stdout
    }

    /// Commits everything in the repository.
    pub fn commit(&self) {
        self.git(&["add", "."]);
        self.git(&["commit", "--quiet", "--message", "Work"]);
    }

    /// The build of muster in use.
    pub fn binary(&self) -> &Path {
        self.binary.as_deref().unwrap_or_else(|| paths::muster())
    }

    /// A `muster` command.
    pub fn muster_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(self.binary());
        command.args(args);
        command
    }

    /// Runs `muster` to its end.
    #[track_caller]
    pub fn muster(&self, args: &[&str]) -> Finished {
        self.muster_with_stdin(args, b"")
    }

    /// Runs `muster` to its end, with this on stdin.
    #[track_caller]
    pub fn muster_with_stdin(&self, args: &[&str], stdin: impl AsRef<[u8]>) -> Finished {
        Running::start(&mut self.muster_command(args), stdin.as_ref()).finish()
    }

    /// Starts `muster run - --json`.
    pub fn start(&self, plan: Value) -> Running {
        Running::start(&mut self.muster_command(&["run", "-", "--json"]), plan.to_string().as_bytes())
    }

    /// Runs a plan, checks that the exit status agrees with the run's end, and returns the run document.
    #[track_caller]
    pub fn run(&self, plan: Value) -> Value {
        let finished = self.start(plan).finish();
        let document = finished.json();
        finished.exited(if document["success"] == true { 0 } else { 1 });
        document
    }

    /// Starts a detached run, and returns its ID.
    #[track_caller]
    pub fn detach(&self, plan: Value) -> String {
        let document = self.muster_with_stdin(&["run", "-", "--detach", "--json"], plan.to_string()).exited(0).json();
        document["runId"].as_str().expect("a run ID").to_owned()
    }

    /// A run's document as it is now.
    #[track_caller]
    pub fn status(&self, id: &str) -> Value {
        self.muster(&["status", id, "--json"]).exited(0).json()
    }

    /// The process that supervises a live run.
    #[track_caller]
    pub fn supervisor(&self, id: &str) -> Process {
        let pid = self.status(id)["pid"].take();
        self.processes().into_iter().find(|process| pid == process.pid).expect("the supervisor is alive")
    }

    /// Checks that a plan is refused before any model is asked, and returns the message.
    #[track_caller]
    pub fn refusal(&self, plan: Value) -> String {
        let asked_before = self.model.requests().len();
        let finished = self.muster_with_stdin(&["run", "-"], plan.to_string()).exited(2);
        assert_eq!(self.model.requests().len(), asked_before, "a child was started");
        finished.stderr
    }

    /// Starts `muster serve`.
    pub fn serve(&self) -> Rpc {
        Rpc::start(&mut self.muster_command(&["serve"]))
    }

    /// A `pi` command.
    pub fn pi_command(&self, args: &[&str]) -> Command {
        let mut command = self.command("pi");
        command.args(args);
        command
    }

    /// A `pi` command that loads muster's extension.
    pub fn parent_command(&self, args: &[&str]) -> Command {
        let mut command = self.pi_command(&["-e"]);
        command.arg(paths::root()).args(args).env("MUSTER_BIN", self.binary());
        command
    }

    /// Runs a headless pi with muster's extension, and returns its events.
    #[track_caller]
    pub fn parent(&self, prompt: &str) -> Vec<Value> {
        Running::start(&mut self.parent_command(&["--mode", "json", "-p", prompt]), b"").finish().exited(0).json_lines()
    }

    /// The live processes that came from this lab.
    pub fn processes(&self) -> Vec<Process> {
        Process::marked(&format!("{MARKER}={}", self.root.display()))
    }

    /// The lab's live processes whose command line starts with `command`.
    pub fn running(&self, command: &str) -> Vec<Process> {
        self.processes().into_iter().filter(|process| process.command.starts_with(command)).collect()
    }

    /// Waits until no process of this lab is left.
    #[track_caller]
    pub fn wait_until_quiet(&self) {
        let quiet = poll(PATIENCE, || self.processes().is_empty().then_some(()));
        assert!(quiet.is_some(), "processes were left behind: {:?}", self.processes());
    }
}

/// What programs need on Windows besides. Elsewhere there is nothing.
fn windows_variables(home: &Path, tmp: &Path) -> impl Iterator<Item = (&'static str, OsString)> {
    let own = [("USERPROFILE", home), ("APPDATA", home), ("LOCALAPPDATA", home), ("TEMP", tmp), ("TMP", tmp)];
    let of_the_system = ["ComSpec", "PATHEXT", "ProgramFiles", "SystemRoot"].into_iter();
    let of_the_system = of_the_system.filter_map(|name| Some((name, std::env::var_os(name)?)));
    own.map(|(name, folder)| (name, folder.into())).into_iter().chain(of_the_system).filter(|_| cfg!(windows))
}

impl Drop for Lab {
    fn drop(&mut self) {
        // A process can fork between the listing and the signal, hence the rounds.
        poll(PATIENCE, || {
            let left = self.processes();
            left.iter().for_each(Process::kill);
            left.is_empty().then_some(())
        });
    }
}
