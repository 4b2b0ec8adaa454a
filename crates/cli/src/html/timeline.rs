//! What each child spent its time on, on one axis.

use std::collections::HashMap;

use maud::{Markup, html};
use muster_core::Timestamp;
use muster_core::text::{dollars, duration, excerpt};
use muster_core::view::{Document, EntryKind, GraphNode, GraphNodeKind, Mark, Row, StepRow, TranscriptEntry};

use super::state;
use crate::render::{elapsed, name};

/// All lanes together draw about this many bars. Past that, neighbours of one kind are joined.
const BARS: usize = 20_000;
const TICKS: u32 = 4;
/// A shorter time in which no child works is always drawn to scale.
const SHORTEST_CUT_MS: u64 = 60_000;

/// In the order of drawing, so that a later one covers an earlier.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Activity {
    Queued,
    Overhead,
    Model,
    Check,
    FailedCheck,
    Tool,
    Wait,
    Question,
}

impl Activity {
    const ALL: [Self; 8] = [
        Self::Queued,
        Self::Overhead,
        Self::Model,
        Self::Tool,
        Self::Check,
        Self::FailedCheck,
        Self::Wait,
        Self::Question,
    ];

    /// Its CSS class, and its words in the legend.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Queued => ("queued", "queued"),
            Self::Overhead => ("overhead", "starting, saving"),
            Self::Model => ("model", "model"),
            Self::Tool => ("tool", "tools"),
            Self::Check => ("check", "checks"),
            Self::FailedCheck => ("failed", "a check that failed"),
            Self::Wait => ("wait", "rate limit or budget"),
            Self::Question => ("question", "waiting for an answer"),
        }
    }
}

struct Bar {
    activity: Activity,
    start: u64,
    end: u64,
    title: String,
}

/// One step's line of the timeline.
pub struct Lane<'a> {
    row: &'a Row,
    time: String,
    bars: Vec<Bar>,
}

impl<'a> Lane<'a> {
    pub fn new(row: &'a Row, step: &StepRow, entries: &[TranscriptEntry], now: Timestamp) -> Self {
        let bar = |activity, start: Timestamp, end: Timestamp, title: &str| Bar {
            activity,
            start: start.0,
            end: end.0.max(start.0),
            title: excerpt(title, 80),
        };
        let mut bars = Vec::new();
        let attempts =
            entries.chunk_by(|_, next| next.kind != EntryKind::Resumed).filter(|_| step.started_at.is_some());
        for (attempt, is_last) in attempts.map(|attempt| (attempt, attempt.last() == entries.last())) {
            let until = |entry: &TranscriptEntry| match entry.duration_ms {
                None if entry.seq.is_none() && row.live => now,
                ms => Timestamp(entry.at.0.saturating_add(ms.unwrap_or_default())),
            };
            let attempt: Vec<_> = attempt.iter().filter(|entry| entry.at != Timestamp::default()).collect();
            let (Some(first), Some(last)) = (attempt.first(), attempt.iter().map(|entry| until(entry)).max()) else {
                continue;
            };
            let last = if is_last && row.live { now } else { last };
            bars.push(bar(Activity::Overhead, first.at, last, ""));
            for (index, entry) in attempt.iter().enumerate() {
                let answer = || attempt[index..].iter().find(|later| later.kind == EntryKind::Answer);
                let (activity, until) = match entry.kind {
                    EntryKind::Reply => (Activity::Model, until(entry)),
                    EntryKind::Tool => (Activity::Tool, until(entry)),
                    EntryKind::Check if entry.mark == Some(Mark::Failed) => (Activity::FailedCheck, until(entry)),
                    EntryKind::Check => (Activity::Check, until(entry)),
                    EntryKind::Wait | EntryKind::Retry => (Activity::Wait, until(entry)),
                    EntryKind::Question => (Activity::Question, answer().map_or(last, |answer| answer.at)),
                    _ => continue,
                };
                bars.push(bar(activity, entry.at, until, &format!("{} {}", entry.label, entry.subject)));
            }
        }
        // A row has only the time since its last resume.
        let attempts = bars.iter().filter(|bar| bar.activity == Activity::Overhead);
        let time = attempts.map(|bar| bar.end - bar.start).reduce(u64::saturating_add).filter(|ms| *ms > 0);
        let first = entries.first().map(|entry| entry.at).filter(|_| step.started_at.is_some());
        bars.extend(step.called_at.zip(first).map(|(called, began)| bar(Activity::Queued, called, began, "queued")));
        // A nested plan's time is covered by the call that started it, so what still shows is review.
        let nested = step
            .children
            .iter()
            .filter_map(|child| Some((child.started_at?, child.ended_at.or(row.live.then_some(now))?)));
        bars.extend(nested.map(|(start, end)| bar(Activity::Check, start, end, "review")));
        Self { row, time: time.map_or_else(|| elapsed(row, now), duration), bars }
    }

    fn start(&self) -> Option<u64> {
        self.bars.iter().map(|bar| bar.start).min()
    }

    /// Joins bars of one kind with less than `ms` between them.
    fn simplify(&mut self, ms: u64) {
        self.bars.sort_by_key(|bar| (bar.activity, bar.start));
        self.bars.dedup_by(|later, earlier| {
            let is_joined = later.activity == earlier.activity && later.start < earlier.end.saturating_add(ms);
            if is_joined {
                earlier.end = earlier.end.max(later.end);
                earlier.title = earlier.activity.names().1.into();
            }
            is_joined
        });
    }
}

/// Maps times to the page. A long time in which no child works, such as a night's pause, is drawn short.
struct Axis {
    start: u64,
    /// The parts that are left out, in order.
    cuts: Vec<(u64, u64)>,
    /// Without them.
    length: u64,
}

