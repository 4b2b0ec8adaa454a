//! One reading of the four dialects of agent files.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::{Agent, Origin, PromptMode, Traits};
use crate::Refusal;
use crate::config::input::{Fields, Names, Place, Read, as_bool, as_number, same_name, word};
use crate::config::tools::READ_ONLY;
use crate::config::tools::ToolList;
use crate::plan::{ChildOptions, Context, Isolation};
use crate::text::excerpt;

/// Other runners' names for our fields.
const SYNONYMS: [(&str, &str); 11] = [
    ("timeoutMs", "maxExecutionTimeMs"),
    ("allowedAgents", "spawns"),
    ("allowedSubagents", "spawns"),
    ("effort", "thinking"),
    ("promptMode", "systemPromptMode"),
    ("defaultContext", "context"),
    ("defaultReads", "reads"),
    ("defaultProgress", "progress"),
    ("skill", "skills"),
    ("permission", "permissions"),
    ("allowedTools", "tools"),
];

/// Fields that only make an agent more convenient. Any other that cannot be read may have been a
/// restriction, so it makes the agent unusable.
const DISPENSABLE: [&str; 9] =
    ["thinking", "reads", "progress", "skills", "context", "systemPromptMode", "host", "command", "job"];

/// An agent file, split into its parts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AgentFile {
    /// Where it is.
    pub path: PathBuf,
    /// Whose it is.
    pub origin: Origin,
    /// Its front matter.
    pub fields: Map<String, Value>,
    /// The system prompt.
    pub body: String,
}

impl AgentFile {
    /// The file at `path`, with this front matter and system prompt.
    pub fn new(path: PathBuf, origin: Origin, fields: Map<String, Value>, body: String) -> Self {
        Self { path, origin, fields, body }
    }
}

impl Agent {
    /// Reads an agent file of any dialect.
    pub fn from_file(file: AgentFile) -> Self {
        let AgentFile { path, origin, mut fields, body } = file;
        let mut take = |name: &str| {
            let key = fields.keys().find(|key| same_name(key, name))?.clone();
            fields.shift_remove(&key)
        };
        let text = |value: Value| String::read(&value, &Place::default()).ok().filter(|text| !text.trim().is_empty());
        let mut agent = Self::named_after(path, origin);
        agent.name = take("name").and_then(text).map_or(agent.name, |name| excerpt(&name, 100));
        agent.description = take("description").and_then(text).unwrap_or_default().trim().to_owned();
        agent.aliases =
            take("aliases").and_then(|list| Names::read(&list, &Place::default()).ok()).unwrap_or_default().0;
        agent.prompt = body.trim().into();
        match Traits::from_fields(fields, &mut agent.ignored) {
            Ok(traits) => agent.traits = traits,
            Err(fault) => agent.fault = Some(fault.within(agent.path.display())),
        }
        agent
    }

    /// An agent whose file cannot be read.
    pub fn unreadable(path: PathBuf, origin: Origin, fault: Refusal) -> Self {
        Self { fault: Some(fault.within(path.display())), ..Self::named_after(path, origin) }
    }

    fn named_after(path: PathBuf, origin: Origin) -> Self {
        Self {
            name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            aliases: Vec::new(),
            description: String::new(),
            origin,
            path,
            prompt: "".into(),
            traits: Traits::default(),
            ignored: Vec::new(),
            fault: None,
        }
    }
}

impl Traits {
    /// Reads front matter or a settings override, noting in `ignored` what has no effect.
    pub(super) fn from_fields(written: Map<String, Value>, ignored: &mut Vec<String>) -> Result<Self, Refusal> {
        let mut fields = canonical(written)?;
        let place = Place::default();
        for name in DISPENSABLE {
            fields.retain(|key, value| {
                let alone = || Map::from_iter([(key.clone(), value.clone())]);
                let fault = same_name(key, name).then(|| Self::take_from(&mut Fields::of_map(&alone(), &place)).err());
                let fault = fault.flatten();
                ignored.extend(fault.as_ref().map(ToString::to_string));
                fault.is_none()
            });
        }
        let mut fields = Fields::of_map(&fields, &place);
        let traits = Self::take_from(&mut fields)?;
        ignored.extend(fields.left_over().map(|key| format!("{}: muster has no such field", excerpt(key, 100))));
        Ok(traits)
    }

    fn take_from(fields: &mut Fields) -> Result<Self, Refusal> {
        let mut traits = Self {
            options: ChildOptions::take_from(fields)?,
            prompt_mode: fields.take("systemPromptMode")?,
            inherit_project_context: fields.take("inheritProjectContext")?,
            inherit_skills: fields.take("inheritSkills")?,
            max_depth: fields.take("maxSubagentDepth")?,
            disabled: fields.take("disabled")?.or(fields.take::<bool>("enabled")?.map(|enabled| !enabled)),
        };
        let options = &mut traits.options;
        if fields.take("inheritContext")? == Some(true) {
            options.context = Some(Context::Fork);
        }
        if let Some(denied) = fields.take::<ToolList>("disallowedTools")? {
            options.exclude_tools.get_or_insert_default().names.extend(denied.denied());
        }
        let says = |text: Option<String>, words: &[&str]| {
            text.is_some_and(|text| words.iter().any(|word| same_name(word, &text)))
        };
        let read_only = (fields.take("readonly")? == Some(true))
            | says(fields.take("permissionMode")?, &["plan"])
            | says(fields.take("profile")?, &["explore", "review"]);
        if says(fields.take("isolation")?, &["worktree"]) {
            options.worktree.get_or_insert(Isolation::Worktree);
        }
        match fields.take("allowNestedSubagents")? {
            Some(true) => drop(options.spawns.get_or_insert_with(|| Names(vec!["*".into()]))),
            Some(false) => options.spawns = Some(Names::default()),
            None => {}
        }
        if read_only {
            options.tools.get_or_insert(ToolList { all: true, ..ToolList::default() }).narrow_to(&READ_ONLY);
        }
        let isolated = fields.take("isolated")? == Some(true);
        if isolated {
            options.skills = Some(Names::default());
        }
        // pi cannot leave out one extension by name, so a deny list takes all that pi would find.
        let denies_some = fields.take::<Names>("excludeExtensions")?.is_some_and(|names| !names.0.is_empty());
        if isolated || denies_some {
            options.extensions = Some(Names::default());
        }
        Ok(traits)
    }
}

/// The same fields under our names, less those that only restate the default.
fn canonical(written: Map<String, Value>) -> Result<Map<String, Value>, Refusal> {
    let mut fields = Map::new();
    for (key, value) in written {
        let synonym = SYNONYMS.iter().find(|(theirs, _)| same_name(theirs, &key));
        let name = synonym.map_or(key.as_str(), |(_, ours)| ours);
        let means_default =
            (same_name(name, "skills") || same_name(name, "extensions")) && as_bool(&value) == Some(true);
        let means_default = means_default || (same_name(name, "maxTurns") && as_number(&value) == Some(0.0));
        // `tools:` with nothing after it is an empty list, not a missing one.
        let value = if same_name(name, "tools") && value.is_null() { Value::Array(Vec::new()) } else { value };
        if !means_default && fields.insert(name.to_owned(), value).is_some() {
            return Err(Refusal::new(&key, format!("`{name}` is set twice, under two names"), "keep one of them"));
        }
    }
    Ok(fields)
}

impl Read for PromptMode {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        word(value, place, &[("replace", Self::Replace), ("append", Self::Append)])
    }
}
