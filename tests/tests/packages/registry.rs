//! Installing from npm's registry, here one on loopback that has what `cargo xtask dist` made.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::{env, fs, thread};

use muster_testkit::{Lab, Rpc, paths};
use serde_json::{Value, json};

use crate::release::user_with_release;
use crate::user::{assert_command_delegates, assert_pi_delegates, finish, manual, packages, sh};

/// Publishes the release's packages, and the binary's once more as another platform's. Returns the registry's address.
fn publish(lab: &Lab) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let mut routes = HashMap::new();
    for tarball in fs::read_dir(lab.repo.join("npm")).unwrap().map(|entry| entry.unwrap().path()) {
        let mut manifest = finish(Command::new("tar").arg("-xOf").arg(&tarball).arg("package/package.json")).json();
        assert!(manifest["scripts"].is_null(), "{manifest}");
        let path = format!("/-/{}", tarball.file_name().unwrap().display());
        manifest["dist"] = json!({"tarball": format!("{origin}{path}")});
        routes.insert(path, fs::read(tarball).unwrap());
        let mut foreign = manifest.clone();
        (foreign["name"], foreign["os"]) = ("pi-muster-darwin-x64".into(), json!(["darwin"]));
        for manifest in [Some(foreign).filter(|it| it["cpu"].is_array()), Some(manifest)].into_iter().flatten() {
            let (name, version) = (manifest["name"].as_str().unwrap(), manifest["version"].as_str().unwrap());
            let versions = json!({"name": name, "dist-tags": {"latest": version}, "versions": {version: manifest}});
            routes.insert(format!("/{name}"), versions.to_string().into_bytes());
        }
    }
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
            let found = head.first().and_then(|line| routes.get(line.split(' ').nth(1)?));
            let (status, body) = found.map_or((404, &b"{}"[..]), |body| (200, body));
            let _ =
                write!(stream, "HTTP/1.1 {status} -\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            let _ = stream.write_all(body);
        }
    });
    origin
}

/// A user with no Rust, whose npm runs no scripts.
fn user_with_registry() -> Lab {
    let lab = user_with_release();
    let (registry, path) = (publish(&lab), muster_testkit::Tools::get().unwrap().path());
    let without_rust =
        env::split_paths(&path).filter(|folder| ["cargo", "muster"].iter().all(|it| !folder.join(it).exists()));
    let settings = [("registry", &*registry), ("offline", "false"), ("ignore_scripts", "true"), ("audit", "false")];
    let lab = settings.iter().fold(lab, |lab, (name, value)| lab.with_env(&format!("npm_config_{name}"), value));
    lab.with_env("PATH", env::join_paths(without_rust).unwrap())
}

#[test]
#[ignore = "it packs a release, so it is run before one"]
fn one_line_installs_it_into_pi_with_this_platforms_binary_alone() {
    let lab = user_with_registry();
    let [install, _, remove] = manual("From npm");
    sh(&lab, &install).exited(0);
    let modules = lab.agent_dir.join("npm/node_modules");
    assert!(!modules.join("pi-muster-darwin-x64").exists());
    assert_pi_delegates(&lab);
    assert_command_delegates(&lab, &modules.join(".bin/muster"));
    finish(lab.command(modules.join(".bin/muster")).arg("no-such-command")).exited(2);

    sh(&lab, &remove).exited(0);
    assert_eq!(packages(&lab), [""; 0]);
    let without =
        sh(&lab, "npm install --omit=optional --prefix bare pi-muster; bare/node_modules/.bin/muster --version");
    assert_has!(without.exited(1).stderr, "is not installed", "--omit=optional");
}

#[test]
#[ignore = "it packs a release, so it is run before one"]
fn npx_registers_and_starts_the_mcp_server() {
    let lab = user_with_registry();
    let [_, register, _] = manual("From npm");
    let entry: Value = sh(&lab, &register).exited(0).json()["mcpServers"]["muster"].take();
    assert_eq!(entry["command"], "npx");
    let arguments = entry["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
    let mut server = Rpc::start(lab.command("npx").args(arguments));
    let client = json!({"name": "lab", "version": "1"});
    server.call("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}));
    let result = server.call("tools/call", json!({"name": "subagent", "arguments": {"task": "KID"}}));
    assert_has!(result["content"][0]["text"], "the child's answer");
    assert_eq!(server.wire.close(), Some(0));
}

#[test]
#[ignore = "it packs a release, so it is run before one"]
fn the_workflow_builds_every_platform_that_the_package_names() {
    let lab = user_with_release();
    let manifest = sh(&lab, "tar -xOf npm/pi-muster-[0-9]*.tgz package/package.json").exited(0).json();
    let workflow = lab.read(paths::root().join(".github/workflows/release.yml"));
    for name in manifest["optionalDependencies"].as_object().unwrap().keys() {
        assert_has!(workflow, format!("platform: {},", name.trim_start_matches("pi-muster-")));
    }
}
