//! Sockets between the processes of one user on one machine. A socket is named by a path.
//!
//! It is a named pipe that only the user can open. All users share the names of pipes, so it has a random one, which the
//! file at the path holds.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use interprocess::os::windows::named_pipe::PipeListenerOptions;
use interprocess::os::windows::named_pipe::pipe_mode::Bytes;
use interprocess::os::windows::named_pipe::tokio::{DuplexPipeStream, PipeListener};
use interprocess::os::windows::security_descriptor::SecurityDescriptor;
use uuid::Uuid;
use widestring::U16CString;
use winsafe::{HPROCESS, TokenInfo, co};

use super::os_error;

const BUFFER_BYTES: u32 = 64 << 10;

/// One connection.
pub type Stream = DuplexPipeStream<Bytes>;

/// A socket that takes connections.
#[derive(Debug)]
pub struct Listener(PipeListener<Bytes, Bytes>);

impl Listener {
    /// Creates the socket, inside a tokio runtime. Nothing may be at `path` yet.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let id = Uuid::new_v4();
        let only_the_user = U16CString::from_str_truncate(format!("D:P(A;;GA;;;{})", user_of(std::process::id())?));
        let pipe = PipeListenerOptions::new()
            .path(pipe_name(id))
            .security_descriptor(Some(SecurityDescriptor::deserialize(&only_the_user)?))
            .accept_remote(false)
            .input_buffer_size_hint(BUFFER_BYTES)
            .output_buffer_size_hint(BUFFER_BYTES)
            .create_tokio_duplex()?;
        File::create_new(path)?.write_all(id.as_bytes())?;
        Ok(Self(pipe))
    }

    /// The next connection. Safe to cancel.
    pub async fn accept(&self) -> io::Result<Stream> {
        self.0.accept().await
    }
}

/// Connects to the [`Listener`] at `path`.
pub async fn connect(path: &Path) -> io::Result<Stream> {
    let mut id = uuid::Bytes::default();
    File::open(path)?.read_exact(&mut id)?;
    let stream = Stream::connect_by_path(pipe_name(Uuid::from_bytes(id))).await?;
    // Once its listener has died, anyone can take a pipe's name.
    let is_ours = user_of(stream.server_process_id()?)? == user_of(std::process::id())?;
    if is_ours { Ok(stream) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

/// The folder for temporary files.
pub fn short_temp_dir() -> PathBuf {
    std::env::temp_dir()
}

fn pipe_name(id: Uuid) -> String {
    format!(r"\\.\pipe\muster-{id}")
}

/// The SID of the user whose process this is.
fn user_of(pid: u32) -> io::Result<String> {
    let process = HPROCESS::OpenProcess(co::PROCESS::QUERY_LIMITED_INFORMATION, false, pid).map_err(os_error)?;
    let token = process.OpenProcessToken(co::TOKEN::QUERY).map_err(os_error)?;
    let sid = match token.GetTokenInformation(co::TOKEN_INFORMATION_CLASS::User).map_err(os_error)? {
        TokenInfo::User(user) => user.User.Sid().map(|sid| sid.to_string()),
        _ => None,
    };
    sid.ok_or_else(|| io::Error::other("the process has no user"))
}
