//! Front matter. Many real files are not valid YAML, so those are read field by field.

use muster_core::Refusal;
use serde_json::{Map, Value};

use super::syntax::parse_yaml;

/// A key with one of these words always starts a field, even inside a description: a missed restriction would give
/// the agent more power.
const NEVER_PROSE: [&str; 9] =
    ["tools", "model", "permission", "readonly", "profile", "runner", "launcher", "hooks", "sandbox"];

/// A Markdown file's fields and body.
pub(super) fn split(text: &str) -> Result<(Map<String, Value>, &str), Refusal> {
    let is_rule = |line: &str| line.trim_end().len() >= 3 && line.trim_end().bytes().all(|b| b == b'-');
    let (first, rest) = text.trim_start().split_once('\n').unwrap_or((text, ""));
    if !is_rule(first) {
        return match text
            .lines()
            .take(20)
            .enumerate()
            .find_map(|(line, text)| Some((line, key_of(text).filter(|key| is_restriction(key))?)))
        {
            Some((line, key)) => {
                let hint = "make `---` the first line of the file, and close the fields with another";
                Err(Refusal::new(
                    format!("line {}", line + 1),
                    format!("`{key}` stands outside the front matter"),
                    hint,
                ))
            }
            None => Ok((Map::new(), text)),
        };
    }
    let mut offset = 0;
    for line in rest.split_inclusive('\n') {
        if is_rule(line) || line.trim_end() == "..." {
            let (yaml, body) = (&rest[..offset], &rest[offset + line.len()..]);
            let next = body.lines().next().and_then(key_of).filter(|key| is_restriction(key));
            if let Some(key) = next.filter(|_| body.lines().take(20).any(is_rule)) {
                let place = format!("line {}", yaml.lines().count() + 3);
                let message = format!("`{key}` stands outside the front matter");
                return Err(Refusal::new(place, message, "remove the `---` above it"));
            }
            return Ok((fields(yaml)?, body));
        }
        offset += line.len();
    }
    Err(Refusal::new("line 1", "the front matter is never closed", "add a line `---` after its last field"))
}

fn fields(yaml: &str) -> Result<Map<String, Value>, Refusal> {
    // Pasted text has no-break spaces, which YAML does not take for spaces.
    let yaml = yaml.replace('\u{a0}', " ");
    // A control character before a key hides that key, so `entries` would add the field to the previous one's value.
    if let Some(line) = yaml.lines().position(|line| line.contains(|c: char| c.is_control() && c != '\t')) {
        return Err(Refusal::new(format!("line {}", line + 2), "it holds a control character", "remove it"));
    }
    if let Ok(Value::Object(fields)) = parse_yaml(&yaml) {
        return Ok(fields);
    }
    for (_, written) in entries(&yaml) {
        let (first, rest) = written.trim_start_matches([' ', '\t']).split_once('\n').unwrap_or_default();
        let is_plain_text = !first.is_empty() && !first.starts_with(['|', '>', '"', '\'', '{', '[', '#']);
        let mut keys = rest.lines().filter_map(|line| key_of(line.trim_start()));
        if let Some(key) = keys.find(|key| is_plain_text && is_restriction(key) && !key.starts_with(char::is_uppercase))
        {
            return Err(Refusal::new(
                key,
                "it is indented, and so a part of the field above it",
                "remove the spaces before it",
            ));
        }
    }
    let mut fields = Map::new();
    for (key, written) in entries(&yaml) {
        let alone = parse_yaml(&format!("value: {}", with_patterns_quoted(&written.replace('\t', "  "))));
        let value = match alone {
            Ok(Value::Object(mut one)) if one.len() == 1 => one.shift_remove("value").unwrap_or_default(),
            _ => written.trim().trim_start_matches(['|', '>']).trim().into(),
        };
        if fields.insert(key.to_owned(), value).is_some() {
            return Err(Refusal::new(key, "the field is given twice", "keep one of them"));
        }
    }
    Ok(fields)
}

