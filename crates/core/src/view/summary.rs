//! The run document as Markdown, for `summary.md`.

use std::fmt::Write;

use super::Document;
use crate::text::{cache_hits, dollars, duration, excerpt, printable};
use crate::workflow::Mode;

impl Document {
    /// The result, for people. A child's text stands in a fence, so it cannot pass for ours.
    pub fn to_markdown(&self) -> String {
        let took = duration(self.ended_at.unwrap_or(self.started_at).since(self.started_at));
        let (cost, tokens) = (dollars(self.usage.cost) + &cache_hits(self.cache_hit_rate), self.usage.tokens());
        let mut page = format!("# Run {}: {}\n\n{took}, {tokens} tokens, {cost}.\n", self.run_id, self.state);
        for note in self.error.iter().chain(&self.warnings) {
            page.push_str(&fenced(note));
        }
        if self.mode == Mode::Script {
            let emitted = self.emitted.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
            for (heading, text) in [("Result", &self.output), ("Emitted", &emitted), ("Log", &self.log.join("\n"))] {
                page.extend((!text.is_empty()).then(|| format!("\n{heading}:\n{}", fenced(text))));
            }
        }
        page.push_str("\n| Step | Label | Model | Status | Turns | Cost |\n|---|---|---|---|---|---|\n");
        for row in &self.steps {
            let (label, model) = (cell(&row.label), cell(row.model.as_deref().unwrap_or_default()));
            let reason = row.stop_reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            let (turns, cost) = (row.usage.turns, dollars(row.usage.cost));
            let _ = writeln!(page, "| {} | {label} | {model} | {}{reason} | {turns} | {cost} |", row.id, row.status);
        }
        let candidates = self.candidates();
        if !candidates.is_empty() {
            let _ = writeln!(
                page,
                "\n| {} |\n|{}",
                Self::CANDIDATE_COLUMNS.join(" | "),
                "---|".repeat(Self::CANDIDATE_COLUMNS.len())
            );
            page.extend(
                candidates.into_iter().map(|cells| format!("| {} |\n", cells.map(|text| cell(&text)).join(" | "))),
            );
            page.extend(self.pick_reasons().map(|reason| fenced(&reason)));
        }
        for row in self.steps.iter().filter(|row| row.started_at.is_some()) {
            let _ = writeln!(page, "\n## {}: {}", row.id, cell(&row.label));
            let answer = row.whole_answer().text();
            page.extend(row.error.iter().chain([&answer]).filter(|text| !text.is_empty()).map(|text| fenced(text)));
            page.extend(row.patch_summary().map(|patch| format!("\nIts patch: {patch}.\n")));
            page.extend(
                row.worktree.iter().flat_map(|tree| &tree.kept).map(|why| fenced(&format!("Worktree kept: {why}"))),
            );
            if row.truncated {
                let file = row.output_path.file_name().unwrap_or_default().display();
                let _ = writeln!(page, "\nThe whole answer is in [{file}](steps/{}/{file}).", row.id);
            }
        }
        page
    }
}

fn cell(text: &str) -> String {
    let escaped = |c: char| "\\`*_[]<>|!&".contains(c).then_some('\\').into_iter().chain([c]);
    excerpt(text, 200).chars().flat_map(escaped).collect()
}

fn fenced(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("\n{fence}\n{}\n{fence}\n", printable(text.trim_end()))
}
