//! `sandbox-exec`, with a profile that denies writing and the network. It has never been run on a Mac.

use std::ffi::OsString;
use std::process::Command;

use super::{Access, ConfineError, Means, held_back, held_name};

pub(crate) const MEANS: [Means; 1] = [Means::Seatbelt];

/// A later rule overrides an earlier one. Services and other applications could act for the program.
const BASE: &str = r#"(version 1)
(allow default)
(deny file-write* network* signal appleevent-send lsopen job-creation)
(allow signal (target same-sandbox))
(allow file-write-data (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
"#;
const NETWORK: &str = r#"(allow network* (local ip) (remote ip))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
"#;

pub(super) fn describe(_: Means) -> String {
    "sandbox-exec, with which muster is untested".into()
}

/// Gives what this process must become.
pub(super) fn confine(_: Means, access: &Access, argv: &[OsString]) -> Result<Command, ConfineError> {
    if !cfg!(target_os = "macos") {
        return Err(ConfineError::Unsupported("muster has a sandbox only for Linux and macOS"));
    }
    let mut command = Command::new("/usr/bin/sandbox-exec");
    command.args(options(access)).arg("--").args(argv);
    // The loader ignores `DYLD_` variables for a program of the system's, so they cannot act on this one.
    for (name, value) in held_back() {
        command.env_remove(held_name(&name)).env(name, value);
    }
    Ok(command)
}

/// Paths are parameters, so that none is read as a part of the profile.
fn options(access: &Access) -> Vec<OsString> {
    let mut profile = [BASE, if access.network { NETWORK } else { "" }].concat();
    let mut options = Vec::new();
    for (number, (path, is_writable)) in access.outermost_first().into_iter().enumerate() {
        let verdict = if is_writable { "allow" } else { "deny" };
        profile += &format!("({verdict} file-write* network* (subpath (param \"P{number}\")))\n");
        let mut definition = OsString::from(format!("-DP{number}="));
        definition.push(path);
        options.push(definition);
    }
    [options, vec!["-p".into(), profile.into()]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_path_has_the_last_rule_and_none_is_in_the_profile() {
        let write = ["/dev/a\") (allow default", "/"].map(Into::into).into();
        let options = options(&Access { write, protect: vec!["/dev".into()], network: false });
        assert_eq!(options[..4], ["-DP0=/", "-DP1=/dev", "-DP2=/dev/a\") (allow default", "-p"]);
        let rules = options[4].to_str().unwrap().strip_prefix(BASE).unwrap();
        let verdicts: Vec<_> = rules.lines().map(|rule| rule.split(' ').next().unwrap()).collect();
        assert_eq!(verdicts, ["(allow", "(deny", "(allow"]);
    }
}
