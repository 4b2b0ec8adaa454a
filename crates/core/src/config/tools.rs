//! Tool lists, in every dialect. Whatever is unclear is read the narrower way.

use std::borrow::Cow;

use serde_json::Value;

use crate::Refusal;
use crate::config::input::{Place, Read, as_bool, same_name};

const PI_TOOLS: [&str; 10] =
    ["read", "bash", "edit", "write", "grep", "find", "ls", "powershell", "codemode", "tool_search"];
const OUR_TOOLS: [&str; 3] = ["structured_output", "contact_supervisor", "subagent"];
const OTHER_NAMES: [(&str, &str); 5] =
    [("glob", "find"), ("multiedit", "edit"), ("list", "ls"), ("agent", "subagent"), ("task", "subagent")];
pub(crate) const READ_ONLY: [&str; 4] = ["read", "grep", "find", "ls"];

/// A list of tools as it was written.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ToolList {
    /// Whether it says "all of them".
    pub(crate) all: bool,
    /// Tools and `*` patterns, under pi's names.
    pub(crate) names: Vec<String>,
    /// Entries such as `Bash(git:*)`, with the tool that they restrict. pi cannot hold a tool to a
    /// pattern, so an allowlist grants none of it and a deny list takes all of it.
    pub(crate) scoped: Vec<(String, String)>,
    /// Tools that a map of booleans switches off, or that are named as exceptions.
    pub(crate) switched_off: Vec<String>,
    /// Entries that are paths of extensions.
    pub(crate) extensions: Vec<String>,
    /// Entries that cannot be a tool's name.
    pub(crate) unusable: Vec<String>,
}

impl ToolList {
    /// Read as an allowlist; `None` sets no limit.
    pub(crate) fn allowed(&self) -> Option<Vec<String>> {
        (!self.all).then(|| self.names.clone())
    }

    /// Read as a deny list.
    pub(crate) fn denied(&self) -> Vec<String> {
        let everything = (self.all && self.switched_off.is_empty()).then(|| "*".to_owned());
        let scoped = self.scoped.iter().map(|(_, tool)| tool);
        self.names.iter().chain(scoped).chain(&self.switched_off).cloned().chain(everything).collect()
    }

    /// The agents that this allowlist lets a child delegate to: `subagent` is any, `Agent(a, b)` those two.
    pub(crate) fn spawns(&self) -> Vec<String> {
        let any = self.names.iter().any(|name| name == "subagent").then(|| "*".to_owned());
        let lists =
            self.scoped.iter().filter(|(_, tool)| tool == "subagent").filter_map(|(entry, _)| entry.split_once('('));
        lists
            .flat_map(|(_, list)| list.trim_end_matches(')').split(','))
            .map(|name| name.trim().to_owned())
            .chain(any)
            .collect()
    }

    /// What a reader of this allowlist may wrongly expect to get.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let unknown = self.names.iter().filter(|name| !is_known(name));
        let scoped = self.scoped.iter().filter(|(_, tool)| tool != "subagent").map(|(entry, _)| entry);
        unknown
            .map(|name| format!("pi has no tool `{name}`: it grants nothing unless an extension provides it"))
            .chain(scoped.map(|entry| format!("`{entry}` grants nothing: pi cannot limit a tool by its arguments")))
            .chain(self.unusable.iter().map(|entry| format!("`{entry}` grants nothing: it is not a tool's name")))
    }

    pub(crate) fn narrow_to(&mut self, allowed: &[&str]) {
        let allowed: Vec<String> = allowed.iter().map(|&name| name.to_owned()).collect();
        self.names = if self.all { allowed } else { intersect(&self.names, &allowed) };
        self.all = false;
    }

    fn add(&mut self, entry: &str) {
        let entry = entry.trim().trim_matches(['"', '\'', '[', ']']);
        // tintinweb's `ext:EXTENSION/TOOL`.
        let entry = entry.strip_prefix("ext:").and_then(|rest| Some(rest.split_once('/')?.1)).unwrap_or(entry);
        if let Some((tool, _)) = entry.split_once('(') {
            return self.scoped.push((entry.to_owned(), tool_name(tool.trim())));
        }
        let name = tool_name(entry);
        match name.to_lowercase().as_str() {
            "" | "none" => {}
            "*" | "all" => self.all = true,
            path if path.ends_with(".ts") || path.ends_with(".js") => self.extensions.push(entry.to_owned()),
            // To pi, a leading sign would mean "the default tools, and also".
            other if other.starts_with('-') || !other.chars().all(|c| c.is_alphanumeric() || "_-.*".contains(c)) => {
                self.unusable.push(entry.to_owned());
            }
            _ if self.names.contains(&name) => {}
            _ => self.names.push(name),
        }
    }

    fn add_all(&mut self, text: &str) {
        let mut depth = 0_usize;
        let separator = |c: char| {
            match c {
                '(' => depth += 1,
                ')' => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth == 0 && (c == ',' || c == ';' || c.is_whitespace())
        };
        // `Bash (git status)` is one entry, and must not be read as all of `Bash`.
        let text: Vec<&str> = text.split('(').map(str::trim_end).collect();
        let (text, mut is_exception) = (text.join("("), false);
        for entry in text.split(separator) {
            match entry.strip_prefix(['!', '-']).filter(|name| !name.is_empty()) {
                _ if ["except", "without", "but"].iter().any(|word| entry.eq_ignore_ascii_case(word)) => {
                    is_exception = true
                }
                Some(name) => self.switch_off(name),
                None if is_exception => self.switch_off(entry),
                None => self.add(entry),
            }
        }
    }

    fn switch_off(&mut self, entry: &str) {
        let mut one = Self::default();
        one.add(entry.trim_end_matches('.'));
        self.switched_off.extend(one.denied().into_iter().filter(|name| name != "and"));
    }
}

