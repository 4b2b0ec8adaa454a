//! `muster list` and `muster status`.

use std::path::Path;

use console::{Term, style};
use muster_core::text::{dollars, duration, excerpt, printable};
use muster_core::view::{Document, Row, RunList, StepRow, Tone};
use muster_core::{Status, Timestamp};
use muster_runner::wall_clock;

use super::table::Table;
use super::{ending, local_time};

/// Of a script's log, `status` shows this many of the last.
const LOG_LINES: usize = 5;
const DAY_MS: u64 = 24 * 3_600_000;

/// The width of stdout, if it is a terminal.
pub fn screen_width() -> Option<usize> {
    Term::stdout().size_checked().map(|(_, columns)| columns.into())
}

fn state(row: &Row) -> String {
    let word = style(&row.state);
    let word = match row.tone {
        Tone::Quiet => word.dim(),
        Tone::Busy => word.cyan(),
        Tone::Good => word.green(),
        Tone::Warning => word.yellow(),
        Tone::Bad => word.red(),
    };
    word.to_string()
}

pub fn elapsed(row: &Row, now: Timestamp) -> String {
    row.elapsed_ms(now).map(duration).unwrap_or_default()
}

/// A row's note, with how long it has held or will hold.
pub fn note(row: &Row, now: Timestamp) -> String {
    match (row.note_since, row.waiting_until) {
        (_, Some(until)) => {
            let until = local_time(until, if until.since(now) < DAY_MS / 2 { "%T" } else { "%F %R" });
            row.note.replacen("rate-limited", &format!("rate-limited until {until}"), 1)
        }
        // In front, since the end of a long command is cut off.
        (Some(since), _) => format!("{}s {}", now.since(since) / 1000, row.note),
        _ => row.note.clone(),
    }
}

/// A step's label, with its task if that is needed to tell it from others.
pub fn name(row: &Row) -> String {
    let task = if row.task.is_empty() { String::new() } else { format!(": {}", row.task) };
    format!("{}{}{task}", "  ".repeat(row.depth.saturating_sub(1)), row.name)
}

pub fn folder_name(path: &Path) -> String {
    excerpt(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy(), 30)
}

pub fn runs(list: &RunList) -> String {
    let now = wall_clock();
    let is_one_folder = list.runs.iter().all(|run| std::env::current_dir().is_ok_and(|here| run.cwd == here));
    let rows = list.runs.iter().map(|run| {
        let row = run.row();
        [
            run.run_id.to_string(),
            state(&row),
            local_time(run.started_at, "%F %R"),
            elapsed(&row, now),
            dollars(row.cost),
            if is_one_folder { String::new() } else { folder_name(&run.cwd) },
            excerpt(&row.name, 80),
            excerpt(&note(&row, now), 80),
        ]
    });
    let table = Table::new(["RUN", "STATE", "STARTED", "TIME", "COST", "FOLDER", "TASK", "NOTE"], rows);
    table.without_empty(&["FOLDER", "NOTE"]).fitted(screen_width(), &["TASK", "NOTE"], &["STARTED", "FOLDER"]).text()
}

/// A step's machine and its job, if it has either.
fn place(row: &StepRow) -> String {
    let waits = row.machine.is_some() && row.status == Status::Running;
    let job =
        row.job.as_ref().map(|job| if waits && job.node.is_none() { format!("{job} queued") } else { job.to_string() });
    row.machine.iter().cloned().chain(job).collect::<Vec<_>>().join(", ")
}

pub fn status(run: &Document) -> String {
    let (now, rows) = (wall_clock(), run.rows());
    let cells = rows.iter().skip(1).zip(run.all_steps()).map(|(row, step)| {
        let note = note(row, now);
        [
            step.id.to_string(),
            name(row).chars().take(48).collect(),
            state(row),
            excerpt(&place(step), 60),
            excerpt(&row.model, 40),
            elapsed(row, now),
            dollars(row.cost),
            step.cache_hit_rate.map(|rate| format!("{:.0}%", rate * 100.0)).unwrap_or_default(),
            excerpt(if note.is_empty() { &step.output } else { &note }, 80),
        ]
    });
    let table = Table::new(["STEP", "LABEL", "STATUS", "WHERE", "MODEL", "TIME", "COST", "CACHE", "LATEST"], cells);
    let table =
        table.without_empty(&["WHERE", "CACHE"]).fitted(screen_width(), &["LABEL", "LATEST"], &["CACHE", "MODEL"]);
    let task = run.task.as_ref().map(|task| format!("task: {}\n", excerpt(task, 200))).unwrap_or_default();
    let warnings: String = run.warnings.iter().map(|text| format!("warning: {}\n", printable(text))).collect();
    let latest = run.log.iter().skip(run.log.len().saturating_sub(LOG_LINES));
    let log: String = latest.map(|line| format!("script: {}\n", excerpt(line, 400))).collect();
    format!("{}\n{task}{warnings}{log}\n{}", ending(run), table.text())
}
