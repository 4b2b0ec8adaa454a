//! Reading JSON that JavaScript wrote.

use serde::de::DeserializeOwned;

/// Parses `bytes`. Invalid UTF-8 and lone surrogates become U+FFFD, at a cost only when they occur.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(bytes).or_else(|_| serde_json::from_slice(&repaired(bytes)))
}

fn repaired(bytes: &[u8]) -> Vec<u8> {
    const ESCAPE: usize = br"\uXXXX".len();
    let mut text = String::from_utf8_lossy(bytes).into_owned().into_bytes();
    let mut at = 0;
    while let Some(offset) = text.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        at += match (code_unit(&text, at), code_unit(&text, at + ESCAPE)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 2 * ESCAPE,
            (Some(0xD800..=0xDFFF), _) => {
                text[at..at + ESCAPE].copy_from_slice(br"\ufffd");
                ESCAPE
            }
            _ => 2,
        };
    }
    text
}

/// The value of the `\uXXXX` escape at `at`, if there is one.
fn code_unit(text: &[u8], at: usize) -> Option<u16> {
    let digits = text.get(at..)?.strip_prefix(br"\u")?.get(..4)?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// Splits `bytes` that start with `opening` into the text up to the next quote, and what follows that.
pub(crate) fn word_after<'a>(bytes: &'a [u8], opening: &str) -> Option<(&'a [u8], &'a [u8])> {
    let rest = bytes.strip_prefix(opening.as_bytes())?;
    let end = rest.iter().position(|&byte| byte == b'"')?;
    Some((&rest[..end], &rest[end + 1..]))
}
