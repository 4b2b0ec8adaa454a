//! Text files, in the encodings that people's editors save.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use muster_core::Refusal;

/// At most `limit` bytes; `None` if there are more.
pub(super) fn read_bounded(reader: impl Read, limit: usize) -> Result<Option<Vec<u8>>, Refusal> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|error| unreadable(&error))?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

pub(super) fn unreadable(error: &std::io::Error) -> Refusal {
    Refusal::new("", format!("cannot be read: {error}"), "check the path and its permissions")
}

pub(super) fn read_text(path: &Path, limit: usize) -> Result<String, Refusal> {
    // Opening a named pipe would wait for ever.
    if path.exists() && !path.is_file() {
        return Err(Refusal::new("", "not a regular file", "put a text file there"));
    }
    let bytes = read_bounded(File::open(path).map_err(|error| unreadable(&error))?, limit)?;
    decode(&bytes.ok_or_else(|| Refusal::new("", format!("larger than {} KiB", limit >> 10), "shorten it"))?)
}

/// UTF-8 or UTF-16, with LF line ends. Other encodings cannot be told apart, and are refused.
pub(super) fn decode(bytes: &[u8]) -> Result<String, Refusal> {
    let encoding = Encoding::for_bom(bytes).map(|(encoding, _)| encoding).unwrap_or(match bytes {
        [0, 1..=255, ..] => UTF_16BE,
        [1..=255, 0, ..] => UTF_16LE,
        _ => UTF_8,
    });
    let (text, malformed) = encoding.decode_with_bom_removal(bytes);
    if malformed || text.contains('\0') {
        let line = text.lines().position(|line| line.contains(['\u{fffd}', '\0'])).unwrap_or_default() + 1;
        return Err(Refusal::new(
            format!("line {line}"),
            format!("not valid {}", encoding.name()),
            "save the file as UTF-8",
        ));
    }
    // Old Windows tools end a file with Ctrl-Z.
    Ok(text.trim_end_matches('\x1a').replace("\r\n", "\n").replace('\r', "\n"))
}
