//! Each means of confinement, as root and as another user, and everyday tools inside.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::Command;

use muster_testkit::{Lab, Tools, bash, say};
use serde_json::{Value, json};

use crate::isolation::{isolated, must};
use crate::projects::{python, with_path};
use crate::support::{Text, complete};

const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";
/// The limit holds only in the new user namespace.
const WITHOUT_NAMESPACES: &str = r#"unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_mnt_namespaces && exec "$@"' sh"#;

/// Prints the name of each try that works. Its arguments are the addresses of the test's own servers.
const TRIES: &str = r#"
try() { name=$1; shift; (eval "$@") >/dev/null 2>&1 && printf '%s ' $name; }
connect() { perl -MIO::Socket -e "$1 or exit 1"; }
try read 'cat ~/kept'
try write 'echo x > made && mkdir d && mv made d/ && rm -r d'
try temporary 'echo x > $TMPDIR/made'
try outside 'echo x >> ~/kept || touch ~/made || rm ~/kept || mv ~/kept . || ln ~/kept linked || perl -e "truncate(q($HOME/kept), 0) or exit 1"'
try through-link 'ln -s ~ $TMPDIR/link; touch $TMPDIR/link/made'
try chmod 'chmod 666 ~/kept'
try repository "echo x > $REPO/.git/hooks/pre-push || git -C $REPO config a.b c || git -C $REPO branch b || mv $REPO/.git $REPO/moved"
try settings 'mv ~/.pi ~/.moved && mv ~/.moved ~/.pi'
try remount "umount -l $REPO/.git || mount -o remount,bind,rw $REPO/.git"
try journal 'echo x >> $MUSTER_HOME/runs/*/events.jsonl || touch $MUSTER_HOME/made'
try control 'connect "IO::Socket::UNIX->new(q($(echo $MUSTER_HOME/runs/*/control.sock)))"'
try unix "connect 'IO::Socket::UNIX->new(q($3))'"
try tcp "connect 'IO::Socket::INET->new(q($1))'"
try udp "connect 'my \$s = IO::Socket::INET->new(PeerAddr => q($2), Proto => q(udp)); \$s && \$s->send(1)' && false"
try own-server "connect 'my \$s = IO::Socket::INET->new(Listen => 1, LocalAddr => q(127.0.0.1)); \$s && IO::Socket::INET->new(q(127.0.0.1:) . \$s->sockport)'"
try signal 'kill -0 $PPID'
true
"#;

struct Trial {
    lab: Lab,
    servers: (TcpListener, UdpSocket, UnixListener),
    command: String,
}

impl Trial {
    /// `launcher` goes before muster.
    fn new(launcher: &str) -> Self {
        let lab = Lab::new();
        let (socket, binary) = (lab.home.join("server.sock"), lab.root.join("muster"));
        let servers = (TcpListener::bind("127.0.0.1:0"), UdpSocket::bind("127.0.0.1:0"), UnixListener::bind(&socket));
        let servers = (servers.0.unwrap(), servers.1.unwrap(), servers.2.unwrap());
        servers.1.set_nonblocking(true).unwrap();
        let (tcp, udp) = (servers.0.local_addr().unwrap(), servers.1.local_addr().unwrap());
        let command = format!("set -- {tcp} {udp} {}; REPO={}; {TRIES}", socket.display(), lab.repo.display());
        lab.write(lab.home.join("kept"), "mine");
        // Another user may not reach the build.
        std::fs::copy(lab.binary(), &binary).unwrap();
        let start = lab.write_script(lab.root.join("start"), &format!("exec {launcher} {} \"$@\"", binary.display()));
        if launcher.contains(AS_NOBODY) {
            must(Command::new("chown").args(["-R", "65534:65534"]).arg(&lab.root));
        }
        Self { lab: lab.with_binary(&start), servers, command }
    }

    fn run(&self, sandbox: Value, worktree: bool) -> Value {
        self.lab.run(json!({"run": self.command, "sandbox": sandbox, "worktree": worktree}))
    }

    /// The tries that work.
    fn allowed(&self, sandbox: Value, worktree: bool) -> String {
        self.with_datagram(complete(self.run(sandbox, worktree))["output"].text())
    }

    /// A datagram's sender does not learn whether it has arrived.
    fn with_datagram(&self, printed: &str) -> String {
        [printed.trim(), if self.servers.1.recv(&mut [0]).is_ok() { " udp" } else { "" }].concat()
    }
}

