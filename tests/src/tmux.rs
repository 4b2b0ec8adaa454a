//! A program in a tmux of its own: a real terminal emulator, with a keyboard.

use std::process::Command;

use crate::Lab;
use crate::wait::{PATIENCE, poll};

/// A tmux server with one window. It ends when this is dropped.
pub struct Tmux<'a> {
    lab: &'a Lab,
    folder: tempfile::TempDir,
}

impl<'a> Tmux<'a> {
    /// Runs `argv` in the lab, in a window of this many columns and rows.
    pub fn start(lab: &'a Lab, (columns, rows): (u16, u16), argv: &[&str]) -> Self {
        let tmux = Self { lab, folder: tempfile::tempdir().expect("a folder for the socket") };
        tmux.run(&[&["new-session", "-d", "-x", &columns.to_string(), "-y", &rows.to_string()], argv].concat());
        tmux
    }

    fn command(&self) -> Command {
        let mut command = self.lab.command("tmux");
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(self.folder.path().join("socket"));
        command
    }

    fn run(&self, args: &[&str]) -> String {
        let output = self.command().args(args).output().expect("tmux is installed");
        assert!(output.status.success(), "tmux {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Presses keys by tmux's names for them. Other words are typed.
    pub fn keys(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat());
    }

    /// Changes the window's width.
    pub fn resize(&self, columns: u16) {
        self.run(&["resize-window", "-x", &columns.to_string()]);
    }

    /// The title that the program has set.
    pub fn title(&self) -> String {
        self.run(&["display-message", "-p", "#{pane_title}"])
    }

    /// What the screen shows now.
    pub fn screen(&self) -> String {
        self.run(&["capture-pane", "-p"])
    }

    /// The same, with the escape sequences of its colours and styles.
    pub fn with_styles(&self) -> String {
        self.run(&["capture-pane", "-p", "-e"])
    }

    /// Waits for a line of the screen that holds all these parts.
    #[track_caller]
    pub fn wait_for_line(&self, parts: &[&str]) {
        let shown = || self.screen().lines().find(|line| parts.iter().all(|part| line.contains(part))).map(drop);
        assert!(poll(PATIENCE, shown).is_some(), "no line with {parts:?} on the screen:\n{}", self.screen());
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").output();
    }
}
