//! `cargo package`.

use std::path::{Component, Path, PathBuf};

use muster_testkit::paths;
use serde_json::Value;

use crate::support::Text;
use crate::user::{finish, sh, user};

/// Every file of the checkout that the compiler read to build muster, embedded ones included. Cargo lists them
/// beside the binary, as a rule for `make`.
fn compiled_files() -> Vec<PathBuf> {
    let rule = std::fs::read_to_string(paths::muster().with_extension("d")).unwrap();
    let words = rule.split_once(": ").unwrap().1.replace("\\ ", "\0");
    words.split_whitespace().map(|word| without_dots(Path::new(&word.replace('\0', " ")))).collect()
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut whole, part| {
        if part == Component::ParentDir {
            whole.pop();
        } else {
            whole.push(part);
        }
        whole
    })
}

/// Compiling the packages would take a minute. What that could add is a missing file, and this finds those at once.
#[test]
fn the_packages_hold_every_file_that_the_compiler_reads() {
    let lab = user();
    let metadata = finish(paths::cargo().args(["metadata", "--no-deps", "--format-version=1"])).exited(0).json();
    let (published, private): (Vec<&Value>, Vec<&Value>) =
        metadata["packages"].as_array().unwrap().iter().partition(|package| package["publish"].is_null());
    assert_eq!(Vec::from_iter(private.iter().map(|package| &package["name"])), ["muster-testkit", "xtask"]);

    let mut cargo = lab.command("cargo");
    cargo.args(["package", "--locked", "--allow-dirty", "--no-verify", "--target-dir"]).arg(&lab.repo);
    cargo.args(published.iter().flat_map(|package| ["--package", package["name"].text()]));
    finish(cargo.current_dir(paths::root())).exited(0);

    let mut missing = compiled_files();
    assert!(missing.contains(&paths::root().join("crates/runner/agents/scout.md")), "{missing:?}");
    for package in published {
        let name = format!("{}-{}", package["name"].text(), package["version"].text());
        sh(&lab, &format!("tar -xzf package/{name}.crate")).exited(0);
        let (unpacked, manifest) = (lab.repo.join(&name), package["manifest_path"].path());
        let source = manifest.parent().unwrap();
        missing.retain(|file| !file.strip_prefix(source).is_ok_and(|inside| unpacked.join(inside).is_file()));

        for file in ["LICENSE", "README.md"] {
            assert_eq!(lab.read(unpacked.join(file)), lab.read(paths::root().join(file)), "{name}");
        }
        assert!(package["description"].is_string() && package["license"] == "MIT", "{name}");
    }
    assert!(missing.is_empty(), "these are in no package: {missing:?}");
}
