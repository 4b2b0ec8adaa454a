//! What a person can do from an inspector, and how each inspector offers it.

use schemars::JsonSchema;
use serde::Serialize;

/// What a person can do with a row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Reply,
    Steer,
    Pause,
    Stop,
    Resume,
    FollowUp,
    Diff,
    Apply,
}

/// How an inspector offers an action.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Offer {
    pub action: Action,
    pub key: char,
    pub name: &'static str,
    pub asks: Asks,
    /// The start of the question, which the row's name ends.
    pub question: &'static str,
}

/// What an action needs before it is taken.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Asks {
    Nothing,
    Message,
    Consent,
}

impl Action {
    pub const ALL: [Self; 8] =
        [Self::Reply, Self::Steer, Self::Pause, Self::Stop, Self::Resume, Self::FollowUp, Self::Diff, Self::Apply];

    pub fn offer(self) -> Offer {
        let (key, name, asks, question) = match self {
            Self::Reply => ('r', "reply", Asks::Message, "Reply to"),
            Self::Steer => ('s', "steer", Asks::Message, "Steer"),
            Self::Pause => ('p', "pause", Asks::Nothing, ""),
            Self::Stop => ('x', "stop", Asks::Consent, "Stop"),
            Self::Resume => ('c', "resume", Asks::Message, "Resume, with a message or none,"),
            Self::FollowUp => ('c', "follow up", Asks::Message, "Follow up on"),
            Self::Diff => ('d', "diff", Asks::Nothing, ""),
            Self::Apply => ('a', "apply", Asks::Consent, "Apply the complete work of"),
        };
        Offer { action: self, key, name, asks, question }
    }
}
