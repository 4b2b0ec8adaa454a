//! Wine, and the Windows programs that the tests need. Each function puts one in a new folder.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::debian::Debian;
use crate::cross::{WINDOWS, cargo_for};
use crate::shell::{conda_create, run};

const MINGW: &str = "x86_64-w64-mingw32";
const BRUSH: &str = "brush-shell@0.4.0";

pub fn wine(debian: &Debian, folder: &Path) -> Result<()> {
    debian.unpack(&["wine", "wine64", "dash", "libc-bin"], folder)?;
    // The package's install script would mark this library as one of Wine's own.
    let mut zlib = fs::read(folder.join(format!("usr/{MINGW}/lib/zlib1.dll")))?;
    let mark = zlib.get_mut(64..96).context("zlib1.dll is damaged")?;
    mark.copy_from_slice(&[*b"Wine builtin DLL", [0; 16]].concat());
    Ok(fs::write(folder.join("usr/lib/x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll"), zlib)?)
}

pub fn node(folder: &Path) -> Result<()> {
    run(conda_create(folder)?.arg("nodejs=22").env("CONDA_SUBDIR", "win-64"))
}

/// Neither Debian nor conda-forge has a git for Windows, so it is compiled.
pub fn git(debian: &Debian, folder: &Path) -> Result<()> {
    fs::create_dir(folder)?;
    let scratch = tempfile::tempdir_in(folder)?;
    let (source, zlib) = (scratch.path(), scratch.path().join(format!("zlib/usr/{MINGW}")));
    debian.unpack_source("git", source)?;
    debian.unpack(&["libz-mingw-w64-dev"], &source.join("zlib"))?;
    let mut make = Command::new("make");
    make.args(["--silent", &format!("--jobs={}", std::thread::available_parallelism()?), "git.exe"]);
    make.args(["uname_S=MINGW", "MSYSTEM=MINGW64", "USE_LIBPCRE=", "HAVE_LIBCHARSET_H=", "USE_NED_ALLOCATOR="]);
    make.args(["OPENSSL", "CURL", "EXPAT", "GETTEXT", "ICONV"].map(|library| format!("NO_{library}=1")));
    make.args([format!("CC={MINGW}-gcc"), format!("AR={MINGW}-ar"), format!("RC={MINGW}-windres -O coff")]);
    make.args([
        format!("CFLAGS=-O0 -I{}/include", zlib.display()),
        format!("LDFLAGS=-static -L{}/lib", zlib.display()),
    ]);
    run(make.current_dir(source))?;
    Ok(fs::rename(source.join("git.exe"), folder.join("git.exe"))?)
}

/// The bash of MSYS, which Git Bash is, hangs under Wine. brush stands in for it, laid out as in Git for Windows.
pub fn shell(folder: &Path) -> Result<()> {
    fs::create_dir(folder)?;
    let build = tempfile::tempdir_in(folder)?;
    let mut install = cargo_for(WINDOWS, "install", build.path())?;
    install.args([BRUSH, "--locked", "--debug", "--no-default-features", "--features", "minimal", "--root"]);
    run(install.arg(folder).env("CARGO_PROFILE_DEV_DEBUG", "false"))?;
    fs::create_dir_all(folder.join("usr/bin"))?;
    fs::hard_link(folder.join("bin/brush.exe"), folder.join("usr/bin/sh.exe"))?;
    Ok(fs::rename(folder.join("bin/brush.exe"), folder.join("bin/bash.exe"))?)
}
