//! `muster watch`: an inspector for every run, in any terminal.

mod draw;
mod keys;
mod view;

use std::io::IsTerminal;
use std::time::Duration;

use muster_core::control::{Control, Only, Resume, SteerMode};
use muster_core::view::{Action, Row};
use muster_core::{Refusal, RunId};
use muster_runner::{Attachment, Engine, Error, PatchOutcome};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use tokio::sync::mpsc;

use self::keys::Request;
use self::view::{Mode, View};
use crate::render;
use crate::signals::Interrupts;

const REFRESH: Duration = Duration::from_millis(400);

/// Shows only `run`, or else every run, with `first` selected.
pub async fn watch(engine: &Engine, run: Option<&str>, first: Option<RunId>) -> Result<(), Error> {
    let only = run.map(|id| engine.open(id)).transpose()?.map(|run| run.id().clone());
    if !std::io::stdout().is_terminal() || !std::io::stdin().is_terminal() {
        return Err(
            Refusal::new("", "`watch` needs a terminal", "use `muster status` or `muster logs --follow`").into()
        );
    }
    let view = View::open(engine, only, first).await;
    let mut interrupts = Interrupts::catch()?;
    let mut terminal = ratatui::try_init().map_err(terminal_failed)?;
    let outcome = tokio::select! {
        outcome = inspect(engine, &mut terminal, view) => outcome,
        () = interrupts.next() => Ok(()),
    };
    let _ = (terminal.show_cursor(), ratatui::try_restore());
    outcome
}

fn terminal_failed(error: std::io::Error) -> Error {
    Error::Failed(Refusal::new("terminal", error.to_string(), "use `muster status` instead"))
}

async fn inspect(engine: &Engine, terminal: &mut DefaultTerminal, mut view: View) -> Result<(), Error> {
    let (sender, mut events) = mpsc::channel(64);
    std::thread::spawn(move || while event::read().is_ok_and(|event| sender.blocking_send(event).is_ok()) {});
    let mut ticks = tokio::time::interval(REFRESH);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick() => view.refresh(engine).await,
            event = events.recv() => match event {
                Some(Event::Key(key)) => match keys::press(&mut view, key) {
                    Some(Request::Quit) => return Ok(()),
                    Some(Request::Look) => view.refresh(engine).await,
                    Some(Request::Act(action, row, text)) => {
                        let outcome = perform(engine, &mut view, action, &row, text).await;
                        view.message = outcome.unwrap_or_else(|error| error.to_string());
                        view.refresh(engine).await;
                    }
                    None => {}
                },
                Some(_) => {}
                None => return Ok(()),
            },
        }
        terminal.draw(|frame| draw::screen(frame, &mut view)).map_err(terminal_failed)?;
    }
}

/// Returns what to tell the user.
async fn perform(engine: &Engine, view: &mut View, action: Action, row: &Row, text: String) -> Result<String, Error> {
    let (run, step) = (engine.open(row.run_id.as_str())?, row.step.as_ref().map(ToString::to_string));
    let (order, done) = match action {
        Action::Steer => (Control::Steer { step, text, mode: SteerMode::Steer }, "The steer is queued."),
        Action::Reply => (Control::Reply { step, text }, "Replied."),
        Action::Pause => (Control::Pause { step }, "Pausing."),
        Action::Stop => (Control::Stop { step }, "Stopping."),
        Action::Resume | Action::FollowUp => {
            let mut resume = Resume::default();
            resume.message = Some(text).filter(|text| action == Action::FollowUp || !text.trim().is_empty());
            resume.step = step.filter(|_| resume.message.is_some());
            return engine.resume(run.id().as_str(), resume, Attachment::Detached).await.map(|_| "Resumed.".into());
        }
        Action::Apply => {
            let patches = run.apply_only(step.as_deref(), Some(Only::Complete)).await?;
            return Ok(render::patches(&patches) + &patches.warnings.join("\n"));
        }
        Action::Diff => {
            let shown = run.diff(step.as_deref()).await?.steps.into_iter().map(|step| match step.outcome {
                PatchOutcome::Shown { patch, .. } => patch,
                _ => String::new(),
            });
            let patch: String = shown.collect();
            let patch: String = patch.split_inclusive('\n').filter(|line| !line.starts_with("index ")).collect();
            view.mode = Mode::Diff(if patch.is_empty() { "No changes.".into() } else { patch });
            return Ok(String::new());
        }
    };
    run.control(order).await.map(|_| done.into())
}
