//! A run, in words for the parent model: the answers, what went wrong, and the call that comes next.

use std::path::Path;
use std::time::SystemTime;

use muster_core::acceptance::{AcceptanceStatus, VerifyStatus};
use muster_core::control::Activity;
use muster_core::text::{cache_hits, dollars, duration, excerpt, head, tail};
use muster_core::view::{Document, RunSummary, StepRow};
use muster_core::workflow::Mode;
use muster_core::{RunId, Status, StopReason, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::call::Waiting;
use crate::hints::{how_to_apply, how_to_follow_up, how_to_intervene, how_to_resume};
use crate::parent::{Parent, Updates};

/// Starts a wake-up, which a model would otherwise take for the user's words.
pub(crate) const NEWS_PREFACE: &str = "News of your subagents. This is not a message from the user.";

/// The most that a report gives to a run's answers. The rest stays in their files.
const ANSWER_BYTES: usize = 40_000;
const MIN_ANSWER_BYTES: usize = 400;
const MIN_PREVIEW_BYTES: usize = 300;
const CUT_QUESTION_BYTES: usize = 2000;
/// Of a script's log, the last.
const LOG_LINES: usize = 20;

/// A run, and what its parent is told of it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// The run document.
    pub run: Document,
    /// The same, for a model.
    pub text: String,
    /// What in it is worth waking a parent for.
    pub news: Vec<News>,
}

/// One reason to wake a parent.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct News {
    /// The same in every report that holds this news, so that it can be told once.
    pub key: String,
    /// What has happened.
    pub kind: NewsKind,
}

/// What has happened.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum NewsKind {
    /// The run has ended.
    Ended,
    /// A child waits for a reply.
    Question,
    /// A child seems stuck.
    Attention,
    /// The run waits for a person's approval.
    Approval,
}

/// When a report starts by naming its run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Heading {
    /// Always.
    #[default]
    Always,
    /// Not if all that there is to say is one child's answer. The run is then named after that.
    IfNeeded,
}

impl Report {
    /// Puts a run into words.
    pub fn of(run: Document, heading: Heading, parent: &Parent) -> Self {
        Self { text: text(&run, heading, parent), news: news(&run), run }
    }
}

pub(crate) fn text(run: &Document, heading: Heading, parent: &Parent) -> String {
    let mut scale = Scale { answer_bytes: ANSWER_BYTES };
    loop {
        let text = if run.state.is_over() { result(run, heading, parent, scale) } else { progress(run, parent, scale) };
        if parent.result_limit.is_none_or(|limit| limit.holds(&text)) || scale.answer_bytes <= MIN_ANSWER_BYTES {
            return text;
        }
        scale.answer_bytes = scale.answer_bytes * 4 / 5;
    }
}

/// How much a report shows. Its parts shrink together, until it fits its parent's limit.
#[derive(Clone, Copy)]
struct Scale {
    /// Shared among the answers.
    answer_bytes: usize,
}

impl Scale {
    /// Shared among the failures.
    fn failure_bytes(self) -> usize {
        self.answer_bytes / 5
    }

    /// Shared among the open questions. At full scale, any one request for a permission fits.
    fn question_bytes(self) -> usize {
        self.answer_bytes * (64 << 10) / ANSWER_BYTES
    }

    fn steps(self) -> usize {
        self.answer_bytes / 200
    }

    /// As many of these steps as are shown, in their order. Those that failed are the last to be left out.
    fn chosen<'a>(self, steps: impl Iterator<Item = &'a StepRow>) -> impl Iterator<Item = &'a StepRow> {
        let mut steps: Vec<_> = steps.enumerate().collect();
        steps.sort_by_key(|(_, step)| step.error.is_none());
        steps.truncate(self.steps());
        steps.sort_by_key(|(index, _)| *index);
        steps.into_iter().map(|(_, step)| step)
    }
}

/// What follows the report of a run that a call could not see to its end.
pub(crate) fn still_under_way(id: &str, parent: &Parent) -> String {
    let wait = parent.call(&RunId::new(id), "wait", "");
    format!("\n\nThe run has not ended, and nothing will tell you when it does. For its result, call {wait}.")
}

