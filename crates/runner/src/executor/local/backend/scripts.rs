//! The code that runs inside pi. It is part of the binary, and is written out for pi to load.
//!
//! Its source is the TypeScript in `child/`. After a change there, run
//! `cargo xtask codegen`. A test fails if that was forgotten.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::pi::Pi;

macro_rules! embed {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../../child/generated/", $name)))),*] };
}

const FILES: &[(&str, &str)] = &embed![
    "child.js",
    "pi.js",
    "pool.js",
    "pool-child.js",
    "pool-io.js",
    "pool-models.js",
    "pool-modules.js",
    "pool-resources.js",
    "pool-scope.js",
    "pool-session.js",
    "pool-warm.js",
    "process.js",
    "protocol.js",
    "structured-output.js",
    "supervisor-tools.js",
    "worktree.js"
];

/// Names the folder, so that different versions of muster can share a home.
static DIGEST: LazyLock<String> = LazyLock::new(|| {
    let hash = FILES.iter().fold(Sha256::new(), |hash, (name, text)| hash.chain_update(name).chain_update(text));
    hash.finalize().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
});

// The manifest decides whether pi leaves the scripts to Node, or transpiles them. See `child/pi.ts`.
const NATIVE: (&str, &str) = ("package.json", r#"{"type":"module"}"#);
const TRANSPILED: (&str, &str) = ("package.json", "{}");

/// The folder that holds the scripts.
pub(super) struct Scripts(PathBuf);

impl Scripts {
    /// Writes whichever scripts are missing or damaged. Other supervisors may be doing the same.
    pub fn install(home: &Path, pi: &Pi) -> Result<Self, String> {
        let (suffix, manifest) = if pi.modules.is_some() { ("", NATIVE) } else { ("-transpiled", TRANSPILED) };
        let folder = home.join("runtime").join(format!("{}{suffix}", *DIGEST));
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        write_all(&folder, manifest).map_err(|error| unwritable(&folder, &error))?;
        Ok(Self(folder))
    }

    /// The extension of a child in a process of its own.
    pub fn process(&self) -> PathBuf {
        self.0.join("process.js")
    }

    /// The extension that makes a pi the pool.
    pub fn pool(&self) -> PathBuf {
        self.0.join("pool.js")
    }

    /// A private file with this content, which goes when it is dropped.
    pub fn scratch(&self, content: &[u8]) -> Result<NamedTempFile, String> {
        scratch(&self.0, content).map_err(|error| unwritable(&self.0, &error))
    }
}

fn write_all(folder: &Path, manifest: (&str, &str)) -> io::Result<()> {
    muster_platform::files::create_private(folder)?;
    for (name, text) in FILES.iter().chain([&manifest]) {
        let path = folder.join(name);
        if !std::fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
            scratch(folder, text.as_bytes())?.persist(path)?;
        }
    }
    Ok(())
}

fn scratch(folder: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    Ok(file)
}

fn unwritable(folder: &Path, error: &io::Error) -> String {
    format!("cannot write to {}: {error}; set MUSTER_HOME to a folder that can be written", folder.display())
}
