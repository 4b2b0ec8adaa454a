//! Holds a child's models against the settings' `modelScope`. Every file's lists apply, so a project can only narrow.

use super::Admission;
use super::child::Stack;
use super::model_names::bare;
use crate::Refusal;
use crate::agent::{AllowedModels, Enforcement};
use crate::backend::Backend;
use crate::child::{ModelChoice, Powers};
use crate::config::tools::matches;
use crate::plan::Thinking;

impl Admission<'_> {
    pub(super) fn check_model_scope(
        &mut self,
        stack: &Stack,
        powers: &Powers,
        model: &ModelChoice,
        fallbacks: &[ModelChoice],
    ) -> Result<(), Refusal> {
        let (catalog, backend) = (self.world.catalog, stack.backend());
        let applies = |list: &AllowedModels| {
            let is_for_agent = list.agent.as_ref().is_none_or(|name| catalog.is_named(stack.agent, name));
            backend.is_agent() && list.enforcement != Enforcement::Off && is_for_agent
        };
        let lists = catalog.settings.iter().flat_map(|file| file.model_scope.0.iter().map(move |list| (file, list)));
        for (settings, list) in lists.filter(|(_, list)| applies(list)) {
            // Only pi can say what a name stands for, and what its default is.
            if backend == Backend::Pi && self.world.models.is_none() {
                self.want_models(powers);
                return Ok(());
            }
            let fallbacks = fallbacks.iter().map(|it| ("fallbackModels", it, stack.call.fallback_models.is_some()));
            for (field, model, is_of_step) in
                [("model", model, stack.call.model.is_some())].into_iter().chain(fallbacks)
            {
                let message = match &model.id {
                    Some(id) if self.is_on(list, id) => continue,
                    Some(id) => format!("`{id}` is outside `modelScope`"),
                    None => format!("backend `{backend}` would pick its own model, which `modelScope` cannot check"),
                };
                let (allowed, file) = (list.patterns.join(", "), settings.path.display());
                let hint = format!("name one that it allows: {allowed}; or the user can widen the scope in {file}");
                let refusal = Refusal::new(stack.place.key(field), message, hint);
                if is_of_step || list.enforcement == Enforcement::Strict || model.id.is_none() {
                    return Err(refusal);
                }
                self.warn(refusal.to_string());
            }
        }
        Ok(())
    }

    fn is_on(&self, list: &AllowedModels, id: &str) -> bool {
        let is_parents = self.parent().id.as_deref() == Some(id);
        let id = id.to_lowercase();
        // pi's `enabledModels` may leave out the provider, and add a thinking level.
        let is_enabled = |pattern: &String| {
            let suffixed = pattern.rsplit_once(':').filter(|(_, level)| Thinking::named(level).is_some());
            let pattern = suffixed.map_or(pattern.as_str(), |(pattern, _)| pattern).to_lowercase();
            matches(&pattern, &id) || matches(&pattern, bare(&id))
        };
        list.patterns.iter().any(|pattern| match pattern.to_lowercase().as_str() {
            "inherit" => is_parents,
            "scoped" => is_parents || self.world.catalog.enabled_models.iter().any(is_enabled),
            pattern => matches(pattern, &id),
        })
    }
}
