//! The outcome of looking at a run: its document, or why there is none.

use std::sync::Arc;

use muster_core::view::Document;
use muster_runner::Error;

use crate::parent::Parent;
use crate::report::{self, Heading, News, NewsKind};

/// What was found when a run was last read.
#[derive(Debug)]
pub(super) enum Reading {
    Found(Arc<Document>),
    /// The fault may pass, so the run is not given up.
    Unreadable(Error),
    /// There is no such run any more.
    Gone(Error),
}

impl Reading {
    pub fn of(outcome: Result<Document, Error>) -> Self {
        match outcome {
            Ok(document) => Self::Found(Arc::new(document)),
            Err(error @ Error::Refused(_)) => Self::Gone(error),
            Err(error) => Self::Unreadable(error),
        }
    }

    pub fn document(&self) -> Option<&Arc<Document>> {
        match self {
            Self::Found(document) => Some(document),
            Self::Unreadable(_) | Self::Gone(_) => None,
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.document().is_some_and(|run| !run.state.is_over())
    }

    pub fn has_failed(&self) -> bool {
        !self.is_under_way() && !self.document().is_some_and(|run| run.success)
    }

    pub fn news(&self) -> Vec<News> {
        match self {
            Self::Found(run) => report::news(run),
            Self::Unreadable(_) => Vec::new(),
            Self::Gone(_) => vec![News { key: "gone".into(), kind: NewsKind::Ended }],
        }
    }

    pub fn text(&self, id: &str, heading: Heading, parent: &Parent) -> String {
        match self {
            Self::Found(run) => report::text(run, heading, parent),
            Self::Unreadable(error) => format!("Run {id} cannot be read just now: {error}"),
            Self::Gone(error) => format!("Run {id} cannot be followed: {error}"),
        }
    }
}
