//! What each key does.

use muster_core::control::MAX_MESSAGE_BYTES;
use muster_core::view::{Action, Asks, Row};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::view::{Mode, View};
use crate::render::transcript::Length;

const PAGE: isize = 10;

pub enum Request {
    Quit,
    /// The selection has moved.
    Look,
    /// With its message, if it takes one.
    Act(Action, Box<Row>, String),
}

pub fn press(view: &mut View, key: KeyEvent) -> Option<Request> {
    if key.kind == KeyEventKind::Release {
        return None;
    }
    if key.modifiers.contains(KeyModifiers::CONTROL) {
        return (key.code == KeyCode::Char('c')).then_some(Request::Quit);
    }
    view.message.clear();
    match (std::mem::replace(&mut view.mode, Mode::Browse), key.code) {
        (Mode::Browse, code) => return browse(view, code),
        (Mode::Asking(offer, row, text), code) => match (offer.asks, code) {
            (Asks::Consent, KeyCode::Char('y')) | (Asks::Message, KeyCode::Enter) => {
                return Some(Request::Act(offer.action, row, text));
            }
            (Asks::Message, code) if code != KeyCode::Esc => view.mode = Mode::Asking(offer, row, typed(text, code)),
            _ => {}
        },
        (Mode::Diff(_), KeyCode::Esc | KeyCode::Char('q' | 'd')) => view.scroll = 0,
        (Mode::Diff(_), KeyCode::Char('a')) => return choose(view, 'a'),
        (Mode::Diff(patch), code) => {
            view.scroll = view.scroll.saturating_add_signed(distance(code) + page(code));
            view.mode = Mode::Diff(patch);
        }
    }
    None
}

fn typed(mut text: String, code: KeyCode) -> String {
    match code {
        KeyCode::Char(c) if text.len() < MAX_MESSAGE_BYTES => text.push(c),
        KeyCode::Backspace => drop(text.pop()),
        _ => {}
    }
    text
}

fn browse(view: &mut View, code: KeyCode) -> Option<Request> {
    match code {
        KeyCode::Char('q') | KeyCode::Esc => return Some(Request::Quit),
        code if distance(code) != 0 => {
            view.move_by(distance(code));
            return Some(Request::Look);
        }
        KeyCode::Char('e') => view.length = if view.length == Length::Full { Length::Folded } else { Length::Full },
        KeyCode::Char(key) => return choose(view, key),
        code => view.scroll = view.scroll.saturating_add_signed(-page(code)),
    }
    None
}

/// Takes up the selected row's action of this key, if it has one.
fn choose(view: &mut View, key: char) -> Option<Request> {
    let row = Box::new(view.selected()?.clone());
    let Some(offer) = row.actions.iter().map(|action| action.offer()).find(|offer| offer.key == key) else {
        let meant = Action::ALL.into_iter().map(Action::offer).find(|offer| offer.key == key)?;
        view.message = format!("Nothing to {} here.", meant.name);
        return None;
    };
    view.scroll = 0;
    if offer.asks == Asks::Nothing {
        return Some(Request::Act(offer.action, row, String::new()));
    }
    view.mode = Mode::Asking(offer, row, String::new());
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
        KeyCode::PageUp => -PAGE,
        KeyCode::PageDown => PAGE,
        _ => 0,
    }
}
