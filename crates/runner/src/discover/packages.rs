//! What pi has installed: packages, which may bring agents and chains, and extensions, which a step may name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use muster_core::agent::Origin;
use serde_json::Value;

use super::{Discovery, from_settings, read_settings, walk};

/// Where a `package.json` lists folders for subagents.
const SECTIONS: [&str; 3] = ["/pi-subagents", "/pi/subagents", "/pi"];

/// One of pi's packages.
pub(super) struct Package {
    pub origin: Origin,
    pub root: PathBuf,
    manifest: Value,
}

impl Package {
    fn at(root: PathBuf, origin: Origin) -> Self {
        Self { manifest: read_settings(&root.join("package.json")).unwrap_or_default(), origin, root }
    }

    pub fn name(&self) -> Option<&str> {
        self.manifest["name"].as_str().or_else(|| self.root.file_stem()?.to_str())
    }

    /// The folders of its `agents`, or of its `chains`.
    pub fn folders(&self, kind: &str) -> Vec<PathBuf> {
        let lists = SECTIONS.iter().filter_map(|section| self.manifest.pointer(section)?.get(kind)?.as_array());
        let folders = lists.flatten().filter_map(|name| Some(self.root.join(name.as_str()?).components().collect()));
        folders.filter(|folder: &PathBuf| folder.exists()).collect()
    }
}

/// The project itself, and the packages that its settings and the user's list.
pub(super) fn installed(discovery: &Discovery, cwd: &Path) -> Vec<Package> {
    let project = discovery.in_project(cwd).map(|folder| Package::at(folder.to_owned(), Origin::Project));
    project.chain(discovery.settings_files(cwd).flat_map(|(file, origin)| listed_in(&file, origin))).collect()
}

pub(super) fn listed_in(file: &Path, origin: Origin) -> Vec<Package> {
    let settings = read_settings(file).unwrap_or_default();
    let entries = settings["packages"].as_array().into_iter().flatten();
    let sources = entries.filter_map(|entry| entry.as_str().or_else(|| entry["source"].as_str()));
    sources
        .filter_map(|source| root_of(source, file))
        .filter(|it| it.exists())
        .map(|it| Package::at(it, origin))
        .collect()
}

/// Where pi puts the package from this source: beside the settings file, under `npm/` or `git/HOST/`.
fn root_of(source: &str, file: &Path) -> Option<PathBuf> {
    if let Some(spec) = source.strip_prefix("npm:") {
        let version = spec.rfind('@').filter(|at| *at > 0).unwrap_or(spec.len());
        return Some(file.with_file_name("npm/node_modules").join(&spec[..version]));
    }
    let url = source.split_once("://").map(|(_, url)| url).or_else(|| source.strip_prefix("git:"));
    let Some((host, path)) = url.and_then(|url| url.split_once(['/', ':'])) else { return from_settings(source, file) };
    let path = path.split(['@', '#']).next()?.trim_matches('/');
    Some(file.with_file_name("git").join(host.rsplit('@').next()?).join(path.strip_suffix(".git").unwrap_or(path)))
}

/// The extensions that go with these settings files, each under the name of its file, folder or package.
pub(super) fn extensions(files: impl Iterator<Item = (PathBuf, Origin)>) -> BTreeMap<String, PathBuf> {
    let is_extension = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension == "ts" || extension == "js")
            || ["index.ts", "index.js", "package.json"].iter().any(|entry| path.join(entry).exists())
    };
    let mut named = BTreeMap::new();
    for (file, origin) in files {
        let settings = read_settings(&file).unwrap_or_default();
        let listed = settings["extensions"].as_array().into_iter().flatten();
        let listed = listed.filter_map(|entry| from_settings(entry.as_str()?, &file)).filter(|path| path.exists());
        for path in walk::entries(&file.with_file_name("extensions")).into_iter().chain(listed).filter(is_extension) {
            let is_index = path.file_stem().is_some_and(|stem| stem == "index");
            let name = if is_index { path.parent().and_then(Path::file_name) } else { path.file_stem() };
            named.entry(name.unwrap_or_default().to_string_lossy().to_lowercase()).or_insert(path);
        }
        for package in listed_in(&file, origin) {
            let name = package.name().unwrap_or_default().to_lowercase();
            for name in [name.as_str(), name.rsplit('/').next().unwrap_or_default()] {
                named.entry(name.to_owned()).or_insert_with(|| package.root.clone());
            }
        }
    }
    named
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_leads_to_where_pi_installs_it() {
        for (source, root) in [
            ("npm:tools", "npm/node_modules/tools"),
            ("npm:@acme/tools@1.0.0", "npm/node_modules/@acme/tools"),
            ("git:example.com/acme/tools@v1", "git/example.com/acme/tools"),
            ("git:git@example.com:acme/tools.git", "git/example.com/acme/tools"),
            ("https://example.com/acme/tools.git#main", "git/example.com/acme/tools"),
            ("./tools", "tools"),
        ] {
            assert_eq!(root_of(source, "/pi/settings.json".as_ref()).unwrap(), Path::new("/pi").join(root), "{source}");
        }
    }
}
