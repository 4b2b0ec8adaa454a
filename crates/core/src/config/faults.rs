//! The faults of one plan, gathered so that its author can mend all of them at once.

use crate::Refusal;

/// Checking ends at this many, which also bounds the time that a hopeless plan takes.
const MAX_FAULTS: usize = 100;

#[derive(Clone, Debug, Default)]
pub(crate) struct Faults {
    found: Vec<Refusal>,
    /// The places whose values are stand-ins. What is wrong with those would only repeat a fault that has been found.
    doubted: Vec<String>,
}

impl Faults {
    /// Keeps a fault, or gives it back if there are too many.
    pub fn add(&mut self, fault: Refusal) -> Result<(), Refusal> {
        if self.found.len() >= MAX_FAULTS {
            return Err(fault);
        }
        if !self.doubts(&fault.path) && !self.found.contains(&fault) {
            self.found.push(fault);
        }
        Ok(())
    }

    pub fn doubt(&mut self, path: &str) {
        if !self.doubts(path) {
            self.doubted.push(spelt_plainly(path));
        }
    }

    /// Whether the value at this place is a stand-in, or a part of one.
    pub fn doubts(&self, path: &str) -> bool {
        let covers = |doubted: &String| {
            spelt_plainly(path)
                .strip_prefix(doubted)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        self.doubted.iter().any(covers)
    }

    /// Whether any stand-in is for one of these fields, or for an entry of one.
    pub fn doubts_any(&self, fields: &[&str]) -> bool {
        let mut last_fields = self.doubted.iter().filter_map(|path| path.rsplit('.').next()?.split('[').next());
        last_fields.any(|last| fields.iter().any(|field| spelt_plainly(field) == last))
    }

    /// The outcome of a check if it has found no fault, and otherwise one refusal with all of them.
    pub fn conclude<T>(self, outcome: Result<T, Refusal>) -> Result<T, Refusal> {
        let mut found = self.found.into_iter();
        let Some(first) = found.next() else { return outcome };
        Err(Refusal { others: found.chain(outcome.err()).collect(), ..first })
    }
}

/// A reader's places are spelt as in the plan, and admission's as in the schema.
fn spelt_plainly(path: &str) -> String {
    path.replace(['_', '-', ' '], "").to_lowercase()
}
