//! The one place that prints. Results go to stdout, and everything else to stderr.
//!
//! A result is never dropped, so printing one blocks while stdout is full. Print none while this thread has a run.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use console::style;
use muster_core::text::printable;
use muster_core::{Refusal, Remedy};
use muster_runner::Error;
use same_file::Handle;
use serde::Serialize;
use serde_json::json;

use crate::stderr::{self, Wait};

const REFUSED: u8 = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Text,
    Json,
}

impl Output {
    /// Prints a result: as JSON, or as the text that `render` makes of it.
    pub fn result<T: Serialize>(self, value: &T, render: impl FnOnce(&T) -> String) -> Result<(), Error> {
        match self {
            Self::Json => print(&serde_json::to_string(value).map_err(|error| cannot_print(&error))?),
            Self::Text => print(&render(value)),
        }
    }

    pub fn error(self, error: &Error) -> ExitCode {
        let details = with_flags(error.details());
        let (error_label, hint_label) = (style("error:").for_stderr().red().bold(), style("hint:").for_stderr().cyan());
        for Refusal { path, message, hint, .. } in &details.faults() {
            let place = if path.is_empty() { String::new() } else { format!("{path}: ") };
            let (place, message, hint) = (printable(&place), printable(message), printable(hint));
            say(&format!("{error_label} {place}{message}\n{hint_label} {hint}"));
        }
        if self == Self::Json {
            let _ = print(&json!({"error": details}).to_string());
        }
        if matches!(error, Error::Refused(_)) { REFUSED.into() } else { ExitCode::FAILURE }
    }

    /// Also covers `--help` and `--version`, which clap reports as errors.
    pub fn usage_error(error: &clap::Error) -> ExitCode {
        let _ = error.print();
        if !error.use_stderr() {
            return ExitCode::SUCCESS;
        }
        if std::env::args_os().any(|argument| argument == "--json") {
            let _ =
                print(&json!({"error": Refusal::new("", error.to_string().trim(), "see `muster --help`")}).to_string());
        }
        REFUSED.into()
    }
}

/// Adds the flags and commands that would follow a hint, which only the command line has.
fn with_flags(refusal: &Refusal) -> Refusal {
    let mut refusal = refusal.clone();
    refusal.hint += match refusal.remedy.take() {
        Some(Remedy::TrustProject) => ", or pass --approve",
        Some(Remedy::RaiseBudget) => ", as in `--max-cost DOLLARS` or `--max-tokens N`",
        Some(Remedy::NameStep) => ", with --step",
        Some(Remedy::RunInBackground) => ", and pass --detach",
        Some(Remedy::GiveTask) => ", with -t",
        Some(Remedy::GiveArgs) => r#", as in `--arg NAME=TEXT`, or for a list `--args '{"NAME": ["a", "b"]}'`"#,
        Some(Remedy::ListAgents) => " — `muster agents` shows them all, and the files that cannot be read",
        Some(Remedy::ListFields) => " — `muster schema` describes them all",
        Some(Remedy::ListModels) => {
            " — `pi --list-models` shows the models that have an API key; /login in pi adds one"
        }
        Some(Remedy::ListRuns) => " — `muster list` shows the runs",
        Some(Remedy::ListSteps) => " — `muster status` with the run's ID shows them all",
        None => "",
    };
    refusal.others = refusal.others.iter().map(with_flags).collect();
    refusal
}

/// A child's answer: untouched in a pipe or a file, but never as control sequences on a terminal.
pub fn answer(text: &str) -> String {
    if io::stdout().is_terminal() { printable(text).into_owned() } else { text.to_owned() }
}

pub fn print(text: &str) -> Result<(), Error> {
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    write_out(|stdout| write!(stdout, "{text}{end}"))
}

/// As [`answer`], for a file of any size and any bytes.
pub fn print_file(path: &std::path::Path) -> Result<(), Error> {
    write_out(|stdout| {
        let mut file = io::BufReader::new(std::fs::File::open(path)?);
        if !stdout.is_terminal() {
            return io::copy(&mut file, stdout).map(drop);
        }
        io::BufRead::split(file, b'\n')
            .try_for_each(|line| writeln!(stdout, "{}", printable(&String::from_utf8_lossy(&line?))))
    })
}

/// A reader that has left, such as `head`, is no error.
fn write_out(write: impl FnOnce(&mut io::StdoutLock) -> io::Result<()>) -> Result<(), Error> {
    // A result follows what was said before it. Where both streams go to one reader, as in `2>&1 | less`, a stalled
    // stderr is waited for, since stdout would block there too.
    let one_reader = Handle::stdout().is_ok_and(|stdout| Handle::stderr().is_ok_and(|stderr| stdout == stderr));
    stderr::flush(if one_reader { Wait::ForEver } else { Wait::UntilStalled });
    let mut stdout = io::stdout().lock();
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(cannot_print(&error)),
        _ => Ok(()),
    }
}

fn cannot_print(cause: &impl ToString) -> Error {
    Error::Failed(Refusal::new("stdout", cause.to_string(), "a run's result is still in its folder; see `muster list`"))
}

/// A line on stderr. It never blocks.
pub fn say(line: &str) {
    stderr::write(format!("{line}\n"));
}

pub fn warning(text: &str) -> String {
    format!("{} {}", style("warning:").for_stderr().yellow(), printable(text))
}
