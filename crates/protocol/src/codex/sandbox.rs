//! The sandbox of a Codex thread, which no rule or setting of the user's may widen.
//!
//! Codex runs a command that one of the user's rules allows outside its sandbox, and `app-server` cannot leave the
//! rules out. But no command leaves a sandbox that denies the reading of some path. So the thread gets a permission
//! profile of its own, with such a path. Rules that forbid a command still hold.

use muster_core::plan::SandboxMode;
use serde_json::{Map, Value, json};

use crate::dialect::list;

const PROFILE: &str = "muster-child";
/// Nothing is there, so to deny it takes nothing from the child.
const DENIED_PATH: &str = "/muster-keeps-commands-in-the-sandbox";

pub(super) const NOT_CONFINED: &str = "it did not take the sandbox that muster asked for; remove any \
    `permissions.muster-child` from its config, and check that its managed requirements allow that profile";

/// Gives the thread its profile. What the profile in the user's `config` denies stays denied.
pub(super) fn confine(thread: &mut Value, mode: SandboxMode, config: &Value) {
    let mut filesystem = Map::from_iter([(DENIED_PATH.to_owned(), "deny".into())]);
    let profiles = &config["permissions"];
    let named = |name: &Value| profiles.get(name.as_str()?);
    let lineage = std::iter::successors(named(&config["default_permissions"]), |profile| named(&profile["extends"]));
    // The count ends a cycle of `extends`.
    for profile in lineage.take(profiles.as_object().map_or(0, Map::len)) {
        add_denials(&mut filesystem, &profile["filesystem"]);
    }
    let base = match mode {
        SandboxMode::ReadOnly => ":read-only",
        SandboxMode::Workspace => ":workspace",
    };
    thread["config"]["default_permissions"] = PROFILE.into();
    thread["config"][format!("permissions.{PROFILE}")] =
        json!({"extends": base, "filesystem": filesystem, "network": {"enabled": false}});
}

/// Whether Codex's answer to the start of a thread shows that profile, with nothing added to it.
pub(super) fn is_confined(started: &Value, mode: SandboxMode) -> bool {
    let sandbox = &started["sandbox"];
    let kind = match mode {
        SandboxMode::ReadOnly => "readOnly",
        SandboxMode::Workspace => "workspaceWrite",
    };
    started["activePermissionProfile"]["id"] == PROFILE
        && sandbox["type"] == kind
        && sandbox["networkAccess"] == false
        && list(&sandbox["writableRoots"]).is_empty()
}

/// A rule is a path with its access, or a root with rules for the paths under it.
fn add_denials(denials: &mut Map<String, Value>, rules: &Value) {
    for (path, access) in rules.as_object().into_iter().flatten() {
        if access == "deny" {
            denials.insert(path.clone(), access.clone());
        } else if access.is_object()
            && let Value::Object(under) = denials.entry(path).or_insert_with(|| json!({}))
        {
            add_denials(under, access);
        }
    }
    denials.retain(|_, access| *access != json!({}));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_the_users_profiles_only_the_denials_are_kept() {
        let mine = json!({":workspace_roots": {".env": "deny", "out": "write"}, "/srv": {"data": "write"}});
        let config = json!({"default_permissions": "mine", "permissions": {
            "mine": {"extends": "team", "filesystem": mine},
            "team": {"extends": "mine", "filesystem": {"/keys": "deny", "/opt": "write"}},
            "unused": {"filesystem": {"/etc": "deny"}},
        }});
        let mut thread = json!({});
        confine(&mut thread, SandboxMode::ReadOnly, &config);
        let denials = json!({DENIED_PATH: "deny", "/keys": "deny", ":workspace_roots": {".env": "deny"}});
        assert_eq!(thread["config"]["permissions.muster-child"]["filesystem"], denials);
    }
}
