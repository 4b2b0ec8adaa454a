//! The `.cmd` files by which npm puts a package's programs on `PATH`.
//!
//! `cmd.exe` cannot pass on an argument with a line break, takes 8,191 characters at most, and refuses a network folder.
//! So the program that such a file would start is started directly.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 4096;
/// How a launcher names its own folder.
const OWN_FOLDER: &str = r"%dp0%\";
/// What comes before the script, in a launcher that runs Node with no options or variables.
const PLAIN_NODE: [&str; 2] = [r#"CALL :find_dp0 IF EXIST "%dp0%\node.exe" ("#, r#"& "%_prog%" ""#];
/// The same in one that runs a binary.
const PLAIN_BINARY: &str = r#"CALL :find_dp0 ""#;

/// The program and leading arguments that `file` stands for, if it is one of npm's launchers.
pub fn command_behind(file: &Path) -> Option<Vec<OsString>> {
    file.extension().filter(|extension| extension.eq_ignore_ascii_case("cmd"))?;
    let mut text = String::new();
    File::open(file).ok()?.take(MAX_BYTES).read_to_string(&mut text).ok()?;
    let (before, rest) = text.rsplit_once(OWN_FOLDER)?;
    let (target, _) = rest.split_once('"').filter(|(_, arguments)| arguments.trim() == "%*")?;
    let target = std::path::absolute(file.with_file_name("").join(target)).ok()?;
    let before = before.split_whitespace().collect::<Vec<_>>().join(" ");
    if before.contains(PLAIN_NODE[0]) && before.ends_with(PLAIN_NODE[1]) {
        let beside = Some(file.with_file_name("node.exe")).filter(|node| node.exists());
        Some(vec![beside.or_else(|| which::which("node").ok())?.into(), target.into()])
    } else {
        before.ends_with(PLAIN_BINARY).then(|| vec![target.into()])
    }
}
