//! What each key does.

use muster_core::control::MAX_MESSAGE_BYTES;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::view::{Confirmation, Mode, Prompt, View};

const PAGE: usize = 10;

pub const HELP: &str = "q quit  s steer  r reply  x stop  p pause  c resume  d diff  a apply";

pub enum Action {
    Quit,
    /// The selection has moved.
    Look,
    Request(Request),
}

/// For the selected run or step.
pub enum Request {
    Steer(String),
    Reply(String),
    Resume(String),
    Pause,
    Stop,
    Diff,
    Apply,
}

pub fn press(view: &mut View, key: KeyEvent) -> Option<Action> {
    if key.kind == KeyEventKind::Release {
        return None;
    }
    if key.modifiers.contains(KeyModifiers::CONTROL) {
        return (key.code == KeyCode::Char('c')).then_some(Action::Quit);
    }
    view.message.clear();
    let request = match (std::mem::replace(&mut view.mode, Mode::Browse), key.code) {
        (Mode::Browse, code) => return browse(view, code),
        (Mode::Confirming(Confirmation::Stop), KeyCode::Char('y')) => Request::Stop,
        (Mode::Confirming(Confirmation::Apply), KeyCode::Char('y')) => Request::Apply,
        (Mode::Typing(Prompt::Steer, text), KeyCode::Enter) => Request::Steer(text),
        (Mode::Typing(Prompt::Reply, text), KeyCode::Enter) => Request::Reply(text),
        (Mode::Typing(Prompt::Resume, text), KeyCode::Enter) => Request::Resume(text),
        (mode, code) => {
            view.mode = edit(view, mode, code);
            return None;
        }
    };
    Some(Action::Request(request))
}

/// The mode after a key that sends nothing.
fn edit(view: &mut View, mode: Mode, code: KeyCode) -> Mode {
    match (mode, code) {
        (Mode::Confirming(_) | Mode::Browse, _) | (_, KeyCode::Esc) | (Mode::Diff(_), KeyCode::Char('q' | 'd')) => {
            view.scroll = 0;
            Mode::Browse
        }
        (Mode::Diff(_), KeyCode::Char('a')) => Mode::Confirming(Confirmation::Apply),
        (Mode::Diff(patch), code) => {
            let distance = distance(code) + page(code);
            view.scroll = view.scroll.saturating_add_signed(distance).min(patch.lines().count());
            Mode::Diff(patch)
        }
        (Mode::Typing(prompt, mut text), code) => {
            match code {
                KeyCode::Char(c) if text.len() < MAX_MESSAGE_BYTES => text.push(c),
                KeyCode::Backspace => drop(text.pop()),
                _ => {}
            }
            Mode::Typing(prompt, text)
        }
    }
}

fn browse(view: &mut View, code: KeyCode) -> Option<Action> {
    match code {
        KeyCode::Char('q') | KeyCode::Esc => return Some(Action::Quit),
        KeyCode::Char('p') => return Some(Action::Request(Request::Pause)),
        KeyCode::Char('d') => return Some(Action::Request(Request::Diff)),
        KeyCode::Char('s') => view.mode = Mode::Typing(Prompt::Steer, String::new()),
        KeyCode::Char('r') => view.mode = Mode::Typing(Prompt::Reply, String::new()),
        KeyCode::Char('c') => view.mode = Mode::Typing(Prompt::Resume, String::new()),
        KeyCode::Char('x') => view.mode = Mode::Confirming(Confirmation::Stop),
        KeyCode::Char('a') => view.mode = Mode::Confirming(Confirmation::Apply),
        code if distance(code) != 0 => {
            view.move_by(distance(code));
            return Some(Action::Look);
        }
        code => view.scroll = view.scroll.saturating_add_signed(-page(code)),
    }
    None
}

fn distance(code: KeyCode) -> isize {
    match code {
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::Home => -(1 << 30),
        KeyCode::End => 1 << 30,
        _ => 0,
    }
}

fn page(code: KeyCode) -> isize {
    match code {
        KeyCode::PageUp => -(PAGE as isize),
        KeyCode::PageDown => PAGE as isize,
        _ => 0,
    }
}