/// The name that pi has for a tool of any dialect.
pub(crate) fn tool_name(name: &str) -> String {
    let mcp = name.strip_prefix("mcp:").map(|rest| rest.replacen('/', "__", 1));
    if let Some(rest) = mcp.as_deref().or(name.strip_prefix("mcp__")) {
        let rest = rest.replace(|c: char| !c.is_ascii_alphanumeric() && c != '*', "_");
        let whole_server = !rest.contains("__") && !rest.contains('*');
        return format!("mcp__{rest}{}", if whole_server { "__*" } else { "" });
    }
    let known = PI_TOOLS.iter().chain(&OUR_TOOLS).map(|&tool| (tool, tool)).chain(OTHER_NAMES);
    let mut known = known.filter(|(written, _)| same_name(written, name) && !name.starts_with('-'));
    known.next().map_or(name, |(_, tool)| tool).to_owned()
}

pub(crate) fn is_known(name: &str) -> bool {
    name.starts_with("mcp__") || PI_TOOLS.iter().chain(&OUR_TOOLS).any(|tool| matches(name, tool))
}

/// Whether `name` fits `pattern`, in which `*` stands for any text.
pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(prefix).and_then(|name| name.strip_suffix(suffix));
    between
        .and_then(|between| middle.split('*').try_fold(between, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}

/// The entries of either list that the other list covers.
pub(crate) fn intersect(a: &[String], b: &[String]) -> Vec<String> {
    let covered = |list: &[String], name: &str| list.iter().any(|pattern| matches(pattern, name));
    let mut both: Vec<String> = a.iter().filter(|name| covered(b, name)).cloned().collect();
    both.extend(b.iter().filter(|name| covered(a, name) && !a.contains(name)).cloned());
    both
}

impl Read for ToolList {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let mut list = Self::default();
        match value {
            Value::Bool(all) => list.all = *all,
            Value::String(text) => list.add_all(text),
            Value::Array(_) => Vec::<String>::read(value, place)?.iter().for_each(|entry| list.add_all(entry)),
            Value::Object(switches) => {
                for (name, switch) in switches {
                    if as_bool(switch).ok_or_else(|| place.key(name).expected("true or false", switch))? {
                        list.add(name);
                    } else {
                        list.switched_off.push(tool_name(name));
                    }
                }
                list.all |= !switches.is_empty() && list.switched_off.len() == switches.len();
            }
            _ => return Err(place.expected("a list of tools", value)),
        }
        Ok(list)
    }
}

impl schemars::JsonSchema for ToolList {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "ToolList".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        Vec::<String>::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(value: Value) -> ToolList {
        ToolList::read(&value, &Place::default()).unwrap()
    }

    #[test]
    fn every_dialect_gives_pis_names() {
        let list = read(json!("Read, Glob MultiEdit, mcp:my-db/query, mcp__git, WebFetch"));
        assert_eq!(list.names, ["read", "find", "edit", "mcp__my_db__query", "mcp__git__*", "WebFetch"]);
        assert_eq!(list.warnings().count(), 1);
    }

    #[test]
    fn an_unclear_entry_never_widens() {
        let list = read(json!(["Bash (git add:*, git log)", "+write", "-read"]));
        assert_eq!(list.allowed(), Some(vec![]));
        assert_eq!(list.denied(), ["bash", "read"]);
        for written in ["*, !bash, -Write", "All tools except Bash and Write."] {
            assert_eq!(read(json!(written)).switched_off, ["bash", "write"], "{written}");
        }
        assert_eq!(read(json!({"Read": true, "write": false})).allowed(), Some(vec!["read".into()]));
        assert_eq!(read(json!({"write": false})).switched_off, ["write"]);
    }

    #[test]
    fn patterns_intersect_to_the_narrower() {
        let list = |names: &[&str]| names.iter().map(ToString::to_string).collect::<Vec<_>>();
        let both = intersect(&list(&["read", "bash", "mcp__*"]), &list(&["mcp__git__log", "r*d"]));
        assert_eq!(both, ["read", "mcp__git__log"]);
    }
}
