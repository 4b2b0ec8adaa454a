//! The extensions that a child loads by name, in place of those that pi finds or besides them.

use std::path::Path;

use super::child::Stack;
use super::{Admission, resolve};
use crate::Refusal;
use crate::agent::{Layer, Origin, Settings};
use crate::backend::Backend;
use crate::plan::Names;
use crate::types::refusal::nearest;

/// The extensions that come with pi.
const OF_PI: [&str; 4] = ["mcp", "codemode", "tool-search", "llama.cpp"];

/// Extensions as one field names them.
pub(super) struct List<'a> {
    field: &'static str,
    names: &'a [String],
    layer: Option<Layer<'a>>,
}

impl<'a> List<'a> {
    fn of(field: &'static str, names: &'a [String], layer: Option<Layer<'a>>) -> Self {
        Self { field, names, layer }
    }

    fn of_settings(field: &'static str, names: &'a Names, settings: &'a Settings) -> Self {
        let layer = Layer { traits: &settings.defaults.step, origin: settings.origin, file: &settings.path };
        Self::of(field, &names.0, Some(layer))
    }
}

impl Admission<'_> {
    /// The list that takes the place of the extensions that pi finds, if there is one.
    pub(super) fn listed_extensions<'s>(&'s self, stack: &Stack<'s>) -> Option<List<'s>> {
        let by_default = self.settings_for(stack).filter_map(|settings| {
            let names = settings.default_extensions.as_ref()?;
            // An empty list runs no code, but it would take the user's guards away.
            let may_set = settings.origin != Origin::Project || !names.0.is_empty() || self.project_trusted();
            may_set.then(|| List::of_settings("subagents.defaultExtensions", names, settings))
        });
        stack.all(|o| &o.extensions).map(|it| List::of("extensions", &it.value.0, it.layer)).chain(by_default).next()
    }

    /// The settings whose default extensions a child gets. Only pi has any.
    fn settings_for(&self, stack: &Stack) -> impl Iterator<Item = &Settings> {
        let is_pi = stack.backend() == Backend::Pi;
        self.world.catalog.settings.iter().filter(move |_| is_pi)
    }

    pub(super) fn extensions(&self, stack: &Stack, cwd: &Path) -> Result<Vec<String>, Refusal> {
        let in_tools = stack.first(|o| &o.tools).map(|it| List::of("tools", &it.value.extensions, it.layer));
        let added =
            stack.layers.iter().map(|it| List::of("subagentOnlyExtensions", &it.traits.added_extensions, Some(*it)));
        let for_all = self.settings_for(stack).map(|settings| {
            List::of_settings("subagents.defaultSubagentOnlyExtensions", &settings.added_extensions, settings)
        });
        let lists = self.listed_extensions(stack).into_iter().chain(in_tools).chain(added).chain(for_all);
        let mut sources = Vec::new();
        for List { field, names, layer } in lists.filter(|list| !list.names.is_empty()) {
            self.may_run_code(stack, layer, field)?;
            let bases: Vec<&Path> = layer.and_then(|layer| layer.file.parent()).into_iter().chain([cwd]).collect();
            let place = stack.place_of(layer, field);
            self.may_add_extensions(layer.map(|layer| layer.origin), &place)?;
            for name in names {
                sources.push(self.extension(name, &bases, &place)?);
            }
        }
        for name in &self.world.caller.required_extensions {
            sources.push(self.extension(name, &[&self.cwd], "requiredExtensions")?);
        }
        for settings in self.world.catalog.settings.iter().filter(|settings| !settings.required_extensions.is_empty()) {
            let place = format!("{}: subagents.requiredExtensions", settings.path.display());
            if settings.origin == Origin::Project && !self.project_trusted() {
                return Err(Refusal::untrusted(place, "the project is not trusted"));
            }
            self.may_add_extensions(Some(settings.origin), &place)?;
            for name in &settings.required_extensions {
                sources.push(self.extension(name, &[settings.path.parent().unwrap_or(cwd)], &place)?);
            }
        }
        Ok(sources)
    }

    /// An extension as pi's `-e` takes it. A bare name is that of an installed one, and a path is looked for under
    /// each of `bases`.
    fn extension(&self, name: &str, bases: &[&Path], place: &str) -> Result<String, Refusal> {
        if self.ceiling.deny_extensions {
            let message = format!("extension `{name}` is outside the capability ceiling");
            return Err(Refusal::new(place, message, "remove it, or lift `denyExtensions`"));
        }
        if ["builtin:", "npm:", "git:", "https://"].iter().any(|scheme| name.starts_with(scheme)) {
            return Ok(name.to_owned());
        }
        let surroundings = self.world.surroundings;
        let installed = surroundings.extensions(self.project_trusted().then_some(&self.cwd));
        let paths = bases.iter().map(|base| resolve(base, name.as_ref(), surroundings));
        let mut paths = installed.get(&name.to_lowercase()).cloned().into_iter().chain(paths);
        let found = paths.find(|path| surroundings.exists(path)).map(|path| path.to_string_lossy().into_owned());
        found.or_else(|| OF_PI.contains(&name).then(|| format!("builtin:{name}"))).ok_or_else(|| {
            let hint = match nearest(name, &installed.keys().map(String::as_str).collect::<Vec<_>>()).first() {
                Some(near) => format!("did you mean `{near}`?"),
                None => "install it in pi, or give its path, or a source such as `npm:NAME` or `builtin:mcp`".into(),
            };
            Refusal::new(place, format!("extension `{name}` does not exist"), hint)
        })
    }
}
