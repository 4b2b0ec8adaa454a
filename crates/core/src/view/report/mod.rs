//! A run as Markdown, for `muster report` and `summary.md`.

mod markdown;

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use self::markdown::{bullets, code, escaped, fenced};
use super::{Document, Row, StepRow};
use crate::acceptance::{AcceptanceStatus, VerifyRun, VerifyStatus};
use crate::text::{cache_hits, dollars, duration, excerpt, fold, head, tokens};
use crate::workflow::Mode;
use crate::{Status, StepId};

// With these, a report fits the 65,536 characters of a pull request on GitHub.
const TABLE_ROWS: usize = 60;
const LISTED: usize = 50;
const ANSWERS: usize = 20;
const ANSWERS_BYTES: usize = 24_000;
const NOTE_BYTES: usize = 2000;
const WARNINGS: usize = 10;

impl Document {
    /// The run for people: its task, its verdict, a table of its steps, the changed files, and the answers.
    pub fn to_markdown(&self) -> String {
        let rows = self.rows();
        let parts = [
            self.heading(),
            self.table(&rows),
            self.warning_list(),
            self.changes(),
            self.script_results(),
            self.answers(),
        ];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }

    fn totals(&self) -> String {
        let took = self.ended_at.map(|end| duration(end.since(self.started_at)) + ", ").unwrap_or_default();
        let budget = self.budget_in_dollars().map(|limit| format!(" of {}", dollars(limit))).unwrap_or_default();
        let (cost, count) = (dollars(self.usage.cost), tokens(self.usage.tokens()));
        format!("{took}{cost}{budget}, {count} tokens{}", cache_hits(self.cache_hit_rate))
    }

    /// Its plan's name, or else the start of its task.
    #[doc(hidden)]
    pub fn title(&self) -> String {
        let first_line = self.task.as_deref().and_then(|task| task.lines().next()).unwrap_or("A run of muster");
        excerpt(self.name.as_deref().unwrap_or(first_line), 100)
    }

    /// Its hard budget, or else its soft one.
    #[doc(hidden)]
    pub fn budget_in_dollars(&self) -> Option<f64> {
        let levels = self.usage_budget?.cost_usd;
        levels.hard.or(levels.soft).map(|amount| amount.0)
    }

    fn heading(&self) -> String {
        let (summary, title) = (self.summary(), self.title());
        let mut page = format!("# {}\n", escaped(&title));
        page.extend(self.task.as_deref().filter(|task| *task != title).map(fenced));
        let (standing, reason) = (summary.standing(), self.stop_reason.map(|reason| format!(" (`{reason}`)")));
        let verdict = format!("**{} {}**{}", standing.look().0, standing.word(), reason.unwrap_or_default());
        let _ = writeln!(page, "\n{verdict}: {}. Run `{}`.", self.totals(), self.run_id);
        page.extend(self.error.as_deref().map(|error| fenced(&fold(error, NOTE_BYTES))));
        page
    }

    fn warning_list(&self) -> String {
        let warnings: Vec<_> = self.warnings.iter().map(|text| escaped(&excerpt(text, 400))).collect();
        if warnings.is_empty() { String::new() } else { format!("## Warnings\n{}", bullets(warnings, WARNINGS)) }
    }

    fn table(&self, rows: &[Row]) -> String {
        let steps = self.all_steps();
        let shown = most_telling(&steps, TABLE_ROWS);
        let mut page = "| Step | Result | Model | Time | Cost | Checks |\n|---|---|---|--:|--:|---|\n".to_owned();
        let mut cost_of_the_rest = 0.0;
        for (row, step) in rows.iter().skip(1).zip(&steps) {
            if !shown.contains(&step.id) {
                cost_of_the_rest += row.cost;
                continue;
            }
            let name = [row.name.as_str(), &row.task].join(if row.task.is_empty() { "" } else { ": " });
            let name = "↳ ".repeat(row.depth - 1) + &escaped(&excerpt(&name, 60));
            let picked = (step.picked == Some(true)).then(|| ", **picked**".to_owned());
            let why = step.stop_reason.map(|reason| format!(" (`{reason}`)")).or(picked).unwrap_or_default();
            let time = step.started_at.zip(step.ended_at).map(|(start, end)| duration(end.since(start)));
            let cost = step.started_at.map(|_| dollars(row.cost));
            let cells = [
                name,
                format!("{} {}{why}", row.symbol, row.state),
                escaped(&excerpt(&row.model, 50)),
                time.unwrap_or_default(),
                cost.unwrap_or_default(),
                escaped(&excerpt(&checks_of(step), 120)),
            ];
            let _ = writeln!(page, "| {} |", cells.join(" | "));
        }
        if steps.len() > shown.len() {
            let _ = writeln!(page, "| {} more | | | | {} | |", steps.len() - shown.len(), dollars(cost_of_the_rest));
        }
        let reasons: Vec<_> = self.pick_reasons().map(|reason| escaped(&excerpt(&reason, 400))).collect();
        page + &if reasons.is_empty() { String::new() } else { bullets(reasons, WARNINGS) }
    }

    /// The files that children have changed in the checkout, each with the labels of those children.
    #[doc(hidden)]
    pub fn edited_files(&self) -> BTreeMap<&str, Vec<&str>> {
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for step in self.all_steps() {
            step.edited_files.iter().for_each(|file| files.entry(file.as_str()).or_default().push(step.label.as_str()));
        }
        files
    }

