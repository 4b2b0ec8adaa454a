//! Finding pi, and checking that it is new enough.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use muster_platform::process::Program;
use semver::Version;
use serde::Deserialize;

use crate::blocking::blocking;
use crate::executor::local::backend::BackendConfig;
use crate::executor::local::backend::program::version_text;

/// The oldest pi that muster is tested with.
const OLDEST: Version = Version::new(1, 10, 0);
const FIX: &str =
    "run `npm install -g @earendil-works/pi-coding-agent`, or set MUSTER_PI to the command that starts pi";
const VERSION_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(crate) enum InstallationError {
    #[error("pi's command is empty; {FIX}")]
    NoCommand,
    #[error("pi was not found as `{}`; {FIX}", .0.display())]
    NotFound(OsString),
    #[error("pi {0} is too old: muster needs {OLDEST} or later; {FIX}")]
    TooOld(Version),
    #[error("`pi --version` gave no version; check that MUSTER_PI names pi")]
    NoVersion,
}

/// The pi that children run.
pub(crate) struct Installation {
    /// The program, as an absolute path, and its leading arguments.
    argv: Vec<OsString>,
    /// `None` for a wrapper that does not say. It is given the benefit of the doubt.
    pub version: Option<Version>,
    /// The file in pi's bundle that holds the modules it offers to extensions.
    pub modules: Option<PathBuf>,
}

impl Installation {
    pub async fn locate(config: &BackendConfig) -> Result<Self, InstallationError> {
        let command = config.pi.clone();
        let mut pi = blocking(move || Self::on_disk(&command)).await?;
        // Asking pi for its version costs as much as starting it, so that is the last resort.
        if pi.version.is_none() {
            let printed = version_text(Program::new(&pi.argv), &config.shim, VERSION_LIMIT).await;
            pi.version = printed.unwrap_or_default().lines().find_map(version_in);
        }
        match pi.version {
            // A pre-release of the oldest version will do.
            Some(version) if Version::new(version.major, version.minor, version.patch) < OLDEST => {
                Err(InstallationError::TooOld(version))
            }
            _ => Ok(pi),
        }
    }

    /// All that can be known without running pi.
    fn on_disk(command: &[OsString]) -> Result<Self, InstallationError> {
        let (name, leading) = command.split_first().ok_or(InstallationError::NoCommand)?;
        let program = which::which(name).ok().and_then(|path| std::path::absolute(path).ok());
        let program = program.ok_or_else(|| InstallationError::NotFound(name.clone()))?;
        let argv: Vec<OsString> = [program.into()].into_iter().chain(leading.iter().cloned()).collect();
        let mut files = argv.iter().filter_map(|file| Path::new(file).canonicalize().ok());
        let (version, entry) = files.find_map(|file| Some((packaged_version(&file)?, file))).unzip();
        Ok(Self { version, modules: entry.and_then(|entry| module_table(&entry)), argv })
    }

    /// A pi in RPC mode that loads `extension` before any other.
    pub fn rpc(&self, extension: &Path) -> Program {
        // `child/pi.ts` reads this. It is always set, since an outer muster's value may be for another pi.
        let modules = ("MUSTER_PI_MODULES", self.modules.clone().unwrap_or_default());
        Program::new(&self.argv).args(["--mode", "rpc", "--no-themes", "-e"]).args([extension]).envs([modules])
    }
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

/// Finding this file only saves time: without it, our scripts are loaded as an ordinary extension is.
fn module_table(entry: &Path) -> Option<PathBuf> {
    let mut chunks = std::fs::read_dir(entry.with_file_name("chunks")).ok()?.flatten();
    let file = chunks.find(|chunk| chunk.file_name().as_encoded_bytes().starts_with(b"virtual-modules-"))?.path();
    std::fs::read_to_string(&file).ok()?.contains("export{VIRTUAL_MODULES}").then_some(file)
}

/// Takes only a line that is nothing but a version, since a wrapper's banner may name the version of anything.
fn version_in(line: &str) -> Option<Version> {
    line.trim().trim_start_matches("pi ").trim_start_matches('v').parse().ok()
}
