//! What a child is told: its task, its system prompt, and every later message of ours.

use std::path::Path;

use sha2::{Digest, Sha256};

use crate::agent::PromptMode;
use crate::child::{Launch, Setup};
use crate::ledger::{Scope, StepIx};
use crate::plan::Permission;
use crate::template::MAX_EXPANDED_BYTES;
use crate::{Ledger, StopReason, Verdict};

pub(super) const CONTINUE: &str = "You were interrupted. Continue the task from where you left off, and do not \
    repeat work that is done. If a tool call has no result, check what it did before you run it again.";

const SUBMIT: &str = "When you are done, call the structured_output tool with your result as `value`.";

pub(super) fn submit_again(faults: Option<&str>) -> String {
    match faults {
        Some(faults) => {
            format!("The value does not match the schema:\n{faults}\n\nCorrect it, and call structured_output.")
        }
        None => format!("You have not submitted a result. {SUBMIT}"),
    }
}

/// The first message: the expanded task, and what the step's settings add to it.
pub(super) fn task(ledger: &Ledger, step: StepIx) -> Result<String, Verdict> {
    let spec = &ledger[step].spec;
    let task = Scope { ledger, step }.expand(&spec.task).ok_or_else(|| {
        let limit = MAX_EXPANDED_BYTES >> 20;
        let error =
            format!("the task expands to more than {limit} MiB; pass long answers with `outputMode: file-only`");
        Verdict::failed(StopReason::SpawnError, error)
    })?;
    if task.trim().is_empty() {
        return Err(Verdict::failed(StopReason::SpawnError, "the task is empty once its placeholders are filled in"));
    }
    let reads: Vec<String> =
        spec.reads.iter().map(|path| ledger.dir.shared().join(path).display().to_string()).collect();
    let progress = ledger.dir.progress();
    let parts = [
        (!reads.is_empty()).then(|| format!("[Read from: {}]", reads.join(", "))),
        Some(task),
        spec.progress.then(|| {
            format!(
                "As you work, append short notes on your progress to {}. Other agents share it.",
                progress.display()
            )
        }),
        ledger.output_file(step).map(|path| output_note(&path)),
    ];
    Ok(paragraphs(parts))
}

pub(super) fn launch(ledger: &Ledger, step: StepIx) -> Launch {
    let (id, spec) = (&ledger[step].id, &ledger[step].spec);
    let persona =
        |mode| spec.persona.as_ref().filter(|persona| persona.mode == mode).map(|persona| persona.text.clone());
    let skills = spec.skills.iter().map(|skill| {
        Some(format!("Use the skill \"{}\", from {}:\n\n{}", skill.name, skill.path.display(), skill.text.trim()))
    });
    let notes =
        [ledger.output_file(step).map(|path| output_note(&path)), spec.output_schema.as_ref().map(|_| SUBMIT.into())];
    let append = [persona(PromptMode::Append).map(|text| text.to_string())].into_iter().chain(skills).chain(notes);
    Launch {
        cwd: spec.cwd.clone(),
        host: spec.host,
        session: Some(ledger.dir.step(id).session()),
        model: spec.model.clone(),
        powers: spec.powers.clone(),
        setup: Setup {
            replace_prompt: persona(PromptMode::Replace),
            append_prompt: paragraphs(append),
            output_schema: spec.output_schema.clone(),
            ask_before_tools: spec.permissions.values().any(|rule| *rule != Permission::Allow),
            ask_before_model: false,
        },
    }
}

fn output_note(path: &Path) -> String {
    format!(
        "Your output file is {}, whatever other file is named elsewhere. Your final message is saved there, unless you \
         write that file yourself.",
        path.display()
    )
}

fn paragraphs(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

/// SHA-256 of all that shapes a child's work. The same step in another run has the same digest.
pub(super) fn digest(ledger: &Ledger, step: StepIx, task: &str) -> String {
    let task = task.replace(&*ledger.dir.path().to_string_lossy(), "");
    let mut launched = serde_json::json!({"spec": ledger[step].spec, "task": task});
    launched.sort_all_objects();
    Sha256::digest(launched.to_string()).iter().map(|byte| format!("{byte:02x}")).collect()
}
