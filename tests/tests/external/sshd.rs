//! A real sshd, on a machine that has a home of its own and none of the lab's files.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use muster_testkit::{Lab, Running, wait_until};
use serde_json::{Value, json};

use crate::isolation::must;
use crate::machines::define;
use crate::relay::Relay;

/// Free, since the network is the test's own.
const PORT: u16 = 2222;

/// The lab's `~/.ssh/config` calls it `box`.
pub struct Sshd {
    pub home: PathBuf,
    pub network: Relay,
    server: Running,
}

/// Makes `home` root's, for the programs that ask the system and not `HOME`. Only this test's namespace sees that.
pub fn make_home_roots(lab: &Lab) {
    must(Command::new("mount").arg("--bind").arg(users(lab, &lab.home)).arg("/etc/passwd"));
}

fn users(lab: &Lab, home: &Path) -> PathBuf {
    let users = format!("root:x:0:0::{}:/bin/bash\nsshd:*:100:65534::/run/sshd:/bin/false\n", home.display());
    lab.write(home.join("passwd"), users)
}

impl Sshd {
    /// Starts it, and defines it as the machine `far`, with these changes.
    pub fn start(lab: &Lab, changes: Value) -> Self {
        let (home, keys) = (lab.root.join("far"), lab.home.join(".ssh"));
        for file in ["models.json", "settings.json"] {
            lab.write(home.join(".pi/agent").join(file), lab.read(lab.agent_dir.join(file)));
        }
        lab.write(home.join(".bashrc"), "echo 'Welcome!'; echo 'No mail.' >&2; printf 'no newline'\n");
        // A shell must take this for one word.
        std::os::unix::fs::symlink(lab.binary(), home.join("it's $muster")).unwrap();
        fs::create_dir(&keys).unwrap();
        for key in [home.join("host-key"), keys.join("id_ed25519")] {
            must(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(key));
        }
        lab.write(home.join(".ssh/authorized_keys"), lab.read(keys.join("id_ed25519.pub")));
        let settings = format!(
            "ListenAddress 127.0.0.1:{PORT}\nHostKey {}/host-key\nPidFile none\nStrictModes no\nAuthenticationMethods publickey\n",
            home.display()
        );
        // sshd takes a user who has no entry here for locked.
        lab.write(home.join("passwd-shadow"), "root:*:1::::::\n");
        let script = r#"set -e; mount -t tmpfs run /run; mkdir /run/sshd; mount --bind "$1-shadow" /etc/shadow
            mount --bind "$1" /etc/passwd; config=$2; shift 2
            for folder; do mkdir -p "$folder"; mount -t tmpfs -o ro hidden "$folder"; done
            exec /usr/sbin/sshd -D -e -f "$config""#;
        let mut sshd = Command::new("unshare");
        sshd.env_clear().env("PATH", "/usr/bin:/bin").args(["--mount", "sh", "-c", script, "sh"]);
        sshd.arg(users(lab, &home)).arg(lab.write(home.join("sshd_config"), settings));
        let mut server = Running::start(sshd.args([&lab.repo, &lab.state, &lab.home]), b"");
        wait_until("sshd", || {
            assert!(!server.has_exited(), "{}", server.stderr());
            TcpStream::connect(("127.0.0.1", PORT)).is_ok()
        });
        let network = Relay::to(PORT);
        lab.write(keys.join("known_hosts"), format!("box {}", lab.read(home.join("host-key.pub"))));
        lab.write(
            keys.join("config"),
            format!("Host box\nHostName 127.0.0.1\nPort {}\nHostKeyAlias box\n", network.port),
        );
        make_home_roots(lab);
        let sshd = Self { home, network, server };
        sshd.redefine(lab, changes);
        must(lab.command("ssh").args(["-oBatchMode=yes", "-p", &PORT.to_string(), "box", "true"]));
        sshd
    }

    pub fn redefine(&self, lab: &Lab, changes: Value) {
        define(lab, json!({"ssh": "box", "muster": "~/it's $muster"}), changes);
    }

    /// The folders that steps have left there.
    pub fn leftovers(&self) -> Vec<PathBuf> {
        let steps = fs::read_dir(self.home.join(".local/state/muster/remote/steps")).unwrap();
        steps.map(|entry| entry.unwrap().path()).collect()
    }

    /// As if the name now led to another node, which has nothing of the first, not even its paths.
    pub fn replace_node(&self, lab: &Lab) {
        fs::remove_dir_all(self.home.join(".local")).unwrap();
        lab.write(self.home.join(".bashrc"), "export MUSTER_HOME=~/elsewhere\n");
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- sshd\n{}", self.server.stderr());
        }
    }
}
