//! Permission rules in every shape that runners give them, as one rule for each tool.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::Refusal;
use crate::agent::Unused;
use crate::config::input::{Place, Read, as_bool, object, same_name};
use crate::config::tools::{ToolList, tool_name};
use crate::plan::Permission;

/// The subject of a rule on skills.
pub(super) const SKILLS: &str = "skill";
const SUBJECTS: [(&str, &str); 4] = [("shell", "bash"), ("patch", "edit"), ("skills", SKILLS), ("tools", "*")];
/// Rules on where any tool may go.
const PLACES: [&str; 3] = ["external_directory", "special", "path"];

/// All that is said of one tool. Where two rules meet, the stricter stands.
#[derive(Default)]
struct Said {
    by_default: Option<Permission>,
    of_every_call: Option<Permission>,
    of_some_calls: Vec<Permission>,
}

#[derive(Default)]
struct Rules(BTreeMap<String, Said>);

/// Reads a flat map, one with sections and a `defaultPolicy`, lists under `deny` and `ask`, opencode's list of rules,
/// or one word for every tool.
pub(in crate::config::agent) fn read(
    value: &Value,
    place: &Place,
    unused: &mut Unused,
) -> Result<BTreeMap<String, Permission>, Refusal> {
    let mut rules = Rules::default();
    rules.gather(value, place)?;
    let for_the_rest = rules.0.get("*").and_then(|said| said.of_every_call.or(said.by_default));
    let mut by_tool = BTreeMap::new();
    for (subject, said) in rules.0 {
        let base = said.of_every_call.or(said.by_default).or(for_the_rest).unwrap_or(Permission::Allow);
        let rule = said.of_some_calls.iter().copied().fold(base, Ord::max);
        let is_tool = !subject.contains("*.") && subject.chars().all(|c| c.is_alphanumeric() || "_-.*".contains(c));
        if !is_tool || PLACES.iter().any(|name| same_name(name, &subject)) || (subject == "*" && rule != base) {
            if rule != Permission::Allow {
                let why = "muster's rules are on whole tools, not on paths or commands";
                unused.cannot_hold(place.key(&subject), why, "put the rule on the tools themselves");
            }
            continue;
        }
        if said.of_some_calls.iter().chain([&base]).any(|other| *other != rule) {
            let why = "its strictest rule holds for every call, since muster has no rules by argument";
            unused.ignore(place.key(&subject), why, "with `ask`, you judge each call");
        }
        // `mcp` stands for every server's tools, and is itself the tool of an MCP adapter.
        if subject == "mcp" {
            by_tool.insert("mcp__*".into(), rule);
        }
        if subject != "mcp" || rule != Permission::Allow {
            by_tool.insert(subject, rule);
        }
    }
    Ok(by_tool)
}

impl Rules {
    fn gather(&mut self, value: &Value, place: &Place) -> Result<(), Refusal> {
        match value {
            Value::Object(map) => {
                let mut entries = map.iter().filter(|(_, value)| !value.is_null());
                entries.try_for_each(|(key, value)| self.gather_entry(key, value, &place.key(key)))
            }
            Value::Array(list) => list.iter().enumerate().try_for_each(|(index, rule)| {
                object(rule, &place.index(index), |fields| {
                    let (action, effect) = (fields.need::<String>("action")?, fields.need::<Value>("effect")?);
                    let resource = fields.take::<String>("resource")?;
                    self.add(&action, resource.as_deref(), rule_in(&effect, &fields.place.key("effect"))?);
                    Ok(())
                })
            }),
            _ => rule_in(value, place).map(|rule| self.add("*", None, rule)),
        }
    }

    fn gather_entry(&mut self, key: &str, value: &Value, place: &Place) -> Result<(), Refusal> {
        let is = |names: &[&str]| names.iter().any(|name| same_name(name, key));
        match value {
            Value::Object(defaults) if is(&["defaultPolicy", "default"]) => {
                for (subject, rule) in defaults {
                    self.on(subject).by_default = Some(rule_in(rule, &place.key(subject))?);
                }
            }
            Value::Object(_) if is(&["tools", "rules", "special"]) => self.gather(value, place)?,
            Value::Object(patterns) => {
                for (pattern, rule) in patterns {
                    self.add(key, Some(pattern), rule_in(rule, &place.key(pattern))?);
                }
            }
            _ if is(&["defaultPolicy", "default"]) => self.on("*").by_default = Some(rule_in(value, place)?),
            _ if is(&["allow", "ask", "deny"]) => {
                let (rule, list) = (rule_in(&key.into(), place)?, ToolList::read(value, place)?);
                let scoped = list.scoped.iter().map(|(entry, _)| entry.as_str());
                let others = list.names.iter().chain(&list.unusable).map(String::as_str).chain(list.all.then_some("*"));
                scoped.chain(others).for_each(|entry| self.add(entry, None, rule));
            }
            _ => self.add(key, None, rule_in(value, place)?),
        }
        Ok(())
    }

    /// The subject may carry its own pattern, as in `Bash(rm:*)` or `write:/etc/*`.
    fn add(&mut self, subject: &str, pattern: Option<&str>, rule: Permission) {
        let own_pattern = subject.split_once(['(', ':']).filter(|_| !subject.starts_with("mcp:"));
        let (subject, pattern) = own_pattern.map_or((subject, pattern), |(tool, pattern)| (tool, Some(pattern)));
        let said = self.on(subject);
        match pattern {
            None | Some("*" | "**" | "default") => said.of_every_call = said.of_every_call.max(Some(rule)),
            Some(_) => said.of_some_calls.push(rule),
        }
    }

    fn on(&mut self, subject: &str) -> &mut Said {
        let ours = SUBJECTS.iter().find(|(theirs, _)| same_name(theirs, subject)).map_or(subject, |(_, ours)| ours);
        self.0.entry(tool_name(ours.trim())).or_default()
    }
}

fn rule_in(value: &Value, place: &Place) -> Result<Permission, Refusal> {
    match as_bool(value) {
        Some(true) => Ok(Permission::Allow),
        Some(false) => Ok(Permission::Deny),
        None => Permission::read(value, place),
    }
}
