//! Reads what people and models write: plans, agent files and settings.
//!
//! serde's derives stop at "unknown field" and lose the place inside a flattened or untagged type.
//! This reader keeps the place, offers the nearest name, and takes every ordinary spelling: any
//! letter case, snake_case, quoted numbers and booleans, and one value where a list is expected.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde_json::{Map, Value};

use crate::Refusal;
use crate::text::excerpt;

/// A path into the input, such as `chain[1].agent`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Place {
    path: String,
    /// Fields that belong elsewhere in this kind of input, each with a hint that says where.
    misplaced: &'static [(&'static str, &'static str)],
}

impl Place {
    /// The root of an input in which people put these fields in the wrong place.
    pub fn expecting(misplaced: &'static [(&'static str, &'static str)]) -> Self {
        Self { path: String::new(), misplaced }
    }

    pub fn key(&self, key: &str) -> Self {
        let key = excerpt(key, 100);
        Self { path: if self.path.is_empty() { key } else { format!("{}.{key}", self.path) }, ..*self }
    }

    pub fn index(&self, index: usize) -> Self {
        Self { path: format!("{}[{index}]", self.path), ..*self }
    }

    pub fn expected(&self, what: &str, found: &Value) -> Refusal {
        let found = match found {
            Value::Array(_) => "a list".to_owned(),
            Value::Object(_) => "an object".to_owned(),
            scalar => format!("`{}`", excerpt(&scalar.to_string(), 60)),
        };
        Refusal::new(self, format!("found {found}"), format!("write {what} here"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path)
    }
}

pub(crate) trait Read: Sized {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal>;
}

/// Whether two names differ at most in letter case and word separators.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|b| !b"_- ".contains(b)).map(|b| b.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

/// The fields of one object, taken one by one.
pub(crate) struct Fields<'a> {
    pub place: &'a Place,
    left: Vec<(&'a str, &'a Value)>,
    asked: Vec<&'static str>,
    missing: Option<&'static str>,
}

impl<'a> Fields<'a> {
    pub fn of(value: &'a Value, place: &'a Place) -> Result<Self, Refusal> {
        value.as_object().map(|map| Self::of_map(map, place)).ok_or_else(|| place.expected("an object", value))
    }

    pub fn of_map(map: &'a Map<String, Value>, place: &'a Place) -> Self {
        let left = map.iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.as_str(), value));
        Self { place, left: left.collect(), asked: Vec::new(), missing: None }
    }

    pub fn take<T: Read>(&mut self, name: &'static str) -> Result<Option<T>, Refusal> {
        self.asked.push(name);
        let mut found = self.left.extract_if(.., |(key, _)| same_name(key, name));
        let Some((key, value)) = found.next() else { return Ok(None) };
        if let Some((twin, _)) = found.next() {
            let message = format!("`{key}` and `{twin}` are the same field");
            return Err(Refusal::new(self.place.key(twin), message, "keep one of them"));
        }
        T::read(value, &self.place.key(key)).map(Some)
    }

    /// A field that must be there. Its absence is reported by [`Self::finish`], after any unknown
    /// field, because that is usually the same field misspelt.
    pub fn need<T: Read + Default>(&mut self, name: &'static str) -> Result<T, Refusal> {
        let value = self.take(name)?;
        if value.is_none() {
            self.missing.get_or_insert(name);
        }
        Ok(value.unwrap_or_default())
    }

    /// Whether the field is there, without taking it.
    pub fn has(&mut self, name: &'static str) -> bool {
        self.asked.push(name);
        self.left.iter().any(|(key, _)| same_name(key, name))
    }

    pub fn left_over(&self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        self.left.iter().copied()
    }

    /// The names that have been asked for.
    pub fn known(&self) -> &[&'static str] {
        &self.asked
    }

    pub fn finish(mut self) -> Result<(), Refusal> {
        if let Some((key, _)) = self.left.first() {
            if let Some((_, hint)) = self.place.misplaced.iter().find(|(name, _)| name == key) {
                return Err(Refusal::new(self.place.key(key), format!("`{key}` does not belong here"), *hint));
            }
            self.asked.retain(|name| !same_name(name, key));
            self.asked.sort_unstable();
            self.asked.dedup();
            return Err(Refusal::unknown(self.place.key(key), "field", key, self.asked));
        }
        match self.missing {
            Some(name) => Err(Refusal::new(self.place, format!("`{name}` is missing"), format!("add `{name}`"))),
            None => Ok(()),
        }
    }
}

