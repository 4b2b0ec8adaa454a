//! Finds the ways by which a command in a worktree might still load the checkout's code.

use std::collections::{BTreeMap, BTreeSet};
use std::env::split_paths;
use std::fs;
use std::path::{Path, PathBuf};

use muster_platform::RealPath;
use muster_platform::paths::{from_bytes, to_bytes, with_slashes};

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
const HOME_SPELLINGS: [&str; 3] = ["~", "$HOME", "${HOME}"];
/// Files whose commands a task runner runs, though nobody names them.
const TASK_FILES: [&str; 3] = ["Makefile", "justfile", "package.json"];
/// Where below the home folder Python environments are kept that commands choose by name.
const NAMED_ENVIRONMENTS: [&str; 5] =
    [".virtualenvs", ".conda/envs", "miniconda3/envs", "miniforge3/envs", "anaconda3/envs"];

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
        let home = home(variables);
        let naming = commands.iter().filter(|command| names_checkout(with_home(command, &home).as_bytes()));
        let mut leaks: Vec<_> = naming.map(|command| format!("the command `{command}` names the checkout")).collect();

        let mut files = self.files_with_checkouts_name(git, &home)?;
        files.extend(self.contents.extras.iter().map(|path| path.0.clone()));
        files.retain(|path| !path.ancestors().any(is_agent_file));
        files.truncate(MAX_FILES_READ);
        files
            .retain(|path| expanded_text(&self.path.join(path), &home).is_some_and(|it| names_checkout(it.as_bytes())));
        leaks.extend((!files.is_empty()).then(|| format!("the checkout's path is written in {}", named(&files))));

        let into_checkout = self.relocate_variables(variables).into_checkout;
        leaks.extend(into_checkout.iter().map(|name| format!("${name} leads to ignored files of the checkout")));
        let installs = editable_installs(self, variables, commands).into_iter();
        leaks.extend(installs.map(|it| format!("{} is an editable install of the checkout", it.record.display())));
        let links = self.node_links_to_checkout(variables).into_iter();
        leaks.extend(links.map(|link| format!("{} is a link to the checkout", link.display())));
        Ok(leaks)
    }

    fn files_with_checkouts_name(&self, git: &Git, home: &Path) -> Result<Vec<PathBuf>, GitError> {
        let repo = self.open(git)?;
        let below_home = self.checkout().strip_prefix(home).into_iter();
        let names = below_home.flat_map(|rest| HOME_SPELLINGS.map(|home| Path::new(home).join(rest)));
        let grep = repo.git(&["grep", "-I", "-l", "-z", "-F", "--no-color", "-e"]).arg(self.checkout());
        let grep = names.fold(grep, |grep, name| grep.arg("-e").arg(name)).arg("--");
        Ok(answer(NOT_CODE.iter().fold(grep, |grep, pathspec| grep.arg(pathspec)).listing())?.unwrap_or_default())
    }

    /// The links to the checkout in the folders outside the worktree where Node looks for packages.
    fn node_links_to_checkout(&self, variables: &BTreeMap<String, String>) -> BTreeSet<PathBuf> {
        let target = |package: &Path| package.is_symlink().then(|| package.real_path().ok()).flatten();
        let is_outside = |path: &PathBuf| !path.starts_with(&self.path) && !path.starts_with(self.checkout());
        let own = self.contents.extras.iter().flat_map(|folder| node_packages(&self.path.join(folder)));
        let linked = own.filter_map(|package| target(&package));
        let folders = self.path.ancestors().map(Path::to_owned).chain(linked).map(|it| it.join("node_modules"));
        let folders = folders.chain(variables.get("NODE_PATH").into_iter().flat_map(split_paths)).filter(is_outside);
        let is_checkouts = |path: PathBuf| path.starts_with(self.checkout()) && !path.starts_with(&self.path);
        folders.flat_map(|folder| node_packages(&folder)).filter(|it| target(it).is_some_and(is_checkouts)).collect()
    }
}

/// The packages in a folder, with those in its `@scope` folders.
fn node_packages(folder: &Path) -> Vec<PathBuf> {
    let scoped = entries(folder, "@").into_iter().flat_map(|scope| entries(&scope, ""));
    scoped.chain(entries(folder, "")).collect()
}

