//! The pool's driver, on a paused clock, against a fake pi.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use muster_core::child::{ChildEvent, Exit};
use muster_core::pool::Activity;
use muster_protocol::pi::Message;
use muster_protocol::pi::pool::Tag;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, advance, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::instance::{Driver, PoolInput, PoolProcess, PooledSession};
use super::{Pool, lock};
use crate::executor::local::backend::pi::agent::Transport;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// What a fake pi does with its input.
#[derive(Clone, Copy)]
enum Behavior {
    Answer,
    /// It reads nothing, and looks like this from outside.
    Block(Activity),
    Exit,
}

struct FakePi {
    input: PoolInput,
    output: mpsc::UnboundedReceiver<(Tag, Message)>,
    behavior: watch::Receiver<Behavior>,
    ending: Arc<Mutex<Option<&'static str>>>,
}

impl PoolProcess for FakePi {
    type Error = io::Error;

    async fn receive(&mut self) -> io::Result<(Tag, Option<Message>)> {
        loop {
            let behavior = *self.behavior.borrow_and_update();
            let answers = match behavior {
                Behavior::Answer => true,
                Behavior::Block(_) => false,
                Behavior::Exit => return Err(io::Error::other("pi exited with status 3")),
            };
            tokio::select! {
                Some(_ping) = self.input.recv(), if answers => return Ok((Tag::POOL, None)),
                Some((tag, message)) = self.output.recv(), if answers => return Ok((tag, Some(message))),
                _ = self.behavior.changed() => {}
            }
        }
    }

    async fn finish_starting(&mut self) {}

    async fn probe(&mut self) -> Activity {
        match *self.behavior.borrow() {
            Behavior::Block(activity) => activity,
            _ => Activity::NoCommands,
        }
    }

    async fn close(self) {
        *lock(&self.ending) = Some("closed");
    }

    async fn kill(self) {
        sleep(SECOND).await;
        *lock(&self.ending) = Some("killed");
    }
}

/// A test's hold on one fake pi.
struct FakeControls {
    output: mpsc::UnboundedSender<(Tag, Message)>,
    behavior: watch::Sender<Behavior>,
    ending: Arc<Mutex<Option<&'static str>>>,
}

#[derive(Default)]
struct Bench {
    pool: Pool,
    /// Every pi that was started, in order.
    started: Vec<FakeControls>,
    shutdown: CancellationToken,
}

impl Bench {
    /// A new child. A pi that is started for it behaves so.
    async fn join_with(&mut self, behavior: Behavior) -> Result<PooledSession, Exit> {
        let start = |driver: Driver| {
            let (to_output, output) = mpsc::unbounded_channel();
            let (to_behavior, behavior) = watch::channel(behavior);
            let ending = Arc::default();
            self.started.push(FakeControls { output: to_output, behavior: to_behavior, ending: Arc::clone(&ending) });
            let start = move |input, _| async move { Ok(FakePi { input, output, behavior, ending }) };
            tokio::spawn(driver.run(start, self.shutdown.clone()));
        };
        let session = self.pool.join(start);
        sleep(Duration::from_millis(1)).await;
        session
    }

    async fn join(&mut self) -> PooledSession {
        self.join_with(Behavior::Answer).await.unwrap()
    }

    fn set(&self, pi: usize, behavior: Behavior) {
        self.started[pi].behavior.send_replace(behavior);
    }

    fn say(&self, pi: usize, tag: u64, text: &str) {
        self.started[pi].output.send((Tag(tag), Message::Event(ChildEvent::Text(text.into())))).unwrap();
    }

    fn endings(&self) -> Vec<Option<&'static str>> {
        self.started.iter().map(|pi| *lock(&pi.ending)).collect()
    }
}

