//! A shell step: what its command is given, and what the command's end means.

use std::sync::Arc;

use serde_json::{Value, json};

use super::context::StepContext;
use super::phase::{Phase, Transition};
use crate::backend::Recipe;
use crate::child::Exited;
use crate::journal::Fact;
use crate::ledger::{Placeholders, StepIx};
use crate::text::{printable, tail};
use crate::{Ledger, OutputSchema, StopReason, Verdict};

/// Linux starts no program with a longer `NAME=value`.
const MAX_VARIABLE_BYTES: usize = (128 << 10) - 1;
/// How much of the end of a command's output its error quotes.
const QUOTED_BYTES: usize = 1000;

/// How to start the step's program. A shell step's variables have their placeholders filled in.
pub(super) fn recipe(ledger: &Ledger, step: StepIx) -> Result<Recipe, Verdict> {
    let mut recipe = ledger[step].spec.recipe.clone();
    let Recipe::Shell(script) = &mut recipe else { return Ok(recipe) };
    for (name, value) in &mut script.env {
        let unfit = |why: &str| {
            let error = format!("env.{name} {why}, which no variable can; pass it in `task`, and read it from stdin");
            Verdict::failed(StopReason::SpawnError, error)
        };
        let filled = Placeholders { ledger, step }.fill(value);
        let filled = filled.filter(|filled| name.len() + 1 + filled.len() <= MAX_VARIABLE_BYTES);
        *value = filled.ok_or_else(|| unfit("holds 128 KiB or more"))?;
        if value.contains('\0') {
            return Err(unfit("holds a NUL byte"));
        }
    }
    Ok(recipe)
}

/// Records what the command has printed, even if it was cut off. Only one that ran to its end is judged.
pub(super) fn exited(cx: &mut StepContext, phase: &Phase, exited: &Exited) -> Option<Transition> {
    let Exited { code, stdout, stderr, is_cut } = exited;
    let value = match &cx.spec.output_schema {
        Some(schema) => value_in(stdout, schema),
        None => Ok(json!({"exitCode": code, "stdout": stdout, "stderr": stderr})),
    };
    // Most programs explain a failure on stderr, which is noise after a success.
    let streams = [stdout.trim_end(), if *code == Some(0) { "" } else { stderr.trim_end() }];
    let text = streams.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n");
    let failure = match (code, &value) {
        (Some(0), Ok(_)) => None,
        (Some(0), Err(faults)) => {
            let error = format!("the command's stdout does not match `outputSchema`:\n{faults}");
            Some(Verdict::partial(StopReason::SchemaMismatch, error))
        }
        _ => Some(Verdict::failed(StopReason::CommandFailed, describe_failure(*code, &text))),
    };
    let is_judged = *phase == Phase::Working;
    let answer = is_judged && failure.is_none();
    cx.record(Fact::StepExited { step: cx.id(), text: text.into(), value: value.ok().map(Arc::new), answer });
    if *is_cut {
        cx.warn("only the end of the command's output is kept; to keep it all, redirect it to a file");
    }
    is_judged.then(|| failure.map_or(Transition::Answered, Transition::Finish))
}

/// The whole of stdout, as JSON or else as one string.
fn value_in(stdout: &str, schema: &OutputSchema) -> Result<Value, String> {
    let matching = |value: Value| schema.check(&value).map(|()| value);
    let as_json = serde_json::from_str(stdout).map_err(|error| format!("- it is not JSON: {error}")).and_then(matching);
    as_json.or_else(|faults| matching(stdout.trim_end().into()).map_err(|_| faults))
}

fn describe_failure(code: Option<i32>, output: &str) -> String {
    let how = code.map_or("was killed".into(), |code| format!("exited with status {code}"));
    match printable(tail(output, QUOTED_BYTES)).trim() {
        "" => format!("the command {how}"),
        output => format!("the command {how}: {output}"),
    }
}