/// Reads an object whole: a field that `read` does not take is refused.
pub(crate) fn object<T>(
    value: &Value,
    place: &Place,
    read: impl FnOnce(&mut Fields) -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    let mut fields = Fields::of(value, place)?;
    let read = read(&mut fields)?;
    fields.finish()?;
    Ok(read)
}

/// Reads one of a few words.
pub(crate) fn word<T: Copy>(value: &Value, place: &Place, words: &[(&'static str, T)]) -> Result<T, Refusal> {
    let text = String::read(value, place)?;
    let found = words.iter().find(|(word, _)| same_name(word, &text));
    found.map(|(_, meaning)| *meaning).ok_or_else(|| Refusal::unknown(place, "value", &text, words.iter().map(|w| w.0)))
}

pub(crate) fn as_bool(value: &Value) -> Option<bool> {
    match value {
        Value::Bool(flag) => Some(*flag),
        Value::String(text) => match text.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        },
        _ => None,
    }
}

pub(crate) fn as_number(value: &Value) -> Option<f64> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    number.filter(|number| number.is_finite())
}

impl Read for Value {
    fn read(value: &Value, _: &Place) -> Result<Self, Refusal> {
        Ok(value.clone())
    }
}

impl Read for String {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        match value {
            Value::String(text) => Ok(text.clone()),
            // A fraction is refused: `1.10` has already lost its last digit.
            Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
            Value::Bool(flag) => Ok(flag.to_string()),
            _ => Err(place.expected("text in quotes", value)),
        }
    }
}

impl Read for PathBuf {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let text = String::read(value, place)?;
        if text.trim().is_empty() || text.contains('\0') {
            return Err(place.expected("a path", value));
        }
        Ok(text.trim().into())
    }
}

impl Read for bool {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        as_bool(value).ok_or_else(|| place.expected("true or false", value))
    }
}

impl Read for u64 {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let whole = as_number(value).filter(|number| *number >= 0.0 && number.fract() == 0.0);
        whole.map(|number| number as u64).ok_or_else(|| place.expected("a whole number, 0 or more,", value))
    }
}

impl Read for std::num::NonZeroU64 {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let number = u64::read(value, place).ok().and_then(Self::new);
        number.ok_or_else(|| place.expected("a whole number, 1 or more,", value))
    }
}

impl<T: Read> Read for Box<T> {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        T::read(value, place).map(Self::new)
    }
}

impl<T: Read> Read for Vec<T> {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let items = value.as_array().ok_or_else(|| place.expected("a list", value))?;
        items.iter().enumerate().map(|(index, item)| T::read(item, &place.index(index))).collect()
    }
}

impl<T: Read> Read for BTreeMap<String, T> {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let map = value.as_object().ok_or_else(|| place.expected("an object", value))?;
        map.iter().map(|(key, item)| Ok((key.clone(), T::read(item, &place.key(key))?))).collect()
    }
}

/// A list of names, also written as one comma-separated string. `false` is the empty list.
#[derive(Clone, Debug, Default, PartialEq, schemars::JsonSchema)]
#[schemars(inline)]
pub(crate) struct Names(pub Vec<String>);

impl Read for Names {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let names = match value {
            _ if as_bool(value) == Some(false) => Vec::new(),
            Value::String(text) => text.split([',', '\n']).map(str::to_owned).collect(),
            _ => Vec::<String>::read(value, place)?,
        };
        Ok(Self(names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()))
    }
}

/// For the schema of a type that may also be written as one string.
pub(crate) fn or_text(schema: &mut schemars::Schema) {
    let description = schema.remove("description");
    *schema = schemars::json_schema!({"description": description, "anyOf": [{"type": "string"}, schema]});
}
