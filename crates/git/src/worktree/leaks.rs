//! Finds the ways by which a command in a worktree might still load the checkout's code.

use std::collections::{BTreeMap, BTreeSet};
use std::env::split_paths;
use std::fs;
use std::path::{Path, PathBuf};

use muster_platform::paths::{from_bytes, to_bytes};

use super::Worktree;
use super::relocation::Relocation;
use super::rewrite::{is_editable_record, read_text};
use crate::command::{Git, answer};
use crate::error::GitError;
use crate::folders::is_agent_file;
use crate::named;

/// Prose and logs may name the checkout to no effect.
const NOT_CODE: [&str; 7] = [":!*.md", ":!*.rst", ":!*.txt", ":!*.log", ":!*.ipynb", ":!*.jsonl", ":!*.map"];
const MAX_FILES_READ: usize = 200;

/// A Python package that an environment outside the checkout loads from the checkout.
pub(super) struct EditableInstall {
    /// The file in `site-packages` that says so.
    record: PathBuf,
    /// The worktree's folders to import it from instead.
    pub import_paths: Vec<PathBuf>,
}

impl Worktree {
    /// Names what might lead these shell commands back to the checkout. `variables` are as they were before
    /// [`Self::environment`].
    pub fn leaks(
        &self,
        git: &Git,
        variables: &BTreeMap<String, String>,
        commands: &[&str],
    ) -> Result<Vec<String>, GitError> {
        let mut relocation = Relocation::new(self.checkout(), &self.path);
        let mut names_checkout = |text: &[u8]| relocation.text(text).is_some();
        let naming = commands.iter().filter(|command| names_checkout(command.as_bytes()));
        let mut leaks: Vec<_> = naming.map(|command| format!("the command `{command}` names the checkout")).collect();

        let mut files = self.files_with_checkouts_name(git)?;
        files.extend(self.contents.extras.iter().map(|path| path.0.clone()));
        files.retain(|path| !path.ancestors().any(is_agent_file));
        let files = files.into_iter().take(MAX_FILES_READ);
        let files: Vec<_> =
            files.filter(|path| read_text(&self.path.join(path)).is_some_and(|text| names_checkout(&text))).collect();
        leaks.extend((!files.is_empty()).then(|| format!("the checkout's path is written in {}", named(&files))));

        let into_checkout = self.relocate_variables(variables).into_checkout;
        leaks.extend(into_checkout.iter().map(|name| format!("${name} leads to ignored files of the checkout")));
        let installs = editable_installs(self, variables, commands).into_iter();
        leaks.extend(installs.map(|it| format!("{} is an editable install of the checkout", it.record.display())));
        Ok(leaks)
    }

    fn files_with_checkouts_name(&self, git: &Git) -> Result<Vec<PathBuf>, GitError> {
        let repo = self.open(git)?;
        let grep = repo.git(&["grep", "-I", "-l", "-z", "-F", "--no-color", "-e"]).arg(self.checkout()).arg("--");
        Ok(answer(NOT_CODE.iter().fold(grep, |grep, pathspec| grep.arg(pathspec)).listing())?.unwrap_or_default())
    }
}

/// Looks in the Python installations that `PATH` and these commands lead to.
pub(super) fn editable_installs(
    worktree: &Worktree,
    variables: &BTreeMap<String, String>,
    commands: &[&str],
) -> Vec<EditableInstall> {
    let mut relocation = Relocation::new(worktree.checkout(), worktree.path());
    let mut prefixes = python_prefixes(variables, commands);
    prefixes.retain(|prefix| !prefix.starts_with(worktree.path()) && relocation.path(prefix).is_none());
    let versions = prefixes.iter().flat_map(|prefix| entries(&prefix.join("lib"), "python"));
    let sites = versions.flat_map(|version| ["site-packages", "dist-packages"].map(|name| version.join(name)));
    let sites: BTreeSet<_> = sites.filter_map(|site| site.canonicalize().ok()).collect();
    let records = sites.iter().flat_map(|site| entries(site, "")).filter(|file| is_editable_record(file));
    let install = |record: PathBuf| {
        let text = relocation.text(&read_text(&record)?)?;
        Some(EditableInstall { import_paths: import_paths(&text, worktree.path()), record })
    };
    records.filter_map(install).collect()
}

/// A `.pth` file has a folder to import from on each line. A finder has each package's own folder in quotes.
fn import_paths(record: &[u8], worktree: &Path) -> Vec<PathBuf> {
    let is_ours = |text: &&[u8]| text.starts_with(to_bytes(worktree));
    let folders = record.split(|byte| b"\r\n".contains(byte)).filter(is_ours).map(from_bytes);
    let mapping = record.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"MAPPING"));
    let packages = mapping.flat_map(|line| line.split(|&byte| byte == b'\'')).filter(is_ours).map(from_bytes);
    let parents = packages.filter_map(|package| Some(package.parent()?.to_owned()));
    folders.chain(parents).filter(|folder| folder.starts_with(worktree)).collect()
}

fn python_prefixes(variables: &BTreeMap<String, String>, commands: &[&str]) -> BTreeSet<PathBuf> {
    let variable = |name: &str| variables.get(name).map(PathBuf::from);
    let home = variable("HOME").unwrap_or_default();
    let words =
        commands.iter().flat_map(|command| command.split_whitespace()).map(|word| word.trim_matches(['"', '\'']));
    let programs = words.map(|word| {
        ["~/", "$HOME/"].iter().find_map(|it| word.strip_prefix(it)).map_or(word.into(), |rest| home.join(rest))
    });
    let on_path = variables.get("PATH").into_iter().flat_map(split_paths);
    let mut prefixes = BTreeSet::new();
    for folder in on_path.chain(programs.filter_map(|program: PathBuf| Some(program.parent()?.to_owned()))) {
        let Some(prefix) = folder.parent().filter(|prefix| prefix.is_absolute()) else { continue };
        // pyenv's launchers choose among its versions.
        if folder.ends_with("shims") {
            prefixes.extend(entries(&prefix.join("versions"), ""));
        }
        prefixes.insert(prefix.to_owned());
    }
    prefixes.extend(["VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONUSERBASE"].into_iter().filter_map(variable));
    prefixes.extend(Some(home.join(".local")).filter(|user| user.is_absolute()));
    prefixes
}

/// The entries of a folder whose names start with `start`.
fn entries(folder: &Path, start: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(|entry| entry.file_name().to_string_lossy().starts_with(start)).map(|entry| entry.path()).collect()
}
