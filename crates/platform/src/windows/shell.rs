//! The shell that pi uses: the one that the user has chosen, or else Git Bash. The shim finds it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Stands for the shell, as the program of a shim.
pub(super) const FLAG: &str = "--shell";
/// The shim's variable for the shell that the user has chosen.
pub(super) const CHOSEN: &str = "MUSTER_SHIM_SHELL";

/// Bash for Windows splits and cuts a long command line in its own way, so the script travels in a variable.
const SCRIPT: &str = "MUSTER_SCRIPT";
const RUN_SCRIPT: &str = r#"eval "unset MUSTER_SCRIPT; ${MUSTER_SCRIPT?}""#;

#[derive(Debug, thiserror::Error)]
pub(super) enum NoShell {
    #[error("there is no shell at {}; correct `shellPath` in pi's settings", .0.display())]
    Missing(PathBuf),
    #[error("{} starts WSL, whose processes muster cannot end; install Git for Windows, or run muster in WSL", .0.display())]
    Wsl(PathBuf),
    #[error("no bash was found; install Git for Windows, or set `shellPath` in pi's settings")]
    NotFound,
}

/// The program and arguments that run `script`.
pub fn argv(script: &str) -> Vec<OsString> {
    [FLAG, script].map(OsString::from).into()
}

/// The command that [`argv`] stands for.
pub(super) fn command(script: &OsStr) -> Result<Command, NoShell> {
    let shell = find()?;
    let mut command = Command::new(&shell);
    if !shell.file_stem().is_some_and(|name| name.eq_ignore_ascii_case("bash")) {
        command.arg("-c").arg(script);
    } else if starts_wsl(&shell) {
        return Err(NoShell::Wsl(shell));
    } else {
        command.args(["-c", RUN_SCRIPT]).env(SCRIPT, script);
    }
    Ok(command)
}

/// In the order of pi's own search.
fn find() -> Result<PathBuf, NoShell> {
    if let Some(chosen) = env::var_os(CHOSEN).map(PathBuf::from) {
        return if chosen.exists() { Ok(chosen) } else { Err(NoShell::Missing(chosen)) };
    }
    let folders = ["ProgramFiles", "ProgramFiles(x86)"].into_iter().filter_map(env::var_os);
    let usual = folders.map(|folder| Path::new(&folder).join(r"Git\bin\bash.exe")).find(|bash| bash.exists());
    usual.or_else(bash_of_git).or_else(|| which::which("bash.exe").ok()).ok_or(NoShell::NotFound)
}

/// Git names `usr\bin\sh.exe`, but only `bin\bash.exe` puts tools such as `ls` on `PATH`.
fn bash_of_git() -> Option<PathBuf> {
    let mut git = Command::new(which::which("git.exe").ok()?);
    let said = git.args(["var", "GIT_SHELL_PATH"]).stdin(Stdio::null()).output().ok()?.stdout;
    let root = str::from_utf8(&said).ok()?.trim().strip_suffix("usr/bin/sh.exe")?;
    Some(Path::new(root).join("bin/bash.exe")).filter(|bash| bash.exists())
}

fn starts_wsl(bash: &Path) -> bool {
    let is_windows_own =
        |name: &OsStr| ["System32", "Sysnative", "WindowsApps"].iter().any(|it| name.eq_ignore_ascii_case(it));
    bash.iter().any(is_windows_own)
}
