//! The platforms that a release runs on.

use std::env::consts::{ARCH, OS};
use std::fmt;

use anyhow::{Context, Result};

/// A platform, in the words of Node and npm.
#[derive(Clone, Copy)]
pub struct Platform {
    pub os: &'static str,
    pub cpu: &'static str,
}

impl Platform {
    /// Those that .github/workflows/release.yml builds.
    pub const ALL: [Self; 5] = [
        Self { os: "darwin", cpu: "arm64" },
        Self { os: "darwin", cpu: "x64" },
        Self { os: "linux", cpu: "arm64" },
        Self { os: "linux", cpu: "x64" },
        Self { os: "win32", cpu: "x64" },
    ];

    /// This machine's.
    pub fn this() -> Result<Self> {
        let os = OS.replace("macos", "darwin").replace("windows", "win32");
        let cpu = ARCH.replace("x86_64", "x64").replace("aarch64", "arm64");
        let found = Self::ALL.into_iter().find(|platform| platform.os == os && platform.cpu == cpu);
        found.with_context(|| {
            format!("muster is not packaged for {OS} on {ARCH}; use `cargo install --path crates/cli`")
        })
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.os, self.cpu)
    }
}