    fn changes(&self) -> String {
        let mut lines = Vec::new();
        for step in self.all_steps() {
            let Some(tree) = &step.worktree else { continue };
            if let Some(patch) = step.patch_summary() {
                let files: Vec<_> = tree.files.iter().take(20).map(|file| code(file)).collect();
                let more = if tree.files_changed > files.len() as u64 { ", …" } else { "" };
                lines.push(format!("{} ({patch}): {}{more}", name_of(step), files.join(", ")));
            }
            lines.extend(tree.kept.iter().map(|why| format!("{} keeps its worktree: {}", step.id, escaped(why))));
        }
        lines.extend(self.edited_files().keys().map(|file| code(file)));
        if lines.is_empty() { String::new() } else { format!("## Changed files\n{}", bullets(lines, LISTED)) }
    }

    fn script_results(&self) -> String {
        let emitted = self.emitted.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
        let parts = [
            ("Result", &self.output, ANSWERS_BYTES / 2),
            ("Emitted", &emitted, NOTE_BYTES),
            ("Log", &self.log.join("\n"), NOTE_BYTES),
        ];
        let parts = parts.into_iter().filter(|(_, text, _)| self.mode == Mode::Script && !text.is_empty());
        parts
            .map(|(heading, text, bytes)| format!("## {heading}\n{}", fenced(&fold(text, bytes))))
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn answers(&self) -> String {
        let has_words = |step: &&StepRow| step.error.is_some() || !step.whole_answer().text().trim().is_empty();
        let steps: Vec<_> = self.steps.iter().filter(|step| step.started_at.is_some()).filter(has_words).collect();
        let shown = most_telling(&steps, ANSWERS);
        let texts = steps.iter().filter(|step| shown.contains(&step.id)).map(|step| (*step, texts_of(step)));
        let texts: Vec<_> = texts.collect();
        let room = if self.mode == Mode::Script { ANSWERS_BYTES / 2 } else { ANSWERS_BYTES };
        let share = fair_share(texts.iter().flat_map(|(_, texts)| texts).map(String::len).collect(), room);
        let mut page = if steps.is_empty() { String::new() } else { "## Answers\n".to_owned() };
        for (step, texts) in &texts {
            let _ = writeln!(page, "\n### {}", name_of(step));
            // Few read more of a command's output than its ends.
            let share = if step.run.is_some() { share.min(NOTE_BYTES) } else { share };
            for (index, text) in texts.iter().enumerate() {
                // The end of an answer that was cut at `maxOutput` is not its real end.
                let is_cut = step.truncated && index + 1 == texts.len();
                page += &fenced(&if is_cut {
                    format!("{}\n…", head(text, share, usize::MAX)).into()
                } else {
                    fold(text, share)
                });
            }
            if step.truncated || step.whole_answer().text().len() > share {
                let file = step.output_path.file_name().unwrap_or_default().display();
                let _ = writeln!(page, "\nThe whole answer is `steps/{}/{file}` in the run's folder.", step.id);
            }
        }
        if steps.len() > shown.len() {
            let _ = writeln!(page, "\n{} more answers are in the run's folder.", steps.len() - shown.len());
        }
        page
    }
}

fn failed_commands(step: &StepRow) -> impl Iterator<Item = &VerifyRun> {
    let rejected = step.acceptance.iter().filter(|checks| checks.status == AcceptanceStatus::Rejected);
    let last_round = rejected.flat_map(|it| it.verify_runs.iter().filter(|run| run.round == it.rounds.len() as u64));
    last_round.filter(|run| matches!(run.status, VerifyStatus::Failed | VerifyStatus::TimedOut))
}

/// How its checks went, with the first that failed; or a reviewer's own verdict.
fn checks_of(step: &StepRow) -> String {
    let failed = failed_commands(step).next().map(|run| format!("; failed: {}", run.command));
    step.review_verdict().unwrap_or_else(|| step.checks_summary() + &failed.unwrap_or_default())
}

/// A step's error, the output of the checks that rejected it, and its answer.
fn texts_of(step: &StepRow) -> Vec<String> {
    let error = step.error.clone().unwrap_or_default();
    let outputs = failed_commands(step).map(|run| (run, format!("{}{}", run.stdout, run.stderr)));
    let outputs = outputs.filter(|(_, output)| !error.contains(output.trim()));
    let outputs: Vec<_> = outputs.take(3).map(|(run, output)| format!("$ {}\n{output}", run.command)).collect();
    let all =
        [fold(&error, 2 * NOTE_BYTES).into_owned()].into_iter().chain(outputs).chain([step.whole_answer().text()]);
    all.filter(|text| !text.trim().is_empty()).collect()
}

/// The most that any of these texts may have, so that short ones stay whole and all fit in `room`.
fn fair_share(mut lengths: Vec<usize>, mut room: usize) -> usize {
    lengths.sort_unstable();
    for (index, length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - index);
        if *length > share {
            return share;
        }
        room -= length;
    }
    usize::MAX
}

/// At most `most` steps: first those that went wrong, and then the last, which have the results.
fn most_telling<'a>(steps: &[&'a StepRow], most: usize) -> HashSet<&'a StepId> {
    let mut ranked: Vec<_> = steps.iter().rev().collect();
    ranked.sort_by_key(|step| (step.error.is_none(), matches!(step.status, Status::Pending | Status::Skipped)));
    ranked.into_iter().take(most).map(|step| &step.id).collect()
}

fn name_of(step: &StepRow) -> String {
    format!("{} {}", step.id, escaped(&excerpt(&step.label, 60)))
}
