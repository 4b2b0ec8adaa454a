//! One agent's file, in Markdown or in Codex's TOML, with the files that it includes.

use std::path::{Path, PathBuf};

use muster_core::Refusal;
use muster_core::agent::{Agent, AgentFile, Origin};
use serde_json::{Map, Value};

use super::{files, front_matter, markdown, syntax, walk};

const MAX_FILE_BYTES: usize = 1 << 20;

/// Where an agent comes from.
pub(super) struct Source<'a> {
    pub path: PathBuf,
    pub origin: Origin,
    /// A project's agent must not pull the user's other files into a prompt.
    pub confined_to: Option<&'a Path>,
}

impl Source<'_> {
    pub fn read(self) -> Agent {
        let text = files::read_text(&self.path, MAX_FILE_BYTES);
        self.agent(text)
    }

    pub fn agent(self, text: Result<String, Refusal>) -> Agent {
        match text.and_then(|text| self.parse(&text)) {
            Ok(file) => Agent::from_file(file),
            Err(fault) => Agent::unreadable(self.path, self.origin, fault),
        }
    }

    fn parse(&self, text: &str) -> Result<AgentFile, Refusal> {
        let is_toml = self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
        let (mut fields, written) = if is_toml { (parse_toml(text)?, "") } else { front_matter::split(text)? };
        // opencode's way to keep a prompt in another file.
        if let Some(prompt) = fields.get_mut("prompt")
            && let Some(name) = prompt.as_str().and_then(|text| text.strip_prefix("{file:")?.strip_suffix('}'))
        {
            *prompt = Value::String(self.include(name)?);
        }
        for (_, schema) in
            fields.iter_mut().filter(|(key, _)| key.replace('_', "").eq_ignore_ascii_case("outputSchema"))
        {
            if let Some(name) = schema.as_str().and_then(|text| text.strip_prefix('@')) {
                *schema = Value::String(self.include(name)?);
            }
        }
        let mut body = String::new();
        for (line, included) in markdown::lines_and_directives(written, "@include ") {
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
        if self.confined_to.and_then(|project| walk::is_inside(&path, project)) == Some(false) {
            return Err(Refusal::new(path.display(), "it is outside the project", "move it into the project"));
        }
        files::read_text(&path, MAX_FILE_BYTES).map_err(|refusal| refusal.within(path.display()))
    }
}

fn parse_toml(text: &str) -> Result<Map<String, Value>, Refusal> {
    if text.trim().is_empty() {
        return Err(Refusal::new("", "the file is empty", "write at least `developer_instructions`"));
    }
    toml::from_str(text).map_err(|error| {
        let hint =
            r#"write each key once, as `key = "text"`, with `'''` around text that has several lines or a backslash"#;
        syntax::unexpected("TOML", text, error.span().map_or(0, |span| span.start), hint)
    })
}