impl Axis {
    fn new(start: u64, lanes: &[Lane]) -> Self {
        let bars = || lanes.iter().flat_map(|lane| &lane.bars);
        let end = bars().map(|bar| bar.end).max().unwrap_or(start).max(start);
        let is_work = |bar: &&Bar| {
            matches!(bar.activity, Activity::Model | Activity::Tool | Activity::Check | Activity::FailedCheck)
        };
        let mut work: Vec<_> = bars().filter(is_work).map(|bar| (bar.start, bar.end)).chain([(end, end)]).collect();
        work.sort_unstable();
        let (mut gaps, mut reached) = (Vec::new(), start);
        for (from, to) in work {
            gaps.extend((from > reached).then_some((reached, from)));
            reached = reached.max(to);
        }
        let busy = (end - start).saturating_sub(gaps.iter().map(|(from, to)| to - from).sum());
        let long = gaps.into_iter().filter(|(from, to)| busy > 0 && to - from > SHORTEST_CUT_MS.max(busy));
        let cuts: Vec<_> = long.map(|(from, to)| (from + busy / 5, to)).collect();
        let length = (end - start).saturating_sub(cuts.iter().map(|(from, to)| to - from).sum()).max(1);
        Self { start, cuts, length }
    }

    fn percent(&self, at: u64) -> f64 {
        let cut: u64 = self.cuts.iter().map(|(from, to)| at.clamp(*from, *to) - from).sum();
        100.0 * at.saturating_sub(self.start).saturating_sub(cut) as f64 / self.length as f64
    }

    /// The time since the start, at this share of the axis.
    fn ms_at(&self, share: f64) -> u64 {
        let drawn = self.start.saturating_add((self.length as f64 * share) as u64);
        self.cuts.iter().fold(drawn, |at, (from, to)| if at > *from { at + (to - from) } else { at }) - self.start
    }
}

/// A member of a group has been queued since the first of them started.
fn add_queues(nodes: &[GraphNode], lanes: &mut [Lane], index: &HashMap<String, usize>) {
    for node in nodes {
        add_queues(&node.children, lanes, index);
        if !matches!(node.kind, GraphNodeKind::ParallelGroup | GraphNodeKind::DynamicParallelGroup) {
            continue;
        }
        let members: Vec<usize> =
            node.children.iter().filter_map(|child| index.get(child.id.as_str()).copied()).collect();
        let first = members.iter().filter_map(|member| lanes[*member].start()).min();
        for member in members {
            let queue = first.zip(lanes[member].start()).filter(|(first, own)| first < own);
            lanes[member].bars.extend(queue.map(|(start, end)| Bar {
                activity: Activity::Queued,
                start,
                end,
                title: "queued".into(),
            }));
        }
    }
}

pub fn section(run: &Document, mut lanes: Vec<Lane>) -> Markup {
    let index =
        lanes.iter().enumerate().filter_map(|(at, lane)| Some((lane.row.step.as_ref()?.to_string(), at))).collect();
    add_queues(&run.workflow_graph.nodes, &mut lanes, &index);
    let axis = Axis::new(run.started_at.0, &lanes);
    let bars_each = (BARS / lanes.len().max(1)).max(Activity::ALL.len());
    for lane in &mut lanes {
        let mut ms = 0;
        lane.simplify(ms);
        while lane.bars.len() > bars_each && ms < u64::MAX {
            ms = ms.saturating_mul(2).max(axis.length / 1000 + 1);
            lane.simplify(ms);
        }
    }
    // The bars get the room that short names and notes do not need.
    let longest =
        |text: fn(&Row) -> String| lanes.iter().map(|lane| text(lane.row).chars().count()).max().unwrap_or_default();
    let widths = format!("--names:{}ch;--notes:{}ch", longest(name) + 4, longest(|row| row.note.clone()).max(8));
    let is_used = |activity: &Activity| lanes.iter().flat_map(|lane| &lane.bars).any(|bar| bar.activity == *activity);
    html! {
        section {
            h2 { "Timeline" }
            p.legend { @for (class, words) in Activity::ALL.into_iter().filter(is_used).map(Activity::names) { span { i.(class) {} (words) } } }
            div.lanes style=(widths) {
                div.lane.axis {
                    span {}
                    span.ticks { @for tick in 0..=TICKS { span { (duration(axis.ms_at(f64::from(tick) / f64::from(TICKS)))) } } }
                }
                @for lane in &lanes { (draw(lane, &axis)) }
            }
            @if !axis.cuts.is_empty() { p.quiet { "Long times in which no child worked are drawn shorter." } }
        }
    }
}

fn draw(lane: &Lane, axis: &Axis) -> Markup {
    let row = lane.row;
    let place = |bar: &Bar| {
        let (left, right) = (axis.percent(bar.start), axis.percent(bar.end));
        format!("left:{left:.2}%;width:{:.2}%", right - left)
    };
    let title =
        |bar: &Bar| (!bar.title.is_empty()).then(|| format!("{}, {}", bar.title, duration(bar.end - bar.start)));
    let note = if row.note.is_empty() { &row.state } else { &row.note };
    html! {
        a.lane href=(format!("#{}", row.step.as_ref().map(|step| step.as_str()).unwrap_or_default())) {
            span.name title=(row.model) { (state(row)) (name(row)) }
            span.track { @for bar in &lane.bars { i.(bar.activity.names().0) style=(place(bar)) title=[title(bar)] {} } }
            span.number { (lane.time) }
            span.number { @if row.started_at.is_some() { (dollars(row.cost)) } }
            span.note title=(note) { (note) }
        }
    }
}
