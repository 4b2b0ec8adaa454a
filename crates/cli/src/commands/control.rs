//! Orders for a run.

use muster_core::control::Control;
use muster_runner::{Engine, Error};

use crate::args::Target;
use crate::output::Output;
use crate::render;

pub async fn order(
    engine: &Engine,
    target: Target,
    order: impl FnOnce(Option<String>) -> Control,
    output: Output,
) -> Result<(), Error> {
    output.result(&engine.open(&target.id)?.control_and_wait(order(target.step)).await?, render::status)
}