/// What a call with `async` returns.
pub(crate) fn started_in_background(run: &RunId, parent: &Parent) -> String {
    let wait = parent.call(run, "wait", "");
    let advice = match parent.updates {
        Updates::Pushed => format!(
            "You will get a message when it ends or needs you, so do not poll or sleep: do other work, or end your \
             turn. If you cannot go on without it, call {wait}."
        ),
        Updates::OnRequest => format!(
            "Nothing will tell you when it ends, and you get no turn after your final answer. Do any other work, then \
             call {wait} for its result."
        ),
    };
    format!("Run {run} is under way in the background. {advice}")
}

/// What follows the report of a run that a call no longer waits for.
pub(crate) fn sent_to_background(id: &str, parent: &Parent) -> String {
    format!("\n\nThe user has chosen not to wait. {}", started_in_background(&RunId::new(id), parent))
}

/// A line for the person whose parent agent leaves this run behind. `run` is `None` if it cannot be read.
pub(crate) fn parting_note(id: &str, started: Waiting, run: Option<&Document>) -> String {
    let about = |run: RunSummary| {
        let question = run.question.iter().map(|question| format!("  It asks: {}\n", excerpt(question, 68)));
        format!("  {}\n{}", excerpt(&run.title(), 76), question.collect::<String>())
    };
    let task = run.map(|run| about(run.summary())).unwrap_or_default();
    let (state, advice) = match run.map(|run| run.state) {
        None => ("unreadable".into(), "See why: muster status"),
        Some(state) if !state.is_over() => ("still running".into(), "Get its result: muster wait"),
        Some(state) if started == Waiting::Background => (state.to_string(), "Get its result: muster wait"),
        Some(state) => (state.to_string(), "Continue it: muster resume"),
    };
    format!("muster: run {id} is {state}. {advice} {id}\n{task}")
}

pub(crate) fn news(run: &Document) -> Vec<News> {
    if run.state.is_over() {
        let key = format!("ended {} {}", run.pid, run.ended_at.unwrap_or_default().0);
        return vec![News { key, kind: NewsKind::Ended }];
    }
    let of_step = |step: &StepRow| match &step.question {
        Some(question) => {
            let kind = if question.approval { NewsKind::Approval } else { NewsKind::Question };
            Some(News { key: format!("question {} {}", step.id, question.id), kind })
        }
        None => {
            is_stuck(step).then(|| News { key: format!("stuck {} {}", step.id, run.pid), kind: NewsKind::Attention })
        }
    };
    run.all_steps().into_iter().filter_map(of_step).collect()
}

fn is_stuck(step: &StepRow) -> bool {
    step.status == Status::Running && step.activity_state == Some(Activity::NeedsAttention)
}

/// Says how long, not until when: a model has no clock.
fn rate_limited(until: Timestamp, now: SystemTime) -> String {
    let now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    let left = duration(until.0.saturating_sub(now));
    format!("It waits another {left} for a provider's rate limit, and then goes on by itself.")
}

/// Where a run stands, in one line.
pub(crate) fn glance(run: &Document) -> String {
    let done = run.steps.iter().filter(|step| step.status == Status::Complete).count();
    format!("{}{}, {done} of {} steps done", headline(run), cache_hits(run.cache_hit_rate), run.steps.len())
}

