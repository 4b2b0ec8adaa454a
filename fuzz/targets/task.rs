//! Templates. The input is a template, a NUL, and a fan-out's item.

use std::cell::RefCell;

use serde_json::Value;

use crate::template::{Placeholder, Template, part_text};

pub fn check(bytes: &[u8]) {
    let input = String::from_utf8_lossy(bytes);
    let (text, inserted) = input.split_once('\0').unwrap_or((&input, "{task}"));
    let template = Template { text, item: Some("file") };
    assert_eq!(template.expand(|_| None).as_deref(), Some(text), "text with no value must stay as written");

    // Admission checks the same placeholders that are filled in later.
    let filled = RefCell::new(Vec::new());
    let holes = template.expand(|placeholder| {
        filled.borrow_mut().push(placeholder);
        Some("\0".into())
    });
    let (holes, filled) = (holes.unwrap(), filled.into_inner());
    assert_eq!(filled, template.placeholders().collect::<Vec<_>>());
    assert_eq!(filled.iter().filter(|it| **it == Placeholder::Previous).count(), text.matches("{previous}").count());

    assert_eq!(template.as_written().count(), filled.len());
    assert!(template.other_braces().all(|name| holes.contains(name)), "other braces stay as written");

    // What is inserted is never scanned again.
    assert_eq!(template.expand(|_| Some(inserted.into())), Some(holes.replace('\0', inserted)));

    // Only placeholders go: with them written back, it is the template again.
    let written = template.expand(|placeholder| Some(spelling(placeholder).into())).unwrap();
    assert_eq!(written.replace("{file", "{item"), text.replace("{file", "{item"));

    let item = serde_json::from_str(inserted).unwrap_or(Value::Null);
    for placeholder in filled {
        if let Placeholder::Item(path) = placeholder
            && let Some(Value::String(part)) = item.get(path).filter(|_| !path.is_empty() && !path.contains('.'))
        {
            assert_eq!(part_text(&item, path).as_deref(), Some(part.as_str()));
        }
    }
}

fn spelling(placeholder: Placeholder) -> String {
    match placeholder {
        Placeholder::Task => "{task}".into(),
        Placeholder::Previous => "{previous}".into(),
        Placeholder::ChainDir => "{chain_dir}".into(),
        Placeholder::Output(name, "") => format!("{{outputs.{name}}}"),
        Placeholder::Output(name, path) => format!("{{outputs.{name}.{path}}}"),
        Placeholder::Arg(name, "") => format!("{{args.{name}}}"),
        Placeholder::Arg(name, path) => format!("{{args.{name}.{path}}}"),
        Placeholder::Item("") => "{item}".into(),
        Placeholder::Item(path) => format!("{{item.{path}}}"),
    }
}
