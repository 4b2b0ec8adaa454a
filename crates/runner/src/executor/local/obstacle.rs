//! Finds what keeps a shell command from starting: a missing folder, or a program that is missing or cannot be run.

use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use muster_core::run::Shell;

use crate::files::read_json;

/// The exit statuses with which a shell says that it could not run a program, and that it found none.
pub(super) const CANNOT_RUN: [i32; 2] = [126, 127];

/// Words after which a command's program comes.
const PREFIXES: [&str; 16] = [
    "timeout", "time", "nice", "nohup", "!", "{", "if", "then", "else", "elif", "while", "until", "do", "exec", "env",
    "command",
];
/// Programs that run the scripts in `package.json`, and how far to follow one script to the next.
const PACKAGE_MANAGERS: [&str; 4] = ["npm", "pnpm", "yarn", "bun"];
const MAX_SCRIPT_DEPTH: usize = 3;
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
    in_script(&shell.script, path.unwrap_or_default(), shell.cwd.clone(), MAX_SCRIPT_DEPTH)
}

fn in_script(script: &str, path: OsString, mut cwd: PathBuf, depth: usize) -> Option<String> {
    for words in simple_commands(script) {
        let is_prefix = |word: &&str| {
            PREFIXES.contains(word) || word.contains('=') || word.starts_with(|c: char| c.is_ascii_digit() || c == '-')
        };
        let mut words = words.iter().map(String::as_str).skip_while(is_prefix);
        match words.next() {
            Some("cd") => cwd.extend(words.next()),
            // Only the shell knows what such a word stands for.
            Some(program) if program.contains(['$', '`', '~', '<', '>', '*']) || BUILT_IN.contains(&program) => {}
            Some(program) if which::which_in(program, Some(&path), &cwd).is_err() => {
                return Some(missing(program, &cwd));
            }
            Some(program) if PACKAGE_MANAGERS.contains(&program) && depth > 0 => {
                let name = words.find(|word| !word.starts_with('-') && !["run", "run-script"].contains(word));
                let Some(script) = name.and_then(|name| package_script(&cwd, name)) else { continue };
                let installed = cwd.ancestors().map(|folder| folder.join("node_modules/.bin"));
                let path = join_paths(installed.chain(split_paths(&path))).ok()?;
                if let Some(obstacle) = in_script(&script, path, cwd.clone(), depth - 1) {
                    return Some(obstacle);
                }
            }
            _ => {}
        }
    }
    None
}

/// A script in the nearest `package.json`.
fn package_script(cwd: &Path, name: &str) -> Option<String> {
    let read = |folder: &Path| read_json::<serde_json::Value>(&folder.join("package.json")).ok().flatten();
    Some(cwd.ancestors().find_map(read)?.get("scripts")?.get(name)?.as_str()?.to_owned())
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
        assert_eq!(of("CI=1 timeout -k 5 60s no-such-tool", "").unwrap(), "`no-such-tool` is not on PATH");
        assert_eq!(of("(cd sub; ./plain.sh)", "").unwrap(), "./plain.sh is not executable");
        assert_eq!(of("./plain.sh", "").unwrap(), "./plain.sh does not exist");
        assert!(of("true", "gone").unwrap().ends_with("gone does not exist"));
    }

    #[test]
    fn a_package_script_is_followed_to_its_program() {
        let folder = tempfile::tempdir().unwrap();
        let (root, programs) = (folder.path(), folder.path().join("node_modules/.bin"));
        let scripts = r#"{"scripts": {"test": "jest && npm run -s lint", "lint": "eslint .", "loop": "npm run loop"}}"#;
        std::fs::write(root.join("package.json"), scripts).unwrap();
        std::fs::create_dir_all(&programs).unwrap();
        for program in [root.join("npm"), programs.join("jest")] {
            muster_platform::entries::symlink(&std::env::current_exe().unwrap(), &program).unwrap();
        }
        let of = |script| in_script(script, root.into(), root.into(), MAX_SCRIPT_DEPTH);
        assert_eq!(of("npm test").unwrap(), "`eslint` is not on PATH");
        assert_eq!([of("npm run loop"), of("npm ci")], [None, None]);
    }
}
