//! The system's part of the [`sandbox`](crate::sandbox).
//!
//! A process can only confine itself. So a confined program is started through the shim's binary, which confines
//! itself and then becomes the program: `SHIM --sandbox MEANS [--network] [--write PATH]... [--protect PATH]... -- ARGV`.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", allow(dead_code, reason = "only its profile is tested here"))]
mod macos;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;

#[cfg(target_os = "linux")]
use self::linux as system;
#[cfg(not(target_os = "linux"))]
use self::macos as system;
pub(crate) use self::system::MEANS;
use crate::shim_arguments::Access;

pub(crate) const FLAG: &str = "--sandbox";
/// A variable such as `LD_PRELOAD` would act before the sandbox does, so the program's own travel under this prefix.
pub(crate) const HELD_BACK: &str = "MUSTER_IN_SANDBOX_";

/// A way to confine a program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Means {
    /// Landlock, in mount and network namespaces of our own making.
    Namespaces,
    /// The same, where only `bwrap` is allowed to make namespaces.
    Bubblewrap,
    /// Landlock alone.
    Landlock,
    /// macOS's `sandbox-exec`.
    Seatbelt,
    /// The second half of [`Self::Bubblewrap`].
    InBubblewrap,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfineError {
    #[error("the sandbox is for muster's own use; see `muster --help`")]
    Usage,
    #[error("{0}")]
    Unsupported(&'static str),
    #[cfg(target_os = "linux")]
    #[error("the sandbox cannot {0}: {1}")]
    Failed(String, #[source] io::Error),
    #[error("cannot start {}: {}", .0.display(), .1)]
    Program(OsString, #[source] io::Error),
}

impl Means {
    const ALL: [Self; 5] = [Self::Namespaces, Self::Bubblewrap, Self::Landlock, Self::Seatbelt, Self::InBubblewrap];

    /// Whether it can keep a path as it is inside a writable folder. Landlock's rules only ever add.
    pub fn can_protect(self) -> bool {
        self != Self::Landlock
    }

    /// Its name for people, with what it cannot hold.
    pub fn describe(self) -> String {
        system::describe(self)
    }

    pub(crate) fn arguments(self, access: &Access) -> impl Iterator<Item = OsString> {
        let paths = [("--write", &access.write), ("--protect", &access.protect)].into_iter();
        let paths = paths.flat_map(|(flag, paths)| paths.iter().flat_map(move |path| [flag.into(), path.into()]));
        let network = access.network.then(|| "--network".into());
        [FLAG.into(), format!("{self:?}").into()].into_iter().chain(network).chain(paths).chain(["--".into()])
    }
}

impl Access {
    /// Each path and whether it is writable, with a folder before what is in it.
    fn outermost_first(&self) -> Vec<(&Path, bool)> {
        let write = self.write.iter().map(|path| (path.as_path(), true));
        let protect = self.protect.iter().filter(|path| path.exists()).map(|path| (path.as_path(), false));
        let mut paths: Vec<_> = write.chain(protect).collect();
        // A folder above a protected path could be renamed and replaced, unless it is a mount of its own.
        let is_writable = |folder: &Path| {
            let covering = paths.iter().filter(|(path, _)| folder.starts_with(path));
            covering
                .max_by_key(|(path, is_writable)| (*path, !is_writable))
                .is_some_and(|(_, is_writable)| *is_writable)
        };
        let above = paths.iter().filter(|(_, is_writable)| !is_writable).flat_map(|(path, _)| path.ancestors().skip(1));
        paths.extend(above.filter(|folder| is_writable(folder)).map(|folder| (folder, true)).collect::<Vec<_>>());
        paths.sort_by_key(|(path, is_writable)| (*path, !is_writable));
        paths.dedup();
        paths
    }
}

/// Confines this process and becomes the program. `args` follow [`FLAG`]. It returns only if either fails.
pub(crate) fn enter(args: &[OsString]) -> ConfineError {
    let Some((means, access, argv)) = parse(args) else { return ConfineError::Usage };
    match system::confine(means, &access, argv) {
        Ok(mut command) => ConfineError::Program(command.get_program().into(), command.exec()),
        Err(error) => error,
    }
}

fn parse(args: &[OsString]) -> Option<(Means, Access, &[OsString])> {
    let mut args = args.iter();
    let name = args.next()?.to_str()?;
    let means = Means::ALL.into_iter().find(|means| format!("{means:?}") == name)?;
    let mut access = Access::default();
    loop {
        match args.next()?.to_str()? {
            "--network" => access.network = true,
            "--write" => access.write.push(args.next()?.into()),
            "--protect" => access.protect.push(args.next()?.into()),
            "--" => return Some((means, access, args.as_slice())),
            _ => return None,
        }
    }
}

/// The variables that were held back, by their own names.
fn held_back() -> impl Iterator<Item = (OsString, OsString)> {
    let name_of = |held: &OsStr| Some(OsStr::from_bytes(held.as_bytes().strip_prefix(HELD_BACK.as_bytes())?).into());
    std::env::vars_os().filter_map(move |(held, value)| Some((name_of(&held)?, value)))
}

pub(crate) fn held_name(name: &OsStr) -> OsString {
    [HELD_BACK.as_ref(), name].join(OsStr::new(""))
}
