//! Landlock holds the files, and a seccomp filter the sockets. [`namespaces`] hold what those two cannot.

mod namespaces;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;

use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope,
    path_beneath_rules,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::{Access, ConfineError, Means, held_back, held_name};

pub(crate) const MEANS: [Means; 3] = [Means::Namespaces, Means::Bubblewrap, Means::Landlock];

/// An older kernel ignores the rights that it does not know.
const NEWEST: ABI = ABI::V10;
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// In a mount namespace these are the program's own.
const PRIVATE_DEVICES: [&str; 3] = ["/dev/shm", "/dev/pts", "/dev/ptmx"];
/// On x86-64 each call has a second number, with this bit set.
const X32: i64 = 0x4000_0000;

/// Names what was being done when an error came.
trait Doing<T> {
    fn doing(self, what: impl Into<String>) -> Result<T, ConfineError>;
}

impl<T, E: std::error::Error + Send + Sync + 'static> Doing<T> for Result<T, E> {
    fn doing(self, what: impl Into<String>) -> Result<T, ConfineError> {
        self.map_err(|error| ConfineError::Failed(what.into(), io::Error::other(error)))
    }
}

pub(super) fn describe(means: Means) -> String {
    let name = match means {
        Means::Namespaces => "Landlock and namespaces",
        Means::Bubblewrap | Means::InBubblewrap => "Landlock and bubblewrap",
        Means::Landlock | Means::Seatbelt => "Landlock alone",
    };
    let gaps = [
        (!has(ABI::V6), "; this kernel lets commands signal your processes"),
        (!has(ABI::V9), "; on this kernel commands get no Unix sockets"),
    ];
    gaps.into_iter().filter(|(is_so, _)| *is_so).fold(name.to_owned(), |text, (_, gap)| text + gap)
}

/// Confines this process, and gives what it must become.
pub(super) fn confine(means: Means, access: &Access, argv: &[OsString]) -> Result<Command, ConfineError> {
    let [program, arguments @ ..] = argv else { return Err(ConfineError::Usage) };
    // Before its third version, Landlock lets any file be emptied. Read-only mounts do not.
    if !has(if means.can_protect() { ABI::V2 } else { ABI::V3 }) {
        return Err(ConfineError::Unsupported(
            "this kernel lacks Landlock, or has it switched off; it takes Linux 6.2, or 5.19 with user namespaces",
        ));
    }
    match means {
        Means::Namespaces => namespaces::enter(access)?,
        Means::Bubblewrap => return namespaces::through_bubblewrap(access, argv),
        Means::InBubblewrap => {}
        Means::Landlock if access.protect.is_empty() => {}
        Means::Landlock | Means::Seatbelt => return Err(ConfineError::Usage),
    }
    drop_capabilities()?;
    restrict_files(access, means.can_protect())?;
    restrict_sockets(access.network || means.can_protect()).doing("filter system calls")?;
    let mut command = Command::new(program);
    for (name, value) in held_back() {
        command.env_remove(held_name(&name)).env(name, value);
    }
    command.args(arguments);
    Ok(command)
}

/// Whether the kernel's Landlock has all that came with this version.
fn has(abi: ABI) -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let ruleset = ruleset.handle_access(AccessFs::from_all(abi));
    ruleset.and_then(|ruleset| if abi < ABI::V6 { Ok(ruleset) } else { ruleset.scope(Scope::from_all(abi)) }).is_ok()
}

/// Root keeps what it takes to work on any user's files, and nothing by which it could undo a mount.
fn drop_capabilities() -> Result<(), ConfineError> {
    use CapabilitySet as Can;
    let kept = Can::CHOWN | Can::DAC_OVERRIDE | Can::FOWNER | Can::FSETID | Can::SETUID | Can::SETGID | Can::KILL;
    let mut sets = capabilities(None).doing("read its capabilities")?;
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        *set &= kept | Can::NET_BIND_SERVICE;
    }
    set_capabilities(None, sets).doing("drop its capabilities")
}

fn restrict_files(access: &Access, has_own_mounts: bool) -> Result<(), ConfineError> {
    let all = AccessFs::from_all(NEWEST) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let devices = DEVICES.iter().chain(PRIVATE_DEVICES.iter().filter(|_| has_own_mounts));
    let ruleset = Ruleset::default().handle_access(AccessFs::from_write(NEWEST));
    let ruleset = ruleset.and_then(|it| it.scope(Scope::from_all(NEWEST))?.create());
    let mut ruleset = ruleset.and_then(|it| it.add_rules(path_beneath_rules(devices, writing(all)))).doing("start")?;
    for path in &access.write {
        let opening = || format!("open {}, which must not be or lie behind a link", path.display());
        let file = openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        let mut rights = writing(if path.is_dir() { all } else { AccessFs::from_file(NEWEST) });
        // A read-only mount does not close the sockets in it.
        if access.protect.iter().any(|protected| protected.starts_with(path)) {
            rights.remove(AccessFs::ResolveUnix);
        }
        ruleset = ruleset.add_rule(PathBeneath::new(file.doing(opening())?, rights)).doing(opening())?;
    }
    ruleset.restrict_self().map(drop).doing("start")
}

fn writing(rights: landlock::BitFlags<AccessFs>) -> landlock::BitFlags<AccessFs> {
    rights & AccessFs::from_write(NEWEST)
}

/// Landlock knows only some protocols, so the kinds of socket that a program may make are listed here.
fn restrict_sockets(may_use_ip: bool) -> Result<(), seccompiler::Error> {
    let families = [
        (libc::AF_NETLINK, true),
        (libc::AF_INET, may_use_ip),
        (libc::AF_INET6, may_use_ip),
        // An older Landlock could not keep it from muster's own sockets, or from Docker's.
        (libc::AF_UNIX, has(ABI::V9)),
    ];
    let is_not = |(family, _)| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64);
    let other_family = families.into_iter().filter(|(_, is_allowed)| *is_allowed).map(is_not);
    let other_family = SeccompRule::new(other_family.collect::<Result<_, _>>()?)?;
    // io_uring makes sockets without that call.
    let denied = [(libc::SYS_socket, vec![other_family]), (libc::SYS_io_uring_setup, Vec::new())];
    let denied = denied.into_iter().flat_map(|(call, rules)| [(call | X32, rules.clone()), (call, rules)]);
    let (refuse, machine) = (SeccompAction::Errno(libc::EACCES as u32), std::env::consts::ARCH.try_into()?);
    let filter = SeccompFilter::new(BTreeMap::from_iter(denied), SeccompAction::Allow, refuse, machine)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}

fn current_folder() -> Result<impl AsRef<Path>, ConfineError> {
    std::env::current_dir().doing("find its folder")
}
