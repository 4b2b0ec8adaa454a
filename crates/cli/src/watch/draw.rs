//! The inspector's screen: the tree, a pane for the selection, and a line for keys and input.

use console::truncate_str;
use muster_core::Timestamp;
use muster_core::text::{dollars, excerpt, tokens};
use muster_core::view::{Asks, Row};
use muster_runner::wall_clock;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Modifier;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Cell, Paragraph, Row as TableRow, Table, TableState};

use super::view::{Mode, View};
use crate::render::styled::{self, BOLD, DIM, of_tone, safe};
use crate::render::transcript::{self, Length, diff_style};
use crate::render::{elapsed, folder_name, name, note};

/// Narrower than this, the ID or model and the tokens give way to the rest.
const WIDE: u16 = 120;
/// From this width on, the pane is beside the tree.
const SIDE_BY_SIDE: u16 = 180;
const FOOTER_LINES: usize = 3;

/// It also keeps the view's scroll within the pane's lines.
pub fn screen(frame: &mut Frame, view: &mut View) {
    let area = frame.area();
    let footer: Vec<_> = footer(view).iter().flat_map(|line| styled::wrap(line, area.width.into())).collect();
    let footer = footer[footer.len().saturating_sub(FOOTER_LINES)..].to_vec();
    let tree_height = u16::try_from(view.rows.len()).unwrap_or(u16::MAX).clamp(1, (area.height * 2 / 5).max(1));
    let heights = [Constraint::Length(tree_height), Constraint::Fill(1), Constraint::Length(footer.len() as u16)];
    let [top, middle, bottom] = Layout::vertical(heights).areas(area);
    let side_by_side = Layout::horizontal([Constraint::Fill(1); 2]).spacing(2).areas(top.union(middle));
    let [first, second] = if area.width >= SIDE_BY_SIDE { side_by_side } else { [top, middle] };
    tree(frame, first, view);
    pane(frame, second, view);
    frame.render_widget(Paragraph::new(footer), bottom);
}

fn tree(frame: &mut Frame, area: Rect, view: &View) {
    if view.rows.is_empty() {
        return frame.render_widget("No runs yet. Start one with `muster run --detach -t TASK`.", area);
    }
    let origins = view.rows.iter().map(|row| origin(row).len()).max().unwrap_or_default().min(36) as u16;
    let figures = if area.width >= WIDE { vec![8, origins, 10, 7, 7] } else { vec![8, 7, 7] };
    let room = area.width.saturating_sub(figures.iter().map(|width| width + 1).sum::<u16>() + 3);
    let longest = view.rows.iter().map(|row| Span::raw(name(row)).width() + 4).max().unwrap_or_default();
    let names = u16::try_from(longest).unwrap_or(u16::MAX).min(room / 2);
    let (now, widths) = (wall_clock(), [vec![names], figures, vec![room - names]].concat());
    let rows = view.rows.iter().map(|row| cells(row, now, &widths));
    let table = Table::new(rows, widths.iter().copied().map(Constraint::Length));
    let table = table.highlight_symbol("> ").row_highlight_style(Modifier::REVERSED);
    frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(view.position()));
}

/// A run's ID and folder, or a step's model.
fn origin(row: &Row) -> String {
    row.cwd.as_ref().map_or_else(|| row.model.clone(), |cwd| format!("{} {}", row.run_id, folder_name(cwd)))
}

