use super::*;

/// A pool and its clock.
#[derive(Default)]
struct Clocked {
    pool: Lifecycle,
    now: Duration,
}

impl Clocked {
    fn serving_one_child() -> Self {
        let mut clocked = Self::default();
        clocked.handle(Event::ChildJoined);
        clocked.handle(Event::Heard);
        clocked
    }

    fn handle(&mut self, event: Event) {
        self.pool.handle(self.now, event);
    }

    fn placement(&self) -> Placement {
        self.pool.placement(self.now)
    }

    /// The pool says nothing for this long, and looks so. Returns the second at which it was ended, if it was.
    fn stay_silent(&mut self, seconds: u64, activity: Activity) -> Option<u64> {
        let until = self.now + Duration::from_secs(seconds);
        loop {
            match self.pool.next_action(self.now) {
                Action::WaitUntil(_) if self.now == until => return None,
                Action::WaitUntil(time) => self.now = time.min(until),
                Action::Ping => {}
                Action::Probe => self.handle(Event::Probed(activity)),
                Action::Close | Action::Kill => return Some(self.now.as_secs()),
            }
        }
    }
}

#[test]
fn what_a_probe_sees_decides_how_long_silence_may_last() {
    for (activity, limit) in [(Activity::Stopped, 10), (Activity::NoCommands, 120), (Activity::CommandsRunning, 1800)] {
        let mut clocked = Clocked::serving_one_child();
        assert_eq!(clocked.stay_silent(3600, activity), Some(limit));
        let why = format!("the pool was lost: pi did not answer for {limit} s");
        assert_eq!(clocked.pool.exit_of_children(), Exit::HostLost(why));
        assert_eq!(clocked.placement(), Placement::NewPool);
    }
}

#[test]
fn the_shorter_limit_runs_from_the_last_command() {
    let mut clocked = Clocked::serving_one_child();
    assert_eq!(clocked.stay_silent(600, Activity::CommandsRunning), None);
    assert_eq!(clocked.stay_silent(600, Activity::NoCommands), Some(720));
}

#[test]
fn a_busy_pool_takes_no_child_until_it_answers_and_is_then_as_good_as_new() {
    let mut clocked = Clocked::serving_one_child();
    for _ in 0..3 {
        assert_eq!(clocked.stay_silent(9, Activity::NoCommands), None);
        assert_eq!(clocked.placement(), Placement::Here);
        assert_eq!(clocked.stay_silent(100, Activity::NoCommands), None);
        assert_eq!(clocked.placement(), Placement::NewPool);
        clocked.handle(Event::Heard);
    }
}

#[test]
fn a_jump_of_the_clock_is_not_silence() {
    for mut clocked in [Clocked::default(), Clocked::serving_one_child()] {
        assert_eq!(clocked.stay_silent(4, Activity::Stopped), None);
        clocked.now += Duration::from_hours(8);
        assert_eq!(clocked.stay_silent(3, Activity::Stopped), None);
        assert!(clocked.stay_silent(30, Activity::Stopped).is_some());
    }
}

#[test]
fn idle_time_runs_from_the_last_childs_leaving_and_is_not_silence() {
    let mut clocked = Clocked::serving_one_child();
    clocked.handle(Event::ChildLeft);
    assert_eq!(clocked.stay_silent(200, Activity::Stopped), None);
    clocked.handle(Event::ChildJoined);
    assert_eq!(clocked.stay_silent(9, Activity::Stopped), None);
    clocked.handle(Event::ChildLeft);
    assert_eq!(clocked.stay_silent(600, Activity::Stopped), Some(509));
}

#[test]
fn a_retired_pool_closes_with_its_last_child() {
    let mut clocked = Clocked::serving_one_child();
    clocked.handle(Event::Retired);
    assert_eq!((clocked.stay_silent(5, Activity::NoCommands), clocked.placement()), (None, Placement::NewPool));
    clocked.handle(Event::ChildLeft);
    assert_eq!(clocked.pool.next_action(clocked.now), Action::Close);
}

#[test]
fn failed_starts_are_retried_ever_more_slowly_until_one_succeeds() {
    let fail = |mut pool: Lifecycle| {
        pool.handle(Duration::ZERO, Event::Exited("no".into()));
        assert_eq!(pool.exit_of_children(), Exit::Declined("the pool did not start: no".into()));
        let wait = (0..).find(|seconds| pool.placement(Duration::from_secs(*seconds)) == Placement::NewPool);
        (pool.successor(), wait.unwrap())
    };
    let mut pool = Lifecycle::default();
    for expected in [0, 60, 120, 300, 300] {
        let (next, wait) = fail(pool);
        assert_eq!(wait, expected);
        pool = next;
    }
    pool.handle(Duration::ZERO, Event::Heard);
    assert_eq!(fail(pool.successor()).1, 0);
}
