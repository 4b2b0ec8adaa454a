//! The programs of other agents, and the variables that each may see: the user's settings over our defaults.

use super::{Catalog, Origin};
use crate::backend::{Backend, Cli};

/// What any of them needs to find its programs, its files and the network.
const BASIC_ENV: &str = "PATH HOME USER LOGNAME SHELL TERM TZ TMPDIR LANG LANGUAGE LC_* XDG_* DBUS_SESSION_BUS_ADDRESS \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy \
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS MUSTER_*";
const CODEX_ENV: &str = "CODEX_HOME CODEX_API_KEY CODEX_CA_CERTIFICATE OPENAI_*";
const CLAUDE_ENV: &str = "ANTHROPIC_* CLAUDE_CONFIG_DIR CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CODE_USE_* CLAUDE_CODE_MAX_* \
    CLAUDE_CODE_DISABLE_* DISABLE_*";
const CURSOR_ENV: &str = "CURSOR_API_KEY CURSOR_CONFIG_DIR";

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

    /// The backend of a step that names none, and whose agent names none.
    #[doc(hidden)]
    pub fn default_backend(&self) -> Backend {
        self.settings.iter().find_map(|settings| settings.defaults.step.options.backend).unwrap_or_default()
    }

    /// The other agents that the settings or an agent file name.
    pub fn clis(&self) -> impl Iterator<Item = (Backend, Cli)> {
        let is_named = |backend: &Backend| {
            let mut layers = self.usable().flat_map(|agent| self.layers(agent));
            self.cli_setting(*backend).is_some()
                || self.default_backend() == *backend
                || layers.any(|layer| layer.traits.options.backend == Some(*backend))
        };
        let named = [Backend::Codex, Backend::Claude, Backend::Cursor].into_iter().filter(is_named);
        named.map(|backend| (backend, self.cli(backend)))
    }
}
