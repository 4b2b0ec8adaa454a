//! The inspector's screen: the tree, a pane for the selection, and a line for keys and input.

use muster_core::control::{Activity, SteerState};
use muster_core::text::{dollars, duration, excerpt, printable};
use muster_core::view::StepRow;
use muster_core::{Status, Timestamp, Usage};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Cell, Paragraph, Row as TableRow, Table, TableState};

use super::keys::HELP;
use super::view::{Confirmation, Mode, Prompt, Row, View};
use crate::render;
use crate::render::rate_limited;

/// Narrower than this, the model and the tokens give way to the rest.
const WIDE: u16 = 100;

pub fn screen(frame: &mut Frame, view: &View) {
    let (rows, area) = (view.rows(), frame.area());
    let footer = wrap(&footer(view), area.width);
    let footer = &footer[footer.len().saturating_sub(3)..];
    let tree_height = u16::try_from(rows.len()).unwrap_or(u16::MAX).clamp(1, (area.height * 2 / 5).max(1));
    let heights = [Constraint::Length(tree_height), Constraint::Fill(1), Constraint::Length(footer.len() as u16)];
    let [top, middle, bottom] = Layout::vertical(heights).areas(area);
    tree(frame, top, view, &rows);
    pane(frame, middle, view);
    frame.render_widget(Paragraph::new(footer.join("\n")).style(Modifier::BOLD), bottom);
}

fn paint(colour: Color) -> Style {
    let plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if plain { Style::new() } else { Style::new().fg(colour) }
}

fn tree(frame: &mut Frame, area: Rect, view: &View, rows: &[Row]) {
    if rows.is_empty() {
        return frame.render_widget("No runs yet. Start one with `muster run --detach -t TASK`.", area);
    }
    let wide = area.width >= WIDE;
    let details = if wide { vec![Constraint::Fill(2), Constraint::Length(12)] } else { Vec::new() };
    let widths = [
        vec![Constraint::Fill(3), Constraint::Length(8)],
        details,
        vec![Constraint::Length(7), Constraint::Length(7), Constraint::Fill(3)],
    ];
    let table = Table::new(rows.iter().map(|row| cells(row).into_row(wide)), widths.concat());
    let table = table.highlight_symbol("> ").row_highlight_style(Modifier::REVERSED);
    frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(view.position(rows)));
}

struct Cells {
    name: String,
    status: Status,
    model: String,
    usage: Usage,
    times: (Option<Timestamp>, Option<Timestamp>),
    note: String,
}

fn cells(row: &Row) -> Cells {
    match row {
        Row::Run(run) => Cells {
            name: run.run_id.to_string(),
            status: run.state,
            model: run.mode.to_string(),
            usage: run.usage,
            times: (Some(run.started_at), run.ended_at),
            note: match run.waiting_until {
                Some(until) => rate_limited(until),
                None => run.cwd.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            },
        },
        Row::Step { step, depth, .. } => Cells {
            name: format!("{}{}", "  ".repeat(*depth), excerpt(&step.label, 200)),
            status: step.status,
            model: step.model.clone().unwrap_or_default(),
            usage: step.usage,
            times: (step.started_at, step.ended_at),
            note: note(step),
        },
    }
}

/// A step's last column: its question, else its need for attention, its tool, why it stopped, or its patch.
fn note(step: &StepRow) -> String {
    let asks = step.question.as_ref().map(|question| format!("asks: {}", question.text));
    let stuck = (step.activity_state == Some(Activity::NeedsAttention)).then(|| "needs attention".to_owned());
    let patch = step.worktree.as_ref().filter(|tree| tree.files_changed > 0).map(|tree| {
        let fate = [(tree.applied, "applied"), (tree.discarded, "discarded"), (tree.branched, "on a branch")]
            .into_iter()
            .find(|it| it.0);
        format!("{} +{} -{}", fate.map_or("patch", |it| it.1), tree.insertions, tree.deletions)
    });
    let reason = step.stop_reason.map(|reason| reason.to_string());
    asks.or(stuck).or_else(|| step.current_tool.clone()).or(reason).or(patch).unwrap_or_default()
}

