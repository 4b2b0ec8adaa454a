//! Each target takes any bytes, and panics if its parser breaks a rule. The modules say which rules.

#![no_main]

mod agent_file;
mod agent_stream;
mod journal;
mod pi_stream;
mod plan;
mod report;
mod task;

// These parsers are private, and need nothing private, so their source is compiled here as it stands.
#[path = "../../crates/runner/src/discover/files.rs"]
#[allow(dead_code, reason = "only what the targets need is used")]
mod files;
#[path = "../../crates/runner/src/discover/front_matter.rs"]
mod front_matter;
#[path = "../../crates/runner/src/discover/syntax.rs"]
#[allow(dead_code, reason = "only what the targets need is used")]
mod syntax;
#[path = "../../crates/core/src/config/template.rs"]
mod template;

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
    Ok("pi_stream") => pi_stream::check,
    Ok("agent_stream") => agent_stream::check,
    Ok("plan") => plan::check,
    Ok("template") => task::check,
    Ok("front_matter") => agent_file::check,
    Ok("report") => report::check,
    Ok("journal") => journal::check,
    other => panic!("FUZZ_TARGET names no target: {other:?}"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
