//! What a child inherits from its parent's flags and providers, and what is refused where it cannot.

use muster_core::Timestamp;
use muster_core::child::{Ambient, Launch, Providers};
use muster_core::layout::RunDir;
use muster_core::plan::Host;
use muster_core::run::{Identity, Run};
use serde_json::{Value, json};

use crate::pretend::Act;
use crate::setting::Setting;
use crate::simulator::Sim;

fn with_providers(providers: Value) -> (Setting, Providers) {
    let providers: Providers = serde_json::from_value(providers).unwrap();
    let mut setting = Setting::new().settings(json!({"machines": {"far": {"ssh": "far"}}}));
    setting.caller.provider_names = providers.names();
    (setting, providers)
}

fn launch(setting: &Setting, plan: Value) -> Launch {
    let mut sim = Sim::new(setting.admit(&plan).unwrap(), 0, |_| Act::Overflow);
    sim.finish();
    sim.launches.remove(0).1
}

#[test]
fn the_parents_flags_hold_in_the_pool_and_only_a_ceiling_takes_its_extensions_away() {
    let mut setting = Setting::new();
    setting.caller.extensions = vec!["/guard.ts".into()];
    (setting.caller.ambient_extensions, setting.caller.mcp) = (Ambient::Off, Ambient::Off);
    let Launch { host, powers, .. } = launch(&setting, json!({"task": "t"}));
    assert_eq!((host, powers.ambient_extensions, powers.mcp), (Host::Pooled, Ambient::Off, Ambient::Off));
    assert_eq!(powers.extensions, ["/guard.ts"]);
    let listed = launch(&setting, json!({"task": "t", "extensions": ["/guard.ts", "/own.ts"]}));
    assert_eq!(listed.powers.extensions, ["/own.ts", "/guard.ts"]);

    let warnings = |setting: &Setting, plan| setting.admit(&plan).unwrap().warnings().join("\n");
    assert!(warnings(&setting, json!({"task": "t", "backend": "codex"})).contains("`-e /guard.ts`"));
    setting.caller.ceiling = serde_json::from_value(json!({"denyExtensions": true})).unwrap();
    assert!(launch(&setting, json!({"task": "t"})).powers.extensions.is_empty());
    assert!(warnings(&setting, json!({"task": "t"})).contains("`-e /guard.ts`"));
}

#[test]
fn a_provider_that_cannot_reach_a_child_is_refused() {
    let (setting, _) = with_providers(json!({"p": {"apiKey": "k"}, "q": {"hasCode": true}, "r": {"config": {}}}));
    let refusal = |plan| setting.admit(&plan).unwrap_err().message;
    assert!(refusal(json!({"task": "t", "machine": "far"})).contains("`--api-key` for `p`"));
    assert!(refusal(json!({"task": "t", "fallbackModels": ["q/a"], "extensions": []})).contains("provider `q`"));
    assert!(setting.admit(&json!({"task": "t", "model": "r/d", "extensions": [], "machine": "far"})).is_ok());
}

#[test]
fn a_run_needs_the_parents_key_if_any_of_its_children_could_use_it() {
    let (setting, providers) = with_providers(json!({"p": {"apiKey": "k"}}));
    let needs_key = |fields: Value| {
        let workflow = setting.admit(&crate::plans::with(json!({"task": "t", "model": "q/a"}), fields)).unwrap();
        let identity = Identity::new(muster_core::RunId::new("r"), RunDir::new("/runs/r"), 7);
        let (run, _) = Run::start(Timestamp(0), identity, workflow);
        assert!(run.check_keys(&providers).is_ok());
        run.check_keys(&Providers::default()).is_err()
    };
    assert!(!needs_key(json!({})));
    assert!(needs_key(json!({"fallbackModels": ["p/b"]})));
    assert!(needs_key(json!({"acceptance": {"review": {"agent": "critic"}}})));
    assert!(needs_key(json!({"spawns": ["*"]})));
}
