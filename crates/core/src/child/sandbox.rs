//! A sandbox as it is enforced: its real paths, and what a child is told of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::types::paths::common_to;

/// What programs print, in lower case, when a sandbox has stopped them.
const SIGNS: [&str; 15] = [
    "read-only file system",
    "permission denied",
    "operation not permitted",
    "resource busy",
    "could not write index",
    "network is unreachable",
    "connection refused",
    "could not resolve",
    "name resolution",
    "failed to connect",
    "erofs",
    "eacces",
    "enetunreach",
    "econnrefused",
    "eai_again",
];

/// Where a step can write, by real paths. The deepest that covers a file decides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    /// It can change these, and whatever is in them.
    pub write: Vec<PathBuf>,
    /// These lie inside those, and stay as they are.
    pub protect: Vec<PathBuf>,
}

impl Reach {
    /// `own` are folders that were made for the step, and `asked` those that its plan names. `guarded` stay as they are
    /// wherever they lie. The step gets none of `asked` that the step it runs for, the `outer` one, lacks.
    pub fn new(own: Vec<PathBuf>, asked: &[PathBuf], guarded: &[PathBuf], outer: Option<&Self>) -> Self {
        let mut asked = outer.map_or_else(|| asked.to_vec(), |outer| common_to(asked, &outer.write));
        asked.retain(|path| outer.is_none_or(|outer| outer.permits(path)));
        let mut write = [own, asked].concat();
        write.sort();
        write.dedup();
        let mut protect: Vec<_> = guarded.iter().chain(outer.iter().flat_map(|it| &it.protect)).cloned().collect();
        protect.retain(|path| write.iter().any(|above| path.starts_with(above)));
        protect.sort();
        protect.dedup();
        // A folder inside another could be swapped for a link, so it is named only where it must be.
        let mut reach = Self { write: Vec::new(), protect };
        for path in write {
            if !reach.permits(&path) {
                reach.write.push(path);
            }
        }
        reach
    }

    /// Whether the file at this real path can be changed.
    pub fn permits(&self, path: &Path) -> bool {
        let depth = |list: &[PathBuf]| list.iter().filter(|it| path.starts_with(it)).map(|it| it.iter().count()).max();
        depth(&self.write) > depth(&self.protect)
    }

    /// The rule, for a child.
    pub fn notice(&self, temporary: &Path, network: bool) -> String {
        let named = |paths: &mut dyn Iterator<Item = &PathBuf>| {
            paths.map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
        };
        let others = named(&mut self.write.iter().filter(|path| *path != temporary));
        let others = if others.is_empty() { others } else { format!(" and {others}") };
        let but = named(&mut self.protect.iter());
        let but = if but.is_empty() { but } else { format!(", and not in {but}") };
        let is_repository = |path: &PathBuf| path.ends_with(".git");
        let git = if self.protect.iter().any(is_repository) { " Only a step with a worktree can commit." } else { "" };
        let network =
            if network { "" } else { " There is no network, and a server must be started and used in one command." };
        format!(
            "A sandbox is in force. Everything can be read, but files can be written only in {} (a shell's $TMPDIR){others}\
             {but}.{git}{network} A command cannot signal processes that it did not start. Nothing lifts this, so do not \
             retry what was denied: do the work within it, or report what it kept you from.",
            temporary.display()
        )
    }
}

/// How to run a program in a step's sandbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SandboxSetup {
    /// What goes before the program and its arguments.
    pub command: Vec<String>,
    /// Variables for the program.
    pub env: BTreeMap<String, String>,
    /// Says what the rule is.
    pub notice: String,
    /// Output that has one of these, in lower case, gets the notice.
    pub signs: Vec<String>,
}

impl SandboxSetup {
    /// With the usual signs of a denial.
    pub fn new(command: Vec<String>, env: BTreeMap<String, String>, notice: String) -> Self {
        Self { command, env, notice, signs: SIGNS.map(str::to_owned).into() }
    }

    /// Adds the notice to a failed command's `stderr`, if its output looks as if the sandbox had stopped it.
    pub fn explain(&self, stdout: &str, stderr: &mut String) {
        let output = [stdout, stderr].concat().to_lowercase();
        if self.signs.iter().any(|sign| output.contains(sign)) {
            *stderr = format!("{}\n[{}]\n", stderr.trim_end(), self.notice);
        }
    }
}
