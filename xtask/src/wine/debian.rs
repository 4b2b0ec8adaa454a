//! Packages of Debian 13, from the mirror that this system uses. apt keeps its state apart, and installs nothing.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{read, run};

/// Under the Wine 8 of Debian 12, Node cannot connect to loopback.
const SUITE: &str = "trixie";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

pub struct Debian {
    state: PathBuf,
}

impl Debian {
    pub fn new(state: PathBuf) -> Self {
        Self { state }
    }

    /// Unpacks these packages into `folder`, with all that they need.
    pub fn unpack(&self, packages: &[&str], folder: &Path) -> Result<()> {
        run(self.apt()?.args(["install", "--yes", "--download-only", "--no-install-recommends"]).args(packages))?;
        for archive in files_in(&self.state.join("cache/archives"), ".deb")? {
            read(Command::new("dpkg-deb").arg("--extract").args([&archive, folder]))?;
            fs::remove_file(archive)?;
        }
        Ok(())
    }

    /// Unpacks the source of a package into `folder`, as its authors released it.
    pub fn unpack_source(&self, package: &str, folder: &Path) -> Result<()> {
        run(self.apt()?.args(["source", "--download-only", package]).current_dir(folder))?;
        let archive = files_in(folder, ".orig.tar.xz")?.pop().with_context(|| format!("{package} has no source"))?;
        run(Command::new("tar").args(["--strip-components=1", "-xf"]).arg(archive).current_dir(folder))
    }

    /// An `apt-get` that has current lists, and takes no package for installed.
    fn apt(&self) -> Result<Command> {
        for folder in ["lists/partial", "cache/archives/partial"] {
            fs::create_dir_all(self.state.join(folder))?;
        }
        let sources =
            ["deb", "deb-src"].map(|kind| Ok(format!("{kind} [signed-by={KEYRING}] {} {SUITE} main\n", mirror()?)));
        fs::write(self.state.join("sources.list"), sources.into_iter().collect::<Result<String>>()?)?;
        fs::write(self.state.join("status"), "")?;
        let places = [
            ("Etc::SourceList", "sources.list"),
            ("Etc::SourceParts", "none"),
            ("State::Lists", "lists"),
            ("State::status", "status"),
            ("Cache", "cache"),
        ];
        let options = places.map(|(name, place)| format!("-oDir::{name}={}", self.state.join(place).display()));
        let [mut update, command] = [(); 2].map(|()| {
            let mut apt = Command::new("apt-get");
            apt.arg("-qq").args(&options);
            apt
        });
        run(update.arg("update")).map(|()| command)
    }
}

fn mirror() -> Result<String> {
    let mut apt = Command::new("apt-get");
    let mirrors = read(apt.args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)"]))?;
    let main = mirrors.lines().find(|mirror| mirror.ends_with("/debian/"));
    Ok(main.context("apt's sources have no mirror of Debian")?.to_owned())
}

fn files_in(folder: &Path, ending: &str) -> Result<Vec<PathBuf>> {
    let files = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    Ok(files.filter(|file| file.to_string_lossy().ends_with(ending)).collect())
}
