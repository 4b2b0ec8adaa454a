//! Orders for a run, and the patches of its worktrees.

use muster_core::control::Control;
use muster_runner::{Engine, Error, Patches};

use crate::args::Target;
use crate::output::{Output, print_file};
use crate::render;

pub async fn order(
    engine: &Engine,
    target: Target,
    order: impl FnOnce(Option<String>) -> Control,
    output: Output,
) -> Result<(), Error> {
    output.result(&engine.open(&target.id)?.control_and_wait(order(target.step)).await?, render::status)
}

/// As text, the patches go out whole and unchanged, so that `git apply` takes them.
pub fn diff(patches: &Patches, output: Output) -> Result<(), Error> {
    match output {
        Output::Json => output.result(patches, render::patches),
        Output::Text => patches.steps.iter().try_for_each(|step| print_file(&step.patch_path)),
    }
}
