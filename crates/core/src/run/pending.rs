//! Which outcome each effect ends in, so that a runner can always give one.

use super::{Effect, Event, Saved};
use crate::StepId;
use crate::acceptance::CommandOutcome;
use crate::child::{ChildEvent, Exit};

/// The outcome that a run is waiting for. Its step cannot end without it.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq)]
pub struct Pending {
    pub step: StepId,
    pub outcome: OutcomeKind,
}

/// The events that end an effect.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq)]
pub enum OutcomeKind {
    Prepared,
    Gone,
    Inspected,
    Verified,
    Admitted { request: String },
    Saved,
}

impl Pending {
    /// The outcome of an effect that could not be performed, for this reason.
    pub fn failed(self, why: String) -> Event {
        let step = self.step;
        match self.outcome {
            OutcomeKind::Prepared => Event::Prepared(step, Err(why)),
            OutcomeKind::Gone => Event::Child(step, ChildEvent::Gone(Exit::Died(why))),
            OutcomeKind::Inspected => Event::Inspected(step, Err(why)),
            OutcomeKind::Verified => Event::Verified(step, CommandOutcome::not_run(why)),
            OutcomeKind::Admitted { request } => Event::Admitted(step, request, Err(why)),
            OutcomeKind::Saved => Event::Saved(step, Saved { stranded: Some(why), ..Saved::default() }),
        }
    }
}

impl Effect {
    /// The step that it is performed for. `None` for an effect of the run as a whole.
    #[doc(hidden)]
    pub fn step(&self) -> Option<&StepId> {
        match self {
            Self::Record(_) | Self::Show(_) | Self::Wake(_) | Self::Claim(_) | Self::Script(_) => None,
            Self::Prepare(step, _)
            | Self::Launch(step, _)
            | Self::Send(step, _)
            | Self::Close(step, _)
            | Self::Inspect(step, ..)
            | Self::Verify(step, _)
            | Self::Interrupt(step)
            | Self::Admit(step, _)
            | Self::Save(step, _) => Some(step),
        }
    }

    /// The outcome that it must end in, if it has one.
    #[doc(hidden)]
    pub fn pending(&self) -> Option<Pending> {
        let outcome = match self {
            Self::Prepare(..) => OutcomeKind::Prepared,
            Self::Launch(..) => OutcomeKind::Gone,
            Self::Inspect(..) => OutcomeKind::Inspected,
            Self::Verify(..) => OutcomeKind::Verified,
            Self::Admit(_, delegation) => OutcomeKind::Admitted { request: delegation.request.clone() },
            Self::Save(..) => OutcomeKind::Saved,
            Self::Record(_) | Self::Show(_) | Self::Wake(_) | Self::Claim(_) | Self::Script(_) => return None,
            Self::Send(..) | Self::Close(..) | Self::Interrupt(_) => return None,
        };
        Some(Pending { step: self.step()?.clone(), outcome })
    }
}

impl Event {
    /// The step that it is about.
    #[doc(hidden)]
    pub fn step(&self) -> Option<&StepId> {
        match self {
            Self::Tick | Self::Warning(_) | Self::StorageFailed(_) | Self::Suspended | Self::Detached => None,
            Self::Balance(_) | Self::Script(_) => None,
            Self::Prepared(step, _)
            | Self::Child(step, _)
            | Self::Inspected(step, _)
            | Self::Verified(step, _)
            | Self::Admitted(step, ..)
            | Self::Saved(step, _)
            | Self::Machine(step, _) => Some(step),
        }
    }

    /// The wait that it ends, if it is the outcome of an effect.
    #[doc(hidden)]
    pub fn settles(&self) -> Option<Pending> {
        let outcome = match self {
            Self::Prepared(..) => OutcomeKind::Prepared,
            Self::Child(_, ChildEvent::Gone(_)) => OutcomeKind::Gone,
            Self::Inspected(..) => OutcomeKind::Inspected,
            Self::Verified(..) => OutcomeKind::Verified,
            Self::Admitted(_, request, _) => OutcomeKind::Admitted { request: request.clone() },
            Self::Saved(..) => OutcomeKind::Saved,
            _ => return None,
        };
        Some(Pending { step: self.step()?.clone(), outcome })
    }
}
