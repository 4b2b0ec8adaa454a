//! Which models a child runs on. No model is used that nobody named.

use super::Admission;
use super::child::Stack;
use super::model_names::{Found, bare, find, newest_of_family, provider};
use crate::Refusal;
use crate::child::{ModelChoice, Models, Powers};
use crate::plan::Thinking;

/// Claude Code's names for model families. Only an agent file or a script may use them.
const FAMILIES: [&str; 3] = ["sonnet", "opus", "haiku"];
/// pi's own level when nobody sets one.
const PI_THINKING: Thinking = Thinking::Medium;

/// A model's name, and where it was written.
struct Named<'a> {
    name: &'a str,
    place: String,
    in_agent_file: bool,
}

impl Admission<'_> {
    pub(super) fn models(
        &mut self,
        stack: &Stack,
        powers: &Powers,
    ) -> Result<(ModelChoice, Vec<ModelChoice>), Refusal> {
        let settings = &self.world.catalog.settings;
        let of_settings = settings.iter().find_map(|settings| {
            let place = format!("{}: subagents.defaultModel", settings.path.display());
            Some(Named { name: settings.default_model.as_ref()?, place, in_agent_file: false })
        });
        let in_agent_file = |file: Option<&std::path::Path>| file == Some(&stack.agent.path);
        let primary = stack.first(|o| &o.model).map(|setting| Named {
            name: setting.value,
            place: stack.place_of(setting.layer, "model"),
            in_agent_file: in_agent_file(setting.layer.map(|layer| layer.file)),
        });
        let fallbacks = stack.first(|o| &o.fallback_models).into_iter().flat_map(|setting| {
            let in_agent_file = in_agent_file(setting.layer.map(|layer| layer.file));
            let place = stack.place_of(setting.layer, "fallbackModels");
            setting.value.0.iter().map(move |name| Named { name, place: place.clone(), in_agent_file })
        });

        let mut model = match primary.or(of_settings) {
            Some(named) => self.choose(stack, &named, powers)?,
            None => self.parent(),
        };
        // A suffix on the call's own model outranks a settings override.
        let suffix_of_call = model.thinking.filter(|_| stack.call.model.is_some());
        model.thinking = self.thinking(stack, stack.call.thinking.or(suffix_of_call), model.thinking)?;
        let mut others: Vec<ModelChoice> = Vec::new();
        for named in fallbacks {
            let mut fallback = self.choose(stack, &named, powers)?;
            fallback.thinking = self.thinking(stack, stack.call.thinking, fallback.thinking)?;
            if fallback.id.is_some() && fallback != model && !others.contains(&fallback) {
                others.push(fallback);
            }
        }
        Ok((model, others))
    }

    pub(super) fn parent(&self) -> ModelChoice {
        let default = || self.world.models?.default.clone();
        ModelChoice { id: self.world.caller.model.clone().or_else(default), thinking: None }
    }

    /// The parent's provider, if any override depends on it.
    pub(super) fn provider_for_overrides(&mut self) -> Option<String> {
        let mut overrides = self.world.catalog.settings.iter().flat_map(|settings| &settings.overrides);
        overrides.find(|it| it.provider.is_some())?;
        let parent = self.parent().id;
        if parent.is_none() && self.world.models.is_none() {
            self.want_models(&Powers { project_trusted: self.trust_given(&self.cwd), ..Powers::default() });
        }
        parent.map(|model| provider(&model).to_owned())
    }

    /// Asks for the plan to be admitted again, with the models that a child with these powers has.
    pub(super) fn want_models(&mut self, powers: &Powers) {
        // The child with the most extensions knows the most providers.
        let wanted = self
            .models_wanted
            .get_or_insert_with(|| Powers { project_trusted: powers.project_trusted, ..Powers::default() });
        let new = powers.extensions.iter().filter(|source| !wanted.extensions.contains(source));
        wanted.extensions.extend(new.cloned().collect::<Vec<_>>());
        if self.ceiling.deny_extensions {
            wanted.ambient_extensions = powers.ambient_extensions;
        }
    }

    /// The model that a name stands for, with the thinking level of its suffix.
    fn choose(&mut self, stack: &Stack, named: &Named, powers: &Powers) -> Result<ModelChoice, Refusal> {
        let name = named.name.trim();
        let is_whole_id = |models: &Models| models.available.iter().any(|model| model == name || bare(model) == name);
        let suffixed = name.rsplit_once(':').and_then(|(name, level)| Some((name, Some(Thinking::named(level)?))));
        let (name, thinking) = suffixed.filter(|_| !self.world.models.is_some_and(is_whole_id)).unwrap_or((name, None));
        let parent = self.parent();
        if name.eq_ignore_ascii_case("inherit") || parent.id.as_deref() == Some(name) {
            return Ok(ModelChoice { thinking, ..parent });
        }
        let Some(models) = self.world.models else {
            self.want_models(powers);
            return Ok(ModelChoice { id: Some(name.to_owned()), thinking });
        };
        let of_settings = || self.world.catalog.settings.iter().find_map(|settings| settings.default_provider.clone());
        let preferred = stack.of_agent(|traits| traits.default_provider.clone()).or_else(of_settings);
        let home = preferred.as_deref().or(parent.id.as_deref().map(provider));
        if (named.in_agent_file || self.world.caller.in_script.is_some())
            && FAMILIES.iter().any(|family| family.eq_ignore_ascii_case(name))
        {
            let id = newest_of_family(models, &name.to_lowercase(), home);
            if id.is_none() {
                self.warn(format!("{}: none of your models is a `{name}`, so the parent's model is used", named.place));
            }
            return Ok(ModelChoice { id: id.or(parent.id), thinking });
        }
        let found = find(models, name, home, &named.place).map_err(|mut refusal| {
            if named.in_agent_file {
                let agent = &stack.agent.name;
                refusal.hint += &format!("; `subagents.agentOverrides.{agent}` in pi's settings can name another");
            }
            refusal
        });
        let id = match found? {
            Found::Exactly(id) => id,
            Found::Loosely(id) => {
                self.warn(format!("{}: `{name}` is taken for `{id}`, the only model like it", named.place));
                id
            }
        };
        Ok(ModelChoice { id: Some(id.to_owned()), thinking })
    }

    /// The call's level, then an override's, the suffix's, the agent's, the settings' and the parent's.
    fn thinking(
        &self,
        stack: &Stack,
        of_call: Option<Thinking>,
        suffix: Option<Thinking>,
    ) -> Result<Option<Thinking>, Refusal> {
        let mut overrides = stack.layers.iter().take_while(|layer| layer.file != stack.agent.path);
        let asked = of_call
            .or_else(|| overrides.find_map(|layer| layer.traits.options.thinking))
            .or(suffix)
            .or(stack.agent.traits.options.thinking)
            .or_else(|| self.standing.first(|defaults| defaults.step.options.thinking))
            .or_else(|| self.world.catalog.settings.iter().find_map(|settings| settings.default_thinking));
        let inherited = self.world.caller.thinking;
        match (asked, self.ceiling.max_thinking) {
            (Some(asked), _) => self.within_ceiling(stack, asked).map(Some),
            (None, Some(most)) => Ok(Some(inherited.unwrap_or(PI_THINKING).min(most))),
            (None, None) => Ok(inherited),
        }
    }

    pub(super) fn within_ceiling(&self, stack: &Stack, asked: Thinking) -> Result<Thinking, Refusal> {
        let Some(most) = self.ceiling.max_thinking.filter(|most| asked > *most) else { return Ok(asked) };
        let message = format!("thinking level `{asked}` is above the capability ceiling");
        Err(Refusal::new(stack.place.key("thinking"), message, format!("set `thinking` to `{most}` or lower")))
    }
}
