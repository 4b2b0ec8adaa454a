//! One child's work, as the scripted model knows it.
//!
//! An answer is a hash of the step's name and of the answers that its task was given. So the model can tell a loop's
//! rounds apart, and an answer that is lost on its way to a later step leaves that step with a task nobody planned.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

const NAME_TAG: &str = "JOB:";
const ANSWER_TAG: &str = "ANSWER:";

/// Names a job, and is the start of its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(u32);

impl JobId {
    pub fn new(name: &str, given: &[JobId]) -> Self {
        let mut hasher = DefaultHasher::new();
        (name, given).hash(&mut hasher);
        Self(hasher.finish() as u32)
    }

    /// The job that a task is for. A reviewer's task quotes another, and makes a job of its own.
    pub fn of_task(text: &str) -> Option<Self> {
        let (before, rest) = text.split_once(NAME_TAG)?;
        let (name, given) = rest.split_once(';')?.0.split_once(' ')?;
        let id = Self::new(name, &Self::all_in(given));
        Some(if before.contains("<task>") { id.review() } else { id })
    }

    pub fn all_in(text: &str) -> Vec<Self> {
        let digits = text.split(ANSWER_TAG).skip(1).filter_map(|rest| rest.get(..8));
        digits.filter_map(|digits| u32::from_str_radix(digits, 16).ok()).map(Self).collect()
    }

    pub fn review(self) -> Self {
        Self::new("review", &[self])
    }

    pub fn answer(self) -> String {
        format!("{ANSWER_TAG}{self}")
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

pub fn task(name: &str, given: &str) -> String {
    format!("{NAME_TAG}{name} given {given};")
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    /// How many files it writes, each in a turn of its own.
    pub edits: usize,
    /// The file that its verify command wants. It writes that only once it has been rejected.
    pub amends: Option<String>,
    /// The task that it delegates first.
    pub delegates: Option<String>,
    pub answer: Answer,
    pub need: Need,
}

/// Whether a complete run must have a job's answer and edits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Always,
    IfPicked,
    Never,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Text(String),
    Value(serde_json::Value),
}

impl Job {
    pub fn answering(id: JobId, answer: Answer) -> Self {
        Self { id, edits: 0, amends: None, delegates: None, answer, need: Need::Always }
    }

    /// Each of these must hold its own name in the end.
    pub fn files(&self) -> impl Iterator<Item = String> {
        (0..self.edits).map(|part| format!("{}-{part}.txt", self.id))
    }
}