fn home(variables: &BTreeMap<String, String>) -> PathBuf {
    variables.get("HOME").map(PathBuf::from).unwrap_or_default()
}

/// The text with the home folder written out, as a shell would.
fn with_home(text: &str, home: &Path) -> String {
    HOME_SPELLINGS
        .iter()
        .fold(text.into(), |text, name| text.replace(&format!("{name}/"), &format!("{}/", home.display())))
}

fn expanded_text(file: &Path, home: &Path) -> Option<String> {
    Some(with_home(&String::from_utf8_lossy(&read_text(file)?), home))
}

/// The words of these commands, and of the worktree's scripts that they may run.
fn words(worktree: &Worktree, commands: &[&str], home: &Path) -> BTreeSet<PathBuf> {
    let split = |text: String| {
        text.split(|c: char| c.is_whitespace() || "\"';&|()=".contains(c)).map(PathBuf::from).collect::<Vec<_>>()
    };
    let direct: BTreeSet<_> = commands.iter().flat_map(|command| split(with_home(command, home))).collect();
    let task_files = TASK_FILES.iter().filter(|_| !commands.is_empty()).map(Path::new);
    let scripts = direct.iter().map(PathBuf::as_path).filter(|word| word.is_relative()).chain(task_files);
    let scripts = scripts.take(MAX_FILES_READ).filter_map(|script| expanded_text(&worktree.cwd().join(script), home));
    let indirect: Vec<_> = scripts.flat_map(split).collect();
    direct.into_iter().chain(indirect).collect()
}

/// Looks in the Python installations that `PATH` and these commands lead to.
pub(super) fn editable_installs(
    worktree: &Worktree,
    variables: &BTreeMap<String, String>,
    commands: &[&str],
) -> Vec<EditableInstall> {
    let mut relocation = Relocation::new(worktree.checkout(), worktree.path());
    let mut prefixes = python_prefixes(variables, &words(worktree, commands, &home(variables)));
    prefixes.retain(|prefix| !prefix.starts_with(worktree.path()) && relocation.path(prefix).is_none());
    let versions = prefixes.iter().flat_map(|prefix| entries(&prefix.join("lib"), "python"));
    let sites = versions.flat_map(|version| ["site-packages", "dist-packages"].map(|name| version.join(name)));
    let sites: BTreeSet<_> = sites.filter_map(|site| site.real_path().ok()).collect();
    let records = sites.iter().flat_map(|site| entries(site, "")).filter(|file| is_editable_record(file));
    let install = |record: PathBuf| {
        let text = relocation.text(&read_text(&record)?)?;
        Some(EditableInstall { import_paths: import_paths(&text, worktree.path()), record })
    };
    records.filter_map(install).collect()
}

/// A `.pth` file has a folder to import from on each line. A finder has each package's own folder in quotes.
fn import_paths(record: &[u8], worktree: &Path) -> Vec<PathBuf> {
    let is_ours = |text: &&[u8]| with_slashes(text).starts_with(&to_bytes(worktree));
    let folders = record.split(|byte| b"\r\n".contains(byte)).filter(is_ours).map(from_bytes);
    let mapping = record.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"MAPPING"));
    let packages = mapping.flat_map(|line| line.split(|&byte| byte == b'\'')).filter(is_ours).map(from_bytes);
    let parents = packages.filter_map(|package| Some(package.parent()?.to_owned()));
    folders.chain(parents).filter(|folder| folder.starts_with(worktree)).collect()
}

fn python_prefixes(variables: &BTreeMap<String, String>, words: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    let variable = |name: &str| variables.get(name).map(PathBuf::from);
    let home = home(variables);
    let on_path = variables.get("PATH").into_iter().flat_map(split_paths);
    let named = NAMED_ENVIRONMENTS.iter().flat_map(|folder| entries(&home.join(folder), ""));
    let is_named = |prefix: &PathBuf| {
        words.contains(prefix) || prefix.file_name().is_some_and(|name| words.contains(Path::new(name)))
    };
    let mut prefixes: BTreeSet<_> = named.filter(is_named).collect();
    for folder in on_path.chain(words.iter().filter_map(|program| Some(program.parent()?.to_owned()))) {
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
