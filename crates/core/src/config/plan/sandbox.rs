//! The `sandbox` field.

use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Refusal;
use crate::config::input::{Place, Read, as_bool, object, same_name, word};
use crate::types::outcome::display_as_serialized;
use crate::types::paths::common_to;

/// Stands for the run's shared folder at the start of a path in `write`.
pub const CHAIN_DIR: &str = "{chain_dir}";
const MAX_PATHS: usize = 64;

/// What the operating system lets a step's commands and file tools do. They can always read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sandbox {
    /// Whether they can write in the step's folder.
    pub mode: SandboxMode,
    /// Further files and folders that they can write.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub write: Vec<PathBuf>,
    /// Whether they can open connections.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub network: bool,
}

/// Where a sandbox lets a step write, besides a temporary folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxMode {
    /// Nowhere.
    ReadOnly,
    /// In its own folder, and in `{chain_dir}`.
    Workspace,
}

/// The field as it is written. `false` is `None`.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(inline, with = "WrittenSandbox")]
pub(crate) struct SandboxChoice(pub Option<Sandbox>);

#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[expect(dead_code, reason = "only its schema is used")]
enum WrittenSandbox {
    /// This mode, with no network.
    Mode(SandboxMode),
    /// A mode, with more than it allows by itself.
    With(Sandbox),
    /// `workspace` (`true`), or none (`false`).
    Flag(bool),
}

impl Sandbox {
    pub(crate) fn of(mode: SandboxMode) -> Self {
        Self { mode, write: Vec::new(), network: false }
    }

    /// What both allow a step that works in `folder`.
    pub(crate) fn narrowed_by(&self, other: &Self, folder: &Path) -> Self {
        let workspace = [folder.to_owned(), CHAIN_DIR.into()];
        let reach = |sandbox: &Self| {
            let by_mode = workspace.iter().filter(|_| sandbox.mode == SandboxMode::Workspace);
            sandbox.write.iter().chain(by_mode).cloned().collect::<Vec<_>>()
        };
        let mode = self.mode.min(other.mode);
        let mut write = common_to(&reach(self), &reach(other));
        write.retain(|path| mode == SandboxMode::ReadOnly || !workspace.contains(path));
        Self { mode, write, network: self.network && other.network }
    }

    /// The same before any step's folder is known, when a path with `..` could lead anywhere.
    pub(crate) fn narrowed_as_written(&self, other: &Self) -> Self {
        let mut both = self.narrowed_by(other, Path::new("."));
        both.write.retain(|path| !path.iter().any(|name| name == ".."));
        both
    }

    /// Whether a value is meant for this field. Other runners have one of its name, with words such as `docker`.
    pub(crate) fn is_ours(value: &Value) -> bool {
        value.get("mode").is_some() || SandboxChoice::read(value, &Place::default()).is_ok()
    }
}

impl Read for SandboxChoice {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        if let Some(is_on) = as_bool(value).or(value.as_str().filter(|text| same_name(text, "none")).map(|_| false)) {
            return Ok(Self(is_on.then(|| Sandbox::of(SandboxMode::Workspace))));
        } else if !value.is_object() {
            return SandboxMode::read(value, place).map(|mode| Self(Some(Sandbox::of(mode))));
        }
        object(value, place, |fields| {
            let (write, network) = (fields.take::<Paths>("write")?, fields.take("network")?);
            let missing = || Refusal::new(place, "it has no `mode`", "add `mode`: `read-only` or `workspace`");
            let mode = fields.take("mode")?.ok_or_else(missing)?;
            let write = write.map(|paths| paths.0).unwrap_or_default();
            Ok(Self(Some(Sandbox { mode, write, network: network.unwrap_or_default() })))
        })
    }
}

impl Read for SandboxMode {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        if value.as_str().is_some_and(|text| same_name(text, "workspace-write")) {
            return Ok(Self::Workspace);
        }
        word(value, place, &[("read-only", Self::ReadOnly), ("workspace", Self::Workspace)])
    }
}

/// One path, or a list.
struct Paths(Vec<PathBuf>);

impl Read for Paths {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let paths = if value.is_array() { Vec::read(value, place)? } else { vec![PathBuf::read(value, place)?] };
        if paths.len() > MAX_PATHS {
            return Err(Refusal::new(place, format!("it has more than {MAX_PATHS} paths"), "name a folder above them"));
        }
        let is_unexpanded = |path: &&PathBuf| {
            let rest = path.strip_prefix(CHAIN_DIR).unwrap_or(path).to_string_lossy();
            rest.contains(['*', '$', '{', '\0']) || (path.starts_with(CHAIN_DIR) && rest.contains(".."))
        };
        if let Some(path) = paths.iter().find(is_unexpanded) {
            let hint = "name a file or a folder; only `~` and `{chain_dir}` stand for others";
            return Err(Refusal::new(place, format!("`{}` is no plain path", path.display()), hint));
        }
        if let Some(path) = paths.iter().find(|path| path.iter().any(|name| name == ".git")) {
            let hint = "set `worktree: true`, which gives it a repository of its own";
            return Err(Refusal::new(place, format!("no sandbox lets a step write in `{}`", path.display()), hint));
        }
        Ok(Self(paths))
    }
}

impl fmt::Display for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        display_as_serialized(&self.mode, f)?;
        self.write.iter().try_for_each(|path| write!(f, ", writes {}", path.display()))?;
        f.write_str(if self.network { ", with network" } else { ", no network" })
    }
}
