//! `muster run`, `resume` and `wait`: read the plan, follow the run, print its result.

use std::ffi::OsStr;
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use muster_core::Refusal;
use muster_core::admit::Caller;
use muster_core::control::{Control, Resume};
use muster_core::journal::Entry;
use muster_core::plan::{LimitFlags, Written};
use muster_core::view::Document;
use muster_runner::{Attachment, Engine, Error, RunHandle, Update, read_plan, read_plan_file};
use serde_json::{Map, Value, json};

use crate::args::{PlanArgs, ResumeArgs};
use crate::output::{Output, answer, say, warning};
use crate::progress::Progress;
use crate::prompt::Prompt;
use crate::render;
use crate::signals::Interrupts;

/// Any other dot may be a part of a saved plan's name.
const FILE_EXTENSIONS: [&str; 6] = ["json", "yaml", "yml", "md", "js", "mjs"];
const PRINT_GRACE: Duration = Duration::from_secs(1);

pub fn attachment(detach: bool) -> Attachment {
    if detach { Attachment::Detached } else { Attachment::Attached }
}

pub async fn run(engine: &Engine, args: PlanArgs, attachment: Attachment, output: Output) -> Result<ExitCode, Error> {
    let (plan, mut caller) = read(args)?;
    caller.unattended = attachment == Attachment::Attached && !Prompt::new().can_ask();
    let workflow = engine.admit(plan, &caller).await?;
    workflow.warnings().iter().for_each(|text| say(&warning(text)));
    let interrupts = Interrupts::catch()?;
    attend(engine, &engine.start(workflow, attachment).await?, 0, attachment, interrupts, output).await
}

pub async fn resume(engine: &Engine, args: ResumeArgs, output: Output) -> Result<ExitCode, Error> {
    let budget = json!({"costUsd": args.max_cost, "tokens": args.max_tokens});
    let mut resume = Resume::default();
    resume.step = args.step;
    resume.message = args.message;
    resume.max_items = args.max_items;
    resume.max_children = args.max_children;
    if let Some(path) = args.script {
        let not_a_script = || Refusal::new(&path, "it is no script", "name a file that ends in .js");
        resume.script = Some(read_file(path.as_ref())?["script"].as_str().ok_or_else(not_a_script)?.to_owned());
        resume.script_path = Some(path);
    }
    resume.usage_budget = Some(budget.try_into()?);
    resume.unattended = !Prompt::new().can_ask();
    let (attachment, interrupts) = (attachment(args.detach), Interrupts::catch()?);
    let history = match attachment {
        // A run that cannot be read is left for the resume to refuse.
        Attachment::Attached => engine.open(&args.id).and_then(|run| run.last_seq()).unwrap_or(0),
        _ => 0,
    };
    attend(engine, &engine.resume(&args.id, resume, attachment).await?, history, attachment, interrupts, output).await
}

/// Prints a detached run's status, or follows an attached one from the end of its `history` and prints its result.
async fn attend(
    engine: &Engine,
    run: &RunHandle,
    history: u64,
    attachment: Attachment,
    mut interrupts: Interrupts,
    output: Output,
) -> Result<ExitCode, Error> {
    if attachment == Attachment::Detached {
        return output.result(&run.document().await?, render::status).map(|()| ExitCode::SUCCESS);
    }
    say(&format!("run {}", run.id()));
    let document = follow(run, Progress::new(run.id(), history), Some(&mut interrupts)).await?;

    // stdout may be full. While the result waits for its reader, the pool must still end, and Ctrl-C must still work.
    let run = run.clone();
    let printed = tokio::task::spawn_blocking(move || report(&run, &document, output));
    let interrupted = async {
        // A Ctrl-C that was meant for the run must not cut off its result.
        tokio::time::sleep(PRINT_GRACE).await;
        interrupts.next().await;
    };
    engine.shutdown().await;
    tokio::select! {
        printed = printed => printed.unwrap_or(Ok(ExitCode::FAILURE)),
        () = interrupted => Ok(ExitCode::FAILURE),
    }
}

