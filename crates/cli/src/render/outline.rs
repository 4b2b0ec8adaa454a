//! What a plan would run, as a tree or as a Mermaid flowchart.

use muster_core::admit::StatedLimit;
use muster_core::backend::Backend;
use muster_core::text::{dollars, duration, excerpt};
use muster_core::view::{GraphNodeKind, Outline, OutlineChild, OutlineNode};

use super::reports::tools;

fn title(node: &OutlineNode) -> String {
    let what = match (&node.child, &node.expand, &node.until) {
        (Some(child), ..) => child.agent.clone(),
        (_, Some(expand), _) => format!("for each of {}, at most {}", expand.list_name(), expand.max_items),
        (.., Some(until)) => format!("repeat until {until}, at most {} rounds", node.max_rounds.unwrap_or_default()),
        _ if node.kind == GraphNodeKind::Script => "parses; its calls are checked as it makes them".into(),
        _ => "parallel".into(),
    };
    let parts = [
        Some(format!("{} {what}", node.id)),
        node.count.map(|count| format!(", {count} times each")),
        node.concurrency.map(|count| format!(", {count} at a time")),
        node.label.as_ref().map(|label| format!(" \"{label}\"")),
        node.output_name.as_ref().map(|name| format!(" → {name}")),
        node.pick.map(|pick| if pick == "first" { ", picks the first" } else { ", a judge picks one" }.to_owned()),
        node.when.as_ref().map(|when| format!(", when {when}")),
        node.always.then(|| ", even after a failure".to_owned()),
        node.allow_failure.then(|| ", may fail".to_owned()),
    ];
    excerpt(&parts.into_iter().flatten().collect::<String>(), 300)
}

fn details(child: &OutlineChild) -> impl Iterator<Item = String> {
    let limits = serde_json::to_string(&child.limits).ok().filter(|limits| limits != "{}");
    let more = [
        limits.map(|limits| {
            format!("limits: {}", limits.replace(['{', '}', '"'], "").replace(',', ", ").replace(':', " "))
        }),
        (!child.verify.is_empty()).then(|| format!("verify: {}", child.verify.join("; "))),
        (!child.reviewers.is_empty()).then(|| format!("reviewed by: {}", child.reviewers.join(", "))),
        child.machine.as_ref().map(|machine| format!("machine: {machine}")),
        child.sandbox.as_ref().map(|sandbox| format!("sandbox: {sandbox}")),
        child.worktree.then(|| {
            let whose = child.worktree_shared_by.as_ref().map_or("a".into(), |sharer| format!("its {sharer}'s"));
            let start = child.worktree_start.as_ref().map(|start| format!(", from {start}")).unwrap_or_default();
            format!("in {whose} worktree{start}")
        }),
    ];
    let thinking = child.thinking.map(|level| format!(":{level}")).unwrap_or_default();
    let fallbacks: String = child.fallback_models.iter().map(|model| format!(", then {model}")).collect();
    let (backend, is_agent) = (child.backend, !matches!(child.backend, Backend::Command | Backend::Job));
    let task_is = match child {
        OutlineChild { approval: true, .. } => "asks a person",
        OutlineChild { run: Some(_), .. } => "stdin",
        _ => "task",
    };
    let model = child.model.clone().unwrap_or_else(|| format!("{backend}'s default"));
    [
        child.run.as_ref().map(|command| format!("run: {command}")),
        (!child.task.is_empty()).then(|| format!("{task_is}: {}", excerpt(&child.task, 80))),
        (backend != Backend::Pi && task_is == "task").then(|| format!("backend: {backend}")),
        is_agent.then(|| format!("model: {model}{thinking}{fallbacks}")),
        is_agent.then(|| format!("tools: {}", tools(child.tools.as_deref(), &child.exclude_tools))),
    ]
    .into_iter()
    .chain(more)
    .flatten()
}

pub fn tree(outline: &Outline) -> String {
    let mut text = format!("{} in {}\n", outline.mode, excerpt(&outline.cwd.to_string_lossy(), 300));
    branches(&outline.nodes, "", &mut text);
    text += if outline.budget.is_empty() { "budget: none\n" } else { "budget:\n" };
    text.extend(outline.budget.iter().map(limit));
    text
}

fn limit(StatedLimit { field, value, source, spent, .. }: &StatedLimit) -> String {
    let amount = |number: f64| match field {
        _ if field.to_lowercase().contains("cost") => dollars(number),
        _ if field.ends_with("Ms") => duration(number as u64),
        _ => number.to_string(),
    };
    let spent = spent.map(|spent| format!(", with {} spent today", amount(spent))).unwrap_or_default();
    format!("  {field} {}{spent} ({})\n", amount(*value), excerpt(source, 300))
}

fn branches(nodes: &[OutlineNode], margin: &str, text: &mut String) {
    for (index, node) in nodes.iter().enumerate() {
        let (branch, below) = if index + 1 == nodes.len() { ("└─", "   ") } else { ("├─", "│  ") };
        *text += &format!("{margin}{branch} {}\n", title(node));
        text.extend(
            node.child.iter().flat_map(details).map(|line| format!("{margin}{below}  {}\n", excerpt(&line, 300))),
        );
        branches(&node.children, &format!("{margin}{below}"), text);
    }
}

pub fn mermaid(outline: &Outline) -> String {
    let mut text = "flowchart TD\n".to_owned();
    shapes(&outline.nodes, "  ", &mut text);
    links(&outline.nodes, "  ", &mut text);
    text
}

fn key(node: &OutlineNode) -> String {
    node.id.as_str().replace('-', "_")
}

fn shapes(nodes: &[OutlineNode], margin: &str, text: &mut String) {
    for node in nodes {
        // Entities keep a label from being read as Mermaid, Markdown or HTML.
        let escape = |c: char| {
            if c.is_alphanumeric() || " -,./=→".contains(c) { c.to_string() } else { format!("#{};", u32::from(c)) }
        };
        let shape = format!("{}[\"{}\"]", key(node), title(node).chars().map(escape).collect::<String>());
        if node.children.is_empty() {
            *text += &format!("{margin}{shape}\n");
            continue;
        }
        let inner = format!("{margin}  ");
        *text += &format!("{margin}subgraph {shape}\n");
        shapes(&node.children, &inner, text);
        if let (GraphNodeKind::Repeat, Some(first), Some(last)) =
            (node.kind, node.children.first(), node.children.last())
        {
            links(&node.children, &inner, text);
            *text += &format!("{inner}{} -. again .-> {}\n", key(last), key(first));
        }
        *text += &format!("{margin}end\n");
    }
}

fn links(nodes: &[OutlineNode], margin: &str, text: &mut String) {
    text.extend(
        nodes.iter().zip(nodes.iter().skip(1)).map(|(from, to)| format!("{margin}{} --> {}\n", key(from), key(to))),
    );
}
