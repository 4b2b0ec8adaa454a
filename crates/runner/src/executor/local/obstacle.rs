//! Finds what keeps a shell command from starting: a missing folder, or a program that is missing or cannot be run.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use muster_core::run::Shell;

/// The exit statuses with which a shell says that it could not run a program, and that it found none.
pub(super) const CANNOT_RUN: [i32; 2] = [126, 127];

/// Words after which a command's program comes.
const PREFIXES: [&str; 12] = ["!", "{", "if", "then", "else", "elif", "while", "until", "do", "exec", "env", "command"];
/// Words that every shell knows by itself, and that no program need stand for.
const BUILT_IN: [&str; 25] = [
    ".", ":", "}", "alias", "break", "case", "continue", "done", "esac", "eval", "exit", "export", "fi", "for",
    "local", "read", "return", "set", "shift", "trap", "type", "ulimit", "umask", "unset", "wait",
];

/// The first obstacle, in words that stay the same while it does. It blocks.
pub(super) fn obstacle(shell: &Shell) -> Option<String> {
    if !shell.cwd.is_dir() {
        return Some(format!("its folder {} does not exist", shell.cwd.display()));
    }
    let own_path = shell.env.iter().rev().find(|(name, _)| name == "PATH").map(|(_, path)| OsString::from(path));
    let path = own_path.or_else(|| std::env::var_os("PATH"));
    let mut cwd = shell.cwd.clone();
    for words in simple_commands(&shell.script) {
        let mut words = words.iter().skip_while(|word| PREFIXES.contains(&word.as_str()) || word.contains('='));
        match words.next().map(String::as_str) {
            Some("cd") => cwd.extend(words.next()),
            // Only the shell knows what such a word stands for.
            Some(program) if program.contains(['$', '`', '~', '<', '>', '*']) || program.starts_with('-') => {}
            Some(program) if !BUILT_IN.contains(&program) && which::which_in(program, path.as_ref(), &cwd).is_err() => {
                return Some(missing(program, &cwd));
            }
            _ => {}
        }
    }
    None
}

fn missing(program: &str, cwd: &Path) -> String {
    match Some(PathBuf::from(program)).filter(|_| program.contains('/')) {
        Some(file) if cwd.join(&file).exists() => format!("{program} is not executable"),
        Some(_) => format!("{program} does not exist"),
        None => format!("`{program}` is not on PATH"),
    }
}

/// The words of each command in a list or a pipeline.
fn simple_commands(script: &str) -> Vec<Vec<String>> {
    let mut quote = None;
    let mut previous = ' ';
    let is_separator = |c: char| {
        let before = std::mem::replace(&mut previous, c);
        match quote {
            _ if before == '\\' => false,
            Some(open) => {
                quote = quote.filter(|_| c != open);
                false
            }
            None => {
                quote = Some(c).filter(|c| "'\"".contains(*c));
                // The `&` of `2>&1` separates nothing.
                ";|\n()".contains(c) || (c == '&' && before != '>')
            }
        }
    };
    script.split(is_separator).filter_map(shlex::split).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_program_that_the_command_itself_names_is_an_obstacle() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("sub")).unwrap();
        std::fs::write(folder.path().join("sub/plain.sh"), "").unwrap();
        let of = |script: &str, cwd: &str| {
            let shell = serde_json::json!({"script": script, "cwd": folder.path().join(cwd), "env": [], "timeout_ms": 1, "tail_bytes": 1});
            obstacle(&serde_json::from_value(shell).unwrap())
        };
        for fine in ["exit 127", "sh -c 'no-such; x' 2>&1 | cat", "echo \"a; b\" && $TOOL", "if true; then A=1 ls; fi"]
        {
            assert_eq!(of(fine, ""), None, "{fine}");
        }
        assert_eq!(of("true && CI=1 no-such-tool --all", "").unwrap(), "`no-such-tool` is not on PATH");
        assert_eq!(of("(cd sub; ./plain.sh)", "").unwrap(), "./plain.sh is not executable");
        assert_eq!(of("./plain.sh", "").unwrap(), "./plain.sh does not exist");
        assert!(of("true", "gone").unwrap().ends_with("gone does not exist"));
    }
}
