//! Another machine, as far as muster can tell: `ssh` reaches a server that is no descendant of the supervisor.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::process::Stdio;
use std::thread;

use anyhow::Result;
use muster_testkit::Lab;
use serde_json::json;

/// It works in the checkout itself.
pub const SHARING: &str = "sharing";
/// It works in a copy, which lacks the ignored files.
pub const COPYING: &str = "copying";
/// The program at this end of a connection.
pub const LINK: &str = "relay.cjs";

const RELAY: &str = r#"
    const far = require("node:net").connect({ path: process.argv[2], allowHalfOpen: true });
    process.stdin.pipe(far).pipe(process.stdout);
    far.on("end", () => process.stdout.write("", () => process.exit(0))).on("error", () => process.exit(255));
"#;

/// Gives the lab both machines.
pub fn connect(lab: Lab) -> Result<Lab> {
    let socket = lab.root.join("sshd");
    let listener = UnixListener::bind(&socket)?;
    let mut server = lab.muster_command(&["__remote"]);
    server.env("MUSTER_HOME", lab.root.join("far")).current_dir(&lab.home).stderr(Stdio::null());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let pipe = || stream.try_clone().map(OwnedFd::from);
            let started = pipe().and_then(|input| server.stdin(input).stdout(pipe()?).spawn());
            // The command would keep the connection open.
            server.stdin(Stdio::null()).stdout(Stdio::null());
            match started {
                Ok(mut child) => drop(thread::spawn(move || child.wait())),
                Err(error) => drop(writeln!(stream, "{error}")),
            }
        }
    });
    let machine = |shares: bool| json!({"ssh": "far", "sharedFiles": shares});
    lab.settings(json!({"subagents": {"machines": {SHARING: machine(true), COPYING: machine(false)}}}));
    let relay = lab.write(lab.root.join(LINK), RELAY);
    // A master only makes the file that says that it is ready.
    let ssh = format!(
        r#"case " $* " in
            *" -O "*) exit 255 ;;
            *" -N "*) while [ "$1" != -S ]; do shift; done; touch "$2"; exec sleep 800 ;;
        esac
        exec node '{}' '{}'"#,
        relay.display(),
        socket.display()
    );
    Ok(lab.with_program("ssh", &ssh))
}
