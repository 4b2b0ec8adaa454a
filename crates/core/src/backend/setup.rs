//! How another agent's command line is started: `subagents.backends` in the user's settings, over our defaults.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Backend, CommandLine};
use crate::agent::{Catalog, Origin, matches};
use crate::input::{Names, Place, Read, object};
use crate::plan::Amount;
use crate::{Refusal, Usage};

/// What any of them needs to find its programs, its files and the network.
const BASIC_ENV: &str = "PATH HOME USER LOGNAME SHELL TERM TZ TMPDIR LANG LANGUAGE LC_* XDG_* DBUS_SESSION_BUS_ADDRESS \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy \
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS MUSTER_*";
const CODEX_ENV: &str = "CODEX_HOME CODEX_API_KEY CODEX_CA_CERTIFICATE OPENAI_*";
const CLAUDE_ENV: &str = "ANTHROPIC_* CLAUDE_CONFIG_DIR CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CODE_USE_* CLAUDE_CODE_MAX_* \
    CLAUDE_CODE_DISABLE_* DISABLE_*";
const CURSOR_ENV: &str = "CURSOR_API_KEY CURSOR_CONFIG_DIR";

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
    codex: Option<Cli>,
    claude: Option<Cli>,
    cursor: Option<Cli>,
}

impl Catalog {
    /// Only the user's own settings count: a project must not choose the program, or what it may see.
    fn cli_setting(&self, backend: Backend) -> Option<&Cli> {
        let set = &self.settings.iter().find(|settings| settings.origin == Origin::User)?.backends;
        match backend {
            Backend::Codex => set.codex.as_ref(),
            Backend::Claude => set.claude.as_ref(),
            _ => set.cursor.as_ref(),
        }
    }

    pub(crate) fn cli(&self, backend: Backend) -> Cli {
        let (program, own_env) = match backend {
            Backend::Codex => ("codex", CODEX_ENV),
            Backend::Claude => ("claude", CLAUDE_ENV),
            _ => ("cursor-agent", CURSOR_ENV),
        };
        let mut cli = self.cli_setting(backend).cloned().unwrap_or_default();
        cli.env.extend([BASIC_ENV, own_env].into_iter().flat_map(str::split_whitespace).map(str::to_owned));
        if cli.command.is_empty() {
            cli.command.push(program.into());
        }
        cli
    }

    /// The other agents that the settings or an agent file name.
    pub fn clis(&self) -> impl Iterator<Item = (Backend, Cli)> {
        let is_named = |backend: &Backend| {
            let mut layers = self.usable().flat_map(|agent| self.layers(agent));
            self.cli_setting(*backend).is_some() || layers.any(|layer| layer.traits.options.backend == Some(*backend))
        };
        let named = [Backend::Codex, Backend::Claude, Backend::Cursor].into_iter().filter(is_named);
        named.map(|backend| (backend, self.cli(backend)))
    }
}

impl Read for CliSettings {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, |fields| {
            Ok(Self { codex: fields.take("codex")?, claude: fields.take("claude")?, cursor: fields.take("cursor")? })
        })
    }
}

impl Read for Cli {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        object(value, place, |fields| {
            Ok(Self {
                // Our own arguments follow, so one text is a program's name and no script.
                command: match fields.take("command")?.unwrap_or_default() {
                    CommandLine::Shell(program) => vec![program],
                    CommandLine::Words(words) => words,
                },
                env: fields.take::<Names>("env")?.unwrap_or_default().0,
                prices: fields.take("prices")?.unwrap_or_default(),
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
