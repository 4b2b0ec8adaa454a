//! The unit of budgets and prices.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::input::{Place, Read};
use crate::Refusal;

/// A number of dollars or tokens, 0 or more.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Amount(pub f64);

impl Amount {
    /// Reads a number as people type it: `2.50`, `$2`, `50k`, `1.5M`, `200,000`.
    #[doc(hidden)]
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_matches('$').trim().to_lowercase();
        let exponents = [("k", "e3"), ("m", "e6"), ("", "")];
        let (digits, exponent) = exponents.iter().find_map(|(unit, power)| Some((text.strip_suffix(unit)?, power)))?;
        Self::checked(format!("{}{exponent}", ungrouped(digits.trim_end())?).parse().ok()?)
    }

    fn checked(number: f64) -> Option<Self> {
        (number.is_finite() && number >= 0.0).then_some(Self(number))
    }
}

/// `digits` without the marks between its thousands. `None` for a comma that may be a decimal one, as in `2,50`.
fn ungrouped(digits: &str) -> Option<String> {
    let mut groups = digits.split('.').next()?.split(',');
    let leading = groups.next()?;
    let in_thousands = groups.all(|group| group.len() == 3 && (1..=3).contains(&leading.len()) && leading != "0");
    let after_point = digits.split_once('.').is_some_and(|(_, fraction)| fraction.contains(','));
    (in_thousands && !after_point).then(|| digits.replace([',', '_'], ""))
}

impl Read for Amount {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let amount = value.as_f64().and_then(Self::checked).or_else(|| Self::parse(value.as_str()?));
        amount.ok_or_else(|| place.expected("a number, 0 or more,", value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_as_typed_and_never_guessed() {
        let typed = [("$2", 2.0), (" .5$", 0.5), ("50K", 5e4), ("1.1m", 1.1e6), ("1,200,000", 1.2e6), ("1e3", 1e3)];
        for (text, number) in typed {
            assert_eq!(Amount::parse(text), Some(Amount(number)), "{text}");
        }
        for text in ["", "$", "k", "2,50", "0,500", "1.000,50", "-1", "nan", "inf", "€2", "2 hours"] {
            assert_eq!(Amount::parse(text), None, "{text}");
        }
    }
}
