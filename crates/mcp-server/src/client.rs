//! What is known of each client's limits and habits.

use std::time::Duration;

use muster_tool::Size;

/// Codex cuts a result at 10,000 tokens, Claude Code warns there, and opencode cuts at 2,000 lines.
pub const RESULT_LIMIT: Size = Size { bytes: 30_000, lines: 1900 };

/// Cursor's command line, opencode and the protocol's own SDKs all give a call this long.
const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
/// Claude Code gives up on a call that has been silent for this long.
const CLAUDE_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const LONGEST_MARGIN: Duration = Duration::from_secs(10);

/// A program that muster knows as a client.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "these are their names")]
pub enum Client {
    ClaudeCode,
    Codex,
    Opencode,
    Cursor,
}

impl Client {
    /// The one that gives this name in `clientInfo`, if it needs other treatment than an unknown client.
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "claude-code" => Some(Self::ClaudeCode),
            name if name.starts_with("codex") => Some(Self::Codex),
            _ => None,
        }
    }

    /// The limit on one call that its registration sets.
    pub(crate) fn registered_timeout(self) -> Duration {
        match self {
            Self::ClaudeCode | Self::Codex => CLAUDE_TIMEOUT,
            Self::Opencode | Self::Cursor => USUAL_TIMEOUT,
        }
    }

    /// Codex declines for the person whenever its approval policy forbids a dialog.
    pub(crate) fn declines_by_itself(self) -> bool {
        self == Self::Codex
    }
}

/// How long a call may wait, so that its answer arrives in time. `given` is the limit that the user has stated.
pub(crate) fn patience(client: Option<Client>, given: Option<Duration>) -> Duration {
    let of_claude = || {
        let set = std::env::var("MCP_TOOL_TIMEOUT").ok().and_then(|ms| ms.trim().parse().ok()).filter(|ms| *ms > 0);
        set.map_or(CLAUDE_TIMEOUT, Duration::from_millis).min(CLAUDE_TIMEOUT)
    };
    let timeout = given.unwrap_or_else(|| if client == Some(Client::ClaudeCode) { of_claude() } else { USUAL_TIMEOUT });
    timeout - LONGEST_MARGIN.min(timeout / 4)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_returns_well_before_its_limit() {
        let seconds = |client, given: Option<u64>| patience(client, given.map(Duration::from_secs)).as_secs();
        assert_eq!([None, Client::named("codex-mcp-client")].map(|client| seconds(client, None)), [50, 50]);
        assert_eq!([4, 300].map(|given| seconds(Client::named("claude-code"), Some(given))), [3, 290]);
    }
}
