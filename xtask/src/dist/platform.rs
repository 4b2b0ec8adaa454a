//! The platform that a release runs on.

use std::env::consts::{ARCH, OS};
use std::fmt;

use anyhow::{Result, bail};

/// A platform, in the words of Node and npm.
pub struct Platform {
    pub os: &'static str,
    pub cpu: &'static str,
    /// The C library that must be there. A musl build is static, and needs none.
    pub libc: Option<&'static str>,
}

impl Platform {
    /// This machine's.
    pub fn this() -> Result<Self> {
        let os = match OS {
            "linux" => "linux",
            "macos" => "darwin",
            _ => bail!("muster runs on Linux and macOS, and this is {OS}"),
        };
        let cpu = match ARCH {
            "x86_64" => "x64",
            "aarch64" => "arm64",
            _ => bail!("muster is packaged for x86_64 and aarch64; on {ARCH}, use `cargo install --path crates/cli`"),
        };
        Ok(Self { os, cpu, libc: cfg!(target_env = "gnu").then_some("glibc") })
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.os, self.cpu)
    }
}
