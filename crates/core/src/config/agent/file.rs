//! From an agent's file to the agent.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::dialect::Dialect;
use super::{Agent, Origin, Traits};
use crate::Refusal;
use crate::config::input::{Names, Place, Read, same_name};
use crate::text::excerpt;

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
        let dialect = Dialect::of(&path, &fields);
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
        agent.full_name = take("package").and_then(text).map(|name| format!("{}.{}", excerpt(&name, 100), agent.name));
        agent.aliases.extend(agent.full_name.clone());
        match Traits::from_fields(fields, dialect) {
            Ok(traits) => agent.traits = traits,
            Err(fault) => agent.fault = Some(fault.within(agent.path.display())),
        }
        let in_field = agent.traits.prompt.take().unwrap_or_default();
        agent.prompt = format!("{}\n\n{}", in_field.trim(), body.trim()).trim().into();
        agent
    }

    /// An agent whose file cannot be read.
    pub fn unreadable(path: PathBuf, origin: Origin, fault: Refusal) -> Self {
        Self { fault: Some(fault.within(path.display())), ..Self::named_after(path, origin) }
    }

    /// If it has a `package`, it goes by `PACKAGE.NAME`, and leaves `NAME` to any other agent that has that.
    #[doc(hidden)]
    #[must_use]
    pub fn under_full_name(mut self) -> Self {
        if let Some(full_name) = self.full_name.take() {
            self.aliases.retain(|alias| *alias != full_name);
            self.aliases.push(std::mem::replace(&mut self.name, full_name));
        }
        self
    }

    fn named_after(path: PathBuf, origin: Origin) -> Self {
        Self {
            name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            full_name: None,
            aliases: Vec::new(),
            description: String::new(),
            origin,
            path,
            prompt: "".into(),
            traits: Traits::default(),
            fault: None,
        }
    }
}
