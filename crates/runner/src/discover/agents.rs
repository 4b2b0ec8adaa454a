//! Agent files, from pi's and other programs' folders, and the built-in agents.

use std::path::{Path, PathBuf};

use muster_core::Refusal;
use muster_core::agent::{Agent, AgentFile, Catalog, Origin};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use super::{Discovery, SearchPath, files, front_matter, project_folders};

const FOLDERS: SearchPath = SearchPath {
    project: &[".pi/agents", ".agents", ".claude/agents"],
    pi: "agents",
    home: &[".agents", ".claude/agents"],
};
const INCLUDE: &str = "@include ";
const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_ENTRIES: usize = 10_000;
const MAX_DEPTH: usize = 8;
const NOT_AGENTS: [&str; 5] = ["readme", "skill", "agents", "claude", "license"];

const BUILT_IN: [(&str, &str); 7] = [
    ("delegate", include_str!("../../agents/delegate.md")),
    ("scout", include_str!("../../agents/scout.md")),
    ("planner", include_str!("../../agents/planner.md")),
    ("worker", include_str!("../../agents/worker.md")),
    ("reviewer", include_str!("../../agents/reviewer.md")),
    ("oracle", include_str!("../../agents/oracle.md")),
    ("researcher", include_str!("../../agents/researcher.md")),
];

pub(super) fn load(discovery: &Discovery, cwd: &Path, catalog: &mut Catalog) {
    let project = project_folders(cwd).last().unwrap_or(cwd);
    for (folder, origin) in discovery.existing(cwd, &FOLDERS) {
        let confined_to = (origin == Origin::Project).then_some(project);
        for found in walk(&folder, |entry| !holds_no_agents(entry)) {
            match found {
                Ok(path) if is_agent_file(&path) => {
                    let text = files::read_text(&path, MAX_FILE_BYTES);
                    catalog.add(Source { path, origin, confined_to }.agent(text));
                }
                Ok(_) => {}
                Err(error) => catalog.warnings.push(error.to_string()),
            }
        }
    }
    for (name, text) in BUILT_IN {
        let source = Source { path: format!("builtin/{name}.md").into(), origin: Origin::Builtin, confined_to: None };
        catalog.add(source.agent(Ok(text.into())));
    }
}

/// Why a walk has left files out.
#[derive(Debug, thiserror::Error)]
pub(super) enum WalkError {
    #[error("{}: only its first {MAX_ENTRIES} files are read", .0.display())]
    TooManyEntries(PathBuf),
    #[error(transparent)]
    Unreadable(walkdir::Error),
}

/// The files under a folder, sorted by name.
pub(super) fn walk(folder: &Path, enter: fn(&DirEntry) -> bool) -> impl Iterator<Item = Result<PathBuf, WalkError>> {
    let walk = WalkDir::new(folder).follow_links(true).max_depth(MAX_DEPTH).sort_by_file_name().into_iter();
    let hidden =
        |entry: &DirEntry| entry.file_name().to_string_lossy().starts_with('.') || entry.file_name() == "node_modules";
    let entries = walk.filter_entry(move |entry| entry.depth() == 0 || (!hidden(entry) && enter(entry)));
    entries.take(MAX_ENTRIES + 1).enumerate().filter_map(move |(count, entry)| match entry {
        _ if count == MAX_ENTRIES => Some(Err(WalkError::TooManyEntries(folder.to_owned()))),
        Ok(entry) => entry.file_type().is_file().then(|| Ok(entry.into_path())),
        Err(error) => Some(Err(WalkError::Unreadable(error))),
    })
}

fn holds_no_agents(entry: &DirEntry) -> bool {
    entry.file_type().is_dir() && (entry.file_name() == "skills" || entry.path().join("SKILL.md").exists())
}

fn is_agent_file(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default().to_lowercase();
    let stem = name.strip_suffix(".md").filter(|stem| !stem.starts_with("readme.") && !stem.ends_with(".chain"));
    stem.is_some_and(|stem| !NOT_AGENTS.contains(&stem))
}

struct Source<'a> {
    path: PathBuf,
    origin: Origin,
    /// A project's agent must not pull the user's other files into a prompt.
    confined_to: Option<&'a Path>,
}

impl Source<'_> {
    fn agent(self, text: Result<String, Refusal>) -> Agent {
        match text.and_then(|text| self.parse(&text)) {
            Ok(file) => Agent::from_file(file),
            Err(fault) => Agent::unreadable(self.path, self.origin, fault),
        }
    }

    fn parse(&self, text: &str) -> Result<AgentFile, Refusal> {
        let (mut fields, written) = front_matter::split(text)?;
        for (_, schema) in
            fields.iter_mut().filter(|(key, _)| key.replace('_', "").eq_ignore_ascii_case("outputSchema"))
        {
            if let Some(name) = schema.as_str().and_then(|text| text.strip_prefix('@')) {
                *schema = Value::String(self.include(name)?);
            }
        }
        let mut body = String::new();
        for (line, included) in lines_and_includes(written) {
            match included {
                Some(name) => body.extend([self.include(name)?.trim_end(), "\n"]),
                None => body.push_str(line),
            }
            if body.len() > MAX_FILE_BYTES {
                return Err(Refusal::new(
                    "@include",
                    format!("the prompt passes {} KiB", MAX_FILE_BYTES >> 10),
                    "shorten it",
                ));
            }
        }
        Ok(AgentFile::new(self.path.clone(), self.origin, fields, body))
    }

    fn include(&self, name: &str) -> Result<String, Refusal> {
        let path = self.path.with_file_name("").join(name.trim());
        let inside = |root: &Path| Some(path.canonicalize().ok()?.starts_with(root.canonicalize().ok()?));
        if self.confined_to.and_then(inside) == Some(false) {
            return Err(Refusal::new(path.display(), "it is outside the project", "move it into the project"));
        }
        files::read_text(&path, MAX_FILE_BYTES).map_err(|refusal| refusal.within(path.display()))
    }
}

/// Each line of a prompt, with the file that it includes. In a fenced block, `@include` is only an example.
fn lines_and_includes(prompt: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    // Prompts group their parts in XML tags. Markdown would take those for HTML, and see no fence inside them.
    let markdown = if prompt.contains(INCLUDE) { prompt.replace('<', "(") } else { String::new() };
    let fenced: Vec<_> = Parser::new(&markdown)
        .into_offset_iter()
        .filter(|(event, _)| matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))))
        .map(|(_, range)| range)
        .collect();
    let mut fenced = fenced.into_iter().peekable();
    let mut offset = 0;
    prompt.split_inclusive('\n').map(move |line| {
        while fenced.next_if(|block| block.end <= offset).is_some() {}
        let in_fence = fenced.peek().is_some_and(|block| block.contains(&offset));
        offset += line.len();
        (line, line.strip_prefix(INCLUDE).filter(|_| !in_fence))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_fence_hides_an_include() {
        let prompt = "```ls``` lists.\n@include a\n~~~\n@include no\n~~~\n````\n```\n@include no\n````\n\n\
                      <rules>\n@include b\n```\n@include no\n```\n</rules>\n@include c";
        let names: Vec<&str> = lines_and_includes(prompt).filter_map(|(_, name)| name).map(str::trim).collect();
        assert_eq!(names, ["a", "b", "c"]);
    }
}
