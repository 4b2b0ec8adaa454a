//! The acceptance verdict, against a table that is written from the manual and not from the code.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::cases::for_all;
use crate::plans::is_review;
use crate::pretend::{Act, say};
use crate::simulator::play;

#[derive(Clone, Debug)]
struct Terms {
    verify: bool,
    /// A command that always fails, and may.
    advisory: bool,
    criteria: bool,
    evidence: bool,
    review: bool,
    level: Option<&'static str>,
    repairs: Option<usize>,
}

/// What a child hands in on one try.
#[derive(Clone, Copy, Debug)]
struct Try {
    mends: bool,
    satisfies: bool,
    shows_evidence: bool,
    claims_falsely: bool,
    pleases_reviewer: bool,
}

/// How many tries there are, and the `acceptance.status` that they end in.
fn expected(terms: &Terms, reports: bool, tries: &[Try]) -> (usize, Option<&'static str>) {
    let asks_for_report = terms.criteria || terms.evidence || terms.level.is_some();
    let reviews = terms.review || terms.level == Some("reviewed");
    let allowed = 1 + terms.repairs.unwrap_or(2);
    let is_accepted = |number: usize| {
        let this = tries[number];
        let is_mended = tries[..=number].iter().any(|earlier| earlier.mends);
        let required_and_met = [
            (terms.verify, is_mended),
            (asks_for_report, reports && !this.claims_falsely),
            (terms.criteria, this.satisfies),
            (terms.evidence, this.shows_evidence),
            (reviews, this.pleases_reviewer),
        ];
        required_and_met.iter().all(|(required, met)| !required || *met)
    };
    let ladder = [
        (reviews, "reviewed"),
        (terms.verify, "verified"),
        (terms.criteria || terms.evidence || terms.level == Some("checked"), "checked"),
        (asks_for_report, "attested"),
    ];
    match (0..allowed).find(|number| is_accepted(*number)) {
        Some(number) => (number + 1, ladder.into_iter().find(|(reached, _)| *reached).map(|(_, status)| status)),
        None => (allowed, Some("rejected")),
    }
}

fn plan(terms: &Terms) -> Value {
    let advisory = terms.advisory.then(|| json!({"command": "never", "allowFailure": true}));
    json!({"task": "t", "acceptance": {
        "verify": terms.verify.then(|| advisory.into_iter().chain([json!("fix")]).collect::<Vec<_>>()),
        "criteria": terms.criteria.then_some(["it works"]),
        "evidence": terms.evidence.then_some(["diff-summary"]),
        "review": (terms.review || terms.level == Some("reviewed")).then_some("critic"),
        "level": terms.level,
        "maxFinalizationTurns": terms.repairs,
    }})
}

fn report(this: Try) -> String {
    let report = json!({
        "criteriaSatisfied": [{"id": "criterion-1", "status": if this.satisfies { "satisfied" } else { "not-satisfied" }}],
        "diffSummary": if this.shows_evidence { "one line" } else { "" },
        "changedFiles": this.claims_falsely.then_some(["untouched"]),
    });
    format!("\n```acceptance-report\n{report}\n```")
}

#[test]
fn the_verdict_is_the_tables() {
    let level = select(vec![None, None, None, Some("attested"), Some("checked"), Some("verified"), Some("reviewed")]);
    let terms = (any::<[bool; 5]>(), level, prop::option::of(0..4_usize)).prop_map(
        |([verify, advisory, criteria, evidence, review], level, repairs)| {
            let verify = verify || level == Some("verified");
            Terms { verify, advisory, criteria, evidence, review, level, repairs }
        },
    );
    let well = || prop::bool::weighted(0.7);
    let one_try = [well(), well(), well(), well(), well()].prop_map(
        |[mends, satisfies, shows_evidence, honest, pleases_reviewer]| Try {
            mends,
            satisfies,
            shows_evidence,
            claims_falsely: !honest,
            pleases_reviewer,
        },
    );
    for_all(1000, (terms, prop::bool::weighted(0.9), vec(one_try, 4)), |(terms, reports, tries)| {
        let (mut number, mut edited_in) = (0, None);
        let (run, sim) = play(&plan(&terms), |call| {
            if is_review(call) {
                let verdict = if tries[number].pleases_reviewer { "no-blockers" } else { "blockers" };
                return Act::Submit(json!({"verdict": verdict, "findings": []}));
            }
            number = call.heard.len() - 1;
            if tries[number].mends && edited_in.replace(number) != Some(number) {
                return Act::Edit("fix");
            }
            let block = Some(report(tries[number])).filter(|_| reports && call.task().contains("acceptance-report"));
            say(&format!("answer {number}{}", block.unwrap_or_default()))
        });
        let (count, status) = expected(&terms, reports, &tries);
        let step = serde_json::to_value(&run.steps[0]).unwrap();
        assert_eq!(step["acceptance"]["status"].as_str(), status);
        assert_eq!(step["acceptance"]["rounds"].as_array().map(Vec::len), status.map(|_| count));
        let end = if status == Some("rejected") {
            json!(["failed", "acceptance_rejected"])
        } else {
            json!(["complete", null])
        };
        assert_eq!(json!([step["status"], step["stopReason"]]), end);
        assert_eq!((run.output, sim.disk.heard(&run.steps[0].id).len()), (format!("answer {}", count - 1), count));
    });
}
