//! The files of a release: one [`Bundle`], packed by `tar`, by `npm`, and in two parts for npm's registry.

mod bundle;
mod notices;
mod npm;
mod platform;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use muster_testkit::paths::profile_dir;
use sha2::{Digest, Sha256};

pub use self::bundle::{Bundle, PACKAGE};
use self::platform::Platform;
use crate::shell;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const NOTICES: &str = "THIRD-PARTY-LICENSES";

#[derive(clap::Args)]
pub struct Options {
    /// The folder to write to [default: target/dist]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    bundle: Bundle,
}

/// Writes the archive and the tarball, a checksum of each, and the registry's packages. It prints the paths of the packed files.
pub fn run(options: &Options) -> Result<()> {
    // Before the build, which takes minutes.
    npm::command()?;
    let out = options.out.clone().unwrap_or_else(|| profile_dir().with_file_name("dist"));
    fs::create_dir_all(&out).with_context(|| format!("cannot make {}", out.display()))?;
    let out = std::path::absolute(out)?;

    let release = format!("{VERSION}-{}", Platform::this()?);
    let (name, scratch) = (format!("muster-{release}"), tempfile::tempdir_in(&out)?);
    let folder = scratch.path().join(&name);
    options.bundle.write(&folder)?;
    fs::write(folder.join(NOTICES), notices::collect()?)?;

    let (archive, tarball) = (out.join(format!("{name}.tar.gz")), out.join(format!("{PACKAGE}-{release}.tgz")));
    // GNU tar would take the drive in a Windows path for a host.
    shell::run(tar().arg("-czf").arg(format!("../{name}.tar.gz")).arg(&name).current_dir(&scratch))?;
    fs::rename(npm::pack(&folder, scratch.path())?, &tarball)?;
    for file in [archive, tarball] {
        write_checksum(&file)?;
        println!("{}", file.display());
    }
    npm::pack_for_registry(&folder, &out.join("npm"))?.iter().for_each(|file| println!("{}", file.display()));
    Ok(())
}

/// A `tar` that records neither who made the archive nor macOS's file attributes.
fn tar() -> Command {
    let flags: &[&str] = if cfg!(target_os = "macos") {
        &["--uid", "0", "--gid", "0", "--no-xattrs"]
    } else {
        &["--owner=0", "--group=0"]
    };
    let mut tar = Command::new("tar");
    tar.args(flags).arg("--numeric-owner").env("COPYFILE_DISABLE", "1");
    tar
}

/// Writes `FILE.sha256`, as `sha256sum -c` reads it.
fn write_checksum(file: &Path) -> Result<()> {
    let digest: String = Sha256::digest(fs::read(file)?).iter().map(|byte| format!("{byte:02x}")).collect();
    let name = file.file_name().unwrap_or_default().display();
    Ok(fs::write(file.with_added_extension("sha256"), format!("{digest}  {name}\n"))?)
}
