//! The plans in the manual are plans that muster takes.

use muster_testkit::{Lab, paths};

#[test]
fn every_plan_in_the_manual_is_admitted() {
    let lab = Lab::new();
    let docs = std::fs::read_dir(paths::root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages: Vec<String> =
        docs.chain([paths::root().join("README.md")]).map(|page| std::fs::read_to_string(page).unwrap()).collect();
    let plans: Vec<&str> = pages
        .iter()
        .flat_map(|page| page.split("```yaml\n").skip(1))
        .filter_map(|rest| rest.split("```").next())
        .collect();
    assert!(plans.len() >= 3);
    for plan in plans {
        let checked = lab.muster_with_stdin(&["check", "-"], plan);
        assert_eq!(checked.code, Some(0), "{plan}\n{}", checked.stderr);
    }
}
