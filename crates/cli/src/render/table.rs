//! Aligned columns, by the width that text has on a screen.

use console::{Alignment, measure_text_width, pad_str};

pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    table_with_optional(header, &[], rows)
}

/// Leaves out each `optional` column in which no row has anything.
pub fn table_with_optional<const N: usize>(
    header: [&str; N],
    optional: &[&str],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows: Vec<[String; N]> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or_default());
    let is_shown =
        |column: &usize| !optional.contains(&header[*column]) || rows[1..].iter().any(|row| !row[*column].is_empty());
    let shown: Vec<usize> = (0..N).filter(is_shown).collect();
    let line = |row: &[String; N]| {
        let cells: Vec<_> =
            shown.iter().map(|column| pad_str(&row[*column], widths[*column], Alignment::Left, None)).collect();
        cells.join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