impl Cells {
    fn into_row(self, wide: bool) -> TableRow<'static> {
        let colour = match self.status {
            Status::Complete => Color::Green,
            Status::Failed | Status::Lost => Color::Red,
            Status::Running => Color::Cyan,
            Status::Pending | Status::Skipped => Color::Reset,
            _ => Color::Yellow,
        };
        let now = || Timestamp(jiff::Timestamp::now().as_millisecond().unsigned_abs());
        let end = self.times.1.or_else(|| (self.status == Status::Running).then(now));
        let time = self.times.0.zip(end).map(|(start, end)| duration(end.since(start))).unwrap_or_default();
        let right = |text: String| Cell::from(Line::from(text).right_aligned());
        let mut cells = vec![Cell::from(self.name), Cell::from(Span::styled(self.status.to_string(), paint(colour)))];
        if wide {
            cells.extend([Cell::from(excerpt(&self.model, 100)), right(format!("{} tok", self.usage.tokens()))]);
        }
        cells.extend([right(time), right(dollars(self.usage.cost)), Cell::from(excerpt(&self.note, 200))]);
        TableRow::new(cells)
    }
}

fn pane(frame: &mut Frame, area: Rect, view: &View) {
    let (title, text) = match (&view.mode, view.selected_step(), &view.document) {
        (Mode::Diff(patch), ..) => ("diff".into(), if patch.is_empty() { "No changes.".into() } else { patch.clone() }),
        (_, Some(step), _) => {
            let steers = step.steers.iter().filter(|steer| steer.state != SteerState::Delivered);
            let steers = steers.map(|steer| format!("[steer, {}] {}\n", steer.state, excerpt(&steer.text, 200)));
            let question = step.question.iter().map(|question| format!("[asks] {}\n", question.text));
            let error = step.error.iter().map(|error| format!("[{}] {error}\n", step.status));
            let transcript = view.transcript.lines().map(|line| format!("{line}\n"));
            (step.id.to_string(), transcript.chain(steers).chain(question).chain(error).collect())
        }
        (_, None, Some(run)) => {
            let output = if run.state.is_over() { run.output.as_str() } else { "" };
            (run.run_id.to_string(), format!("{output}\n\n{}", render::ending(run)))
        }
        (_, None, None) => Default::default(),
    };
    let block = Block::new().borders(Borders::TOP).title(format!("─ {title} "));
    let (lines, height) = (wrap(text.trim(), area.width), usize::from(block.inner(area).height));
    let (is_diff, last_page) = (matches!(view.mode, Mode::Diff(_)), lines.len().saturating_sub(height));
    let first = if is_diff { view.scroll.min(last_page) } else { last_page.saturating_sub(view.scroll) };
    let styled = lines.into_iter().skip(first).take(height).map(|line| match line.chars().next().filter(|_| is_diff) {
        Some('+') => Line::styled(line, paint(Color::Green)),
        Some('-') => Line::styled(line, paint(Color::Red)),
        _ => Line::from(line),
    });
    frame.render_widget(Paragraph::new(styled.collect::<Vec<_>>()).block(block), area);
}

fn footer(view: &View) -> String {
    let target = view
        .selection
        .as_ref()
        .map(|chosen| chosen.step.as_ref().map_or(format!("run {}", chosen.run), ToString::to_string));
    let target = target.unwrap_or_default();
    match &view.mode {
        Mode::Typing(Prompt::Steer, text) => format!("Steer {target}: {text}▏"),
        Mode::Typing(Prompt::Reply, text) => format!("Reply to {target}: {text}▏"),
        Mode::Typing(Prompt::Resume, text) => format!("Resume, with a message or none: {text}▏"),
        Mode::Confirming(Confirmation::Stop) => format!("Stop {target}? y/n"),
        Mode::Confirming(Confirmation::Apply) => format!("Apply the complete work of {target} to the checkout? y/n"),
        _ if !view.message.is_empty() => view.message.trim().to_owned(),
        Mode::Diff(_) => "q back  ↑↓ PgUp PgDn scroll  a apply".into(),
        Mode::Browse => HELP.into(),
    }
}

/// Lines that fit, with nothing in them that a terminal would act on. A pane counts them to scroll to its end.
fn wrap(text: &str, width: u16) -> Vec<String> {
    let text = printable(text).replace('\t', "    ");
    textwrap::wrap(&text, usize::from(width.max(1))).into_iter().map(String::from).collect()
}
