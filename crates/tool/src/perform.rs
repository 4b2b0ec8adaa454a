//! Carries out one call of the tool, and says what its caller has left to do.

use muster_core::admit::Caller;
use muster_core::control::Control;
use muster_core::plan::Thresholds;
use muster_core::text::excerpt;
use muster_core::view::{Document, RunSummary};
use muster_core::{Ledger, Usage};
use muster_runner::{
    Attachment, Engine, Error, Order, PatchOutcome, PatchReport, Patches, RunHandle, blocking, parse_plan,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::call::{Call, OwnRuns, Target, Waiting};
use crate::menu::listing;
use crate::parent::{Parent, Program, Updates};
use crate::report::{headline, started_in_background};
use crate::size::Size;

const RUNS_LISTED: usize = 20;
const DIFF_BYTES: usize = 40_000;
/// The answer to `guide`: the fields that the tool's schema leaves out.
pub(crate) const GUIDE: &str = include_str!("guide.md");

/// What a call has done, and what is left to its caller.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Called {
    /// For the model.
    pub(crate) text: String,
    /// The runs that `next` is about.
    pub(crate) runs: Vec<Document>,
    pub(crate) next: Next,
    /// What a resumed run had consumed, which a parent that takes it over does not pay for.
    pub(crate) spent_before: Usage,
}

/// What the caller does before it answers the model.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Next {
    /// Nothing.
    Answer,
    /// It adds each run's report.
    Report,
    /// It waits until the runs end, or one needs the parent.
    Wait,
    /// It takes the run as its own and waits. The run ends with this server.
    Foreground,
    /// It takes the run as its own, and wakes the parent later.
    Background,
    /// It waits again, if the run is in the foreground.
    Rejoin,
}

impl Called {
    fn new(text: impl Into<String>, runs: Vec<Document>, next: Next) -> Self {
        Self { text: text.into(), runs, next, spent_before: Usage::default() }
    }

    fn answer(text: impl Into<String>) -> Self {
        Self::new(text, Vec::new(), Next::Answer)
    }

    fn started(run: Document, waiting: Waiting, parent: &Parent) -> Self {
        let (text, next) = match waiting {
            Waiting::Background if run.state.is_over() => (String::new(), Next::Foreground),
            Waiting::Background => (started_in_background(&run.run_id, parent), Next::Background),
            Waiting::Foreground => (String::new(), Next::Foreground),
        };
        Self::new(text, vec![run], next)
    }
}

/// Carries out a call, given as the JSON that the model wrote. A [`crate::Conversation`] also does what comes next.
pub async fn perform(
    engine: &Engine,
    parent: &Parent,
    caller: &Caller,
    arguments: &str,
    own: &OwnRuns,
) -> Result<Called, Error> {
    let is_headless = parent.updates == Updates::OnRequest;
    let attachment = |waiting| match (waiting, parent.program) {
        (Waiting::Foreground, Program::Pi) => Attachment::Attached,
        _ => Attachment::Detached,
    };
    Ok(match Call::read(parse_plan(arguments)?, own)? {
        Call::Launch { plan, waiting } => {
            let mut caller = caller.clone();
            caller.is_headless = is_headless;
            let run = engine.start(engine.admit(plan, &caller).await?, attachment(waiting)).await?;
            Called::started(run.document().await?, waiting, parent)
        }
        Call::Check(plan) => {
            let warnings = engine.check(plan, caller).await?.warnings;
            let lines = warnings.iter().map(|warning| format!("\nWarning: {warning}"));
            Called::answer(format!("It is valid, and nothing has started.{}", lines.collect::<String>()))
        }
        Call::Resume { run, mut resume, waiting } => {
            if let Some(path) = resume.script_path.as_mut().filter(|_| resume.script.is_none()) {
                *path = caller.cwd.clone().unwrap_or_default().join(&path).to_string_lossy().into_owned();
            }
            resume.unattended = caller.unattended || is_headless;
            if let Some(budget) = resume.usage_budget.as_mut().filter(|it| it.cost_usd != Thresholds::default()) {
                caller.limit_flags.check_budget(*budget)?;
                budget.cost_usd = caller.limit_flags.held(budget.cost_usd);
            }
            let stored = engine.find(&run).await?;
            stored.permits(caller, Ledger::check_directed_by).await?;
            if resume.script.is_some() || resume.script_path.is_some() {
                stored.permits(caller, Ledger::check_rewritten_by).await?;
            }
            let spent_before = stored.document().await?.usage;
            let run = engine.resume(&run, resume, attachment(waiting)).await?;
            Called { spent_before, ..Called::started(run.document().await?, waiting, parent) }
        }
        Call::Order { run, order, waiting } => {
            let (text, next) = match order {
                Control::Steer { .. } => {
                    ("The message is queued, and arrives before the child's next turn.", Next::Answer)
                }
                Control::Reply { .. } if waiting == Waiting::Background => ("The child has the reply.", Next::Answer),
                Control::Reply { .. } => ("The child has the reply.", Next::Rejoin),
                _ => ("", Next::Report),
            };
            let run = engine.find(&run).await?;
            if matches!(order, Control::Steer { .. } | Control::Reply { .. }) {
                run.permits(caller, Ledger::check_directed_by).await?;
            }
            if matches!(order, Control::Reply { .. }) {
                run.document().await?.check_model_may_reply()?;
            }
            let run = run.control_and_wait(order).await?;
            // A report names the run itself.
            let text = if text.is_empty() { String::new() } else { format!("{text}\n[{}]", headline(&run)) };
            Called::new(text, vec![run], next)
        }
        Call::Status(ids) => about(engine, parent, &ids, Next::Report).await?,
        Call::Wait(ids) => about(engine, parent, &ids, Next::Wait).await?,
        Call::Diff(Target { run, step }) => {
            let run = engine.find(&run).await?;
            patches(&run, run.diff(step.as_deref()).await?, parent).await
        }
        Call::Stat(Target { run, step }) => {
            let run = engine.find(&run).await?;
            patches(&run, run.diff_stat(step.as_deref()).await?, parent).await
        }
        Call::Apply(Target { run, step }, only, to) => {
            caller.check_destination(&to)?;
            let run = engine.find(&run).await?;
            run.permits(caller, Ledger::check_settled_by).await?;
            patches(&run, run.apply_to(step.as_deref(), only, to).await?, parent).await
        }
        Call::Discard(Target { run, step }) => {
            let run = engine.find(&run).await?;
            run.permits(caller, Ledger::check_settled_by).await?;
            patches(&run, run.discard(step.as_deref()).await?, parent).await
        }
        Call::Guide => Called::answer(GUIDE),
        Call::List => list(engine, parent, caller, own).await?,
    })
}

