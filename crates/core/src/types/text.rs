//! Cutting text to size, and making it safe to show.

use std::borrow::Cow;

/// The start of `text`, within both limits. It never splits a character.
pub fn head(text: &str, bytes: usize, lines: usize) -> &str {
    let text = &text[..text.floor_char_boundary(bytes)];
    match text.match_indices('\n').nth(lines.saturating_sub(1)) {
        Some((end, _)) if end + 1 < text.len() => &text[..end],
        _ => text,
    }
}

/// The last `bytes` of `text`. It never splits a character.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// `text` within about `bytes`. A longer one loses whole lines from its middle, and says how many.
pub fn fold(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let (start, end) = (head(text, bytes / 2, usize::MAX), tail(text, bytes / 2));
    let start = start.rsplit_once('\n').map_or(start, |(lines, _)| lines);
    let end = end.split_once('\n').filter(|(_, lines)| !lines.is_empty()).map_or(end, |(_, lines)| lines);
    let middle = &text[start.len()..text.len() - end.len()];
    let gap = match middle.trim_matches('\n').lines().count() {
        0 | 1 => format!("{} bytes", middle.len()),
        lines => format!("{lines} lines"),
    };
    format!("{start}\n… {gap} left out …\n{end}").into()
}

/// `text` on one line of at most `chars` characters, with no control characters.
pub fn excerpt(text: &str, chars: usize) -> String {
    let mut rest = text.trim().chars().map(|c| if is_unprintable(c) { ' ' } else { c });
    let mut line: String = rest.by_ref().take(chars).collect();
    if rest.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// As [`excerpt`], for a command, whose line breaks must stay visible.
pub fn subject_line(text: &str, chars: usize) -> String {
    excerpt(&head(text.trim(), chars.saturating_mul(8), usize::MAX).replace('\n', " ↵ "), chars)
}

/// An error on one line. Of a long one that quotes a program, the last line that tells of a failure says most.
pub fn gist(text: &str, chars: usize) -> String {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let tells = |line: &&str| ["fail", "error"].iter().any(|word| line.to_ascii_lowercase().contains(word));
    match (lines.next(), lines.clone().rfind(tells).or_else(|| lines.next_back())) {
        (Some(first), Some(last)) if text.len() > chars => {
            let first = excerpt(first, chars / 2);
            format!("{first} … {}", excerpt(last, chars.saturating_sub(first.chars().count() + 3)))
        }
        _ => excerpt(text, chars),
    }
}

/// `text` with nothing that a terminal would act on. Newlines and tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char = |c: char| is_unprintable(c) && c != '\n' && c != '\t';
    if text.contains(unsafe_char) {
        text.replace("\r\n", "\n").replace(unsafe_char, "\u{fffd}").into()
    } else {
        text.into()
    }
}

fn is_unprintable(c: char) -> bool {
    let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || reorders_text
}

/// A duration for people: `850ms`, `4.2s`, `3m07s`.
pub fn duration(ms: u64) -> String {
    match ms {
        0..1_000 => format!("{ms}ms"),
        1_000..60_000 => format!("{}.{}s", ms / 1000, ms % 1000 / 100),
        60_000..3_600_000 => format!("{}m{:02}s", ms / 60_000, ms % 60_000 / 1000),
        _ => format!("{}h{:02}m", ms / 3_600_000, ms % 3_600_000 / 60_000),
    }
}

/// A count of tokens for people: `850`, `4.2k`, `1.3M`.
pub fn tokens(count: u64) -> String {
    match count {
        0..1_000 => count.to_string(),
        1_000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// Dollars for people, with more digits where two would hide the amount.
pub fn dollars(cost: f64) -> String {
    if cost > 0.0 && cost < 0.01 { format!("${cost:.4}") } else { format!("${cost:.2}") }
}

/// `, 87% cache hits`, to follow a cost. Nothing if there is no sign of a cache.
#[doc(hidden)]
pub fn cache_hits(rate: Option<f64>) -> String {
    rate.map(|rate| format!(", {:.0}% cache hits", rate * 100.0)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_respect_characters_and_lines() {
        assert_eq!(head("a🦀b", 3, 10), "a");
        assert_eq!(head("a\nb\nc", 100, 2), "a\nb");
        assert_eq!(head("a\nb\n", 100, 2), "a\nb\n");
        assert_eq!(tail("a🦀b", 3), "b");
        assert_eq!(excerpt("one\ntwo three", 8), "one two…");
    }

    #[test]
    fn a_fold_keeps_both_ends_and_counts_the_rest() {
        assert_eq!(fold("one\ntwo\nthree\nfour\nfive\n", 12), "one\n… 3 lines left out …\nfive\n");
        assert_eq!(fold("🦀🦀🦀🦀", 9), "🦀\n… 8 bytes left out …\n🦀");
        assert_eq!(fold("short", 5), "short");
    }

    #[test]
    fn one_line_keeps_what_tells_most() {
        assert_eq!(subject_line("cd a\nls\n", 20), "cd a ↵ ls");
        assert_eq!(gist("It failed.\nnoise\nmore noise\n2 failed\n", 24), "It failed. … 2 failed");
        assert_eq!(gist("It failed.\nnoise\n# fail 1\n# duration 3\n", 24), "It failed. … # fail 1");
        assert_eq!(gist("It failed.\nnoise\nmore noise\nno file\n", 24), "It failed. … no file");
    }

    #[test]
    fn escape_sequences_do_not_survive() {
        assert_eq!(printable("a\x1b[2J\u{9b}\r\n\tb"), "a\u{fffd}[2J\u{fffd}\n\tb");
    }
}