fn progress(run: &Document, parent: &Parent, scale: Scale) -> String {
    let mut lines = vec![glance(run)];
    lines.extend(run.waiting_until.map(|until| rate_limited(until, SystemTime::now())));
    lines.extend(run.steps.iter().take(scale.steps()).map(|step| {
        let call = step
            .calls
            .iter()
            .rfind(|call| call.ended_at.is_none() && step.question.is_none())
            .map(|it| format!("{} {}", it.tool, it.subject));
        let doing = call.iter().chain(&step.progress).map(|text| format!(", {}", excerpt(text, 200)));
        format!("{}: {}{}", title(step), verdict(step.status, step.stop_reason), doing.collect::<String>())
    }));
    lines.extend(run.log.last().map(|line| format!("Its script says: {}", excerpt(line, 200))));
    let mut question_room = scale.question_bytes();
    for step in run.all_steps() {
        if let Some(question) = step.question.as_ref().filter(|question| question.approval) {
            let (id, shown) = (&run.run_id, head(&question.text, scale.question_bytes(), usize::MAX));
            lines.push(format!("\n{} waits for the user's approval:\n{shown}", title(step)));
            lines.push(format!("You cannot answer it. The user can, with `muster reply {id} yes` or `no`."));
        } else if let Some(question) = &step.question {
            let to_step = format!(r#","step":"{}","message":"...""#, step.id);
            let (reply, wait) = (parent.call(&run.run_id, "reply", &to_step), parent.call(&run.run_id, "wait", ""));
            let shown = fitted_question(&question.text, &mut question_room, &run.run_dir.status());
            lines.push(format!("\n{} asks, and waits:\n{shown}", title(step)));
            lines.push(format!("Answer with {reply}. If that returns before the run ends, {wait} waits for it."));
        } else if is_stuck(step) {
            let log = run.run_dir.step(&step.id).log();
            lines.push(format!("\n{} needs attention: it seems stuck. Its log is {}", title(step), log.display()));
            lines.push(how_to_intervene(run, step, parent));
        }
    }
    lines.join("\n")
}

/// A question may ask for a permission, so one that is not shown whole says so.
fn fitted_question(text: &str, room: &mut usize, whole: &Path) -> String {
    if text.len() <= CUT_QUESTION_BYTES.max(*room) {
        *room = room.saturating_sub(text.len());
        return text.to_owned();
    }
    let start = head(text, CUT_QUESTION_BYTES, usize::MAX);
    format!("{start}\n[Cut short. Approve nothing before you have read all of it, in {}]", whole.display())
}

fn result(run: &Document, heading: Heading, parent: &Parent, scale: Scale) -> String {
    let failures = run.steps.iter().filter(|step| step.error.is_some()).count();
    let room = Room {
        answer: preview_bytes(&run.steps, scale),
        failure: (scale.failure_bytes() / failures.max(2)).max(MIN_PREVIEW_BYTES),
    };
    let mut parts = Vec::new();
    match run.steps.as_slice() {
        _ if run.mode == Mode::Script => parts.extend(script_result(run, room, scale)),
        [only] if run.success && only.status == Status::Complete && heading == Heading::IfNeeded => {
            let follow_up = how_to_follow_up(run, only, parent).map(|how| format!(". {how}")).unwrap_or_default();
            parts.extend([body(run, only, room), format!("[{}{follow_up}]", headline(run))]);
        }
        steps => {
            let explained = |error: &&String| steps.iter().flat_map(|step| &step.error).any(|own| error.contains(own));
            let error = run.error.as_ref().filter(|error| !explained(error));
            parts.push(headline(run) + &error.map(|error| format!("\n{error}")).unwrap_or_default());
            parts.extend(candidates(run, scale));
            // Once there is a winner, the table has all that matters of the others.
            let is_shown = |step: &&StepRow| !(run.success && step.picked == Some(false));
            parts.extend(scale.chosen(steps.iter().filter(is_shown)).map(|step| section(run, step, room)));
            if steps.len() > scale.steps() {
                parts.push(format!("The other steps are in {}", run.run_dir.summary().display()));
            }
        }
    }
    parts.extend(run.warnings.iter().map(|warning| format!("Warning: {warning}")));
    parts.extend(how_to_apply(run, parent).into_iter().chain(how_to_resume(run, parent)));
    parts.join("\n\n")
}

/// The script has read its children's answers, so the parent is shown only its result and what went wrong.
fn script_result(run: &Document, room: Room, scale: Scale) -> Vec<String> {
    let error = run.error.as_ref().map(|error| format!("\n{error}")).unwrap_or_default();
    let mut parts = vec![format!("{}, {} calls{error}", headline(run), run.steps.len())];
    let emitted = run.emitted.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
    let latest = run.log[run.log.len().saturating_sub(LOG_LINES)..].join("\n");
    let (long, short) = (scale.answer_bytes, scale.failure_bytes());
    for (title, text, bytes) in [("result", &run.output, long), ("emitted", &emitted, short), ("log", &latest, short)] {
        let shown = head(text, bytes, usize::MAX);
        let cut = (shown.len() < text.len())
            .then(|| format!("\n[Cut short. There is more in {}]", run.run_dir.summary().display()));
        parts.extend((!text.is_empty()).then(|| format!("=== {title} ===\n{shown}{}", cut.unwrap_or_default())));
    }
    // With no result, the answers are all that there is.
    let is_shown = |step: &&StepRow| {
        let has_changes = step.worktree.as_ref().is_some_and(|tree| tree.files_changed > 0);
        step.ended_at.is_some() && !step.excused && (step.error.is_some() || has_changes || run.output.is_empty())
    };
    let room = if run.output.is_empty() { room } else { Room { answer: MIN_PREVIEW_BYTES, ..room } };
    parts.extend(scale.chosen(run.steps.iter().filter(is_shown)).map(|step| section(run, step, room)));
    parts
}

fn section(run: &Document, step: &StepRow, room: Room) -> String {
    let heading = format!("=== {}: {} ===", title(step), verdict(step.status, step.stop_reason));
    format!("{heading}\n{}", body(run, step, room)).trim_end().to_owned()
}

fn candidates(run: &Document, scale: Scale) -> Option<String> {
    let lines: Vec<String> = run.candidates().iter().take(scale.steps()).map(|cells| cells.join(" | ")).collect();
    let heading = Document::CANDIDATE_COLUMNS.join(" | ").to_lowercase();
    (!lines.is_empty())
        .then(|| [heading].into_iter().chain(lines).chain(run.pick_reasons()).collect::<Vec<_>>().join("\n"))
}

/// Short answers and parts of answers stay whole, and the long ones share what is left.
fn preview_bytes(steps: &[StepRow], scale: Scale) -> usize {
    let mut sizes: Vec<usize> =
        steps.iter().flat_map(|step| step.whole_answer().parts()).map(|part| part.len()).collect();
    sizes.sort_unstable();
    let mut room = scale.answer_bytes;
    for (index, size) in sizes.iter().enumerate() {
        let share = room / (sizes.len() - index);
        if *size > share {
            return share.max(MIN_PREVIEW_BYTES);
        }
        room -= size;
    }
    scale.answer_bytes
}

/// The bytes that one step may take.
#[derive(Clone, Copy)]
struct Room {
    /// For each part of its answer.
    answer: usize,
    /// For its error, and again for the output of each failed command.
    failure: usize,
}

fn body(run: &Document, step: &StepRow, room: Room) -> String {
    let mut lines: Vec<String> =
        step.error.iter().map(|error| format!("Error: {}", head(error, room.failure, 60))).collect();
    lines.extend(failed_commands(step, room.failure / 2));
    let (shown, is_cut) = step.whole_answer().shortened(|part| head(part, room.answer, usize::MAX));
    lines.extend((!shown.is_empty()).then(|| shown.clone()));
    if step.truncated || is_cut {
        // A step that has not ended has no such file yet, and that of a bare value holds nothing else.
        let is_in_file = step.ended_at.is_some() && !(step.long_reply.is_some() && step.whole_answer().is_bare_value());
        let file = if is_in_file { step.output_path.clone() } else { run.run_dir.step(&step.id).log() };
        lines.push(format!("[Cut short. The whole answer is in {}]", file.display()));
    }
    let saved = step.saved_path.as_ref().map(|path| path.display().to_string());
    lines.extend(saved.filter(|path| !shown.contains(path)).map(|path| format!("[Saved to {path}]")));
    lines.extend(step.output_save_error.iter().map(|error| format!("[Not saved: {error}]")));
    if step.wrapped_up {
        lines.push("[It reached a limit and was told to wrap up, so the work may be unfinished]".into());
    }
    let tolerated = step.allowed_failures();
    lines.extend(
        tolerated.iter().map(|run| format!("[`{}` failed, which allowFailure permits]", excerpt(&run.command, 200))),
    );
    match step.acceptance.as_ref().map(|checks| checks.status) {
        Some(AcceptanceStatus::Verified) if tolerated.is_empty() => lines.push("[Its verify commands passed]".into()),
        Some(AcceptanceStatus::Verified) => lines.push("[Its other verify commands passed]".into()),
        Some(AcceptanceStatus::Reviewed) => lines.push("[Its reviewer found no blockers]".into()),
        _ => {}
    }
    if let Some(tree) = step.worktree.as_ref().filter(|tree| tree.patch_step.as_ref().is_none_or(|id| *id == step.id)) {
        let files = excerpt(&tree.files.join(", "), 400);
        lines.push(match step.patch_summary() {
            Some(patch) => format!("[Worktree: {patch}: {files}]"),
            None if tree.patch_path.is_some() => "[Its worktree has no changes]".into(),
            None => "[Its worktree's patch has not been taken]".into(),
        });
        let kept = tree.kept.as_ref().filter(|_| step.status != Status::Paused);
        lines.extend(kept.map(|why| format!("[It stays in {}: {why}]", tree.path.display())));
    }
    lines.join("\n")
}

/// The commands that failed in the last round, with the end of their output.
fn failed_commands(step: &StepRow, bytes: usize) -> Vec<String> {
    let rejected = step.acceptance.as_ref().filter(|checks| checks.status == AcceptanceStatus::Rejected);
    let runs = rejected.map(|checks| checks.verify_runs.as_slice()).unwrap_or_default();
    let last_round = runs.last().map(|run| run.round);
    let failed = runs.iter().filter(|run| matches!(run.status, VerifyStatus::Failed | VerifyStatus::TimedOut));
    let shown = failed.filter(|run| Some(run.round) == last_round).take(3).map(|run| {
        let output = format!("{}\n{}", tail(&run.stdout, bytes).trim(), tail(&run.stderr, bytes).trim());
        format!("$ {}\n{}", excerpt(&run.command, 200), output.trim())
    });
    shown.collect()
}

/// Names a run, where it stands and what it has cost.
pub(crate) fn headline(run: &Document) -> String {
    format!("Run {}: {}, {}", run.run_id, verdict(run.state, run.stop_reason), dollars(run.usage.cost))
}

fn title(step: &StepRow) -> String {
    let StepRow { id, agent, label, .. } = step;
    if label == agent { format!("{id} {agent}") } else { format!("{id} {} ({agent})", excerpt(label, 80)) }
}

fn verdict(status: Status, reason: Option<StopReason>) -> String {
    match reason.map(|reason| reason.to_string()).filter(|reason| *reason != status.to_string()) {
        Some(reason) => format!("{status} ({reason})"),
        None => status.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_is_shown_whole_or_marked_as_cut() {
        let (question, mut room) =
            (format!("{} END", "x".repeat(60 << 10)), Scale { answer_bytes: ANSWER_BYTES }.question_bytes());
        let mut show = |text| fitted_question(text, &mut room, Path::new("status.json"));
        assert_eq!(show(&question), question);
        let second = show(&question);
        assert!(!second.contains("END") && second.ends_with("before you have read all of it, in status.json]"));
        assert_eq!(show("Red or blue?"), "Red or blue?");
    }

    #[test]
    fn a_wait_for_a_rate_limit_says_how_much_is_left() {
        let now = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(60);
        assert!(rate_limited(Timestamp(5_460_000), now).contains("another 1h30m"));
        assert!(rate_limited(Timestamp(0), now).contains("another 0ms"));
    }

    #[test]
    fn a_parent_that_cannot_be_woken_is_promised_no_message() {
        let parent = Parent { tool_name: "delegate".into(), updates: Updates::OnRequest, ..Parent::default() };
        let text = started_in_background(&RunId::new("abc"), &parent);
        assert!(text.contains(r#"delegate {"action":"wait","id":"abc"}"#) && !text.contains("message"), "{text}");
    }
}
