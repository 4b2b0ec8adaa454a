//! What each crate, and each layer of core, must not know. docs/architecture.md has the same in words.

use super::resolve::Target;
use super::source::Crate;

/// Something that code can know of.
struct Subject {
    name: &'static str,
    /// The beginnings of the paths that give it away.
    paths: &'static [&'static str],
}

const OS_CALLS: Subject = Subject {
    name: "one OS's own calls, which belong in crates/platform",
    paths: &[
        "std::os::",
        "crossterm_winapi::",
        "filedescriptor::",
        "interprocess::",
        "landlock::",
        "libc::",
        "nix::",
        "rustix::",
        "seccompiler::",
        "signal_hook",
        "win32job::",
        "winapi_util::",
        "windows_sys::",
        "winsafe::",
        "tokio::io::unix",
        "tokio::net::Unix",
        "tokio::net::unix",
        "tokio::net::windows",
        "tokio::signal::unix",
        "tokio::signal::windows",
    ],
};
const IO: Subject = Subject {
    name: "files, processes, threads or the network",
    paths: &["std::env", "std::fs", "std::io::std", "std::net", "std::process", "std::thread", "tokio", "tempfile"],
};
const CLOCKS: Subject = Subject { name: "clocks", paths: &["std::time::Instant", "std::time::SystemTime", "jiff"] };
const TERMINALS: Subject =
    Subject { name: "terminals or flags", paths: &["clap", "console", "crossterm::", "indicatif", "ratatui"] };
const TRANSPORTS: Subject = Subject { name: "JSON-RPC or MCP", paths: &["jsonrpsee", "rmcp"] };

struct Rule {
    /// Its folder under `crates/`.
    folder: &'static str,
    /// What it may use of our other crates: all of one, or what a longer path names.
    may_use: &'static [&'static str],
    must_not_know: &'static [Subject],
}

const RULES: &[Rule] = &[
    Rule { folder: "core", may_use: &[], must_not_know: &[OS_CALLS, IO, CLOCKS, TERMINALS, TRANSPORTS] },
    Rule {
        folder: "protocol",
        may_use: &["muster_core"],
        must_not_know: &[OS_CALLS, IO, CLOCKS, TERMINALS, TRANSPORTS],
    },
    Rule { folder: "script", may_use: &["muster_core"], must_not_know: &[OS_CALLS, IO, CLOCKS, TERMINALS, TRANSPORTS] },
    Rule { folder: "platform", may_use: &["muster_core::text"], must_not_know: &[TERMINALS, TRANSPORTS] },
    Rule {
        folder: "git",
        may_use: &["muster_core::text", "muster_platform"],
        must_not_know: &[OS_CALLS, TERMINALS, TRANSPORTS],
    },
    Rule {
        folder: "runner",
        may_use: &["muster_core", "muster_git", "muster_platform", "muster_protocol", "muster_script"],
        must_not_know: &[OS_CALLS, TERMINALS, TRANSPORTS],
    },
    Rule {
        folder: "tool",
        may_use: &["muster_core", "muster_runner"],
        must_not_know: &[OS_CALLS, TERMINALS, TRANSPORTS],
    },
    Rule {
        folder: "rpc-server",
        may_use: &["muster_core", "muster_platform", "muster_protocol", "muster_runner", "muster_tool"],
        must_not_know: &[OS_CALLS, TERMINALS],
    },
    Rule {
        folder: "mcp-server",
        may_use: &["muster_core", "muster_runner", "muster_tool"],
        must_not_know: &[OS_CALLS, TERMINALS],
    },
    Rule {
        folder: "cli",
        may_use: &[
            "muster_core",
            "muster_mcp_server",
            "muster_platform",
            "muster_protocol",
            "muster_rpc_server",
            "muster_runner",
            "muster_tool",
        ],
        must_not_know: &[OS_CALLS, TRANSPORTS],
    },
];

/// Core's top-level modules, the lowest first. Each may use only those before it.
const CORE_LAYERS: &[&str] =
    &["types", "script", "config", "child", "pool", "workflow", "admit", "control", "journal", "ledger", "run", "view"];

/// The violations in the crate of this folder.
pub fn check(folder: &str, code: &Crate) -> Vec<String> {
    let Some(rule) = RULES.iter().find(|rule| rule.folder == folder) else {
        return vec![format!("crates/{folder} has no rule; add one to {}", file!())];
    };
    let mut violations = Vec::new();
    for reference in code.references() {
        let problem = match &reference.to {
            Target::Other(path) => rule.forbids(path),
            Target::Module(to) if folder == "core" => upward_use(reference.from, to),
            Target::Module(_) => None,
        };
        violations.extend(problem.map(|problem| format!("{}: {problem}", reference.place)));
    }
    if rule.must_not_know.iter().any(|subject| subject.name == OS_CALLS.name) {
        let strings = code.modules.values().flat_map(|module| &module.strings);
        let in_proc = strings.filter(|string| string.value.contains("\"/proc/") || string.value.ends_with("\"/proc\""));
        violations.extend(in_proc.map(|string| format!("{}: /proc belongs in crates/platform", string.place)));
    }
    if folder == "core" {
        let top_level = code.modules.keys().filter(|module| module.len() == 1);
        let strays = top_level.filter(|module| layer(module).is_none());
        violations.extend(strays.map(|module| format!("core's `{}` is in no layer; see {}", module[0], file!())));
    }
    violations.dedup();
    violations
}

impl Rule {
    fn forbids(&self, path: &str) -> Option<String> {
        let begins = |beginnings: &[&str]| beginnings.iter().any(|beginning| path.starts_with(beginning));
        if path.starts_with("muster_") && !begins(self.may_use) {
            return Some(format!("{} must not use {path}", self.folder));
        }
        let subject = self.must_not_know.iter().find(|subject| begins(subject.paths))?;
        Some(format!("{} must not know {} ({path})", self.folder, subject.name))
    }
}

fn layer(module: &[String]) -> Option<usize> {
    CORE_LAYERS.iter().position(|layer| module.first().is_some_and(|top| top == layer))
}

fn upward_use(from: &[String], to: &[String]) -> Option<String> {
    (layer(from)? < layer(to)?).then(|| format!("`{}` must not use `{}`, which is a higher layer", from[0], to[0]))
}
