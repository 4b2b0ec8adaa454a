//! What a step's row says of it: what it is doing, or how it ended.

use serde::Deserialize;

use super::{NOTE_CHARS, Standing};
use crate::acceptance::{ReviewResult, ReviewVerdict};
use crate::control::Activity;
use crate::text::{excerpt, gist};
use crate::view::StepRow;
use crate::{Status, Timestamp};

impl StepRow {
    #[doc(hidden)]
    pub fn shown_standing(&self) -> Standing {
        match self.status {
            Status::Running if self.question.is_some() => Standing::Asking,
            Status::Running if self.waiting_for.is_some() => Standing::Waiting,
            Status::Running if self.activity_state == Some(Activity::NeedsAttention) => Standing::Stuck,
            status => Standing::Plain(status),
        }
    }

    /// What it is doing, and since when; or how it ended.
    pub(super) fn note(&self) -> (String, Option<Timestamp>) {
        if self.status != Status::Running {
            return (self.outcome(), None);
        }
        let call = self.calls.iter().rfind(|call| call.ended_at.is_none());
        let doing = match (&self.question, self.waiting_for, call) {
            (Some(question), ..) => format!("asks: {}", question.text),
            (_, Some(reason), _) => reason.words().to_owned(),
            (.., Some(call)) => return (format!("{} {}", call.tool, call.subject), Some(call.started_at)),
            _ if self.activity_state == Some(Activity::NeedsAttention) => "needs attention".to_owned(),
            _ if self.children.iter().any(|child| child.status == Status::Running) => "in review".to_owned(),
            _ => match self.current_tool.iter().chain(&self.run).chain(&self.progress).next() {
                Some(doing) => doing.clone(),
                None => return ("thinking".into(), self.calls.last().and_then(|call| call.ended_at)),
            },
        };
        (doing, None)
    }

    /// What matters most comes first, since a narrow screen cuts off the rest.
    fn outcome(&self) -> String {
        let why = self.error.as_deref().map(|error| gist(error, NOTE_CHARS / 2));
        let notes = [
            (self.picked == Some(true)).then(|| "picked".to_owned()),
            self.review_verdict(),
            Some(self.checks_summary()).filter(|checks| !checks.is_empty() && why.is_none()),
            why.or(self.stop_reason.map(|reason| reason.to_string())),
            self.patch_summary(),
        ];
        notes.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// What it has said, if it was asked for a reviewer's verdict.
    pub(in crate::view) fn review_verdict(&self) -> Option<String> {
        let review = ReviewResult::deserialize(self.structured_output.as_deref()?).ok()?;
        Some(match (review.verdict, review.findings.first()) {
            (ReviewVerdict::NoBlockers, _) => "no blockers".into(),
            (ReviewVerdict::Blockers, None) => "blockers".into(),
            (ReviewVerdict::Blockers, Some(first)) => {
                format!("blockers ({}): {}", review.findings.len(), excerpt(first, 100))
            }
        })
    }
}
