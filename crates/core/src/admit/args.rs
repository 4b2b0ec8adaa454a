//! A plan's `args`, and the lists that are known before it runs.

use serde_json::Value;

use super::Admission;
use crate::config::input::Place;
use crate::config::template::{Placeholder, Template, part_text};
use crate::plan::{Expand, Source};
use crate::{Refusal, Remedy};

impl Admission<'_> {
    pub(super) fn check_required_args(&self, root: &Place) -> Result<(), Refusal> {
        let mut missing = self.run.args.iter().flatten().filter(|(_, value)| value.is_null());
        missing.try_for_each(|(name, _)| {
            let refusal = Refusal::new(root.key("args").key(name), format!("`{name}` has no value"), "give it one");
            root.report(refusal.with(Remedy::GiveArgs))
        })
    }

    /// `None` once it has been reported as unknown, or if it has no value.
    pub(super) fn arg(&self, name: &str, place: &Place) -> Result<Option<&Value>, Refusal> {
        let args = self.run.args.as_ref();
        let value = args.and_then(|args| args.get(name));
        if value.is_none() {
            let known = args.into_iter().flat_map(|args| args.keys().map(String::as_str));
            let mut refusal = Refusal::unknown(place, "argument", name, known);
            if args.is_none() {
                refusal.hint = "declare it at the top of the plan, as `args: {NAME: default}`".into();
            }
            place.report(refusal)?;
        }
        Ok(value.filter(|value| !value.is_null()))
    }

    /// The value of `{task}` is never scanned again, so its own arguments are filled in here.
    pub(super) fn with_args(&self, text: &str) -> String {
        let filled = Template { text, item: None }.expand(|placeholder| match placeholder {
            Placeholder::Arg(name, path) => part_text(self.run.args.as_ref()?.get(name)?, path),
            _ => None,
        });
        filled.unwrap_or_else(|| text.to_owned())
    }

    /// If a fan-out's list is known now, it is checked, and its length becomes its `maxItems`.
    pub(super) fn with_known_list(&self, expand: &Expand, place: &Place) -> Result<Expand, Refusal> {
        let items = match (&expand.items, &expand.from.arg) {
            (Some(items), _) => items.len(),
            (None, Some(name)) => self.length_of_arg(name, &expand.from, &place.key("from").key("arg"))?,
            (None, None) => return Ok(expand.clone()),
        };
        if items as u64 > expand.max_items {
            let (list, most) = (expand.list_name(), expand.max_items);
            let message = format!("`{list}` has {items} items, more than the maxItems of {most}");
            place.report(Refusal::new(place.key("maxItems"), message, "give fewer, or raise `maxItems`"))?;
        }
        Ok(Expand { max_items: expand.max_items.min(items as u64), ..expand.clone() })
    }

    fn length_of_arg(&self, name: &str, source: &Source, place: &Place) -> Result<usize, Refusal> {
        let Some(arg) = self.arg(name, place)? else { return Ok(0) };
        let list = arg.pointer(&source.path).and_then(Value::as_array);
        if list.is_none() {
            let refusal = Refusal::new(place, format!("`{source}` is not a list"), "give it as a JSON list");
            place.report(refusal.with(Remedy::GiveArgs))?;
        }
        Ok(list.map_or(0, Vec::len))
    }
}
