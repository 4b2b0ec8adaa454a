//! How Claude Code is started, and the names of its tools.

use muster_core::child::{Ambient, Launch};
use muster_core::plan::Thinking;
use serde_json::{Map, Value, json};

/// pi's names and Claude Code's.
const TOOLS: [(&str, &str); 9] = [
    ("read", "Read"),
    ("grep", "Grep"),
    ("find", "Glob"),
    ("ls", "Glob"),
    ("bash", "Bash"),
    ("edit", "Edit"),
    ("write", "Write"),
    ("WebFetch", "WebFetch"),
    ("WebSearch", "WebSearch"),
];

/// `dontAsk` refuses whatever the list of tools does not allow.
const FIXED: &str = "-p --input-format=stream-json --output-format=stream-json --verbose --include-partial-messages \
    --replay-user-messages --permission-mode=dontAsk --strict-mcp-config --disable-slash-commands";

pub(super) const BEFORE_PROMPT: &str = "UserPromptSubmit";
pub(super) const AFTER_TOOLS: &str = "PostToolBatch";
pub(super) const BEFORE_TOOL: &str = "PreToolUse";
/// A hook that times out lets the call through, and a question can wait for long.
const HOOK_LIMIT_SECONDS: u64 = 2_000_000;

pub(super) fn arguments(launch: &Launch, session: Option<&str>) -> Vec<String> {
    let given = |(ours, _): &&(&str, &str)| launch.powers.tools.iter().flatten().any(|tool| tool == ours);
    let mut tools: Vec<&str> = TOOLS.iter().filter(given).map(|(_, theirs)| *theirs).collect();
    tools.dedup();
    // Headless, it would run a project's hooks without asking whether the project is trusted.
    let sources = (launch.powers.project_trusted != Some(true)).then(|| "user".into());
    let options = [
        ("tools", Some(tools.join(","))),
        ("allowedTools", Some(tools.join(",")).filter(|list| !list.is_empty())),
        ("setting-sources", sources),
        ("model", launch.model.id.clone()),
        ("effort", launch.model.thinking.map(|level| level.max(Thinking::Low).to_string())),
        ("resume", session.map(str::to_owned)),
    ];
    let options = options.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
    FIXED.split_whitespace().map(str::to_owned).chain(options).collect()
}

pub(super) fn env(launch: &Launch) -> Vec<(&'static str, String)> {
    let switches = [
        // A background command would start another turn after the answer.
        ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", true),
        ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", true),
        ("CLAUDE_CODE_NO_MODEL_FALLBACK", true),
        ("CLAUDE_CODE_DISABLE_CLAUDE_MDS", launch.powers.context_files == Ambient::Off),
    ];
    switches.into_iter().filter(|(_, on)| *on).map(|(name, _)| (name, "1".into())).collect()
}

/// The first control request. Each hook's callback is named like its event.
pub(super) fn initialize(launch: &Launch) -> Value {
    let setup = &launch.setup;
    let events = [
        (BEFORE_PROMPT, setup.ask_before_model),
        (AFTER_TOOLS, setup.ask_before_model),
        (BEFORE_TOOL, setup.ask_before_tools || setup.worktree.is_some()),
    ];
    let hook = |(event, _): (&str, bool)| {
        (event.to_owned(), json!([{"hookCallbackIds": [event], "timeout": HOOK_LIMIT_SECONDS}]))
    };
    let hooks: Map<_, _> = events.into_iter().filter(|(_, wanted)| *wanted).map(hook).collect();
    let mut request = json!({"subtype": "initialize", "hooks": hooks, "appendSystemPrompt": setup.append_prompt});
    if let Some(prompt) = &setup.replace_prompt {
        request["systemPrompt"] = json!([prompt]);
    }
    request
}

pub(super) fn tool_name(theirs: &str) -> &str {
    TOOLS.iter().find(|(_, name)| *name == theirs).map_or(theirs, |(ours, _)| ours)
}
