//! Reads what people and models write: plans, agent files and settings.
//!
//! serde's derives stop at "unknown field" and lose the place inside a flattened or untagged type.
//! This reader keeps the place, offers the nearest name, and takes every ordinary spelling: any
//! letter case, snake_case, quoted numbers and booleans, and one value where a list is expected.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;

use serde_json::{Map, Value};

use crate::Refusal;
use crate::config::faults::Faults;
use crate::text::excerpt;

/// Makes the refusal of a field, given its place, its name and the fields that its object takes.
pub(crate) type Advice = fn(&Place, &str, &[&'static str]) -> Refusal;

/// A path into the input, such as `chain[1].agent`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Place {
    path: String,
    /// Shared by the places of an input whose faults are all wanted. Any other input is refused at its first.
    faults: Option<Rc<RefCell<Faults>>>,
    advice: Option<Advice>,
}

impl Place {
    /// The root of an input whose further faults are added to these.
    pub fn gathering(faults: Faults) -> Self {
        Self { faults: Some(Rc::new(faults.into())), ..Self::default() }
    }

    /// The same place, with better words for unknown fields.
    pub fn with_advice(self, advice: Advice) -> Self {
        Self { advice: Some(advice), ..self }
    }

    pub fn key(&self, key: &str) -> Self {
        let key = excerpt(key, 100);
        self.at(if self.path.is_empty() { key } else { format!("{}.{key}", self.path) })
    }

    pub fn index(&self, index: usize) -> Self {
        self.at(format!("{}[{index}]", self.path))
    }

    fn at(&self, path: String) -> Self {
        Self { path, faults: self.faults.clone(), advice: self.advice }
    }

    /// Takes the faults that have been gathered.
    pub fn into_faults(self) -> Faults {
        self.faults.map(|faults| faults.take()).unwrap_or_default()
    }

    /// Gathers a fault, so that checking can go on. It stays an error where faults are not gathered.
    pub fn report(&self, fault: Refusal) -> Result<(), Refusal> {
        match &self.faults {
            Some(faults) => faults.borrow_mut().add(fault),
            None => Err(fault),
        }
    }

    /// The outcome of a check, or `None` once its fault has been [reported](Self::report).
    pub fn tolerate<T>(&self, outcome: Result<T, Refusal>) -> Result<Option<T>, Refusal> {
        outcome.map(Some).or_else(|fault| self.report(fault).map(|()| None))
    }

    /// As [`Self::tolerate`], with a stand-in.
    pub fn or_default<T: Default>(&self, outcome: Result<T, Refusal>) -> Result<T, Refusal> {
        self.tolerate(outcome).map(Option::unwrap_or_default)
    }

    /// Reads the value at this place. `None` once its fault has been reported.
    pub fn read<T: Read>(&self, value: &Value) -> Result<Option<T>, Refusal> {
        let read = self.tolerate(T::read(value, self))?;
        if read.is_none() {
            self.doubt();
        }
        Ok(read)
    }

    /// Whether a reported fault has left this place without the value that was meant for it.
    pub fn is_doubted(&self) -> bool {
        self.faults.as_ref().is_some_and(|faults| faults.borrow().doubts(&self.path))
    }

    fn doubt(&self) {
        self.faults.iter().for_each(|faults| faults.borrow_mut().doubt(&self.path));
    }

    pub fn expected(&self, what: &str, found: &Value) -> Refusal {
        let found = match found {
            Value::Array(_) => "a list".to_owned(),
            Value::Object(_) => "an object".to_owned(),
            scalar => format!("`{}`", excerpt(&scalar.to_string(), 60)),
        };
        Refusal::new(self, format!("found {found}"), format!("write {what} here"))
    }

    fn expected_whole(&self, least: u8, found: &Value) -> Refusal {
        let unit = if self.path.ends_with("Ms") { " of milliseconds" } else { "" };
        self.expected(&format!("a whole number{unit}, {least} or more,"), found)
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
    absent: Vec<&'static str>,
    missing: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    pub fn of(value: &'a Value, place: &'a Place) -> Result<Self, Refusal> {
        value.as_object().map(|map| Self::of_map(map, place)).ok_or_else(|| place.expected("an object", value))
    }

    pub fn of_map(map: &'a Map<String, Value>, place: &'a Place) -> Self {
        let left = map.iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.as_str(), value));
        Self { place, left: left.collect(), asked: Vec::new(), absent: Vec::new(), missing: Vec::new() }
    }

    /// The names that a reader asks an empty object for.
    pub fn asked_by<T>(read: impl FnOnce(&mut Fields) -> Result<T, Refusal>) -> Vec<&'static str> {
        let (empty, place) = (Map::new(), Place::default());
        let mut fields = Fields::of_map(&empty, &place);
        drop(read(&mut fields));
        fields.asked
    }

    pub fn take<T: Read>(&mut self, name: &'static str) -> Result<Option<T>, Refusal> {
        if !self.has(name) {
            return Ok(None);
        }
        let mut found = self.left.extract_if(.., |(key, _)| same_name(key, name));
        let Some((key, value)) = found.next() else { return Ok(None) };
        for (twin, _) in found {
            let message = format!("`{key}` and `{twin}` are the same field");
            self.place.report(Refusal::new(self.place.key(twin), message, "keep one of them"))?;
        }
        self.place.key(key).read(value)
    }

    /// A field that must be there. Its absence is reported by [`Self::finish`], after any unknown
    /// field, because that is usually the same field misspelt.
    pub fn need<T: Read + Default>(&mut self, name: &'static str) -> Result<T, Refusal> {
        if !self.has(name) {
            self.missing.push(name);
        }
        Ok(self.take(name)?.unwrap_or_default())
    }

    /// Whether the field is there, without taking it.
    pub fn has(&mut self, name: &'static str) -> bool {
        let is_there = self.left.iter().any(|(key, _)| same_name(key, name));
        if !self.asked.contains(&name) {
            self.asked.push(name);
            self.absent.extend((!is_there).then_some(name));
        }
        is_there
    }

    pub fn left_over(&self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        self.left.iter().copied()
    }

    /// The names that have been asked for.
    pub fn known(&self) -> &[&'static str] {
        &self.asked
    }

    pub fn finish(self) -> Result<(), Refusal> {
        for (key, _) in &self.left {
            let fault = self.unknown(key);
            // The fields that a hint names to say where another belongs were not meant in its place.
            let is_renamed = fault.message.starts_with("unknown");
            let is_offered = |name: &&&str| ['`', ':'].iter().any(|end| fault.hint.contains(&format!("`{name}{end}")));
            let meant: Vec<_> = self.absent.iter().filter(|name| is_renamed && is_offered(name)).collect();
            self.place.report(fault)?;
            meant.into_iter().for_each(|name| self.place.key(name).doubt());
        }
        for name in self.missing.iter().filter(|name| !self.place.key(name).is_doubted()) {
            self.place.report(Refusal::new(self.place, format!("`{name}` is missing"), format!("add `{name}`")))?;
            self.place.key(name).doubt();
        }
        Ok(())
    }

    fn unknown(&self, key: &str) -> Refusal {
        let mut known: Vec<_> = self.asked.iter().copied().filter(|name| !same_name(name, key)).collect();
        known.sort_unstable();
        match self.place.advice {
            Some(advice) => advice(&self.place.key(key), key, &known),
            None => Refusal::unknown(self.place.key(key), "field", key, known),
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
        whole.map(|number| number as u64).ok_or_else(|| place.expected_whole(0, value))
    }
}

impl Read for std::num::NonZeroU64 {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let number = u64::read(value, place).ok().and_then(Self::new);
        number.ok_or_else(|| place.expected_whole(1, value))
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
        items.iter().enumerate().filter_map(|(index, item)| place.index(index).read(item).transpose()).collect()
    }
}

impl<T: Read> Read for BTreeMap<String, T> {
    fn read(value: &Value, place: &Place) -> Result<Self, Refusal> {
        let map = value.as_object().ok_or_else(|| place.expected("an object", value))?;
        let entry = |(key, item): (&String, _)| Ok(place.key(key).read(item)?.map(|item| (key.clone(), item)));
        map.iter().map(entry).filter_map(Result::transpose).collect()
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
