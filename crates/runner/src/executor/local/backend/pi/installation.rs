//! Finding pi, and checking that it is new enough.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use muster_platform::RealPath;
use muster_platform::paths::command_for;
use muster_platform::process::Program;
use semver::Version;
use serde::Deserialize;

use crate::blocking::blocking;
use crate::executor::local::backend::BackendConfig;
use crate::executor::local::backend::program::version_text;

/// The oldest pi that muster is tested with.
const OLDEST: Version = Version::new(1, 10, 0);
/// As pi's package asks. On an older one, npm silently picks an old pi, and a new pi fails with a syntax error.
pub(super) const OLDEST_NODE: Version = Version::new(22, 19, 0);
const FIX: &str =
    "run `npm install -g @earendil-works/pi-coding-agent`, or set MUSTER_PI to the command that starts pi";
const VERSION_LIMIT: Duration = Duration::from_secs(10);
/// Extensions look for this variable, to do in a subagent only what makes sense there.
const IN_CHILD: &str = "PI_SUBAGENT_CHILD";
/// What `child/pi.ts` needs of the table of modules.
const TABLE_PARTS: [&str; 3] =
    ["export{VIRTUAL_MODULES}", r#""@earendil-works/pi-ai":"#, r#""@earendil-works/pi-coding-agent":"#];

#[derive(Debug, thiserror::Error)]
pub(crate) enum InstallationError {
    #[error("pi's command is empty; with Node {OLDEST_NODE} or later, {FIX}")]
    NoCommand,
    #[error("pi was not found as `{}`; with Node {OLDEST_NODE} or later, {FIX}", .0.display())]
    NotFound(OsString),
    #[error("pi {0} is too old: muster needs {OLDEST} or later; with Node {OLDEST_NODE} or later, {FIX}")]
    TooOld(Version),
    #[error("`pi --version` gave no version; check that MUSTER_PI names pi")]
    NoVersion,
}

/// The pi that children run.
pub(crate) struct Installation {
    pub(super) files: Files,
    /// `None` for a wrapper that does not say. It is given the benefit of the doubt.
    pub version: Option<Version>,
}

/// All that can be known without running pi.
#[derive(PartialEq)]
pub(super) struct Files {
    /// The program, as an absolute path, and its leading arguments.
    argv: Vec<OsString>,
    modified: Option<SystemTime>,
    packaged_version: Option<Version>,
    pub modules: Modules,
    /// The starts of the paths of the locks that pi holds while it refreshes a provider's token, or an MCP server's.
    refresh_locks: [PathBuf; 2],
}

/// The file in pi's bundle that holds the modules it offers to extensions. Finding it only saves time: without it, our
/// scripts are loaded as an ordinary extension is.
#[derive(PartialEq)]
pub(super) enum Modules {
    Table(PathBuf),
    /// pi is one binary, or is behind a wrapper.
    NoBundle,
    /// The bundle is not laid out as we know it.
    Unrecognized,
}

impl Files {
    pub async fn find(config: &BackendConfig) -> Result<Self, InstallationError> {
        let (command, agent_dir) = (config.pi.clone(), config.agent_dir.clone());
        blocking(move || Self::read(&command, &agent_dir)).await
    }

    fn read(command: &[OsString], agent_dir: &Path) -> Result<Self, InstallationError> {
        let (name, leading) = command.split_first().ok_or(InstallationError::NoCommand)?;
        let program = which::which(name).ok().and_then(|path| std::path::absolute(path).ok());
        let program = program.ok_or_else(|| InstallationError::NotFound(name.clone()))?;
        let modified = program.metadata().and_then(|file| file.modified()).ok();
        let argv: Vec<OsString> = command_for(program).into_iter().chain(leading.iter().cloned()).collect();
        let mut files = argv.iter().filter_map(|file| Path::new(file).real_path().ok());
        let (packaged_version, entry) = files.find_map(|file| Some((packaged_version(&file)?, file))).unzip();
        let modules = entry.map_or(Modules::NoBundle, |entry| modules(&entry));
        Ok(Self { argv, modified, packaged_version, modules, refresh_locks: refresh_locks(agent_dir) })
    }

    /// False while the package that `earlier` came from is gone, although its program, Node, is not.
    pub fn can_replace(&self, earlier: &Self) -> bool {
        self.packaged_version.is_some() || earlier.packaged_version.is_none()
    }
}

impl Installation {
    pub(super) async fn of(files: Files, config: &BackendConfig) -> Result<Self, InstallationError> {
        let mut version = files.packaged_version.clone();
        // Asking pi for its version costs as much as starting it, so that is the last resort.
        if version.is_none() {
            let printed = version_text(Program::new(&files.argv), &config.shim, VERSION_LIMIT).await;
            version = printed.unwrap_or_default().lines().find_map(version_in);
        }
        match version {
            // A pre-release of the oldest version will do.
            Some(version) if Version::new(version.major, version.minor, version.patch) < OLDEST => {
                Err(InstallationError::TooOld(version))
            }
            version => Ok(Self { files, version }),
        }
    }

    pub fn warning(&self) -> Option<&'static str> {
        let warning = "pi has changed VIRTUAL_MODULES in its bundle, so children start more slowly; upgrade muster";
        (self.files.modules == Modules::Unrecognized).then_some(warning)
    }

    /// A pi in RPC mode that loads `extension` before any other.
    pub fn rpc(&self, extension: &Path) -> Program {
        // `child/pi.ts` reads this. It is always set, since an outer muster's value may be for another pi.
        let table = if let Modules::Table(file) = &self.files.modules { file.as_os_str() } else { "".as_ref() };
        Program::new(&self.files.argv)
            .args(["--mode", "rpc", "--no-themes", "-e"])
            .args([extension])
            .envs([("MUSTER_PI_MODULES", table), (IN_CHILD, "1".as_ref())])
            // The provider has already revoked the old token, so a refresh that is cut off signs the user out.
            .busy_while_locked(self.files.refresh_locks.clone())
    }
}

