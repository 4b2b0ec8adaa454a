//! What is promised to programs. A change here may only add.

use std::fs;

use muster_testkit::{Lab, paths};
use serde_json::Value;

#[test]
fn the_command_line_reference() {
    let lab = Lab::new();
    let help = |arguments: &[&str]| lab.muster(&[arguments, &["--help"]].concat()).exited(0).stdout;
    let overview = help(&[]);
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = listed.filter_map(|line| line.split_whitespace().next()).filter(|command| *command != "help");
    let pages: String = commands.map(|command| format!("\n## {command}\n\n{}", help(&[command]))).collect();
    insta::with_settings!({omit_expression => true}, { insta::assert_snapshot!("help", overview.clone() + &pages) });
}

#[test]
fn the_schemas_and_the_openrpc_document_are_the_committed_ones() {
    let lab = Lab::new();
    let files =
        [("plan", "plan.schema"), ("document", "document.schema"), ("event", "event.schema"), ("rpc", "openrpc")];
    for (name, file) in files {
        let committed = fs::read(paths::root().join(format!("schemas/{file}.json"))).unwrap();
        let is_same = lab.muster(&["schema", name]).json() == serde_json::from_slice::<Value>(&committed).unwrap();
        assert!(is_same, "schemas/{file}.json has changed; if nothing in it breaks, run `cargo xtask codegen`");
    }
}
