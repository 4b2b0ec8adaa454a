//! How another agent's command line is started: `subagents.backends` in the user's settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::CommandLine;
use crate::config::amount::Amount;
use crate::config::input::{Names, Place, Read, object};
use crate::config::tools::matches;
use crate::{Refusal, Usage};

/// Another agent's command line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Cli {
    /// The program and its leading arguments.
    pub command: Vec<String>,
    /// Names and `*` patterns of the only variables that it inherits.
    pub env: Vec<String>,
    /// By model, for a program that names no cost itself.
    pub prices: BTreeMap<String, Price>,
    /// For Cursor: `Some(false)` runs it without its sandbox.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<bool>,
}

impl Cli {
    /// Whether the program may see the variable of this name.
    pub fn inherits(&self, name: &str) -> bool {
        self.env.iter().any(|pattern| matches(pattern, name))
    }
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
}

impl Price {
    /// What these tokens cost.
    pub fn of(&self, usage: Usage) -> f64 {
        let prompt = self.input * usage.input as f64 + self.cache_read * usage.cache_read as f64;
        (prompt + self.cache_write * usage.cache_write as f64 + self.output * usage.output as f64) / 1e6
    }
}

/// What a settings file says under `subagents.backends`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CliSettings {
    pub codex: Option<Cli>,
    pub claude: Option<Cli>,
    pub cursor: Option<Cli>,
}

impl Read for CliSettings {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let read = object(value, place, |fields| {
            Ok(Self { codex: fields.take("codex")?, claude: fields.take("claude")?, cursor: fields.take("cursor")? })
        })?;
        for (name, cli) in [("codex", &read.codex), ("claude", &read.claude)] {
            if cli.as_ref().is_some_and(|cli| cli.sandbox.is_some()) {
                return Err(Refusal::new(place.key(name).key("sandbox"), "only `cursor` has this", "remove it"));
            }
        }
        Ok(read)
    }
}

impl Read for Cli {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, |fields| {
            Ok(Self {
                // Our own arguments follow, so a single string is a program's name, not a shell script.
                command: match fields.take("command")?.unwrap_or_default() {
                    CommandLine::Shell(program) => vec![program],
                    CommandLine::Words(words) => words,
                },
                env: fields.take::<Names>("env")?.unwrap_or_default().0,
                prices: fields.take("prices")?.unwrap_or_default(),
                sandbox: fields.take("sandbox")?,
            })
        })
    }
}

impl Read for Price {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, |fields| {
            let (Amount(input), Amount(output)) = (fields.need("input")?, fields.need("output")?);
            let mut or_input = |name| fields.take(name).map(|price| price.map_or(input, |Amount(price)| price));
            Ok(Self { input, output, cache_read: or_input("cacheRead")?, cache_write: or_input("cacheWrite")? })
        })
    }
}
