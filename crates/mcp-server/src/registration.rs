//! What a client's settings need in order to start the server.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::client::Client;

/// Passed on even if they are not set today.
const USUAL_VARIABLES: &str = "ANTHROPIC_API_KEY GEMINI_API_KEY OPENAI_API_KEY OPENROUTER_API_KEY MUSTER_HOME \
    PI_CODING_AGENT_DIR XDG_STATE_HOME";
/// Of those that are set, what providers, proxies, other backends and muster itself read. `*` ends or starts a name.
const WANTED_VARIABLES: &str = "*_API_KEY *_PROXY *_proxy ANTHROPIC_* AWS_* AZURE_OPENAI_* CLOUDFLARE_* GOOGLE_* \
    OPENAI_* CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CONFIG_DIR CODEX_HOME COPILOT_GITHUB_TOKEN HF_TOKEN MUSTER_HOME \
    MUSTER_HOST MUSTER_MAX_LIVE MUSTER_PI NODE_EXTRA_CA_CERTS PI_CACHE_RETENTION PI_CODING_AGENT_DIR PI_OFFLINE \
    SSH_AUTH_SOCK SSL_CERT_* XDG_STATE_HOME";
/// Codex has this limit for the models that it knows, and a quarter of it for others.
const CODEX_RESULT_TOKENS: u64 = 10_000;
const STARTUP_SECONDS: u64 = 30;

/// How the server is to be started.
#[derive(Debug)]
pub struct Launch {
    /// This `muster` binary.
    pub program: PathBuf,
    /// The flags of `muster mcp`, but for the two below.
    pub flags: Vec<String>,
    /// The project's folder, if the user has named one.
    pub cwd: Option<PathBuf>,
    /// The limit on one call, if the user has chosen one.
    pub call_timeout: Option<Duration>,
    /// The names of the user's environment variables. No value is ever printed.
    pub variables: Vec<String>,
}

/// A client's entry for the server.
#[derive(Debug, Serialize)]
pub struct Registration {
    /// Where it goes.
    pub place: &'static str,
    /// In that file's format.
    pub text: String,
}

impl Client {
    /// Its entry for a server that is started like this.
    pub fn registration(self, launch: Launch) -> Registration {
        let seconds = launch.call_timeout.unwrap_or(self.registered_timeout()).as_secs().max(1);
        // Cursor starts the servers of its global file in the home folder.
        let cwd = launch.cwd.as_ref().map(|cwd| cwd.to_string_lossy());
        let cwd = cwd.or((self == Self::Cursor).then(|| "${workspaceFolder}".into()));
        // npx's copy is in a cache, which may be cleared.
        let (command, mut args) = match launch.program.iter().any(|folder| folder == "_npx") {
            true => ("npx".into(), vec!["-y".to_owned(), format!("pi-muster@{}", env!("CARGO_PKG_VERSION"))]),
            false => (launch.program.to_string_lossy(), Vec::new()),
        };
        args.extend(["mcp".to_owned(), format!("--call-timeout={seconds}s")]);
        args.extend(launch.flags.iter().cloned().chain(cwd.map(|cwd| format!("--cwd={cwd}"))));
        let timeout = seconds.saturating_mul(1000);
        let set: BTreeSet<&str> = launch.variables.iter().map(String::as_str).filter(|name| is_wanted(name)).collect();
        let (place, text) = match self {
            Self::ClaudeCode => {
                let entry = json!({"command": command, "args": args, "timeout": timeout, "alwaysLoad": true});
                (
                    "This entry is for .mcp.json in a project, or `claude --mcp-config FILE`.",
                    pretty("mcpServers", entry),
                )
            }
            Self::Codex => {
                let passed: BTreeSet<&str> = USUAL_VARIABLES.split_whitespace().chain(set).collect();
                // JSON's strings and lists are TOML's too. The file that this is added to may lack its last line break.
                let text = format!(
                    "\n[mcp_servers.muster]\ncommand = {}\nargs = {}\nenv_vars = {}\n\
                     startup_timeout_sec = {STARTUP_SECONDS}\ntool_timeout_sec = {seconds}\nsupports_parallel_tool_calls = true\n\
                     tools.subagent.output_token_limit = {CODEX_RESULT_TOKENS}",
                    json!(command),
                    json!(args),
                    json!(passed)
                );
                (
                    "This entry is for ~/.codex/config.toml. Codex passes on only the variables that `env_vars` names.",
                    text,
                )
            }
            Self::Opencode => {
                args.insert(0, command.into_owned());
                let entry = json!({"type": "local", "command": args, "timeout": timeout});
                ("This entry is for opencode.json.", pretty("mcp", entry))
            }
            Self::Cursor => {
                let env: Map<_, _> =
                    set.iter().map(|name| ((*name).into(), format!("${{env:{name}}}").into())).collect();
                let entry = json!({"command": command, "args": args, "env": env});
                (
                    "This entry is for .cursor/mcp.json, in a project or in your home folder.",
                    pretty("mcpServers", entry),
                )
            }
        };
        Registration { place, text }
    }
}

fn is_wanted(name: &str) -> bool {
    WANTED_VARIABLES.split_whitespace().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == pattern,
    })
}

fn pretty(key: &str, entry: Value) -> String {
    format!("{:#}", json!({key: {"muster": entry}}))
}
