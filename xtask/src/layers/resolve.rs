//! Follows a path through imports and re-exports, so that `crate::Ledger` counts as a use of `ledger`.

use super::source::{Crate, Segments};

/// `use a::a` would otherwise be followed for ever.
const MAX_IMPORTS_FOLLOWED: usize = 16;

/// One module's mention of something.
pub struct Reference<'a> {
    pub from: &'a Segments,
    pub to: Target,
    /// `FILE:LINE`.
    pub place: &'a str,
}

pub enum Target {
    /// Something that this module of the same crate defines.
    Module(Segments),
    /// Anything else, by its whole path.
    Other(String),
}

impl Crate {
    pub fn references(&self) -> impl Iterator<Item = Reference<'_>> {
        self.modules.iter().flat_map(move |(from, module)| {
            module.paths.iter().map(move |path| {
                let to = self.resolve(from.clone(), &path.value, MAX_IMPORTS_FOLLOWED);
                Reference { from, to, place: &path.place }
            })
        })
    }

    fn resolve(&self, mut module: Segments, path: &[String], imports_left: usize) -> Target {
        for (index, segment) in path.iter().enumerate() {
            let inner = [module.as_slice(), std::slice::from_ref(segment)].concat();
            let import = self.modules.get(&module).and_then(|module| module.imports.get(segment));
            match (segment.as_str(), import) {
                ("crate", _) => module.clear(),
                ("self", _) => {}
                ("super", _) => drop(module.pop()),
                // A module and a re-exported function may share a name. Only a module can have more after it.
                _ if self.modules.contains_key(&inner) && (import.is_none() || index + 1 < path.len()) => {
                    module = inner
                }
                (_, Some(import)) if imports_left > 0 && (index > 0 || import.first() != Some(segment)) => {
                    return self.resolve(module, &[import, &path[index + 1..]].concat(), imports_left - 1);
                }
                _ if index == 0 => return Target::Other(path.join("::")),
                _ => break,
            }
        }
        Target::Module(module)
    }
}
