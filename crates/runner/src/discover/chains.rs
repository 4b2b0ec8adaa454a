//! pi-subagents' saved chains, `NAME.chain.json` and `NAME.chain.md`, as plans.

use std::path::Path;

use muster_core::Refusal;
use muster_core::plan::MAX_PLAN_BYTES;
use serde_json::{Map, Value, json};

use super::{files, front_matter, markdown, syntax};

/// A line with one of these keys sets a field of its step even after an empty line, as formatters put below a heading.
const USUAL_FIELDS: &str = "as label phase model thinking tools excludetools skill skills reads progress output \
    outputmode outputschema toolbudget machine";

#[derive(Clone, Copy)]
pub(super) enum Format {
    Json,
    Markdown,
}

/// A chain as its file has it.
pub(super) struct Chain(Map<String, Value>);

impl Format {
    /// The name and the format of a chain's file.
    pub fn of(path: &Path) -> Option<(&str, Self)> {
        let (stem, extension) = path.file_name()?.to_str()?.rsplit_once('.')?;
        let (name, _) = stem.rsplit_once('.').filter(|(_, kind)| kind.eq_ignore_ascii_case("chain"))?;
        match extension.to_lowercase().as_str() {
            "json" => Some((name, Self::Json)),
            "md" => Some((name, Self::Markdown)),
            _ => None,
        }
    }

    pub fn read(self, text: &str) -> Result<Chain, Refusal> {
        match self {
            Self::Json => match syntax::parse_json(text)? {
                Value::Object(fields) => Ok(Chain(fields)),
                _ => Err(Refusal::new("", "it is not an object", r#"write {"chain": [STEP, …]}"#)),
            },
            Self::Markdown => {
                let (mut fields, body) = front_matter::split(text)?;
                fields.insert("chain".into(), steps(body)?.into());
                Ok(Chain(fields))
            }
        }
    }
}

/// What the file at `path` can be called, if it is a chain: its own name, its `name`, and `PACKAGE.NAME`.
pub(super) fn names(path: &Path) -> Vec<String> {
    let Some((of_file, format)) = Format::of(path) else { return Vec::new() };
    let chain = files::read_text(path, MAX_PLAN_BYTES).and_then(|text| format.read(&text)).ok();
    let field = |key: &str| chain.as_ref()?.0.get(key)?.as_str();
    let name = field("name").unwrap_or(of_file);
    let full_name = field("package").map(|package| format!("{package}.{name}"));
    [of_file.to_owned(), name.to_owned()].into_iter().chain(full_name).collect()
}

impl Chain {
    pub fn into_plan(mut self, path: &Path) -> Result<Value, Refusal> {
        self.0.retain(|key, _| !["name", "description", "package"].iter().any(|it| it.eq_ignore_ascii_case(key)));
        let mut plan = Value::Object(self.0);
        translate(&mut plan, path)?;
        Ok(plan)
    }
}

/// A chain's steps say `skill` for `skills`, keep their `output` out of the project, and may give
/// a schema as the path of its file.
fn translate(node: &mut Value, path: &Path) -> Result<(), Refusal> {
    match node {
        Value::Array(nodes) => nodes.iter_mut().try_for_each(|node| translate(node, path)),
        Value::Object(fields) => {
            if !fields.contains_key("skills")
                && let Some(skills) = fields.shift_remove("skill")
            {
                fields.insert("skills".into(), skills);
            }
            fields.iter_mut().try_for_each(|(key, value)| match (key.to_lowercase().as_str(), value.as_str()) {
                ("chain" | "parallel" | "collect", _) => translate(value, path),
                ("output", Some(name)) if !name.starts_with(['/', '~', '{']) && !["true", "false"].contains(&name) => {
                    *value = format!("{{chain_dir}}/{name}").into();
                    Ok(())
                }
                ("outputschema", Some(name)) if !name.starts_with('{') => {
                    let file = path.with_file_name("").join(name);
                    let schema = files::read_text(&file, MAX_PLAN_BYTES).and_then(|it| Ok(syntax::parse_json(&it)?));
                    *value = schema.map_err(|refusal| refusal.within(file.display()).within(key))?;
                    Ok(())
                }
                _ => Ok(()),
            })
        }
        _ => Ok(()),
    }
}

/// Each heading `## AGENT` starts a step.
fn steps(body: &str) -> Result<Vec<Value>, Refusal> {
    let mut sections: Vec<(&str, String)> = Vec::new();
    for (line, heading) in markdown::lines_and_directives(body, "## ") {
        match heading {
            Some(agent) => sections.push((agent.trim(), String::new())),
            None => sections.last_mut().into_iter().for_each(|(_, text)| text.push_str(line)),
        }
    }
    if sections.is_empty() {
        return Err(Refusal::new("", "the chain has no step", "start each step with a line `## AGENT`"));
    }
    sections
        .iter()
        .map(|(agent, text)| step(agent, text).map_err(|fault| fault.within(format!("## {agent}"))))
        .collect()
}

/// Lines of `key: value` come first, and the rest is the task.
fn step(agent: &str, text: &str) -> Result<Value, Refusal> {
    let is_usual = |key: &str| USUAL_FIELDS.split_whitespace().any(|usual| usual.eq_ignore_ascii_case(key));
    let follows_heading = !text.lines().next().unwrap_or_default().trim().is_empty();
    let is_field = |key: &str| is_usual(key) || (follows_heading && key.starts_with(char::is_lowercase));
    let mut step = json!({"agent": agent});
    let mut task = text.trim_start();
    loop {
        let (line, rest) = task.split_once('\n').unwrap_or((task, ""));
        let Some(key) = front_matter::key_of(line).filter(|key| is_field(key)) else { break };
        let value = line.split_once(':').unwrap_or_default().1.trim();
        if step.get(key).is_some() {
            return Err(Refusal::new(key, "the field is given twice", "keep one of them"));
        }
        // A label such as `{task}` would be a map in YAML, so only JSON and quotes are read as more than text.
        step[key] = match syntax::parse_json(value).or_else(|_| syntax::parse_yaml(value)) {
            Ok(parsed) if value.starts_with(['"', '\'', '[']) || value.contains(':') && value.starts_with('{') => {
                parsed
            }
            _ if value.is_empty() => Value::Null,
            _ => value.into(),
        };
        task = rest;
    }
    if !task.trim().is_empty() {
        step["task"] = task.trim().into();
    }
    Ok(step)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_markdown_chain_is_the_plan_that_it_describes() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("s.json"), r#"{"type": "object"}"#).unwrap();
        let text = "---\nname: ship\ndescription: Ships\n---\nA preface.\n\n\
                    ## scout\noutput: a.md\nskill: x, y\ntoolBudget: {\"hard\": 3}\n\nNote: {task}\n```\n## no\n```\n\n\
                    ## planner\n\noutputSchema: s.json\n\nmodel: this is the task\n## worker\n";
        let plan = Format::Markdown.read(text).unwrap().into_plan(&folder.path().join("a.chain.md")).unwrap();
        let task = "Note: {task}\n```\n## no\n```";
        let steps = json!([
            {"agent": "scout", "output": "{chain_dir}/a.md", "skills": "x, y", "toolBudget": {"hard": 3}, "task": task},
            {"agent": "planner", "outputSchema": {"type": "object"}, "task": "model: this is the task"},
            {"agent": "worker"},
        ]);
        assert_eq!(plan, json!({"chain": steps}));
    }
}
