//! Breaks between two pages of `--help`, as clap prints them.

use std::collections::BTreeMap;

/// The breaks from `old` to `new`: commands, flags, arguments and values that are gone, and new demands.
pub fn in_help(old: &str, new: &str) -> Vec<String> {
    let kept = subcommands(new);
    let gone = subcommands(old).into_iter().filter(|command| !kept.contains(command));
    let mut breaks: Vec<String> = gone.map(|command| format!("{command}: removed")).collect();

    let old_parameters = parameters(old);
    let new_parameters = parameters(new);
    for (name, old) in &old_parameters {
        let changes = new_parameters.get(name).map_or_else(|| vec!["removed".into()], |new| changes(old, new));
        breaks.extend(changes.into_iter().map(|change| format!("{name}: {change}")));
    }
    for (name, new) in &new_parameters {
        if new.is_required && !old_parameters.get(name).is_some_and(|old| old.is_required) {
            breaks.push(format!("{name}: newly required"));
        }
    }
    breaks
}

/// The commands that a page lists, but for `help`.
pub fn subcommands(page: &str) -> Vec<&str> {
    section(page, "Commands:").filter_map(|line| line.split_whitespace().next()).filter(|it| *it != "help").collect()
}

/// A flag, or a positional argument.
#[derive(Clone)]
struct Parameter {
    is_required: bool,
    takes_value: bool,
    default: Option<String>,
    /// Empty if any value will do.
    values: Vec<String>,
}

fn changes(old: &Parameter, new: &Parameter) -> Vec<String> {
    let mut changes = Vec::new();
    if old.takes_value != new.takes_value {
        changes.push(if new.takes_value { "now takes a value" } else { "no longer takes a value" }.to_owned());
    }
    if let Some(default) = old.default.as_ref().filter(|_| old.default != new.default) {
        changes.push(format!("the default is no longer {default}"));
    }
    if !new.values.is_empty() {
        changes.extend(old.values.is_empty().then(|| "no longer takes any value".to_owned()));
        changes.extend(old.values.iter().filter(|it| !new.values.contains(it)).map(|it| format!("{it} is gone")));
    }
    changes
}

/// Each spelling of each flag, and `argument N` for the positional ones, whose names no caller depends on.
fn parameters(page: &str) -> BTreeMap<String, Parameter> {
    let usage = page.lines().find(|line| line.starts_with("Usage:")).unwrap_or_default();
    let mut all = BTreeMap::new();
    for (index, entry) in entries(section(page, "Arguments:")).iter().enumerate() {
        all.insert(format!("argument {}", index + 1), parameter(entry, entry.starts_with('<'), true));
    }
    for entry in entries(section(page, "Options:")) {
        let signature = entry.split("  ").next().unwrap_or_default();
        let names: Vec<&str> = signature.split([' ', ',']).filter(|word| word.starts_with('-')).collect();
        // The usage line names only the flags that must be given.
        let is_required = usage.split(' ').any(|word| names.contains(&word));
        let flag = parameter(&entry, is_required, signature.contains('<'));
        all.extend(names.into_iter().map(|name| (name.to_owned(), flag.clone())));
    }
    all
}

fn parameter(entry: &str, is_required: bool, takes_value: bool) -> Parameter {
    let note = |label| Some(entry.split_once(label)?.1.split_once(']')?.0);
    let inline = note("[possible values: ").into_iter().flat_map(|values| values.split(", "));
    let listed = entry.split("  ").filter_map(|line| line.strip_prefix("- ")?.split(':').next());
    let values = inline.chain(listed).map(str::to_owned).collect();
    Parameter { is_required, takes_value, default: note("[default: ").map(str::to_owned), values }
}

/// The indented lines under a heading.
fn section<'a>(page: &'a str, heading: &'a str) -> impl Iterator<Item = &'a str> {
    let after = page.lines().skip_while(move |line| *line != heading).skip(1);
    after.take_while(|line| line.is_empty() || line.starts_with(' '))
}

/// Each parameter with its description, whose lines are joined by two spaces.
fn entries<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    const DESCRIPTION_INDENT: &str = "          ";
    let mut entries: Vec<String> = Vec::new();
    for line in lines.filter(|line| !line.trim().is_empty()) {
        match entries.last_mut().filter(|_| line.starts_with(DESCRIPTION_INDENT)) {
            Some(entry) => *entry += &format!("  {}", line.trim()),
            None => entries.push(line.trim().to_owned()),
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = "\
Usage: muster [OPTIONS] <SHELL> [OF]

Commands:
  run   Run a plan
  list  List runs

Arguments:
  <SHELL>  [possible values: bash, zsh]
  [OF]
          Possible values:
          - plan:  A plan
          - event: An event

Options:
  -n, --limit <LIMIT>  Show at most this many [default: 20]
      --json           Print JSON
";

    fn breaks_after(from: &str, to: &str) -> Vec<String> {
        assert!(PAGE.contains(from), "{from}");
        in_help(PAGE, &PAGE.replace(from, to))
    }

    #[test]
    fn additions_and_new_wording_break_nothing() {
        for (from, to) in [
            ("Print JSON", "Print one object\n      --quiet  Print nothing"),
            ("bash, zsh", "bash, fish, zsh"),
            ("<SHELL>", "[PROGRAM]"),
            ("  list ", "  stop  End a run\n  list "),
        ] {
            assert_eq!(breaks_after(from, to), [""; 0]);
        }
    }

    #[test]
    fn each_kind_of_break_is_found() {
        for (from, to, expected) in [
            ("  list ", "  ls ", "list: removed"),
            ("--json", "--machine", "--json: removed"),
            ("-n, ", "    ", "-n: removed"),
            ("--json ", "--json <STYLE> ", "--json: now takes a value"),
            (" <LIMIT>", "", "--limit: no longer takes a value"),
            ("default: 20", "default: 5", "--limit: the default is no longer 20"),
            ("[default: 20]", "[default: 20] [possible values: 20]", "--limit: no longer takes any value"),
            ("bash, zsh", "bash", "argument 1: zsh is gone"),
            ("- event:", "- entry:", "argument 2: event is gone"),
            ("[OF]", "<OF>", "argument 2: newly required"),
            ("[OPTIONS]", "[OPTIONS] --limit <LIMIT>", "--limit: newly required"),
        ] {
            let breaks = breaks_after(from, to);
            assert!(breaks.iter().any(|found| found == expected), "{expected:?} is not in {breaks:?}");
        }
    }
}
