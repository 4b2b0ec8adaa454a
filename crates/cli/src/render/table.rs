//! Aligned columns, by the width that text has on a screen.

use console::{Alignment, measure_text_width, pad_str};

const GAP: usize = 2;
/// Rather than cut a column of text to less than this, a table drops a less important one.
const READABLE: usize = 24;
const NARROWEST: usize = 8;

pub struct Table(Vec<Column>);

struct Column {
    /// The heading first.
    cells: Vec<String>,
    width: usize,
}

impl Column {
    fn is_among(&self, headings: &[&str]) -> bool {
        self.cells.first().is_some_and(|heading| headings.contains(&heading.as_str()))
    }
}

impl Table {
    pub fn new<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Self {
        let rows: Vec<[String; N]> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
        let column = |index: usize| {
            let cells: Vec<String> = rows.iter().map(|row| row[index].clone()).collect();
            Column { width: cells.iter().map(|cell| measure_text_width(cell)).max().unwrap_or_default(), cells }
        };
        Self((0..N).map(column).collect())
    }

    /// Leaves out each of these columns in which no row has anything.
    pub fn without_empty(mut self, optional: &[&str]) -> Self {
        self.0.retain(|column| !column.is_among(optional) || column.cells.iter().skip(1).any(|it| !it.is_empty()));
        self
    }

    /// Cuts the `elastic` columns, and drops the `spare` ones in their order, until it fits a screen of this width.
    pub fn fitted(mut self, screen: Option<usize>, elastic: &[&str], spare: &[&str]) -> Self {
        let Some(screen) = screen else { return self };
        let width_if_cut_to = |table: &Self, most: usize| {
            let width = |column: &Column| if column.is_among(elastic) { column.width.min(most) } else { column.width };
            table.0.iter().map(|column| width(column) + GAP).sum::<usize>() - GAP
        };
        for heading in spare {
            if width_if_cut_to(&self, READABLE) > screen {
                self.0.retain(|column| !column.is_among(&[heading]));
            }
        }
        let most = (NARROWEST..=screen).rev().find(|most| width_if_cut_to(&self, *most) <= screen).unwrap_or(NARROWEST);
        self.0.iter_mut().filter(|column| column.is_among(elastic)).for_each(|it| it.width = it.width.min(most));
        self
    }

    pub fn text(&self) -> String {
        let line = |row: usize| {
            let cell = |column: &Column| {
                let text = &column.cells[row];
                let cut = (measure_text_width(text) > column.width).then_some("…");
                pad_str(text, column.width, Alignment::Left, cut).into_owned()
            };
            self.0.iter().map(cell).collect::<Vec<_>>().join(&" ".repeat(GAP)).trim_end().to_owned() + "\n"
        };
        (0..self.0.first().map_or(0, |column| column.cells.len())).map(line).collect()
    }
}
