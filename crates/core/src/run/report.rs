//! The report block that a child ends its answer with: finding it, and judging it.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value};

use crate::acceptance::Changes;
use crate::config::input::{as_bool, same_name};
use crate::plan::{Evidence, Severity};
use crate::text::excerpt;
use crate::types::markdown::fences;
use crate::types::paths::normalized;
use crate::workflow::ReportTerms;

pub(super) const TAG: &str = "acceptance-report";
const MARKER: &str = "ACCEPTANCE_REPORT:";
pub(super) const CRITERIA: &str = "criteriaSatisfied";

impl Evidence {
    /// Its field in a report, and the shape of that field's value.
    pub(super) fn field(self) -> (&'static str, &'static str) {
        match self {
            Self::ChangedFiles => ("changedFiles", r#"["path"]"#),
            Self::TestsAdded => ("testsAddedOrUpdated", r#"["path"]"#),
            Self::CommandsRun => {
                ("commandsRun", r#"[{"command": "…", "result": "passed | failed | not-run", "summary": "…"}]"#)
            }
            Self::ValidationOutput => ("validationOutput", r#"["…"]"#),
            Self::DiffSummary => ("diffSummary", r#""…""#),
            Self::ManualNotes => ("manualNotes", r#""…""#),
            Self::ResidualRisks => ("residualRisks", r#"["…, or an empty list"]"#),
            Self::ReviewFindings => ("reviewFindings", r#"["…, or an empty list"]"#),
            Self::NoStagedFiles => ("noStagedFiles", "true"),
        }
    }

    fn is_in(self, report: &Value) -> bool {
        let notes = || field(report, "notes").filter(|_| self == Self::ManualNotes);
        match (self, field(report, self.field().0).or_else(notes)) {
            (_, None | Some(Value::Null)) => false,
            (Self::NoStagedFiles, Some(flag)) => as_bool(flag) == Some(true),
            (Self::ResidualRisks | Self::ReviewFindings, Some(_)) => true,
            (_, Some(Value::Array(items))) => !items.is_empty(),
            (_, Some(value)) => value.as_str().is_some_and(|text| !text.trim().is_empty()),
        }
    }
}

fn field<'a>(report: &'a Value, name: &str) -> Option<&'a Value> {
    report.as_object()?.iter().find(|(key, _)| same_name(key, name)).map(|(_, value)| value)
}

fn required_evidence(terms: &ReportTerms) -> BTreeSet<Evidence> {
    let required = terms.criteria.iter().filter(|criterion| criterion.severity == Severity::Required);
    required.flat_map(|criterion| &criterion.evidence).chain(&terms.evidence).copied().collect()
}

/// Everything that is wrong with a report. Without `changes`, its claims are taken as made.
pub(super) fn faults(terms: &ReportTerms, report: Option<&Value>, changes: Option<&Changes>) -> Vec<String> {
    let Some(report) = report else {
        return vec![format!("The final message has no `{TAG}` block that holds a JSON object.")];
    };
    let required = terms.criteria.iter().filter(|criterion| criterion.severity == Severity::Required);
    let unmet = required.filter(|criterion| !is_satisfied(report, &criterion.id));
    let absent = required_evidence(terms).into_iter().filter(|evidence| !evidence.is_in(report));
    unmet
        .map(|criterion| format!("Criterion `{}` is not reported as satisfied: {}", criterion.id, criterion.must))
        .chain(absent.map(|evidence| format!("The report needs `\"{}\": {}`.", evidence.field().0, evidence.field().1)))
        .chain(changes.into_iter().flat_map(|changes| false_claims(report, changes)))
        .collect()
}

fn is_satisfied(report: &Value, id: &str) -> bool {
    let says = |entry: &Value, name, word| {
        field(entry, name).and_then(Value::as_str).is_some_and(|text| same_name(text, word))
    };
    let entries = field(report, CRITERIA).and_then(Value::as_array).into_iter().flatten();
    let mut entries = entries.filter(|entry| says(entry, "id", id)).peekable();
    entries.peek().is_some() && entries.all(|entry| says(entry, "status", "satisfied"))
}

fn false_claims(report: &Value, changes: &Changes) -> Vec<String> {
    let changed = field(report, Evidence::ChangedFiles.field().0);
    let changed =
        changed.into_iter().flat_map(|list| list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice));
    let paths =
        changed.filter_map(|entry| entry.as_str().or_else(|| entry["path"].as_str())).filter(|path| !path.is_empty());
    let unchanged: Vec<String> =
        paths.filter(|path| !has_changed(changes, path)).take(20).map(|path| excerpt(path, 200)).collect();
    let staged = &changes.newly_staged[..changes.newly_staged.len().min(20)];
    [
        (!unchanged.is_empty())
            .then(|| format!("The report says that these files changed, but they have not: {}", unchanged.join(", "))),
        (Evidence::NoStagedFiles.is_in(report) && !staged.is_empty())
            .then(|| format!("The report says that nothing is staged, but these files are: {}", staged.join(", "))),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// A claim may be absolute, or from the root or the child's folder, and may name a folder.
fn has_changed(changes: &Changes, claim: &str) -> bool {
    let Some(files) = &changes.files else { return changes.changed };
    let claim = Path::new(claim.trim());
    let readings =
        [changes.root.join(claim), changes.root.join(&changes.prefix).join(claim)].map(|path| normalized(&path));
    files.iter().any(|file| readings.iter().any(|reading| changes.root.join(file).starts_with(reading)))
}

/// Splits a reply into its prose and its last report. With `plain_json`, an untagged block that
/// looks like a report counts too.
pub(crate) fn split(text: &str, plain_json: bool) -> (String, Option<Value>) {
    let object = |json: &str| serde_json::from_str(json).ok().filter(Value::is_object);
    let looks_like_one = |value: &Value| {
        [CRITERIA, "changedFiles", "commandsRun", "residualRisks", "noStagedFiles"]
            .iter()
            .any(|name| field(value, name).is_some())
    };
    let (mut prose, mut report, mut copied) = (String::new(), None, 0);
    for fence in fences(text) {
        let (tagged, value) =
            (same_name(fence.tag, TAG) || text[..fence.span.start].trim_end().ends_with(MARKER), object(fence.body));
        if tagged || (plain_json && value.as_ref().is_some_and(looks_like_one)) {
            prose.push_str(text[copied..fence.span.start].trim_end().trim_end_matches(MARKER));
            prose.push('\n');
            report = value;
            copied = fence.span.end;
        }
    }
    let rest = &text[copied..];
    match rest.rsplit_once(MARKER).and_then(|(before, json)| Some((before, object(json)?))) {
        Some((before, value)) => {
            prose.push_str(before);
            report = Some(value);
        }
        None => prose.push_str(rest),
    }
    (prose.trim().to_owned(), report)
}

/// One report for a whole fan-out: lists are joined, flags must all hold, and otherwise the first value stands.
pub(crate) fn merge<'a>(reports: impl Iterator<Item = &'a Value>) -> Option<Value> {
    let mut merged: Option<Map<String, Value>> = None;
    for report in reports.filter_map(Value::as_object) {
        let merged = merged.get_or_insert_default();
        for (key, value) in report {
            match (merged.get_mut(key), value) {
                (Some(Value::Array(all)), Value::Array(more)) => all.extend(more.iter().cloned()),
                (Some(Value::Bool(all)), Value::Bool(more)) => *all &= more,
                (Some(kept), _) if !kept.is_null() && *kept != "" => {}
                _ => drop(merged.insert(key.clone(), value.clone())),
            }
        }
    }
    merged.map(Value::Object)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_report_is_found_and_stripped_in_each_form() {
        let json = r#"{"changedFiles": []}"#;
        for text in [
            format!("Done.\n\n```acceptance-report\n{json}\n```\n"),
            format!("Done.\n```acceptance-report\n{{}}\n```\n```json\n{json}\n```"),
            format!("Done.\nACCEPTANCE_REPORT: {json}"),
            format!("Done.\nACCEPTANCE_REPORT:\n```\n{json}\n```"),
        ] {
            assert_eq!(split(&text, true), ("Done.".into(), Some(json!({"changedFiles": []}))), "{text}");
        }
        let inline = format!("```ls``` shows it.\n```acceptance-report\n{json}\n```");
        assert_eq!(split(&inline, true), ("```ls``` shows it.".into(), Some(json!({"changedFiles": []}))));
        let other = "Use:\n```json\n{\"a\": 1}\n```";
        assert_eq!(split(other, true), (other.into(), None));
        assert_eq!(split("Done.\n```acceptance-report\n{oops\n```", true), ("Done.".into(), None));
    }

    #[test]
    fn a_claim_is_read_from_the_root_or_the_childs_folder() {
        let changes = Changes {
            changed: true,
            files: Some(vec!["app/src/a.rs".into()]),
            root: "/r".into(),
            prefix: "app".into(),
            ..Changes::default()
        };
        for claim in ["app/src/a.rs", "./src/a.rs", "/r/app/src/a.rs", "src/", "../app/src/a.rs"] {
            assert!(has_changed(&changes, claim), "{claim}");
        }
        assert!(!has_changed(&changes, "a.rs") && !has_changed(&changes, "src/a"));
    }
}