/// The session's next text, or its end.
async fn next(session: &mut PooledSession) -> Result<String, Exit> {
    loop {
        if let Message::Event(ChildEvent::Text(text)) = session.receive().await? {
            return Ok(text);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn children_share_a_pool_and_each_gets_only_its_own_messages() {
    let mut bench = Bench::default();
    let (mut first, mut second) = (bench.join().await, bench.join().await);
    bench.say(0, 2, "two");
    bench.say(0, 1, "one");
    assert_eq!([next(&mut first).await, next(&mut second).await], [Ok("one".into()), Ok("two".into())]);
    assert!(timeout(60 * MINUTE, next(&mut first)).await.is_err(), "a pool that answers its pings was lost");
    assert_eq!(bench.endings(), [None]);
}

#[tokio::test(start_paused = true)]
async fn a_busy_pool_keeps_its_children_and_a_newcomer_gets_another() {
    let mut bench = Bench::default();
    let mut sibling = bench.join().await;
    bench.set(0, Behavior::Block(Activity::CommandsRunning));
    assert_eq!(sibling.receive().await, Ok(Message::Event(ChildEvent::Progress)), "its run would see a stall");
    sleep(10 * MINUTE).await;
    let _newcomer = bench.join().await;
    bench.set(0, Behavior::Answer);
    let (text, ()) = tokio::join!(next(&mut sibling), async { bench.say(0, 1, "built") });
    assert_eq!(text, Ok("built".into()));

    drop(sibling);
    sleep(SECOND).await;
    assert_eq!(bench.endings(), [Some("closed"), None]);
}

#[tokio::test(start_paused = true)]
async fn a_hung_pool_is_dead_before_its_children_hear_of_it() {
    for (activity, limit) in [(Activity::Stopped, 12), (Activity::NoCommands, 125), (Activity::CommandsRunning, 1805)] {
        let mut bench = Bench::default();
        let mut child = bench.join().await;
        bench.set(0, Behavior::Block(activity));
        let lost = timeout(SECOND * limit, next(&mut child)).await.unwrap();
        assert!(matches!(&lost, Err(Exit::HostLost(why)) if why.contains("did not answer")), "{lost:?}");
        assert_eq!(bench.endings(), [Some("killed")]);
    }
}

#[tokio::test(start_paused = true)]
async fn time_in_which_muster_was_suspended_is_not_the_pools_silence() {
    let mut bench = Bench::default();
    let mut child = bench.join().await;
    bench.set(0, Behavior::Block(Activity::Stopped));
    sleep(4 * SECOND).await;
    // The clock jumps, and no task has run meanwhile.
    advance(60 * MINUTE).await;
    sleep(2 * SECOND).await;
    bench.set(0, Behavior::Answer);
    bench.say(0, 1, "awake");
    assert_eq!(next(&mut child).await, Ok("awake".into()));
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_failed_to_start_is_tried_again() {
    let mut bench = Bench::default();
    let declined = Exit::Declined("the pool did not start: pi exited with status 3".into());
    for _ in 0..2 {
        let mut child = bench.join_with(Behavior::Exit).await.unwrap();
        assert_eq!(next(&mut child).await, Err(declined.clone()));
    }
    assert_eq!(bench.join_with(Behavior::Answer).await.err(), Some(declined));
    assert_eq!(bench.started.len(), 2);

    sleep(MINUTE).await;
    let mut child = bench.join().await;
    bench.say(2, 1, "up");
    assert_eq!(next(&mut child).await, Ok("up".into()));
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_never_answers_declines_its_children() {
    let mut bench = Bench::default();
    let began = Instant::now();
    let mut child = bench.join_with(Behavior::Block(Activity::NoCommands)).await.unwrap();
    assert_eq!(
        next(&mut child).await,
        Err(Exit::Declined("the pool did not start: pi did not answer for 30 s".into()))
    );
    assert_eq!(began.elapsed().as_secs(), 31);
}

#[tokio::test(start_paused = true)]
async fn an_idle_pool_closes_and_the_next_child_starts_another() {
    let mut bench = Bench::default();
    drop(bench.join().await);
    sleep(4 * MINUTE).await;
    assert_eq!(bench.endings(), [None]);
    sleep(2 * MINUTE).await;
    let _child = bench.join().await;
    assert_eq!(bench.endings(), [Some("closed"), None]);
}

#[tokio::test(start_paused = true)]
async fn at_shutdown_the_pool_outlasts_its_children() {
    let mut bench = Bench::default();
    let child = bench.join().await;
    bench.shutdown.cancel();
    sleep(MINUTE).await;
    assert_eq!(bench.endings(), [None]);
    drop(child);
    sleep(SECOND).await;
    assert_eq!(bench.endings(), [Some("closed")]);
}
