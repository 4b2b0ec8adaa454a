//! Rate limits: so many requests at once, and a quota that is spent for a while.

use std::time::Instant;

use super::Turn;

#[derive(Default)]
pub(super) struct Limits {
    /// The most requests at once, and the answer to one more.
    pub at_once: Option<(usize, Turn)>,
    /// When the quota is renewed, and the answer until then.
    pub quota: Option<(Instant, Turn)>,
    in_flight: usize,
    pub most_in_flight: usize,
    pub refusals: usize,
}

impl Limits {
    /// Counts a request as in flight, or gives the refusal that it gets.
    pub fn enter(&mut self, now: Instant) -> Option<Turn> {
        let spent = self.quota.as_ref().filter(|(renewal, _)| now < *renewal).map(|(_, refusal)| refusal);
        let full = self.at_once.as_ref().filter(|(most, _)| self.in_flight >= *most).map(|(_, refusal)| refusal);
        let refusal = spent.or(full).cloned();
        match refusal {
            Some(_) => self.refusals += 1,
            None => self.in_flight += 1,
        }
        self.most_in_flight = self.most_in_flight.max(self.in_flight);
        refusal
    }

    pub fn leave(&mut self) {
        self.in_flight -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{fail, rate_limited};

    #[test]
    fn refuses_until_the_quota_is_renewed_and_then_past_the_width() {
        let now = Instant::now();
        let renewal = now + Duration::from_secs(60);
        let (at_once, quota) = (Some((2, rate_limited())), Some((renewal, fail(402, "spent"))));
        let mut limits = Limits { at_once, quota, ..Limits::default() };
        let statuses = [now, renewal, renewal, renewal].map(|at| limits.enter(at).and_then(|turn| turn.error_status));
        assert_eq!(statuses, [Some(402), None, None, Some(429)]);
        limits.leave();
        assert!(limits.enter(renewal).is_none());
        assert_eq!((limits.most_in_flight, limits.refusals), (2, 2));
    }
}
