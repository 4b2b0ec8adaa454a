//! Which of the user's models a name stands for.

use crate::child::Models;
use crate::config::input::same_name;
use crate::text::excerpt;
use crate::{Refusal, Remedy};

/// The model that a name stands for, and how well.
pub(super) enum Found<'a> {
    Exactly(&'a str),
    Loosely(&'a str),
}

pub(super) fn provider(model: &str) -> &str {
    model.split_once('/').map_or("", |(provider, _)| provider)
}

pub(super) fn bare(model: &str) -> &str {
    model.split_once('/').map_or(model, |(_, id)| id)
}

/// `provider/id` itself; else that ID at the `home` provider; else the only model with that ID, or with one like it.
pub(super) fn find<'a>(models: &'a Models, name: &str, home: Option<&str>, place: &str) -> Result<Found<'a>, Refusal> {
    let all = || models.available.iter().map(String::as_str);
    let same_id: Vec<&str> = all().filter(|model| bare(model) == name).collect();
    let at_home = || same_id.iter().copied().find(|model| Some(provider(model)) == home);
    if let Some(model) = all().find(|model| *model == name).or_else(at_home) {
        return Ok(Found::Exactly(model));
    }
    let (problem, several) = match (same_id.as_slice(), alike(models, name).as_slice()) {
        (&[model], _) => return Ok(Found::Exactly(model)),
        ([], &[model]) => return Ok(Found::Loosely(model)),
        ([], []) => return Err(Refusal::unknown(place, "model", name, all()).with(Remedy::ListModels)),
        ([], several) => ("several models are like", several.to_vec()),
        (several, _) => ("several providers offer", several.to_vec()),
    };
    let hint = format!("write one of: {}", Refusal::some_of(&several));
    Err(Refusal::new(place, format!("{problem} `{}`", excerpt(name, 100)), hint))
}

/// The models that differ from `name` only in case, punctuation or date, or else those of which it is a part.
/// A name with a provider matches no other provider's models.
fn alike<'a>(models: &'a Models, name: &str) -> Vec<&'a str> {
    let (of_provider, id) = name.split_once('/').map_or((None, name), |(provider, id)| (Some(provider), id));
    let offered = models.available.iter().map(String::as_str);
    let offered = offered.filter(|model| of_provider.is_none_or(|named| same_name(named, provider(model))));
    let wanted = words(id);
    let forms = |model: &str| [words(bare(model)), words(model)];
    let same: Vec<&str> = offered.clone().filter(|model| forms(model).contains(&wanted)).collect();
    let has_part = |model: &&str| words(bare(model)).windows(wanted.len().max(1)).any(|part| part == wanted);
    if same.is_empty() { offered.filter(has_part).collect() } else { same }
}

/// The words and numbers of a name, less a date at its end: `Sonnet4.5-20250929` is `sonnet`, `4` and `5`.
fn words(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.to_lowercase().chars().collect();
    let kind = |c: &char| (c.is_alphabetic(), c.is_ascii_digit());
    let runs = letters.chunk_by(|a, b| kind(a) == kind(b)).filter(|run| run.iter().all(|c| c.is_alphanumeric()));
    let mut words: Vec<String> = runs.map(String::from_iter).collect();
    let digits = |word: &String| word.chars().filter(char::is_ascii_digit).count();
    let date = match words.iter().map(digits).collect::<Vec<_>>().as_slice() {
        [_, .., 8] => 1,
        [_, .., 4, 2, 2] => 3,
        _ => 0,
    };
    words.truncate(words.len() - date);
    words
}

pub(super) fn newest_of_family(models: &Models, family: &str, home: Option<&str>) -> Option<String> {
    // A date is no version: `sonnet-4-20250514` is older than `sonnet-4-5`.
    let version = |model: &str| -> Vec<u32> {
        bare(model).split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok()).filter(|n| *n < 1000).collect()
    };
    let members = models.available.iter().filter(|model| bare(model).to_lowercase().contains(family));
    members.max_by_key(|model| (Some(provider(model)) == home, version(model), std::cmp::Reverse(model.len()))).cloned()
}
