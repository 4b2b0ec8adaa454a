//! A real Slurm: two nodes of two CPUs each, which share the lab's files.

use std::fs;
use std::process::Command;

use muster_testkit::{Lab, Running, wait_until};
use serde_json::{Value, json};

use crate::isolation::must;
use crate::machines::define;
use crate::sshd::make_home_roots;

const SETTINGS: &str = "ClusterName=lab
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=FOLDER/munge
StateSaveLocation=FOLDER/state
SlurmdSpoolDir=FOLDER/spool-%n
SlurmctldPidFile=FOLDER/slurmctld.pid
SlurmdPidFile=FOLDER/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
MessageTimeout=60
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=2 RealMemory=1000
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=2 RealMemory=1000
PartitionName=agents Nodes=n1,n2 MaxTime=INFINITE State=UP
";

pub struct Cluster {
    pub lab: Lab,
    _daemons: Vec<Running>,
}

impl Cluster {
    /// Starts it, and defines it as the machine `far`, with these changes.
    pub fn start(lab: Lab, changes: Value) -> Self {
        let folder = lab.root.join("slurm");
        let settings = lab.write(folder.join("slurm.conf"), SETTINGS.replace("FOLDER", folder.to_str().unwrap()));
        fs::create_dir(folder.join("state")).unwrap();
        make_home_roots(&lab);
        must(Command::new("hostname").arg("localhost"));
        // With 127.0.0.1 alone, the daemons resolve no address.
        must(Command::new("ip").args(["address", "add", "127.0.0.2/8", "dev", "lo"]));
        let command = |line: &str| {
            let mut words = line.split(' ');
            let mut command = Command::new(words.next().unwrap());
            command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/bin").env("SLURM_CONF", &settings);
            command.args(words.map(|word| word.replace("FOLDER", folder.to_str().unwrap())));
            command
        };
        let start = |line: &str| Running::start(&mut command(line), b"");
        must(&mut command("mungekey --create --keyfile=FOLDER/key"));
        let munged = start(
            "munged --foreground --force --key-file=FOLDER/key --socket=FOLDER/munge --pid-file=FOLDER/munge.pid --seed-file=FOLDER/seed",
        );
        wait_until("munged", || folder.join("munge").exists());
        // Debian's packages make the plain names only when they are installed.
        let named = |name: &str| {
            if fs::exists(format!("/usr/sbin/{name}-wlm")).unwrap() { format!("{name}-wlm") } else { name.into() }
        };
        let mut daemons = vec![munged, start(&format!("{} -D -i", named("slurmctld")))];
        daemons.extend(
            ["n1", "n2"]
                .map(|node| start(&format!("{} -D -N {node} -d /usr/sbin/{}", named("slurmd"), named("slurmstepd")))),
        );
        wait_until("two idle nodes", || {
            daemons.iter_mut().for_each(|daemon| assert!(!daemon.has_exited(), "{}", daemon.stderr()));
            command("sinfo --noheader --format=%D%t").output().unwrap().stdout == b"2idle\n"
        });
        let cluster = Self { lab: lab.with_env("SLURM_CONF", &settings), _daemons: daemons };
        cluster.redefine(changes);
        cluster
    }

    pub fn redefine(&self, changes: Value) {
        define(&self.lab, json!({"slurm": {"partition": "agents"}}), changes);
    }

    /// Runs one of Slurm's commands, and returns what it printed.
    pub fn ask(&self, words: &[&str]) -> String {
        must(self.lab.command(words[0]).args(&words[1..]))
    }

    pub fn wait_until_idle(&self) {
        wait_until("an empty queue", || self.ask(&["squeue", "--noheader"]).is_empty());
        self.lab.wait_until_quiet();
    }
}
