//! Finding pi, and checking that it is new enough.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use muster_platform::process::Program;
use muster_protocol::{Frame, Framer};
use semver::Version;
use serde::Deserialize;

use super::HostConfig;
use super::output::{Line, Output};

const PACKAGE: &str = "@earendil-works/pi-coding-agent";
/// The oldest pi that muster is tested with.
const OLDEST: Version = Version::new(1, 10, 0);
/// What pi prints when another pi holds one of its config files. It then goes on with defaults.
pub(super) const LOCK_WARNING: &str = "Lock file is already being held";
const VERSION_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Pi {
    /// The program, as an absolute path, and its leading arguments.
    argv: Vec<OsString>,
    /// `None` for a wrapper that does not say. It is given the benefit of the doubt.
    pub version: Option<Version>,
    /// The file in pi's bundle that holds the modules it offers to extensions.
    pub modules: Option<PathBuf>,
}

impl Pi {
    pub async fn locate(config: &HostConfig) -> Result<Self, String> {
        let fix = format!("run `npm install -g {PACKAGE}`, or set MUSTER_PI to the command that starts pi");
        let (name, leading) = config.pi.split_first().ok_or_else(|| format!("pi's command is empty; {fix}"))?;
        let program = which::which(name).ok().and_then(|path| std::path::absolute(path).ok());
        let program = program.ok_or_else(|| format!("pi was not found as `{}`; {fix}", name.display()))?;
        let argv: Vec<OsString> = [program.into()].into_iter().chain(leading.iter().cloned()).collect();
        // Asking pi for its version costs as much as starting it.
        let mut files = argv.iter().filter_map(|file| Path::new(file).canonicalize().ok());
        let (version, modules) = match files.find_map(|file| Some((packaged_version(&file)?, file))) {
            Some((version, entry)) => (Some(version), module_table(&entry)),
            None => (reported_version(config, &argv).await, None),
        };
        match version {
            Some(version) if Version::new(version.major, version.minor, version.patch) < OLDEST => {
                Err(format!("pi {version} is too old: muster needs {OLDEST} or later; {fix}"))
            }
            version => Ok(Self { argv, version, modules }),
        }
    }

    /// The command for a pi in RPC mode that loads `extension` before any other.
    pub fn rpc(&self, extension: &Path) -> Vec<OsString> {
        let own = ["--mode".into(), "rpc".into(), "--no-themes".into(), "-e".into(), extension.into()];
        self.argv.iter().cloned().chain(own).collect()
    }

    /// What `child/pi.ts` needs. It is always set, since an outer muster's value may be for another pi.
    pub fn env(&self) -> (OsString, OsString) {
        ("MUSTER_PI_MODULES".into(), self.modules.clone().unwrap_or_default().into())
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

/// Only a shortcut: with any other layout, the scripts are loaded as an ordinary extension is.
fn module_table(entry: &Path) -> Option<PathBuf> {
    let mut chunks = std::fs::read_dir(entry.with_file_name("chunks")).ok()?.flatten();
    let file = chunks.find(|chunk| chunk.file_name().as_encoded_bytes().starts_with(b"virtual-modules-"))?.path();
    std::fs::read_to_string(&file).ok()?.contains("export{VIRTUAL_MODULES}").then_some(file)
}

async fn reported_version(config: &HostConfig, argv: &[OsString]) -> Option<Version> {
    let running = Program::new(argv).args(["--version"]).spawn(&config.shim).ok()?;
    let mut output = Output::new(running, Framer::new(200), |frame| match frame {
        Frame::Line(line) => version_in(str::from_utf8(line).ok()?),
        Frame::TooLong(_) => None,
    });
    let first = async {
        loop {
            match output.next().await? {
                Line::Stdout(version) => return Some(version),
                Line::Stderr(_) => {}
            }
        }
    };
    let version = tokio::time::timeout(VERSION_LIMIT, first).await.ok().flatten();
    output.tree().end().await;
    version
}

/// Only a line that is nothing but a version: a wrapper's banner may name the version of anything.
fn version_in(line: &str) -> Option<Version> {
    line.trim().trim_start_matches("pi ").trim_start_matches('v').parse().ok()
}
