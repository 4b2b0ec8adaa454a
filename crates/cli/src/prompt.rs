//! Takes the answers to an attached run's questions from the person at its terminal, one question at a time.

use std::collections::VecDeque;
use std::io::IsTerminal;
use std::time::Duration;

use muster_core::StepId;
use muster_core::control::{Control, Question};
use muster_core::journal::Fact;
use muster_platform::keyboard::Keyboard;

use crate::stderr;

const LOOK_EVERY: Duration = Duration::from_millis(50);

pub struct Prompt {
    /// `None` if nobody can type an answer.
    keyboard: Option<Keyboard>,
    /// The open questions, the oldest first. The prompt is for that one.
    open: VecDeque<(StepId, Question)>,
    is_shown: bool,
}

impl Prompt {
    pub fn new() -> Self {
        let keyboard = std::io::stderr().is_terminal().then(Keyboard::open).and_then(Result::ok);
        Self { keyboard, open: VecDeque::new(), is_shown: false }
    }

    pub fn can_ask(&self) -> bool {
        self.keyboard.is_some()
    }

    pub fn is_asking(&self) -> bool {
        self.can_ask() && !self.open.is_empty()
    }

    /// Keeps track of which questions are open.
    pub fn note(&mut self, fact: &Fact) {
        let first = |open: &VecDeque<(StepId, Question)>| open.front().map(|(_, question)| question.id.clone());
        let before = first(&self.open);
        match fact {
            Fact::QuestionAsked { step, question } => self.open.push_back((step.clone(), question.clone())),
            Fact::QuestionClosed { id, .. } => self.open.retain(|(_, question)| question.id != *id),
            // A supervisor that died has left its questions unclosed.
            Fact::RunResumed { .. } => self.open.clear(),
            _ => {}
        }
        self.is_shown &= first(&self.open) == before;
    }

    /// The order that the next answer amounts to. It never returns while there is nothing to ask. Safe to cancel.
    pub async fn answer(&mut self) -> Control {
        loop {
            let (Some(keyboard), Some((step, question))) = (&mut self.keyboard, self.open.front()) else {
                return std::future::pending().await;
            };
            if !std::mem::replace(&mut self.is_shown, true) {
                // What was typed before the question came is no answer to it.
                keyboard.discard_input();
                show(step, question);
            }
            match keyboard.typed_line() {
                Ok(None) => tokio::time::sleep(LOOK_EVERY).await,
                Ok(Some(text)) if text.is_empty() => show(step, question),
                Ok(Some(text)) => return Control::Reply { step: Some(step.to_string()), text },
                // Ctrl-D is no answer. An approval would wait for ever, so it is put off.
                Err(_) if question.approval => {
                    self.open.clear();
                    return Control::Pause { step: None };
                }
                Err(_) => {
                    self.open.pop_front();
                    self.is_shown = false;
                }
            }
        }
    }
}

fn show(step: &StepId, question: &Question) {
    stderr::write(if question.approval {
        format!("Approve {step}? Type yes or no:\n")
    } else {
        format!("Reply to {step}:\n")
    });
}
