//! Parts of another runner's setup that muster does not read, for `muster doctor` to name.

use std::path::Path;

use super::{Discovery, agents, packages, read_settings, walk};

/// Packages that register a tool of our name.
const RIVALS: [&str; 2] = ["pi-subagents", "pi-subagent"];
const RULES: &str = "put such rules under `subagents.permissions` in pi's settings";

/// Each is told with its place, and with what to do instead.
pub(crate) fn unread(discovery: &Discovery, cwd: &Path) -> Vec<String> {
    let in_project = |name| discovery.in_project(cwd).map(move |folder| folder.join(name));
    let claude = in_project(".claude").chain(std::env::home_dir().map(|home| home.join(".claude")));
    let opencode = in_project("").chain(in_project(".opencode")).chain(agents::opencode_home());
    let claude = claude.flat_map(|folder| ["settings.json", "settings.local.json"].map(|name| folder.join(name)));
    let opencode = opencode.flat_map(|folder| ["opencode.json", "opencode.jsonc"].map(|name| folder.join(name)));

    let mut notes = Vec::new();
    for file in claude {
        notes.extend(keys_in(&file, &[("permissions.deny", RULES), ("hooks.PreToolUse", "use a pi extension")]));
    }
    for file in opencode {
        notes.extend(keys_in(
            &file,
            &[("permission", RULES), ("tools", RULES), ("agent", "give each a file of its own")],
        ));
    }
    let schedules = in_project(".pi/subagents/schedules").filter(|folder| !walk::entries(folder).is_empty());
    notes.extend(schedules.map(|path| format!("{}: muster has no schedules (use cron)", path.display())));
    for (file, origin) in discovery.settings_files(cwd) {
        for package in packages::listed_in(&file, origin) {
            notes.extend(package.name().filter(|name| RIVALS.contains(name)).map(|name| {
                format!("{}: `{name}` also has a tool named `subagent` (remove it with `pi remove`)", file.display())
            }));
        }
    }
    notes
}

fn keys_in(file: &Path, keys: &[(&str, &str)]) -> Vec<String> {
    let settings = read_settings(file).unwrap_or_default();
    let is_set = |key: &str| {
        let value = key.split('.').fold(&settings, |value, part| &value[part]);
        !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty())
    };
    let note = |(key, instead): &(&str, &str)| format!("{}: {key}: no pi child gets this ({instead})", file.display());
    keys.iter().filter(|(key, _)| is_set(key)).map(note).collect()
}
