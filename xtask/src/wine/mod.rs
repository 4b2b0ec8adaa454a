//! Runs the portable tests as Windows programs, under Wine. All that they need goes in `target/wine`.

mod debian;
mod programs;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use muster_testkit::Tools;
use muster_testkit::paths::root;

use self::debian::Debian;
use crate::cross::{WINDOWS, cargo_for};
use crate::shell::{once, read, run};

/// Each program that the system must have, and its Debian package.
const NEEDED: [(&str, &str); 4] = [
    ("apt-get", "apt"),
    ("bwrap", "bubblewrap"),
    ("make", "make"),
    ("x86_64-w64-mingw32-gcc", "gcc-mingw-w64-x86-64-win32"),
];

/// The server saves the registry as it ends.
const RUN_AND_SHUT_DOWN: &str = r#"/usr/lib/wine/wine64 "$@"; status=$?; /usr/lib/wine/wineserver64 -k; exit $status"#;

pub fn test(filter: &[String]) -> Result<()> {
    for (program, package) in NEEDED {
        let found = read(Command::new(program).arg("--version"));
        found.with_context(|| format!("`--wine` needs Debian on x86_64, and `apt-get install {package}`"))?;
    }
    let folder = root().join("target/wine");
    let (debian, build) = (Debian::new(folder.join("apt")), folder.join("build"));
    let wine = Wine {
        system: once(&folder.join("system"), |to| programs::wine(&debian, to))?,
        path: [
            once(&folder.join("node"), programs::node)?,
            once(&folder.join("git"), |to| programs::git(&debian, to))?,
            once(&folder.join("shell"), programs::shell)?.join("usr/bin"),
        ],
        muster: build.join(WINDOWS).join("debug/muster.exe"),
        tools: folder.join("tools"),
        prefix: folder.join("prefix"),
    };
    once(&wine.prefix, |prefix| {
        fs::create_dir(prefix)?;
        run(wine.command().args(["wineboot", "--init"]))
    })?;
    // The npm of Windows makes the launchers, but has no network.
    let npm = wine.path[0].join("node_modules/npm/bin/npm-cli.js");
    Tools::get()?.install_for_windows(&wine.tools, || {
        let mut rebuild = wine.command();
        run(rebuild.arg("node").arg(on_windows(&npm)).args(["rebuild", "--ignore-scripts"]).current_dir(&wine.tools))
    })?;

    run(cargo_for(WINDOWS, "build", &build)?.args(["--workspace", "--bin", "muster"]))?;
    let runner = format!("target.{WINDOWS}.runner={}", serde_json::to_string(&wine.argv())?);
    let mut test = cargo_for(WINDOWS, "test", &build)?;
    run(test.args(["--config", &runner, "--workspace", "--test", "portable", "--"]).args(filter))
}

struct Wine {
    /// The files of another Debian release, with Wine among them.
    system: PathBuf,
    /// The folders of Node, git and the shell.
    path: [PathBuf; 3],
    muster: PathBuf,
    tools: PathBuf,
    /// Drive C and the registry.
    prefix: PathBuf,
}

impl Wine {
    /// What goes before a Windows program. That has only these variables and loopback, and leaves no process behind.
    fn argv(&self) -> Vec<String> {
        let text = |path: &Path| path.display().to_string();
        let variables = [
            ("LANG", "C.UTF-8".into()),
            ("WINEDEBUG", "-all".into()),
            ("WINEPREFIX", text(&self.prefix)),
            ("WINEPATH", self.path.each_ref().map(|folder| on_windows(folder)).join(";")),
            ("XDG_RUNTIME_DIR", "/tmp".into()),
            ("MUSTER_BIN", on_windows(&self.muster)),
            ("MUSTER_TEST_TOOLS", on_windows(&self.tools)),
        ];
        let fixed = "bwrap --unshare-pid --unshare-net --die-with-parent --clearenv --dev /dev --proc /proc --tmpfs /tmp \
                     --tmpfs /var/cache/fontconfig --ro-bind /etc /etc --symlink usr/bin /bin --symlink usr/lib /lib \
                     --symlink usr/lib64 /lib64";
        let mut argv: Vec<String> = fixed.split_whitespace().map(Into::into).collect();
        argv.extend(["--ro-bind".into(), text(&self.system.join("usr")), "/usr".into()]);
        argv.extend(["--bind".into(), text(root()), text(root())]);
        argv.extend(variables.into_iter().flat_map(|(name, value)| ["--setenv".into(), name.into(), value]));
        argv.extend(["/bin/dash", "-c", RUN_AND_SHUT_DOWN, "wine"].map(Into::into));
        argv
    }

    fn command(&self) -> Command {
        let argv = self.argv();
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).current_dir(root());
        command
    }
}

/// Wine shows the whole file system as drive Z.
fn on_windows(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', "\\")
}
