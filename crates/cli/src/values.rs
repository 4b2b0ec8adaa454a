//! The values of flags, as people type them.

use std::num::NonZeroU64;

use jiff::SignedDuration;
use muster_core::plan::Amount;
use serde_json::Value;

pub fn named_text(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a name, `=` and its text, such as focus=speed")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

pub fn json(text: &str) -> Result<Value, &'static str> {
    serde_json::from_str(text).map_err(|_| r#"write JSON in a shell's quotes, such as '{"files": ["a.py"]}'"#)
}

pub fn dollars(text: &str) -> Result<Amount, &'static str> {
    Amount::parse(text).ok_or("write US dollars, such as 2.50 or '$2'; a shell needs the quotes")
}

pub fn tokens(text: &str) -> Result<Amount, &'static str> {
    let whole = Amount::parse(text).filter(|tokens| tokens.0.fract() == 0.0 && !text.contains('$'));
    whole.ok_or("write a whole number of tokens, such as 50000, 50k or 1.5M")
}

/// A bare number is seconds, as for `timeout` and `sleep`.
pub fn milliseconds(text: &str) -> Result<NonZeroU64, &'static str> {
    let text = text.trim().to_lowercase();
    let duration = match text.parse() {
        Ok(seconds) => SignedDuration::try_from_secs_f64(seconds),
        Err(_) => text.parse(),
    };
    let ms = duration.ok().and_then(|duration| NonZeroU64::new(duration.as_millis().try_into().ok()?));
    ms.ok_or("write a time above 0, such as 90s, 10m or 1h30m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_has_a_unit_or_is_seconds() {
        let read = |text| milliseconds(text).ok().map(NonZeroU64::get);
        let typed = ["90", "0.5", "500ms", "10M", "10 min", "1h30m", "1.5h"];
        assert_eq!(typed.map(read), [90_000, 500, 500, 600_000, 600_000, 5_400_000, 5_400_000].map(Some));
        assert_eq!(["0", "-1m", "soon", "nan", "1e300", ""].map(read), [None; 6]);
    }

    #[test]
    fn dollars_are_not_taken_for_tokens() {
        assert_eq!([tokens("1.5k"), dollars("$1,500")], [Ok(Amount(1500.0)); 2]);
        assert!(tokens("$2").is_err() && tokens("2.5").is_err());
    }
}
