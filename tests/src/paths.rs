//! Where the project and its build products are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The repository's root, which is also the pi package.
pub fn root() -> &'static Path {
    // Under Wine, the compiler's path lacks its drive.
    static KIT: LazyLock<PathBuf> = LazyLock::new(|| std::path::absolute(env!("CARGO_MANIFEST_DIR")).expect("a path"));
    KIT.parent().expect("the test kit is inside the repository")
}

/// Cargo's folder for the profile that this program was built with, such as `target/debug`.
pub fn profile_dir() -> PathBuf {
    let exe = env::current_exe().expect("the path of this program");
    let mut folders = exe.ancestors().skip(1);
    folders.find(|folder| !folder.ends_with("deps")).expect("a folder above this program").to_owned()
}

/// The `cargo` that started this program, set to work on the whole repository.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root());
    cargo
}

/// The binary under test: `MUSTER_BIN`, or else a fresh debug build, since Cargo builds no other package's
/// binary for a test.
pub fn muster() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(chosen) = env::var_os("MUSTER_BIN") {
            return std::path::absolute(chosen).expect("MUSTER_BIN names a file");
        }
        let build = cargo().args(["build", "--quiet", "--package", "pi-muster"]).status();
        assert!(build.is_ok_and(|status| status.success()), "muster does not build");
        profile_dir().with_file_name("debug").join("muster").with_extension(env::consts::EXE_EXTENSION)
    });
    &BINARY
}

/// Lets everyone run a file, on a system that marks those.
pub fn make_executable(file: &Path) -> std::io::Result<()> {
    #[cfg(unix)]
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    #[cfg(windows)]
    let permissions = file.metadata()?.permissions();
    std::fs::set_permissions(file, permissions)
}
