//! The checker, on small made-up crates.

use super::in_product;
use super::source::Crate;

fn violations(folder: &str, files: &[(&str, &str)]) -> Vec<String> {
    let files: Vec<_> = files.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect();
    in_product(folder, &Crate::parse("src", &files).unwrap())
}

/// A crate in which `a` uses `b`, and `b` has this text.
fn with_b(text: &str) -> Vec<String> {
    let root = ("lib.rs", "mod a; mod b; pub use a::{A, Other as Renamed};");
    violations("runner", &[root, ("a/mod.rs", "use crate::b::B;"), ("a/inner.rs", ""), ("b.rs", text)])
}

#[test]
fn a_cycle_is_found_however_its_path_is_written() {
    for text in [
        "use crate::a::A;",
        "use super::a::{self, inner::Deep};",
        "use crate::{Renamed};",
        "use crate::a::*;",
        "use crate as root; fn f(_: root::A) {}",
        "fn f() { format!(\"{}\", crate::A::NAME); }",
        "mod nested { impl super::super::A {} }",
        "#[schemars(transform = crate::a::transform)] struct B;",
    ] {
        assert_eq!(with_b(text), ["a cycle of modules:\n  src/a/mod.rs:1: a uses b\n  src/b.rs:1: b uses a"], "{text}");
    }
}

#[test]
fn comments_strings_visibility_and_tests_make_no_cycle() {
    for text in [
        "/// See [`crate::a::A`].\nconst B: &str = \"crate::a::A\";",
        "pub(in crate::a) struct B;",
        "#[cfg(test)] mod tests { use crate::a::A; }",
        "#[cfg(test)] use crate::a::A;",
        "use other::a::A;",
    ] {
        assert_eq!(with_b(text), [""; 0], "{text}");
    }
    assert_eq!(with_b("#[cfg(test)] mod tests {}\nuse crate::A;").len(), 1, "code after a test module counts");
}

#[test]
fn cycles_may_be_long_and_deep_but_a_parent_is_no_sibling() {
    let parent = ("m/mod.rs", "use self::a::A; pub struct Shared;");
    let a = ("m/a.rs", "use super::{Shared, b::B};");
    let b = ("m/b.rs", "use super::c::C;");
    assert_eq!(violations("runner", &[parent, a, b, ("m/c.rs", "use super::Shared;")]), [""; 0]);
    let cycle = "a cycle of modules:\n  src/m/a.rs:1: m::a uses m::b\n  src/m/b.rs:1: m::b uses m::c\n  \
        src/m/c.rs:2: m::c uses m::a";
    assert_eq!(violations("runner", &[parent, a, b, ("m/c.rs", "\nuse super::A;")]), [cycle]);
}

#[test]
fn only_the_platform_makes_an_oss_own_calls() {
    for text in [
        "use std::os::unix::fs::PermissionsExt;",
        "use std::{fs, os::fd::OwnedFd};",
        "fn f() { rustix::process::getpid(); }",
        "use signal_hook::consts::SIGINT;",
        "use tokio::signal; fn f() { signal::unix::signal(kind); }",
        "use tokio::net::{TcpStream, UnixStream as Socket};",
        "fn f() { read(format!(\"/proc/{pid}/stat\")); }",
    ] {
        let found = violations("runner", &[("lib.rs", text)]);
        assert!(matches!(&found[..], [one] if one.contains("crates/platform")), "{text}: {found:?}");
        assert_eq!(violations("platform", &[("lib.rs", text)]), [""; 0]);
        let in_tests = [("lib.rs", "#[cfg(test)] mod tests;"), ("tests/deep.rs", text)];
        assert_eq!(violations("runner", &in_tests), [""; 0]);
    }
}

#[test]
fn a_crate_may_not_know_too_much() {
    for (folder, text, expected) in [
        ("core", "use std::fs;", "core must not know files, processes, threads or the network (std::fs)"),
        ("core", "use std::time::{Duration, Instant};", "core must not know clocks (std::time::Instant)"),
        ("core", "use muster_protocol::Frame;", "core must not use muster_protocol::Frame"),
        ("git", "use muster_core::{Ledger, text};", "git must not use muster_core::Ledger"),
        ("tool", "use jsonrpsee::RpcModule;", "tool must not know JSON-RPC or MCP (jsonrpsee::RpcModule)"),
        ("runner", "use console::Term;", "runner must not know terminals or flags (console::Term)"),
    ] {
        assert_eq!(violations(folder, &[("lib.rs", text)]), [format!("src/lib.rs:1: {expected}")]);
    }
    assert!(violations("new", &[])[0].starts_with("crates/new has no rule"));
}

#[test]
fn a_layer_of_core_uses_only_those_below_it() {
    let root = ("lib.rs", "pub use ledger::Ledger;");
    let found = |name, text| violations("core", &[root, ("ledger.rs", ""), (name, text)]);
    assert_eq!(found("view.rs", "use crate::Ledger;"), [""; 0]);
    let upward = "src/journal.rs:1: `journal` must not use `ledger`, which is a higher layer";
    assert_eq!(found("journal.rs", "use crate::Ledger;"), [upward]);
    assert!(found("stray.rs", "")[0].starts_with("core's `stray` is in no layer"));
}