/// Rules often have a key such as `*` or `*.env`, which YAML takes for an alias.
fn with_patterns_quoted(value: &str) -> String {
    let quoted = |line: &str| {
        let (key, rule) = line.trim_start().strip_prefix('*')?.split_once(": ")?;
        let indent = &line[..line.len() - line.trim_start().len()];
        ["allow", "ask", "deny", "true", "false"].contains(&rule.trim()).then(|| format!("{indent}'*{key}': {rule}"))
    };
    value.split('\n').map(|line| quoted(line).unwrap_or_else(|| line.to_owned())).collect::<Vec<_>>().join("\n")
}

/// Splits invalid YAML into fields: each top-level key, with all the text up to the next such key.
fn entries(yaml: &str) -> Vec<(&str, String)> {
    let margin = yaml
        .lines()
        .find(|line| key_of(line.trim_start()).is_some())
        .map_or(0, |line| line.len() - line.trim_start().len());
    let mut entries: Vec<(&str, String)> = Vec::new();
    for line in yaml.lines().filter(|line| !line.starts_with('#')) {
        let line =
            line.split_at_checked(margin).filter(|(indent, _)| indent.trim().is_empty()).map_or(line, |(_, rest)| rest);
        let runs_on = |key: &&str| entries.last().is_some_and(|(open, _)| *open == "description") && is_prose(key);
        match (key_of(line).filter(|key| !runs_on(key)), line.split_once(':')) {
            (Some(key), Some((_, value))) => entries.push((key, value.to_owned())),
            _ => entries.last_mut().into_iter().for_each(|(_, value)| value.extend(["\n", line])),
        }
    }
    entries
}

pub(super) fn key_of(line: &str) -> Option<&str> {
    let (key, _) = line.split_once(':').filter(|(_, value)| !value.starts_with("//"))?;
    let key = key.trim_end().trim_matches(['"', '\'']);
    let is_word = key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    (is_word && key.starts_with(|c: char| c.is_ascii_alphabetic())).then_some(key)
}

/// Whether a line with this key, in a file that has no front matter, shows that one was meant.
fn is_restriction(key: &str) -> bool {
    let as_runners_write_them = [
        "permission",
        "permissions",
        "permissionMode",
        "disallowedTools",
        "excludeTools",
        "readonly",
        "runner",
        "launcher",
        "hooks",
    ];
    key.eq_ignore_ascii_case("tools") || as_runners_write_them.contains(&key)
}

/// Whether a key is only a word of a description that quotes a dialogue: `Context: …`, `user: …`, `assistant: …`.
fn is_prose(key: &str) -> bool {
    let restricts = NEVER_PROSE.iter().any(|part| key.to_lowercase().contains(part));
    !restricts && (key.starts_with(char::is_uppercase) || ["user", "assistant"].contains(&key))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn invalid_yaml_is_read_field_by_field() {
        let text = "\n---\nname: a\ndescription: Use when: odd\nContext: more\nuser: \"hi\"\nuser: \"again\"\n\
                    tools: *\ndisallowedTools:\n\t- Bash\nthinking: off\n---\nbody\n---\nmore\n";
        let (fields, body) = split(text).unwrap();
        let description = "Use when: odd\nContext: more\nuser: \"hi\"\nuser: \"again\"";
        let expected = json!({"name": "a", "description": description, "tools": "*", "disallowedTools": ["Bash"], "thinking": "off"});
        assert_eq!((Value::Object(fields), body), (expected, "body\n---\nmore\n"));
    }

    #[test]
    fn a_pattern_needs_no_quotes() {
        let (fields, _) = split("---\npermission:\n  *: deny\n  read:\n    *.env: ask\n---\n").unwrap();
        assert_eq!(fields["permission"], json!({"*": "deny", "read": {"*.env": "ask"}}));
    }

    #[test]
    fn a_restriction_is_never_taken_for_prompt_text() {
        for text in [
            "---\ntools: read\nbody",
            "---\nname: a\n\x1b[1mtools: read\n---\n",
            "# Title\n---\ntools: read\n---\nbody",
            "---\ntools: read\ntools: bash\n---\n",
            "---\ndescription: Reviews code\n tools: Read\n---\n",
            "---\ndescription: Reviews code\n  permission:\n    bash: deny\n---\n",
            "---\ndescription: d\n---\ntools: read\n---\nbody",
        ] {
            assert!(split(text).is_err(), "{text}");
        }
        assert_eq!(split("Only a prompt.").unwrap(), (Map::new(), "Only a prompt."));
    }
}