async fn list(engine: &Engine, parent: &Parent, caller: &Caller, own: &OwnRuns) -> Result<Called, Error> {
    let (reader, caller, mut ids, program) = (engine.clone(), caller.clone(), own.all.clone(), parent.program);
    let (agents, ids) = blocking(move || {
        ids.reverse();
        // It does not remember the runs of its earlier sessions, which may still be under way.
        if program == Program::Other {
            let is_here = |run: &RunSummary| caller.cwd.iter().any(|folder| run.cwd.starts_with(folder));
            let fits = |run: &RunSummary| is_here(run) || ids.iter().any(|id| id == run.run_id.as_str());
            let found = reader.list_some(fits, RUNS_LISTED, Order::Urgency)?.runs;
            ids = found.iter().map(|run| run.run_id.to_string()).collect();
        }
        Ok::<_, Error>((reader.agents(&caller)?, ids))
    })
    .await?;
    let mut runs = Vec::new();
    // `gc` may have removed some.
    for id in ids.iter().take(RUNS_LISTED) {
        let Ok(run) = engine.find(id).await else { continue };
        runs.extend(run.document().await.ok());
    }
    Ok(Called::answer(listing(&agents, &runs, parent)))
}

async fn about(engine: &Engine, parent: &Parent, ids: &[String], next: Next) -> Result<Called, Error> {
    if ids.is_empty() {
        return Ok(Called::answer(match parent.program {
            Program::Pi => "You have started no runs.",
            Program::Other => r#"You have started no runs in this session. Action "list" shows earlier ones."#,
        }));
    }
    let mut runs = Vec::new();
    for id in ids {
        runs.push(engine.find(id).await?.document().await?);
    }
    Ok(Called::new("", runs, next))
}

async fn patches(run: &RunHandle, patches: Patches, parent: &Parent) -> Called {
    // Half is left for each patch's heading, and for its path.
    let share = match parent.result_limit {
        Some(limit) => limit.share(if patches.steps.len() > 1 { 2 * patches.steps.len() } else { 1 }),
        None => Size::of_bytes(DIFF_BYTES / patches.steps.len().max(1)),
    };
    let say = |PatchReport { id, patch_path, outcome, .. }: &PatchReport| match outcome {
        PatchOutcome::Shown { patch, .. } if !share.holds(patch) => {
            let start = share.head(patch);
            format!("=== {id} ===\n{start}\n[Cut short. The whole patch is {}]", patch_path.display())
        }
        PatchOutcome::Shown { patch, .. } if !patch.is_empty() => format!("=== {id} ===\n{patch}"),
        PatchOutcome::Applied { files } => format!("{id}: applied to {}", excerpt(&files.join(", "), 1000)),
        PatchOutcome::Measured { stat } => format!("=== {id} ===\n{}", share.head(stat)),
        PatchOutcome::Conflicted { files } => {
            format!("{id}: applied, with conflict markers to resolve in {}", excerpt(&files.join(", "), 1000))
        }
        PatchOutcome::Committed { branch, commits } => {
            let commits: Vec<_> =
                commits.iter().map(|commit| format!("{:.12} {}", commit.id, commit.subject)).collect();
            let branch = branch.as_deref().unwrap_or("the detached HEAD");
            format!("{id}: committed to {branch}: {}", excerpt(&commits.join("; "), 1000))
        }
        PatchOutcome::AlreadyApplied => format!("{id}: the checkout already has these changes"),
        PatchOutcome::Discarded => format!("{id}: discarded"),
        _ => format!("{id}: no changes"),
    };
    let warnings = patches.warnings.iter().map(|warning| format!("Warning: {warning}"));
    // What was done must be told even if the run cannot be read again.
    let name = run.document().await.ok().map(|run| format!("[{}]", headline(&run)));
    Called::answer(patches.steps.iter().map(say).chain(warnings).chain(name).collect::<Vec<_>>().join("\n"))
}
