//! Puts text into Markdown so that it stays text: it cannot pass for ours, load an image or call on anybody.

use crate::text::{excerpt, printable};

/// At most `most` of these lines, and fewer if they are long.
pub fn bullets(lines: Vec<String>, most: usize) -> String {
    let mut room = most * 200;
    let fits = |line: &&String| room.checked_sub(line.len()).inspect(|left| room = *left).is_some();
    let shown: Vec<_> = lines.iter().take(most).take_while(fits).map(|line| format!("- {line}\n")).collect();
    let more = (lines.len() > shown.len()).then(|| format!("- and {} more\n", lines.len() - shown.len()));
    format!("\n{}{}", shown.concat(), more.unwrap_or_default())
}

pub fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        // A backslash does not keep GitHub from notifying `@name`. A space of no width does.
        '@' => "@&#8203;".to_owned(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' | '#' => format!("\\{c}"),
        _ => c.to_string(),
    };
    excerpt(text, 1000).chars().map(escape).collect()
}

fn backticks_around(text: &str, least: usize) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(least.max(longest_run + 1))
}

pub fn code(text: &str) -> String {
    let (text, ticks) = (excerpt(text, 200), backticks_around(text, 1));
    let pad = if text.contains('`') { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

pub fn fenced(text: &str) -> String {
    let fence = backticks_around(text, 3);
    format!("\n{fence}text\n{}\n{fence}\n", printable(text.trim_end()))
}