fn refresh_locks(agent_dir: &Path) -> [PathBuf; 2] {
    let keys = agent_dir.join("auth.json");
    // pi locks the file that a link leads to.
    let keys = if keys.is_symlink() { keys.real_path().unwrap_or(keys) } else { keys };
    [keys.with_added_extension("lock"), agent_dir.join("mcp-auth-refresh-")]
}

/// The version in the `package.json` above `file`, if that package is pi.
fn packaged_version(file: &Path) -> Option<Version> {
    #[derive(Deserialize)]
    struct Package {
        name: String,
        version: String,
    }
    file.ancestors().skip(1).take(4).find_map(|folder| {
        let package: Package = serde_json::from_slice(&std::fs::read(folder.join("package.json")).ok()?).ok()?;
        package.name.ends_with("/pi-coding-agent").then(|| package.version.parse().ok())?
    })
}

fn modules(entry: &Path) -> Modules {
    let Ok(chunks) = std::fs::read_dir(entry.with_file_name("chunks")) else { return Modules::NoBundle };
    let is_table = |text: String| TABLE_PARTS.iter().all(|part| text.contains(part));
    let named = chunks.flatten().filter(|chunk| chunk.file_name().as_encoded_bytes().starts_with(b"virtual-modules-"));
    let mut tables = named.map(|chunk| chunk.path()).filter(|file| std::fs::read_to_string(file).is_ok_and(is_table));
    // With two, an old one has been left behind, and nothing says which.
    match (tables.next(), tables.next()) {
        (Some(file), None) => Modules::Table(file),
        _ => Modules::Unrecognized,
    }
}

/// Takes only a line that is nothing but a version, since a wrapper's banner may name the version of anything.
fn version_in(line: &str) -> Option<Version> {
    line.trim().trim_start_matches("pi ").trim_start_matches('v').parse().ok()
}
