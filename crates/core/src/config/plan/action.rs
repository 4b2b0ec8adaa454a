//! Steps that have no model: a shell command, and a person's approval.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde_json::Value;

use super::read;
use crate::Refusal;
use crate::config::input::{Fields, Place, Read, same_name};

/// The fields of a step that mean something beside `run`, and beside `approve`.
const OF_RUN: &str = "env task as label phase cwd output outputMode outputSchema acceptance completionGuard \
    maxExecutionTimeMs worktree sandbox machine";
const OF_APPROVE: &str = "as label phase";

/// What a step does in place of an agent's work.
#[derive(Clone, Debug, Default, JsonSchema)]
pub(crate) struct Action {
    /// A command for `sh -c`, with `task` as its stdin. No placeholder is filled in.
    pub run: Option<String>,
    /// With `run`: variables for the command. Their values may hold placeholders.
    pub env: Option<BTreeMap<String, String>>,
    /// A question for a person. Only a yes lets the chain go on.
    pub approve: Option<String>,
}

impl Action {
    /// Also refuses, and takes away, the step's fields that its action has no use for.
    pub(super) fn take_from(fields: &mut Fields) -> Result<Self, Refusal> {
        if fields.has("run") {
            refuse_all_but(fields, "run", OF_RUN)?;
        } else if fields.has("approve") {
            refuse_all_but(fields, "approve", OF_APPROVE)?;
        } else if fields.take::<Value>("env")?.is_some() {
            let hint = "it is for a step with `run`; leave it out, or put the values in `task`";
            fields.place.report(Refusal::new(fields.place.key("env"), "an agent does not take this", hint))?;
        }
        Ok(Self {
            run: fields.take::<Script>("run")?.map(|script| script.0),
            env: fields.take::<Variables>("env")?.map(|variables| variables.0),
            approve: fields.take::<Prompt>("approve")?.map(|prompt| prompt.0),
        })
    }

    /// Whether the step is left to an agent.
    pub fn is_none(&self) -> bool {
        self.run.is_none() && self.approve.is_none()
    }
}

fn refuse_all_but(fields: &mut Fields, action: &str, used: &str) -> Result<(), Refusal> {
    let is_used = |name: &str| name == action || used.split(' ').any(|used| used == name);
    for name in Fields::asked_by(read::step).into_iter().filter(|name| !is_used(name)) {
        if fields.left_over().any(|(key, _)| same_name(key, name)) {
            fields.take::<Value>(name)?;
            let message = format!("a step with `{action}` does not use this");
            fields.place.report(Refusal::new(fields.place.key(name), message, "give it a step of its own"))?;
        }
    }
    Ok(())
}

struct Script(String);

impl Read for Script {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        // The shell calls an empty command a success.
        let script = String::read(value, place).ok().filter(|text| !text.trim().is_empty() && !text.contains('\0'));
        script.map(Self).ok_or_else(|| place.expected("a shell command, as one text,", value))
    }
}

struct Prompt(String);

impl Read for Prompt {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let text = value.as_str().filter(|text| !text.trim().is_empty());
        text.map(|text| Self(text.into())).ok_or_else(|| place.expected("the question to ask, in quotes,", value))
    }
}

struct Variables(BTreeMap<String, String>);

impl Read for Variables {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let variables = BTreeMap::<String, String>::read(value, place)?;
        let is_name = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        match variables.keys().find(|name| !is_name(name)) {
            Some(name) => {
                let hint = "use letters, digits and `_`, with no digit first";
                Err(Refusal::new(place.key(name), "a shell cannot read a variable of this name", hint))
            }
            None => Ok(Self(variables)),
        }
    }
}
