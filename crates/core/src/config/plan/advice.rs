//! What the author of an unknown field has probably meant: one of ours by another name, or in another place.

use super::{Acceptance, RunOptions, read};
use crate::config::input::{Fields, Place, same_name};
use crate::{Refusal, Remedy};

/// Other runners' names and ordinary words, our field for them, and how to write that. Each holds where that field does.
const SYNONYMS: [(&str, &str, &str); 24] = [
    ("workflowScript source code", "script", "write `script`, or `scriptPath` for a file"),
    ("prompt instructions instruction message goal input query", "task", "write `task`"),
    ("subagentType subagent agentType agentName role type", "agent", "write `agent`"),
    ("name id", "label", "write `label` to name a step for people, or `as` to name its answer"),
    ("description title", "label", "write `label`"),
    ("name", "as", "write `as`"),
    ("parallel", "tasks", "write `tasks`; a `parallel` group is a node of a `chain`"),
    ("steps nodes pipeline agents", "chain", "write `chain` for steps in order, or `tasks` for steps side by side"),
    ("tasks steps", "parallel", "inside a chain, steps side by side are `parallel`"),
    ("schema responseSchema responseFormat", "outputSchema", "write `outputSchema`, with a JSON Schema"),
    ("isolation isolated", "worktree", "write `worktree: true`"),
    ("readOnly", "tools", "write `tools: [read, grep, find, ls]`"),
    ("allowedTools", "tools", "write `tools`"),
    ("disallowedTools", "excludeTools", "write `excludeTools`"),
    ("files paths", "reads", "write `reads`, with the files to read first"),
    ("effort reasoning thinkingLevel", "thinking", "write `thinking`"),
    ("fork inheritContext", "context", "write `context: fork`"),
    ("timeout deadline", "timeoutMs", "write `timeoutMs`, in milliseconds"),
    ("timeout", "maxExecutionTimeMs", "write `maxExecutionTimeMs`, in milliseconds"),
    ("shell bash script cmd exec", "run", "write `run`, with a shell command"),
    ("approval confirm ask", "approve", "write `approve`, with the question for a person"),
    ("command commands test tests checks run", "verify", "write `verify`, with shell commands"),
    ("maxCost cost usd dollars", "costUsd", "write `costUsd`"),
    ("maxTokens", "tokens", "write `tokens`"),
];

/// What people look for among a step's or a run's fields, and where it is.
const CONCEPTS: [(&str, &str); 18] = [
    ("agentScope clarify artifacts share includeProgress", "muster has no use for it, so leave it out"),
    ("reuseFrom resumeFromRunId", "resume that run, and give the resume the edited `script`"),
    ("concurrency failFast", "put it beside `tasks` or `parallel`"),
    ("count", "put it on a member of `tasks` or `parallel`"),
    ("pick", "put it beside `tasks` or `parallel`"),
    ("always allowFailure", "put it on a node of a `chain`"),
    ("args", "put it at the top of the plan"),
    ("when if condition", "a node of a `chain` takes `when: {output, path, equals}`"),
    ("parallel tasks", "a group is a node of its own in a `chain`, and holds only steps"),
    ("chain", "chains do not nest: put its nodes in the plan's own `chain`"),
    ("dependsOn needs after", "list the steps in order in a `chain`; a task can hold `{previous}` or `{outputs.NAME}`"),
    ("repeat loop until maxRounds", "a loop is a node of a `chain`: `{repeat: [node], until, maxRounds}`"),
    (
        "expand collect forEach items from maxItems onEmpty",
        "a fan-out is a node of a `chain`: `{expand: {items: […]} or {from: {output, path}, maxItems}, parallel: step, collect: {as}}`",
    ),
    ("budget cost costUsd tokens", "write `usageBudget: {costUsd, tokens}` at the top of the plan"),
    ("test tests check checks", "give the step `acceptance: {verify: [COMMAND]}`"),
    ("reviewer", "give the step `acceptance: {review: {agent}}`"),
    ("retries maxRetries", "`acceptance.maxFinalizationTurns` counts repairs; `fallbackModels` take over from a model"),
    ("system", "give the step a `systemPrompt`"),
];

/// These come first in a list of fields that is cut short.
const USUAL: &str = "agent task tasks chain parallel label model as acceptance worktree outputSchema";

pub(super) fn in_plan(place: &Place, key: &str, known: &[&'static str]) -> Refusal {
    let is_part_of_plan = known.contains(&"label") || known.contains(&"chain");
    let misplaced = |hint: &str| Refusal::new(place, format!("`{key}` does not belong here"), hint);
    if let Some((.., hint)) = SYNONYMS.iter().find(|(words, field, _)| is_among(key, words) && known.contains(field)) {
        Refusal::new(place, format!("unknown field `{key}`"), *hint)
    } else if is_part_of_plan && is_among(key, "async background detach") {
        misplaced("remove it from the plan").with(Remedy::RunInBackground)
    } else if let Some(hint) = is_part_of_plan.then(|| home_of(key, known)).flatten() {
        misplaced(&hint)
    } else {
        let mut known = known.to_vec();
        known.sort_by_key(|name| !is_among(name, USUAL));
        Refusal::unknown_of(place, "field", key, known, Remedy::ListFields)
    }
}

/// Nodes that are appended to a run have no top of a plan to move a field to.
pub(super) fn in_appendix(place: &Place, key: &str, known: &[&'static str]) -> Refusal {
    if known.contains(&"label") && is_one_of(key, &Fields::asked_by(RunOptions::take_from)) {
        return Refusal::new(place, format!("`{key}` does not belong here"), "leave it out: the run keeps its own");
    }
    in_plan(place, key, known)
}

fn home_of(key: &str, known: &[&str]) -> Option<String> {
    if is_one_of(key, &Fields::asked_by(Acceptance::take_from)) {
        let whose = if known.contains(&"acceptance") { "" } else { "each step's " };
        Some(format!("it belongs in {whose}`acceptance`, as in `acceptance: {{{key}: …}}`"))
    } else if same_name(key, "timeoutMs") {
        Some("put it at the top of the plan; for one child, write `maxExecutionTimeMs`".into())
    } else if key == "as" && known.contains(&"collect") {
        Some("name the list of results with `collect: {as}`".into())
    } else if is_one_of(key, &Fields::asked_by(read::step)) {
        Some("put it on each step, or leave it out".into())
    } else if is_one_of(key, &Fields::asked_by(RunOptions::take_from)) {
        Some("put it at the top of the plan".into())
    } else {
        CONCEPTS.iter().find(|(words, _)| is_among(key, words)).map(|(_, hint)| (*hint).into())
    }
}

fn is_among(key: &str, words: &str) -> bool {
    words.split(' ').any(|word| same_name(word, key))
}

fn is_one_of(key: &str, names: &[&str]) -> bool {
    names.iter().any(|name| same_name(name, key))
}