fn cells(row: &Row, now: Timestamp, widths: &[u16]) -> TableRow<'static> {
    let cut = |text: &str, width: Option<&u16>, used: usize| {
        truncate_str(text, usize::from(width.copied().unwrap_or_default()).saturating_sub(used).max(1), "…")
            .into_owned()
    };
    let figure = |text: String| {
        Cell::from(Line::from(if row.started_at.is_some() { text } else { String::new() }).right_aligned())
    };
    let (tone, indent) = (of_tone(row.tone), "  ".repeat(row.depth));
    let name = cut(name(row).trim_start(), widths.first(), indent.len() + 2);
    let name = if row.depth == 0 { Span::styled(name, BOLD) } else { Span::raw(name) };
    let mut cells = vec![
        Cell::from(Line::from_iter([Span::styled(format!("{indent}{} ", row.symbol), tone), name])),
        Cell::from(Span::styled(row.state.clone(), tone)),
    ];
    if widths.len() > 5 {
        cells.extend([Cell::from(Span::styled(origin(row), DIM)), figure(format!("{} tok", tokens(row.tokens)))]);
    }
    cells.extend([figure(elapsed(row, now)), figure(dollars(row.cost))]);
    cells.push(Cell::from(format!(" {}", cut(&note(row, now), widths.last(), 1))));
    TableRow::new(cells)
}

fn pane(frame: &mut Frame, area: Rect, view: &mut View) {
    let Some(row) = view.shown() else { return };
    let step = row.step.iter().map(|step| format!(" · {step} {}", excerpt(&row.name, 24))).collect::<String>();
    let model = if row.model.is_empty() { String::new() } else { format!(" · {}", row.model) };
    let figures =
        if row.turns > 0 { format!("{model} · {} turns · {} tok", row.turns, tokens(row.tokens)) } else { model };
    let block = Block::new().borders(Borders::TOP).border_style(DIM).title(format!("─ {}{step}{figures} ", row.run_id));
    let (width, height) = (usize::from(area.width), usize::from(block.inner(area).height));
    let page: Vec<Line> = if let Mode::Diff(patch) = &view.mode {
        view.scroll = view.scroll.min(patch.lines().count().saturating_sub(height / 2));
        let lines = patch.lines().skip(view.scroll).take(height);
        lines.flat_map(|line| styled::wrap(&Span::styled(safe(line), diff_style(line)).into(), width)).collect()
    } else {
        // Drawn from the end, and only as far back as can be seen.
        let (layout, now) = (transcript::Layout { width: Some(width), length: view.length }, wall_clock());
        let latest_first = view.pane.entries.iter().chain(&view.pane.current).rev();
        let lines = latest_first.flat_map(|entry| layout.entry(entry, now).into_iter().rev());
        let lines: Vec<_> = lines.take(view.scroll.saturating_add(height)).collect();
        view.scroll = view.scroll.min(lines.len().saturating_sub(height));
        lines.into_iter().skip(view.scroll).rev().collect()
    };
    frame.render_widget(Paragraph::new(page).block(block), area);
}

fn footer(view: &View) -> Vec<Line<'static>> {
    let said = |text: &str| safe(text.trim()).lines().map(|line| Span::styled(line.to_owned(), BOLD).into()).collect();
    let offers = view.selected().into_iter().flat_map(|row| &row.actions).map(|action| action.offer());
    let mut keys: Vec<(String, &str)> = offers.map(|offer| (offer.key.to_string(), offer.name)).collect();
    match &view.mode {
        Mode::Asking(offer, row, text) => {
            let subject = if row.step.is_some() { excerpt(&row.name, 40) } else { "the whole run".into() };
            let end = if offer.asks == Asks::Consent { "? y/n".into() } else { format!(": {text}▏") };
            return said(&format!("{} {subject}{end}", offer.question));
        }
        _ if !view.message.is_empty() => return said(&view.message),
        Mode::Diff(_) => {
            keys.retain(|(key, _)| key == "a");
            keys.extend([("↑↓ PgUp PgDn".into(), "scroll"), ("q".into(), "back")]);
        }
        Mode::Browse => {
            let length = if view.length == Length::Full { "fold" } else { "expand" };
            keys.extend([("e".into(), length), ("PgUp".into(), "scroll"), ("q".into(), "quit")]);
        }
    }
    let spans =
        keys.into_iter().flat_map(|(key, name)| [Span::styled(key, BOLD), Span::styled(format!(" {name}  "), DIM)]);
    vec![spans.collect()]
}
