//! The providers that a parent has in its memory alone: keys from `--api-key`, and what its extensions registered.
//!
//! [`Providers`] holds secrets. It goes from the parent to each child through pipes, and never into a run. A run knows
//! only [`ProviderNames`], by which it can tell what a child would lack.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// By provider ID.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Providers(Arc<BTreeMap<String, Provider>>);

/// What pi's files do not say of one provider.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Provider {
    /// Outranks any stored key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    api_key: Option<String>,
    /// As pi's `registerProvider` takes it, without functions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    config: Option<Map<String, Value>>,
    /// Whether it was registered with functions, which only an extension can give a child.
    #[serde(default)]
    has_code: bool,
}

impl Providers {
    /// Whether a child needs nothing from its parent.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What a run may know of them.
    pub fn names(&self) -> ProviderNames {
        let registration = |provider: &Provider| match provider {
            Provider { has_code: true, .. } => Some(Registration::Code),
            Provider { config, .. } => config.as_ref().map(|_| Registration::Data),
        };
        let all = || self.0.iter();
        ProviderNames {
            keyed: all().filter(|(_, provider)| provider.api_key.is_some()).map(|(id, _)| id.clone()).collect(),
            registered: all().filter_map(|(id, provider)| Some((id.clone(), registration(provider)?))).collect(),
        }
    }
}

impl fmt::Debug for Providers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.names().fmt(f)
    }
}

/// [`Providers`] without the secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProviderNames {
    pub(crate) keyed: BTreeSet<String>,
    pub(crate) registered: BTreeMap<String, Registration>,
}

/// What a provider was registered with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Registration {
    /// Values alone, which a child can be sent.
    Data,
    /// Functions too, so a child must load the extension.
    Code,
}

impl ProviderNames {
    pub(crate) fn is_empty(&self) -> bool {
        self.keyed.is_empty() && self.registered.is_empty()
    }

    /// Those that serve any of these models, each `provider/id`.
    pub(crate) fn serving<'a>(&self, models: impl Iterator<Item = &'a str>) -> Self {
        let used: Vec<&str> = models.filter_map(|model| Some(model.split_once('/')?.0)).collect();
        let mut names = self.clone();
        names.keyed.retain(|id| used.contains(&id.as_str()));
        names.registered.retain(|id, _| used.contains(&id.as_str()));
        names
    }
}