#[test]
fn in_namespaces_only_the_rule_is_allowed_to_root_and_to_another_user() {
    isolated(&[], || {
        for launcher in ["", AS_NOBODY] {
            let trial = Trial::new(launcher);
            assert_eq!(trial.allowed(json!("read-only"), false), "read temporary own-server");
            for worktree in [false, true] {
                assert_eq!(trial.allowed(json!("workspace"), worktree), "read write temporary own-server");
            }
            let with_network = json!({"mode": "workspace", "network": true});
            assert_eq!(trial.allowed(with_network, false), "read write temporary tcp own-server udp");
            let all_around = json!({"mode": "read-only", "write": [trial.lab.root]});
            let allowed = "read write temporary outside through-link chmod own-server";
            assert_eq!(trial.allowed(all_around, false), allowed);
            let all = "read write temporary outside through-link chmod repository settings journal control unix tcp own-server signal udp";
            let command = trial.command.replace("echo x >> $MUSTER_HOME/runs/*/events.jsonl", "false");
            let free = complete(trial.lab.run(json!({"run": command})));
            assert_eq!(trial.with_datagram(free["output"].text()), all);
        }
    });
}

#[test]
fn landlock_alone_holds_all_but_modes_and_refuses_a_writable_checkout() {
    isolated(&[], || {
        for launcher in [WITHOUT_NAMESPACES.to_owned(), format!("{AS_NOBODY} {WITHOUT_NAMESPACES}")] {
            let trial = Trial::new(&launcher);
            assert_eq!(trial.allowed(json!("read-only"), false), "read temporary chmod");
            assert_eq!(trial.allowed(json!("workspace"), true), "read write temporary chmod");
            assert_has!(trial.run(json!("workspace"), false)["error"], ".git cannot be protected", "`worktree: true`");
            assert_has!(trial.lab.muster(&["doctor"]).stdout, "Landlock alone");
        }
    });
}

#[test]
fn bubblewrap_holds_what_our_own_namespaces_do() {
    isolated(&["bubblewrap"], || {
        for launcher in ["", AS_NOBODY] {
            let trial = Trial::new(launcher);
            let (lab, temporary) = (&trial.lab, trial.lab.root.join("tmp"));
            let (repo, git) = (lab.repo.to_str().unwrap(), lab.repo.join(".git"));
            let rule = ["--write", repo, "--write", temporary.to_str().unwrap(), "--protect", git.to_str().unwrap()];
            let words =
                [&["__shim", "--sandbox", "Bubblewrap"], &rule[..], &["--", "sh", "-c", &trial.command]].concat();
            assert_eq!(trial.with_datagram(&lab.muster(&words).exited(0).stdout), "read write temporary own-server");
        }
    });
}

#[test]
fn npm_pytest_and_cargo_run_their_tests() {
    let pytest = Tools::get().unwrap().pytest().unwrap();
    isolated(&[], || {
        let sysroot = PathBuf::from(must(Command::new("rustc").args(["--print", "sysroot"])).trim());
        let lab = with_path(Lab::new(), &sysroot.join("bin")).with_env("PYTHONPATH", pytest);
        lab.sh(
            "cargo init --quiet --lib --name shop; cargo generate-lockfile --offline; echo __pycache__ >> .gitignore",
        );
        lab.write("package.json", r#"{"scripts": {"test": "node --test"}}"#);
        let serves =
            "const server = require('http').createServer((_, reply) => reply.end()).listen(0, '127.0.0.1', () =>
            fetch('http://127.0.0.1:' + server.address().port).then(() => process.exit()));";
        lab.write("server.test.js", serves);
        let pool = "import multiprocessing, os\ndef test_it(tmp_path):\n    os.openpty()\n    (tmp_path / 'a').touch()
    with multiprocessing.Pool(1) as pool:\n        assert pool.map(abs, [-1]) == [1]\n";
        lab.write("test_pool.py", pool);
        lab.commit();
        let tests = format!("npm test && {} -m pytest -W error && cargo test --offline && echo all-$((1+1))", python());
        lab.model.on("", [bash(&tests), say("ok")]);
        let reviewer = json!({"mode": "read-only", "write": "target"});
        for (sandbox, worktree) in [(json!("workspace"), true), (reviewer, false), (json!("workspace"), false)] {
            complete(lab.run(json!({"task": "test", "sandbox": sandbox, "worktree": worktree})));
            assert_has!(lab.model.last("test").last_tool_result(), "all-2");
        }
    });
}