pub fn read(args: PlanArgs) -> Result<(Value, Caller), Error> {
    let mut plan = match &args.plan {
        Some(path) => read_file(path)?,
        None => json!({"agent": args.agent, "model": args.model}),
    };
    let mut caller = Caller::default();
    caller.plan_awaits_task = args.task.is_none() && args.plan.is_some_and(|path| path != Path::new("-"));
    let given = [("task", args.task.map(Value::from)), ("args", joined(args.args, args.arg)?)];
    Written::give(&mut plan, given.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect())?;
    caller.project_trusted = args.approve.then_some(true);
    caller.limit_flags = LimitFlags {
        max_cost: args.max_cost,
        max_tokens: args.max_tokens,
        timeout_ms: args.timeout,
        cost_ceiling: None,
    };
    Ok((plan, caller))
}

fn joined(json: Option<Value>, texts: Vec<(String, String)>) -> Result<Option<Value>, Refusal> {
    if texts.is_empty() {
        return Ok(json.filter(|json| *json != json!({})));
    }
    let Value::Object(mut values) = json.unwrap_or_else(|| Map::new().into()) else {
        return Err(Refusal::new("--arg", "it can only add to `--args` that are an object", "give one of the two"));
    };
    values.extend(texts.into_iter().map(|(name, text)| (name, text.into())));
    Ok(Some(values.into()))
}

pub fn read_file(path: &Path) -> Result<Value, Refusal> {
    if path == Path::new("-") {
        return read_plan(std::io::stdin().lock());
    }
    let is_of_a_file = |extension: &OsStr| FILE_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known));
    let is_name = path.components().count() == 1 && !path.extension().is_some_and(is_of_a_file);
    if is_name && (path.is_dir() || !path.exists()) {
        return Ok(json!({"workflow": path.to_string_lossy()}));
    }
    let file = File::open(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            Refusal::new("", "there is no such file", "check the path, or leave it out and give only -t TASK")
        }
        kind => Refusal::new("", format!("it cannot be read: {kind}"), "check the path and its permissions"),
    });
    read_plan_file(file.map_err(|refusal| refusal.within(path.display()))?, path)
}

/// Follows another process's run from where it stands. Ctrl-C ends only the wait.
pub async fn wait(run: &RunHandle, output: Output) -> Result<ExitCode, Error> {
    let (history, document) = (run.last_seq()?, run.document().await?);
    if document.state.is_over() {
        return report(run, &run.wait().await?, output);
    }
    let progress = Progress::joining(&document, history);
    report(run, &follow(run, progress, None).await?, output)
}

/// Shows a run's progress, and takes the answers to its questions. With `interrupts`, Ctrl-C stops it.
async fn follow(
    run: &RunHandle,
    mut progress: Progress,
    mut interrupts: Option<&mut Interrupts>,
) -> Result<Document, Error> {
    let (mut feed, mut prompt) = (run.subscribe(0).await?, Prompt::new());
    loop {
        progress.keep_still(prompt.is_asking());
        tokio::select! {
            // An answer is taken only once the prompt has caught up with the run.
            biased;
            () = next_of(&mut interrupts) => {
                progress.line("stopping");
                run.control(Control::Stop { step: None }).await?;
            }
            update = feed.next() => match update {
                Ok(Some(Update::Recorded(json))) => {
                    let Ok(entry) = serde_json::from_str::<Entry>(json.get()) else { continue };
                    prompt.note(&entry.fact);
                    progress.recorded(entry);
                }
                Ok(Some(Update::Live(news))) => progress.live(news),
                // Events that cannot be read cost only the progress lines, not the result.
                Ok(None) | Err(_) => return run.wait().await,
            },
            order = prompt.answer() => {
                if let Err(refusal) = run.control(order).await {
                    progress.line(&warning(&refusal.to_string()));
                }
            }
            () = progress.animate() => {}
        }
    }
}

/// With none to catch, it never returns.
async fn next_of(interrupts: &mut Option<&mut Interrupts>) {
    match interrupts {
        Some(interrupts) => interrupts.next().await,
        None => std::future::pending().await,
    }
}

/// Prints an ended run: its whole output on stdout, and how it ended on stderr.
fn report(run: &RunHandle, document: &Document, output: Output) -> Result<ExitCode, Error> {
    say(&render::ending(document));
    output.result(document, |document| {
        let whole = document.truncated.then(|| run.whole_output().ok()).flatten();
        answer(whole.as_deref().unwrap_or(&document.output))
    })?;
    Ok(if document.success { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
