//! How a person or a model names a step: by its ID, or by a label that only it has.

use crate::text::excerpt;
use crate::{Refusal, Remedy, StepId};

/// The position, among these IDs and labels, of the step that `name` stands for. An ID outranks a label.
pub(crate) fn position(name: &str, steps: &[(&StepId, String)]) -> Result<usize, Refusal> {
    let name = name.trim();
    if let Some(position) = steps.iter().position(|(id, _)| id.as_str() == name) {
        return Ok(position);
    }
    let labelled: Vec<usize> = (0..steps.len()).filter(|position| steps[*position].1 == name).collect();
    match labelled.as_slice() {
        &[only] => Ok(only),
        [] => {
            let is_unique = |label: &&str| steps.iter().filter(|(_, other)| other == label).count() == 1;
            // Telling which labels are unique takes long among many steps, which are too many to list in any case.
            let labels = steps.iter().take(100).map(|(_, label)| label.as_str()).filter(is_unique);
            let names = steps.iter().map(|(id, _)| id.as_str()).chain(labels);
            Err(Refusal::unknown_of("step", "step", name, names, Remedy::ListSteps))
        }
        several => {
            let message = format!("{} steps have the label `{}`", several.len(), excerpt(name, 100));
            let ids: Vec<&str> = several.iter().map(|position| steps[*position].0.as_str()).collect();
            Err(Refusal::new("step", message, format!("name one by its ID: {}", Refusal::some_of(&ids))))
        }
    }
}
