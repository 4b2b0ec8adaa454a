//! Finds what keeps a shell command from starting: a missing folder, program or package script.

use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use muster_core::run::Shell;
use muster_platform::RealPath;

use crate::files::read_json;

/// The exit statuses with which a shell says that it could not run a program, and that it found none.
const CANNOT_RUN: [i32; 2] = [126, 127];
/// Those of a `cd` that fails, and of npm and pnpm for a missing script. Many a check that fails has them too.
const NO_FOLDER_OR_SCRIPT: [i32; 2] = [1, 2];
/// Only the shell knows what a word with one of these stands for.
const EXPANDED: [char; 8] = ['$', '`', '~', '<', '>', '*', '?', '{'];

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
        .or_else(|| missing_folder_or_script(shell))
}

/// The obstacle that explains an exit status, if any does. It blocks.
pub(super) fn obstacle_behind(shell: &Shell, exit_code: i32) -> Option<String> {
    match exit_code {
        _ if NO_FOLDER_OR_SCRIPT.contains(&exit_code) => missing_folder_or_script(shell),
        _ if CANNOT_RUN.contains(&exit_code) => obstacle(shell),
        _ => None,
    }
}

/// Follows each leading `cd FOLDER &&`, and then looks for the script of a lone npm or pnpm command.
fn missing_folder_or_script(shell: &Shell) -> Option<String> {
    let (mut cwd, mut script) = (shell.cwd.clone(), shell.script.as_str());
    while let Some((first, rest)) = script.split_once("&&") {
        let [_, folder] = <[String; 2]>::try_from(shlex::split(first)?).ok().filter(|[name, _]| name == "cd")?;
        if folder.starts_with('-') || folder.contains(EXPANDED) {
            return None;
        }
        let Ok(real) = cwd.join(&folder).real_path() else {
            // After `;` or `||` the shell goes on, and the status is another command's.
            let goes_on = rest.trim_end().contains([';', '\n']) || rest.contains("||");
            return (!goes_on).then(|| format!("its folder {} does not exist", cwd.join(folder).display()));
        };
        (cwd, script) = (real, rest);
    }
    missing_script(script, &cwd)
}

/// Only for a command that does nothing else, since a flag may choose another package and another command may fail.
fn missing_script(script: &str, cwd: &Path) -> Option<String> {
    let mut commands = simple_commands(script);
    commands.retain(|words| !words.is_empty());
    let [words] = commands.as_slice() else { return None };
    let is_variable = |word: &&str| word.contains('=') && !word.to_lowercase().contains("npm_config_");
    let words = words.iter().map(String::as_str).skip_while(is_variable);
    let words: Vec<&str> = words.take_while(|word| !["--", "2>&1"].contains(word)).collect();
    let (["npm" | "pnpm", name @ "test"] | ["npm" | "pnpm", "run", name]) = words[..] else { return None };
    let (file, package) = nearest_package(cwd).filter(|_| !name.contains(['$', '`', '/']))?;
    package["scripts"].get(name).is_none().then(|| format!("{} has no `{name}` script", file.display()))
}

fn in_script(script: &str, path: OsString, mut cwd: PathBuf, depth: usize) -> Option<String> {
    for words in simple_commands(script) {
        let is_prefix = |word: &&str| {
            PREFIXES.contains(word) || word.contains('=') || word.starts_with(|c: char| c.is_ascii_digit() || c == '-')
        };
        let mut words = words.iter().map(String::as_str).skip_while(is_prefix);
        match words.next() {
            Some("cd") => cwd.extend(words.next()),
            Some(program) if program.contains(EXPANDED) || BUILT_IN.contains(&program) => {}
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

fn package_script(cwd: &Path, name: &str) -> Option<String> {
    Some(nearest_package(cwd)?.1["scripts"][name].as_str()?.to_owned())
}

/// `None` also if it cannot be read.
fn nearest_package(cwd: &Path) -> Option<(PathBuf, serde_json::Value)> {
    let file = cwd.ancestors().map(|folder| folder.join("package.json")).find(|file| file.exists())?;
    read_json(&file).ok()?.map(|package| (file, package))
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
    fn a_failure_is_put_down_to_a_missing_script_only_if_nothing_else_could_cause_it() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("package.json"), r#"{"scripts": {"lint": "false"}}"#).unwrap();
        std::fs::create_dir(folder.path().join("my app")).unwrap();
        std::fs::write(folder.path().join("my app/package.json"), r#"{"scripts": {"e2e": "false"}}"#).unwrap();
        let of = |script: &str| {
            let shell = serde_json::json!({"script": script, "cwd": folder.path(), "env": [], "timeout_ms": 1, "tail_bytes": 1});
            obstacle_behind(&serde_json::from_value(shell).unwrap(), 1)
        };
        for missing in ["npm test\n", "pnpm run test -- --all", "cd 'my app' && CI=1 npm test 2>&1"] {
            let said = of(missing).unwrap();
            assert!(said.ends_with("package.json has no `test` script"), "{said}");
            assert_eq!(said.contains("my app"), missing.contains("my app"));
        }
        assert!(of("cd 'my app' && cd gone && make").unwrap().ends_with("gone does not exist"));
        assert_eq!([of("cd gone && make; false"), of("mkdir gone && cd gone && false")], [None, None]);
        for other in ["npm run lint", "npm test -w app", "npm test || false", "bun test", "npm run $NAME"] {
            assert_eq!(of(other), None, "{other}");
        }
        for first in ["cd 'my app'", "cd -", "cd $APP", "(cd .)", "ls .", "cd . && make"] {
            assert_eq!(of(&format!("{first} && npm run e2e")), None, "{first}");
        }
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
