//! What a worktree gets besides the files that git holds, and that none of it leads back to the checkout.

use std::collections::BTreeMap;

use super::*;

const WORKSPACE: &str = r#"mkdir -p node_modules/@shop node_modules/.bin packages/core packages/app/node_modules ../beside
    echo core > packages/core/index.js; echo dep > node_modules/dep; echo inner > packages/app/node_modules/dep
    echo beside > ../beside/index.js; ln -s "$PWD" ../alias
    ln -s ../../packages/core node_modules/@shop/relative; ln -s "$PWD/packages/core" node_modules/@shop/absolute
    ln -s "$PWD/../alias/packages/core" node_modules/@shop/aliased; ln -s ../../../beside node_modules/@shop/outside
    printf '#!/bin/sh\ncat "%s/packages/core/index.js"' "$PWD" > node_modules/.bin/tool; chmod 555 node_modules/.bin/tool"#;

fn variables(pairs: &[(&str, String)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect()
}

#[test]
fn node_modules_is_a_copy_whose_links_lead_into_the_worktree() {
    for ignore in ["", "node_modules/", "node_modules"] {
        let lab = Lab::new(&format!("echo {ignore} > .gitignore; {WORKSPACE}"));
        let before = lab.everything();
        let tree = lab.worktree("w");
        let seen =
            "echo new > packages/core/index.js; echo $(cat node_modules/@shop/*/index.js; node_modules/.bin/tool)";
        assert_eq!(sh(tree.path(), seen), "new new beside new new\n");
        let work = lab.work_in(
            tree,
            "cat packages/app/node_modules/dep > out; echo x > node_modules/dep; git add -A; git commit -qm b",
        );
        assert_eq!(work.patch.files, ["out", "packages/core/index.js"]);
        assert_eq!(work.remove(), Removal::Removed);
        work.restore();
        sh(work.tree.path(), "grep -q dep node_modules/dep; rm -rf node_modules/*/ packages/app/node_modules/*");
        assert_eq!(lab.everything(), before);
    }
}

#[test]
fn a_linked_node_modules_is_copied_too() {
    let lab =
        Lab::new("echo node_modules > .gitignore; mkdir ../store; echo a > ../store/a; ln -s ../store node_modules");
    lab.child("w", "grep -q a node_modules/a; rm node_modules/a");
    assert_eq!(lab.sh("cat node_modules/a"), "a\n");
}

#[test]
fn a_python_environment_is_pointed_at_the_worktree() {
    let lab = Lab::new(
        r#"site=env/lib/python3.11/site-packages; mkdir -p $site env/bin; echo '*' > env/.gitignore; : > env/pyvenv.cfg
        echo "$PWD/src" > $site/a.pth; echo "MAPPING = {'b': '$PWD/b'}" > $site/__editable___b_finder.py
        echo "$PWD-other" > $site/other.pth; printf '#!%s/env/bin/python\nbody\n' "$PWD" > env/bin/pytest"#,
    );
    let tree = lab.worktree("with space");
    let (root, other) = (tree.path().display(), lab.repo.display());
    assert_eq!(
        sh(tree.path(), "cd env/lib/*/*; cat a.pth other.pth __editable*; cat ../../../bin/pytest"),
        format!(
            "{root}/src\n{other}-other\nMAPPING = {{'b': '{root}/b'}}\n\
             #!/bin/sh\n'''exec' \"{root}/env/bin/python\" \"$0\" \"$@\"\n' '''\nbody\n"
        )
    );
    let activated = variables(&[("PATH", format!("{other}/env/bin:/nowhere")), ("HOME", other.to_string())]);
    assert_eq!(tree.environment(&activated, &[]).changed, variables(&[("PATH", format!("{root}/env/bin:/nowhere"))]));
    assert_eq!(tree.leaks(&lab.git, &activated, &["pytest"]).unwrap(), [""; 0]);
}

#[test]
fn what_may_still_load_the_checkouts_code_is_named() {
    let lab = Lab::new(
        r#"site=../env/lib/python3.11/site-packages; mkdir -p $site build; echo "$PWD/src" > $site/shop.pth
        echo build > .gitignore; echo "pythonpath = $PWD/src" > pytest.ini; echo "See $PWD" > README.md"#,
    );
    let (tree, repo) = (lab.worktree("w"), lab.repo.display());
    let given = variables(&[("PATH", format!("{repo}/../env/bin")), ("NODE_PATH", format!("{repo}/build"))]);
    let leaks = tree.leaks(&lab.git, &given, &["true", &format!("cd {repo} && make")]).unwrap();
    assert_eq!(leaks.len(), 4, "{leaks:?}");
    for (leak, name) in leaks.iter().zip(["&& make`", "in pytest.ini", "$NODE_PATH", "shop.pth"]) {
        assert!(leak.contains(name) && !leak.contains("README"), "{leak}");
    }
    assert_eq!(tree.environment(&given, &[]).changed["PYTHONPATH"], format!("{}/src", tree.path().display()));
}

#[test]
fn ways_back_through_the_home_folder_a_script_or_a_link_are_named() {
    let lab = Lab::new(
        r#"site=../.virtualenvs/shop/lib/python3.11/site-packages; mkdir -p $site; echo "$PWD/src" > $site/shop.pth
        echo '. "$HOME/.virtualenvs/shop/bin/activate"' > test.sh"#,
    );
    let given = variables(&[("HOME", lab.repo.parent().unwrap().display().to_string())]);
    let tree = lab.worktree("w");
    let leaks = |tree: &Worktree, command| tree.leaks(&lab.git, &given, &[command]).unwrap().join("; ");
    assert_eq!(leaks(&tree, "pytest"), "");
    for command in ["./test.sh", "workon shop && pytest", "~/.virtualenvs/shop/bin/pytest"] {
        assert!(leaks(&tree, command).contains("shop.pth"), "{command}");
        assert_eq!(
            tree.environment(&given, &[command]).changed["PYTHONPATH"],
            format!("{}/src", tree.path().display())
        );
    }
    for command in ["cd ~/repo && make", "node ${HOME}/repo/test.js"] {
        assert!(leaks(&tree, command).contains("names the checkout"), "{command}");
    }

    lab.sh(r#"echo 'cd ~/repo' > run.sh; mkdir -p node_modules ../node_modules/@a ../plugin/node_modules
        ln -s "$PWD" ../node_modules/@a/above; ln -s ../../plugin node_modules/plugin; ln -s "$PWD" ../plugin/node_modules/back"#);
    let leaks = leaks(&lab.worktree("linked"), "true");
    assert!(["in run.sh", "@a/above is a link", "back is a link"].iter().all(|way| leaks.contains(way)), "{leaks}");
}

#[test]
fn a_launcher_whose_path_passes_through_the_checkout_still_works() {
    let lab = Lab::new(
        r#"mkdir -p ../env/bin; : > ../env/pyvenv.cfg; ln -s "$PWD/../env" .venv; printf '.venv\nCargo.lock' > .gitignore
        echo "$PWD/../env/bin/python" > ../env/bin/pytest; echo locked > Cargo.lock"#,
    );
    let tree = lab.worktree("w");
    assert_eq!(
        sh(tree.path(), "cat .venv/bin/pytest Cargo.lock"),
        format!("{}/.venv/bin/python\nlocked\n", tree.path().display())
    );
}

#[test]
fn no_two_trees_share_a_build_folder() {
    let lab = Lab::new(r#"mkdir ../cargo; printf '[build]\ntarget-dir = "/shared"\n' > ../cargo/config.toml"#);
    let tree = lab.worktree("w");
    let target =
        |name, value: String| tree.environment(&variables(&[(name, value)]), &[]).changed.remove("CARGO_TARGET_DIR");
    let own = Some(format!("{}.build/CARGO_TARGET_DIR", tree.path().display()));
    assert_eq!(target("CARGO_TARGET_DIR", "/shared".into()), own);
    assert_eq!(target("CARGO_HOME", format!("{}/../cargo", lab.repo.display())), own);
    assert_eq!(
        target("CARGO_TARGET_DIR", format!("{}/out", lab.repo.display())),
        Some(format!("{}/out", tree.path().display()))
    );
    assert_eq!(target("CARGO_TARGET_DIR", "out".into()), None);
}

#[test]
fn tracked_links_and_pis_paths_lead_where_they_did_and_stay_out_of_the_patch() {
    let lab = Lab::new(
        r#"echo above > ../above; ln -s ../above up; ln -s "$PWD/old.txt" absolute; mkdir .pi
        echo '{"extensions": ["../../guard.js", "own.js"], "packages": [{"source": "../../pkg"}, "npm:x"]}' > .pi/settings.json
        git add .; git commit -qm links"#,
    );
    let before = lab.everything();
    let work = lab.child("w", r#"test -z "$(git status --porcelain)"; git checkout -q .; cat up > absolute"#);
    assert_eq!(work.patch.files, ["old.txt"]);
    let settings: serde_json::Value = serde_json::from_str(&sh(work.tree.path(), "cat .pi/settings.json")).unwrap();
    let [guard, package] = ["guard.js", "pkg"].map(|name| lab.repo.with_file_name(name));
    assert_eq!(
        settings,
        serde_json::json!({"extensions": [guard, "own.js"], "packages": [{"source": package}, "npm:x"]})
    );
    assert_eq!((work.remove(), lab.everything()), (Removal::Removed, before));

    let work = lab.child("moved", "mv absolute absolute2; cp -P up up2");
    work.apply().unwrap();
    assert_eq!(lab.sh("readlink absolute2 up2"), format!("{}/old.txt\n../above\n", lab.repo.display()));

    let work = lab.child("relinked", "ln -sfn lines.txt up");
    work.apply().unwrap();
    assert_eq!(lab.sh("readlink up"), "lines.txt\n");
}

#[test]
fn agents_files_and_what_worktreeinclude_names_are_copied() {
    let setup = r"printf '.pi/\nAGENTS.md\n.env*\nlocal/\n.claude\n' > .gitignore; mkdir -p .pi local/keys .claude/worktrees
        touch .pi/guard.js src/AGENTS.md .env .env.prod local/keys/a local/big .claude/worktrees/x; echo draft > draft";
    for include in [r".env\nlocal/keys/\ndraft\n", r"\357\273\277.env\r\n# keys\r\nlocal/keys/\r\n"] {
        let lab = Lab::new(&format!("{setup}; printf '{include}' > .worktreeinclude"));
        let work = lab.child("w", "echo more >> draft");
        let ignored = sh(work.tree.path(), "echo $(git ls-files --others --ignored --exclude-standard)");
        assert_eq!(ignored, ".env .pi/guard.js local/keys/a src/AGENTS.md\n");
        assert_eq!((work.remove(), work.patch.files), (Removal::Removed, vec!["draft".to_owned()]));
    }
    let lab = Lab::new(r"printf 'caf\351' > .worktreeinclude");
    let made = Worktree::create(&lab.git, &lab.base(), &lab.dir.path().join("w"), None);
    assert!(matches!(made, Err(GitError::BadPatterns(_))));
}
