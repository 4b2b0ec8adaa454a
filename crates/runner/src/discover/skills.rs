//! Skills that a step can name.

use std::path::{Path, PathBuf};

use muster_core::workflow::Skill;

use super::{Discovery, SearchPath, files, from_settings, front_matter, read_settings, walk};

const FOLDERS: SearchPath = SearchPath {
    project: &[".pi/skills", ".agents/skills", ".claude/skills"],
    pi: "skills",
    home: &[".agents/skills", ".claude/skills"],
};
const MAX_SKILL_BYTES: usize = 256 << 10;

pub(super) fn load(discovery: &Discovery, cwd: &Path) -> Vec<Skill> {
    let usual = discovery.existing(cwd, &FOLDERS).into_iter().map(|(folder, _)| folder);
    let mut skills = Vec::new();
    for folder in usual.chain(configured(discovery.agent_dir)) {
        let is_skill = |path: &PathBuf| {
            let loose = path.parent() == Some(&folder) || *path == folder;
            path.ends_with("SKILL.md") || (loose && path.extension().is_some_and(|extension| extension == "md"))
        };
        skills.extend(walk::walk(&folder, |_| true).flatten().filter(is_skill).filter_map(read));
    }
    skills
}

/// The `skills` paths of the user's own settings.
fn configured(agent_dir: &Path) -> Vec<PathBuf> {
    let file = agent_dir.join("settings.json");
    let settings = read_settings(&file).unwrap_or_default();
    let names = settings["skills"].as_array().into_iter().flatten().filter_map(|name| name.as_str());
    names.filter_map(|name| from_settings(name, &file)).collect()
}

fn read(path: PathBuf) -> Option<Skill> {
    let text = files::read_text(&path, MAX_SKILL_BYTES).ok()?;
    let written =
        front_matter::split(&text).ok().and_then(|(fields, _)| Some(fields.get("name")?.as_str()?.to_owned()));
    let by_place = if path.ends_with("SKILL.md") { path.parent()?.file_name() } else { path.file_stem() };
    let name = written.or_else(|| Some(by_place?.to_str()?.to_owned()))?;
    Some(Skill::new(name, path.to_str()?.into(), text.into()))
}
