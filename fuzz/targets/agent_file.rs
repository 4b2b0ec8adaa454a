//! Lenient front matter, from an agent file's bytes on.

use muster_core::agent::{Agent, AgentFile, Origin};

use crate::{files, front_matter};

pub fn check(bytes: &[u8]) {
    let Ok(text) = files::decode(bytes) else { return };
    assert!(!text.contains(['\r', '\0']));
    let (fields, body) = match front_matter::split(&text) {
        Ok(parts) => parts,
        Err(refusal) => return assert!(!refusal.message.is_empty() && !refusal.hint.is_empty()),
    };
    assert!(text.ends_with(body), "the prompt was changed");

    // To miss a restriction would widen the agent, whatever is wrong with the lines around it.
    let head = &text[..text.len() - body.len()];
    if head.lines().any(|line| line == "tools: read") {
        assert!(fields.contains_key("tools"), "`tools` was lost: {fields:?}");
    }

    let file = AgentFile::new("fuzz.md".into(), Origin::Project, fields, body.into());
    Agent::from_file(file);
}
