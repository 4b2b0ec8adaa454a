//! How an engine is set up, and where the user's files are.

use std::env;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use muster_core::Refusal;
use muster_core::agent::Ceiling;
use muster_core::plan::Host;
use muster_core::run::shared::OuterStep;
use muster_platform::process::{MARKER, Shim};

/// The hidden subcommand that runs [`muster_platform::shim::main`].
pub const SHIM_COMMAND: &str = "__shim";

const DEFAULT_MAX_LIVE: NonZeroUsize = NonZeroUsize::new(128).unwrap();

/// What muster, pi, Claude Code and Codex set for a model's commands, and not for an MCP server.
const MODELS_SHELL: [&str; 4] = [MARKER, "PI_SESSION_ID", "CLAUDE_CODE_CHILD_SESSION", "CODEX_THREAD_ID"];

/// How an engine is set up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The folder for runs and other state.
    pub home: PathBuf,
    /// pi's own folder, with the user's settings and agents.
    pub agent_dir: PathBuf,
    /// The command that starts pi, if the user has chosen one.
    pub pi: Option<Vec<OsString>>,
    /// A `muster` binary, which supplies the shim.
    pub muster: PathBuf,
    /// The host of a step that names none.
    pub default_host: Host,
    /// The ceiling of the run that this process is a descendant of.
    pub ceiling: Ceiling,
    /// How many children may be live at once, over all muster processes that share `home`.
    pub max_live: NonZeroUsize,
    /// The steps whose children have started this process, the outermost first.
    pub(crate) outer: Vec<OuterStep>,
    /// Whether a child or a model's shell has started this process, which then cannot speak for a person.
    pub(crate) is_started_by_model: bool,
    /// The shell that the user has chosen for pi, on a system that has no `sh`.
    shell: Option<PathBuf>,
}

impl Config {
    /// Reads `MUSTER_HOME`, `MUSTER_PI`, `MUSTER_HOST`, `MUSTER_MAX_LIVE`, `MUSTER_CEILING` and `MUSTER_OUTER`. The
    /// running program is taken to be `muster`.
    pub fn from_env() -> Result<Self, Refusal> {
        let text = |name| var(name).map(|value| value.to_string_lossy().into_owned());
        let no_home = || Refusal::new("HOME", "there is no home folder", "set HOME");
        let home = var("MUSTER_HOME").map(PathBuf::from).or_else(default_home).ok_or_else(no_home)?;
        let agent_dir = var("PI_CODING_AGENT_DIR").map_or("~/.pi/agent".into(), PathBuf::from);
        let host =
            text("MUSTER_HOST").map(|name| name.parse().map_err(|refusal: Refusal| refusal.within("MUSTER_HOST")));
        let max_live = text("MUSTER_MAX_LIVE").map(|count| {
            count.parse().map_err(|_| {
                Refusal::new("MUSTER_MAX_LIVE", format!("found `{count}`"), "write a whole number, 1 or more")
            })
        });
        let agent_dir = absolute(&agent_dir, "PI_CODING_AGENT_DIR")?;
        Ok(Self {
            max_live: max_live.transpose()?.unwrap_or(DEFAULT_MAX_LIVE),
            home: absolute(&home, "MUSTER_HOME")?,
            shell: if cfg!(windows) { shell_of_pi(&agent_dir) } else { None },
            agent_dir,
            pi: var("MUSTER_PI").map(pi_command).transpose()?,
            muster: env::current_exe()
                .map_err(|error| Refusal::new("muster", error.to_string(), "mount /proc, or reinstall muster"))?,
            default_host: host.transpose()?.unwrap_or_default(),
            ceiling: inherited("MUSTER_CEILING")?,
            outer: inherited(OuterStep::VARIABLE)?,
            is_started_by_model: MODELS_SHELL.into_iter().any(|name| var(name).is_some()),
        })
    }

    /// The variables that give another muster process these settings, wherever it starts. pi's command is passed apart.
    pub(crate) fn as_env(&self) -> Vec<(&'static str, OsString)> {
        let host = serde_json::to_value(self.default_host).unwrap_or_default();
        let mut variables = vec![
            ("MUSTER_HOME", self.home.clone().into()),
            ("MUSTER_HOST", host.as_str().unwrap_or_default().into()),
            ("MUSTER_MAX_LIVE", self.max_live.to_string().into()),
            ("MUSTER_PI", OsString::new()),
        ];
        variables.extend(var("PI_CODING_AGENT_DIR").map(|_| ("PI_CODING_AGENT_DIR", self.agent_dir.clone().into())));
        variables
    }

    pub(crate) fn shim(&self) -> Shim {
        Shim::new(&self.muster, SHIM_COMMAND).with_shell(self.shell.clone())
    }
}

fn var(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// What an outer run has passed down in this variable.
fn inherited<T: serde::de::DeserializeOwned + Default>(name: &str) -> Result<T, Refusal> {
    let Some(json) = var(name) else { return Ok(T::default()) };
    serde_json::from_slice(json.as_encoded_bytes())
        .map_err(|_| Refusal::new(name, "its value cannot be read", "leave it as muster set it"))
}

/// Another program's folder: the one that its variable names, or else its usual one.
pub(crate) fn folder_in_env(name: &str, usual: &str) -> Option<PathBuf> {
    absolute(&var(name).map_or(usual.into(), PathBuf::from), name).ok()
}

fn default_home() -> Option<PathBuf> {
    let folders = etcetera::choose_base_strategy().ok()?;
    // Windows has no folder for state. Its cache folder is `%LOCALAPPDATA%`, which does not roam between machines.
    Some(folders.state_dir().unwrap_or_else(|| folders.cache_dir()).join("muster"))
}

/// `shellPath` in the user's settings. pi itself reports a file that cannot be read.
fn shell_of_pi(agent_dir: &Path) -> Option<PathBuf> {
    let text = std::fs::read_to_string(agent_dir.join("settings.json")).ok()?;
    let settings: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    absolute(Path::new(settings.get("shellPath")?.as_str()?), "shellPath").ok()
}

/// Paths go into JSON and to children in other folders, so they are absolute and valid UTF-8.
pub(crate) fn absolute(path: &Path, place: &str) -> Result<PathBuf, Refusal> {
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(env::home_dir()?.join(rest)));
    let refuse = |problem: String| Refusal::new(place, format!("{}: {problem}", path.display()), "use another folder");
    let path = std::path::absolute(in_home.as_deref().unwrap_or(path)).map_err(|error| refuse(error.to_string()))?;
    if path.to_str().is_none() { Err(refuse("the path is not valid UTF-8".into())) } else { Ok(path) }
}

/// A program's path, or a command line with shell quoting. No shell runs it.
fn pi_command(value: OsString) -> Result<Vec<OsString>, Refusal> {
    let words = match value.to_str() {
        Some(line) if !Path::new(line).exists() => {
            shlex::split(line).unwrap_or_default().into_iter().map(Into::into).collect()
        }
        _ => vec![value],
    };
    if words.is_empty() {
        return Err(Refusal::new("MUSTER_PI", "it is not a command", "set it to the path of pi, or unset it"));
    }
    // Children start in other folders.
    let anchored = |word: OsString| {
        let relative_path = word.to_string_lossy().contains(std::path::is_separator) && Path::new(&word).exists();
        std::path::absolute(&word).ok().filter(|_| relative_path).map_or(word, Into::into)
    };
    Ok(words.into_iter().map(anchored).collect())
}

/// Whether a run ends with the process that starts it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Attachment {
    /// This process supervises it, and stops it on shutdown.
    Attached,
    /// A process of its own does.
    Detached,
}
