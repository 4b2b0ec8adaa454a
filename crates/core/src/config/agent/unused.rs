//! What a file says that muster does not act on: fields with no effect, and restrictions that it cannot hold.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::Refusal;
use crate::config::input::{Fields, same_name};
use crate::config::restricting::{edits, is_empty, letters, restriction_inside, restriction_meant};
use crate::types::refusal::nearest;

const UNKNOWN: &str = ": muster has no such field";

/// Other runners' fields that restrict no child, and what to do here instead.
const EQUIVALENTS: [(&[&str], &str); 16] = [
    (&["async", "background", "runInBackground"], "set `async` on the call, or use `--detach`"),
    (&["asyncByDefault", "forceTopLevelAsync", "backgroundByDefault"], "set `async` on the call"),
    (&["acceptanceRole"], "set `acceptance` for checks, and `readonly: true` for an agent that only reads"),
    (&["memory"], "name a file of notes in `reads`"),
    (&["skillPath"], "put the skills in `.pi/skills`, and name them in `skills`"),
    (&["mcpServers"], "add the servers to pi's `mcp.json`, and list them in `tools` as `mcp:SERVER`"),
    (&["inheritGlobalContext", "defaultInheritGlobalContext"], "`inheritProjectContext` covers every AGENTS.md"),
    (&["temperature", "topP"], "the model's own settings in pi hold"),
    (&["mode", "hidden", "advertise"], "every agent can be a child, unless it is `disabled`"),
    (&["watchdog"], "set `acceptance.watchdog` on a step or an agent"),
    (&["worktreeSetupHook"], "set `worktree.setup` on a step or an agent"),
    (&["singleRunOutputBaseDir"], "set `outputBaseDir` in the plan"),
    (&["disableThinking"], "set `defaultThinking` to `off`"),
    (&["control"], "set `control` under `subagents.defaults`"),
    (&["authorityPolicy", "disabledFeatures"], "`subagents.ceiling` limits what a parent may ask for"),
    (&["sandboxWorkspaceWrite"], "`sandbox_mode` alone decides"),
];

/// Other runners' restrictions that muster does not have, and the nearest thing to each.
const RESTRICTIONS: [(&[&str], &str); 5] = [
    (&["shellEnvironmentPolicy"], "remove it, and start muster with only the variables that children may see"),
    (&["launcher"], "run it on a `machine`, or through `backend: command`"),
    (&["timeout", "timeoutSeconds"], "write `timeoutMs`, in milliseconds"),
    (&["maxSubagentSpawnsPerSession"], "set `maxChildren` for a run, or `dailyBudget`"),
    (&["maxActiveAsyncRunsPerSession"], "set MUSTER_MAX_LIVE, which limits the children of all runs"),
];

/// Hooks that run around a child's work. Any other may be there to block a call.
const WATCHING_HOOKS: [&str; 11] = [
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
    "SubagentStart",
    "SubagentStop",
    "SessionStart",
    "SessionEnd",
    "Notification",
    "PreCompact",
    "pre",
    "post",
];

/// The kind of file that a field is in, which decides where its author can say the same.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Home {
    Agent,
    Settings,
}

const IN_SETTINGS: &str = "remove it, and in pi's settings.json put limits such as `usageBudget`, `timeoutMs` or `maxTurns` \
    under `subagents.defaults`, and `allowedTools` or `deniedTools` under `subagents.ceiling`";

/// What muster does not act on in one file, or in one override.
#[derive(Clone, Debug, Default)]
pub(crate) struct Unused {
    /// Each of these is a warning.
    pub ignored: Vec<String>,
    /// Each of these refuses a step, unless the user has waived it.
    pub unmet: Vec<Unmet>,
}

/// A restriction that muster cannot hold a child to.
#[derive(Clone, Debug)]
pub(crate) struct Unmet {
    /// Its place is the field, by the name that waives it.
    pub refusal: Refusal,
}

