//! Debian's packages, unpacked under `target/tools`. Installing them would start servers, now or at the next boot.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use muster_testkit::paths;

/// A folder with the files of these packages, and of all that they need and the system lacks.
pub fn unpack(packages: &[&str]) -> Result<PathBuf, String> {
    let all = paths::root().join("target/tools/debian");
    fs::create_dir_all(&all).unwrap();
    let lock = File::create(all.join("lock")).unwrap();
    lock.lock().unwrap();
    let folder = all.join([&["with"], packages].concat().join("+"));
    if !folder.exists() && !packages.is_empty() {
        let scratch = tempfile::tempdir_in(&all).unwrap();
        let (archives, files) = (scratch.path().join("archives"), scratch.path().join("files"));
        // As on the system itself, /bin and its like are those of /usr.
        for name in ["bin", "sbin", "lib"] {
            fs::create_dir_all(files.join("usr").join(name)).unwrap();
            std::os::unix::fs::symlink(Path::new("usr").join(name), files.join(name)).unwrap();
        }
        download(packages, &archives).or_else(|_| {
            run(Command::new("apt-get").args(["update", "-qq"])).and_then(|()| download(packages, &archives))
        })?;
        let found = fs::read_dir(&archives).unwrap().map(|entry| entry.unwrap().path());
        for archive in found.filter(|path| path.extension().is_some_and(|extension| extension == "deb")) {
            let script = r#"dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink -C "$2""#;
            run(Command::new("sh").args(["-c", script, "sh"]).arg(archive).arg(&files))?;
        }
        fs::rename(files, &folder).unwrap();
    }
    Ok(folder)
}

fn download(packages: &[&str], archives: &Path) -> Result<(), String> {
    fs::create_dir_all(archives.join("partial")).unwrap();
    let mut apt = Command::new("apt-get");
    apt.args(["install", "--download-only", "--no-install-recommends", "-y", "-qq", "-o", "Debug::NoLocking=1", "-o"]);
    run(apt.arg(format!("Dir::Cache::archives={}", archives.display())).args(packages))
}

fn run(command: &mut Command) -> Result<(), String> {
    let program = command.get_program().display().to_string();
    let failed = |why: &str| format!("it needs Debian's packages, and `{program}` failed ({})", why.trim());
    let ended = command.output().map_err(|error| failed(&error.to_string()))?;
    if ended.status.success() { Ok(()) } else { Err(failed(&String::from_utf8_lossy(&ended.stderr))) }
}
