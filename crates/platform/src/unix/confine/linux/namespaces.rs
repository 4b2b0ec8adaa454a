//! Mounts and a network of the program's own. Read-only mounts stop `chmod` and can lie inside a writable folder, and
//! an empty network still has a loopback for a test's servers.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change, mount_remount};
use rustix::net::{AddressFamily, SendFlags, SocketType};
use rustix::process::{getegid, geteuid};
use rustix::thread::UnshareFlags;

use super::{Doing, current_folder};
use crate::paths::from_bytes;
use crate::unix::confine::{Access, ConfineError, FLAG, Means};

/// A remount must name these again, or the kernel refuses it.
const KEPT_OPTIONS: [(&[u8], MountFlags); 4] = [
    (b"nosuid", MountFlags::NOSUID),
    (b"nodev", MountFlags::NODEV),
    (b"noexec", MountFlags::NOEXEC),
    (b"nosymfollow", MountFlags::NOSYMFOLLOW),
];

/// Moves this process, which must have one thread, into new namespaces.
pub(super) fn enter(access: &Access) -> Result<(), ConfineError> {
    let cwd = current_folder()?;
    unshare(if access.network { UnshareFlags::NEWNS } else { UnshareFlags::NEWNS | UnshareFlags::NEWNET })?;
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).doing("make its mounts private")?;
    let paths = access.outermost_first();
    for (path, _) in &paths {
        mount_bind_recursive(*path, *path).doing(format!("mount {}", path.display()))?;
    }
    for (point, flags) in mounts()? {
        let rule = paths.iter().rfind(|(path, _)| point.starts_with(path));
        if rule.is_some_and(|(_, is_writable)| *is_writable) {
            continue;
        }
        let remounted = mount_remount(&point, flags | MountFlags::BIND | MountFlags::RDONLY, "");
        // Some mounts are hidden or out of this user's reach. Landlock holds those, but not a protected path.
        if rule.is_some_and(|(path, _)| *path == point) {
            remounted.doing(format!("protect {}", point.display()))?;
        }
    }
    for (kind, point, options) in [("tmpfs", "/dev/shm", c"mode=1777"), ("devpts", "/dev/pts", c"ptmxmode=0666")] {
        let holds_writable = access.write.iter().any(|path| path.starts_with(point));
        if Path::new(point).is_dir() && !holds_writable {
            mount(kind, point, kind, MountFlags::NOSUID, options).doing(format!("mount {point}"))?;
        }
    }
    if !access.network {
        bring_up_loopback().doing("start its loopback")?;
    }
    // The folder that it was in belongs to the mounts that are now covered.
    std::env::set_current_dir(cwd).doing("return to its folder")
}

/// Has `bwrap` do the same, and then start this binary again for the rest.
pub(super) fn through_bubblewrap(access: &Access, argv: &[OsString]) -> Result<Command, ConfineError> {
    let mut command = Command::new("bwrap");
    command.args(["--ro-bind", "/", "/", "--dev", "/dev"]).args((!access.network).then_some("--unshare-net"));
    for (path, is_writable) in access.outermost_first() {
        command.arg(if is_writable { "--dev-bind" } else { "--ro-bind" }).args([path, path]);
    }
    let shim = std::env::args_os().take_while(|argument| argument != FLAG);
    command.arg("--chdir").arg(current_folder()?.as_ref()).arg("--").args(shim);
    command.args(Means::InBubblewrap.arguments(access)).args(argv);
    Ok(command)
}

#[expect(deprecated, reason = "it is unsound only with `FILES`")]
fn unshare(namespaces: UnshareFlags) -> Result<(), ConfineError> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    // Root goes without a user namespace, in which it could not work on other users' files.
    if rustix::thread::unshare(namespaces).is_ok() {
        return Ok(());
    }
    rustix::thread::unshare(namespaces | UnshareFlags::NEWUSER).doing("make namespaces")?;
    let [users, groups] = [user, group].map(|id| format!("{id} {id} 1"));
    let maps = [("setgroups", "deny"), ("uid_map", &users), ("gid_map", &groups)];
    maps.into_iter().try_for_each(|(file, text)| fs::write(format!("/proc/self/{file}"), text).doing("keep its user"))
}

/// Each mount point, with the options of the uppermost mount there.
fn mounts() -> Result<BTreeMap<PathBuf, MountFlags>, ConfineError> {
    let table = fs::read("/proc/self/mountinfo").doing("list its mounts")?;
    let entries = table.split(|&byte| byte == b'\n').filter_map(|line| {
        let mut fields = line.split(|&byte| byte == b' ').skip(4);
        let (point, options) = (fields.next()?, fields.next()?);
        let is_set = |name: &[u8]| options.split(|&byte| byte == b',').any(|option| option == name);
        Some((unescaped(point), KEPT_OPTIONS.into_iter().filter(|(name, _)| is_set(name)).map(|it| it.1).collect()))
    });
    Ok(entries.collect())
}

/// The kernel writes a space in a path as `\040`.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        path.push(digits.iter().fold(0u8, |byte, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    from_bytes(&path)
}

/// Sends the netlink request behind `ip link set lo up`: a header, and the link's number, flags and mask.
fn bring_up_loopback() -> Result<(), Errno> {
    let (length, up) = (32u32.to_ne_bytes(), (libc::IFF_UP as u32).to_ne_bytes());
    let (kind, flags) = (libc::RTM_NEWLINK.to_ne_bytes(), (libc::NLM_F_REQUEST as u16).to_ne_bytes());
    let request = [&length[..], &kind, &flags, &[0; 12], &1u32.to_ne_bytes(), &up, &up].concat();
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    rustix::net::send(socket, &request, SendFlags::empty()).map(drop)
}