impl Unmet {
    /// Its refusal, with the way to waive it for the agent of this name, or for `*`.
    pub fn refusal_for(&self, agent: &str) -> Refusal {
        let mut refusal = self.refusal.clone();
        let waiver = json!({agent: [refusal.path]});
        refusal.hint +=
            &format!("; or, to run without it, the user sets `subagents.waive` to {waiver} in pi's own settings.json");
        refusal
    }
}

impl Unused {
    pub(super) fn ignore(&mut self, field: impl Display, why: impl Display, instead: impl Display) {
        self.ignored.push(format!("{field}: {why} ({instead})"));
    }

    pub(super) fn cannot_hold(&mut self, field: impl Display, why: impl Into<String>, instead: impl Into<String>) {
        self.unmet.push(Unmet { refusal: Refusal::new(field, why, instead) });
    }

    /// Sorts the fields that nobody has taken.
    pub(super) fn add_left_over(&mut self, fields: &Fields, home: Home) {
        for (key, value) in fields.left_over() {
            let field = fields.place.key(key);
            let listed = |table: &[(&[&str], &'static str)]| {
                table.iter().find(|(names, _)| names.iter().any(|name| same_name(name, key))).map(|(_, hint)| *hint)
            };
            let seems_one = "muster has no such field, and it seems to be a restriction";
            if let Some(inner) = restriction_inside(value).filter(|_| !same_name(key, "hooks")) {
                let instead = if home == Home::Agent { "move that to the top level" } else { IN_SETTINGS };
                self.cannot_hold(field, format!("muster does not read the `{inner}` inside it"), instead);
            } else if let Some(instead) = listed(&EQUIVALENTS).filter(|_| value != "read-only") {
                self.ignore(field, "it has no effect in muster", instead);
            } else if same_name(key, "hooks") {
                self.add_hooks(field, value);
            } else if home == Home::Settings && same_name(key, "sandbox") && !is_empty(value) {
                self.cannot_hold(field, "muster reads no setting here", "put it under `ceiling`, or under `defaults`");
            } else if let Some(instead) = listed(&RESTRICTIONS) {
                if !is_empty(value) {
                    self.cannot_hold(field, "muster cannot hold a child to this", instead);
                }
            } else if let Some(instead) = restriction_meant(key, value, fields.known()) {
                let is_misspelt = fields.known().iter().any(|name| instead == format!("write `{name}`"));
                self.cannot_hold(
                    field,
                    seems_one,
                    if home == Home::Agent || is_misspelt { &instead } else { IN_SETTINGS },
                );
            } else if home == Home::Settings
                && ["budget", "dailylimit", "timeoutms"].iter().any(|word| letters(key).ends_with(word))
                && !is_empty(value)
            {
                self.cannot_hold(field, seems_one, IN_SETTINGS);
            } else if let Some(name) = nearest(key, fields.known()).into_iter().find(|name| edits(key, name) <= 2) {
                self.ignore(field, "muster has no such field", format!("did you mean `{name}`?"));
            } else {
                self.ignored.push(format!("{field}{UNKNOWN}"));
            }
        }
    }

    /// Names all unknown fields in one note. Another runner's file has many, and each run would list them.
    pub(super) fn join_unknown(&mut self) {
        let unknown: Vec<String> = self.ignored.extract_if(.., |note| note.ends_with(UNKNOWN)).collect();
        let names: Vec<&str> = unknown.iter().map(|note| note.trim_end_matches(UNKNOWN)).collect();
        self.ignored.extend((!names.is_empty()).then(|| format!("{}{UNKNOWN}", names.join(", "))));
    }

    fn add_hooks(&mut self, field: impl Display, hooks: &Value) {
        let only_watches = |event: &String| WATCHING_HOOKS.iter().any(|known| same_name(known, event));
        if is_empty(hooks) || hooks.as_object().is_some_and(|events| events.keys().all(only_watches)) {
            self.ignore(field, "muster runs no hooks", "`acceptance.verify` runs a command after the work");
        } else {
            let instead = "replace `hooks` with a pi extension in `subagentOnlyExtensions`, or with `permissions`";
            self.cannot_hold(field, "muster runs no hooks, and these may block tool calls", instead);
        }
    }
}
