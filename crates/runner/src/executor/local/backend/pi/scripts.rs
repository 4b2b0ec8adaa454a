//! The code that runs inside pi. It is part of the binary, and is written out for pi to load.
//!
//! Its source is the TypeScript in `child/`. After a change there, run
//! `cargo xtask codegen`. A test fails if that was forgotten.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::installation::{Installation, Modules};
use crate::blocking::briefly;
use crate::files::{Cannot, FileError, persist};

macro_rules! embed {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../../../child/generated/", $name)))),*] };
}

const FILES: &[(&str, &str)] = &embed![
    "cache-key.js",
    "child.js",
    "fork-payload.js",
    "fork-prefix.js",
    "fork-tools.js",
    "fork.js",
    "gate.js",
    "host.js",
    "liveness.js",
    "mcp-tools.js",
    "messages.js",
    "pi.js",
    "pi-internals.js",
    "pool.js",
    "pool-child.js",
    "pool-io.js",
    "pool-limits.js",
    "pool-models.js",
    "pool-modules.js",
    "pool-resources.js",
    "pool-scope.js",
    "pool-session.js",
    "pool-warm.js",
    "process.js",
    "prompt.js",
    "protocol.js",
    "providers.js",
    "rate-limit.js",
    "sandbox.js",
    "schema-refs.js",
    "sessions.js",
    "structured-output.js",
    "supervisor-tools.js",
    "upgrade.js",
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

#[derive(Debug, thiserror::Error)]
#[error("{0}; set MUSTER_HOME to a folder that can be written")]
pub(super) struct ScriptsError(#[from] FileError);

/// The folder that holds the scripts.
pub(super) struct Scripts(PathBuf);

impl Scripts {
    /// Writes whichever scripts are missing or damaged. Other supervisors may be doing the same.
    pub async fn install(home: &Path, pi: &Installation) -> Result<Self, ScriptsError> {
        let has_table = matches!(pi.files.modules, Modules::Table(_));
        let (suffix, manifest) = if has_table { ("", NATIVE) } else { ("-transpiled", TRANSPILED) };
        let folder = home.join("runtime").join(format!("{}{suffix}", *DIGEST));
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        let scripts = Self(folder.clone());
        briefly(move || write_all(&folder, manifest)).await.cannot("write to", &scripts.0)?;
        Ok(scripts)
    }

    /// The extension of a child in a process of its own.
    pub fn process(&self) -> PathBuf {
        self.0.join("process.js")
    }

    /// The extension that makes a pi the pool.
    pub fn pool(&self) -> PathBuf {
        self.0.join("pool.js")
    }

    /// A private file with this content, which is removed when it is dropped.
    pub async fn temporary_file(&self, content: Vec<u8>) -> Result<NamedTempFile, ScriptsError> {
        let folder = self.0.clone();
        Ok(briefly(move || temporary_file(&folder, &content)).await.cannot("write to", &self.0)?)
    }
}

fn write_all(folder: &Path, manifest: (&str, &str)) -> io::Result<()> {
    muster_platform::files::create_private(folder)?;
    for (name, text) in FILES.iter().chain([&manifest]) {
        let path = folder.join(name);
        if !std::fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
            persist(temporary_file(folder, text.as_bytes())?, &path)?;
        }
    }
    Ok(())
}

fn temporary_file(folder: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    Ok(file)
}
