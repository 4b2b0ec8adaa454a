//! The examples in the README and under `docs/`, and a model that can play any of them.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::{Lab, bash, paths, say, structured};

/// Every page's path and text.
pub fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(paths::root().join("docs")).expect("the manual").flatten().map(|entry| entry.path());
    let docs = docs.filter(|file| file.extension().is_some_and(|extension| extension == "md"));
    let files = docs.chain([paths::root().join("README.md")]);
    files.map(|file| (file.clone(), fs::read_to_string(file).expect("a page"))).collect()
}

/// The fenced blocks in this language, on all pages.
pub fn blocks(language: &str) -> Vec<String> {
    let (fence, mut found) = (format!("```{language}\n"), Vec::new());
    for (_, page) in pages() {
        found.extend(page.split(&fence).skip(1).filter_map(|rest| rest.split("```").next()).map(str::to_owned));
    }
    found
}

/// Whether a plan needs Codex or Claude Code.
pub fn needs_other_agents(plan: &str) -> bool {
    plan.contains("backend: codex") || plan.contains("backend: claude")
}

/// Gives a lab the programs that the examples call, and a model whose work passes every check in them.
pub fn furnish(lab: Lab) -> Lab {
    lab.model.on_request("", |request| {
        let report = json!({"changedFiles": ["work"], "criteriaSatisfied": [
            {"id": "criterion-1", "status": "satisfied", "evidence": "a test"},
        ]});
        match request.turn() {
            0 if request.tools().contains(&"structured_output") => {
                structured(json!({"files": ["notes.txt"], "verdict": "no-blockers", "clean": true, "findings": []}))
            }
            0 if request.system_text().contains("You are a worker") => bash("echo more >> work"),
            _ => say(format!("Done.\n```acceptance-report\n{report}\n```")),
        }
    });
    lab.with_program("npm", "test -f work").with_program("queue", "echo completed")
}

/// What is wrong with a text's tables: a row that is there twice, as a repeated header is, or that has other cells.
pub fn faults_in_tables(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text.lines().collect();
    let tables = lines.split(|line| !line.starts_with('|')).filter(|rows| !rows.is_empty());
    let cells = |row: &str| row.replace(r"\|", "").matches('|').count();
    let faults = tables.flat_map(|rows| {
        let is_faulty =
            move |(index, row): &(usize, &&str)| rows[..*index].contains(row) || cells(row) != cells(rows[0]);
        rows.iter().enumerate().filter(is_faulty).map(|(_, row)| (*row).to_owned())
    });
    faults.collect()
}
