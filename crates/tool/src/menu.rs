//! The agents and saved plans, as a model is told of them.

use muster_core::agent::Origin;
use muster_core::text::{dollars, excerpt};
use muster_core::view::{AgentList, AgentSummary, Document, PlanSummary};

use crate::parent::{Parent, Program};
use crate::size::in_json;

/// Every request of the parent pays for the menu. With the tool's schema it stays under 4,500 characters.
const MENU_BYTES: usize = 1000;
/// The part of that which saved plans may take.
const PLAN_MENU_BYTES: usize = 400;
const PLANS_HEADING: &str = r#"Saved plans (task, and options {"workflow":NAME,"args":{…}}):"#;
const LISTING_BYTES: usize = 30_000;

/// The agents, in a bounded text for the tool's description.
pub fn agent_menu(list: &AgentList) -> String {
    let plans = plan_menu(list);
    fitted(list, MENU_BYTES.saturating_sub(in_json(&plans)), "; action \"list\" has them") + &plans
}

/// The saved plans, with less said of each as they grow more. Empty if there are none.
fn plan_menu(list: &AgentList) -> String {
    let menu = |chars: usize| {
        let lines = list.plans.iter().map(|plan| format!("\n{}", plan_line(plan, chars)));
        format!("\n{PLANS_HEADING}{}", lines.collect::<String>())
    };
    let names = || {
        let names: Vec<&str> = list.plans.iter().map(|plan| plan.name.as_str()).collect();
        format!("\nSaved plans (see action \"list\"): {}", excerpt(&names.join(", "), PLAN_MENU_BYTES / 2))
    };
    let fitting = [80, 0].into_iter().map(menu).find(|text| in_json(text) <= PLAN_MENU_BYTES);
    if list.plans.is_empty() { String::new() } else { fitting.unwrap_or_else(names) }
}

fn plan_line(plan: &PlanSummary, chars: usize) -> String {
    let is_described = chars > 0 && !plan.description.is_empty();
    plan.signature() + &if is_described { format!(": {}", excerpt(&plan.description, chars)) } else { String::new() }
}

/// The answer to `list`.
pub fn listing(list: &AgentList, runs: &[Document], parent: &Parent) -> String {
    let bytes = parent.result_limit.map_or(LISTING_BYTES, |limit| limit.bytes / 2);
    let mut lines = vec!["Agents:".to_owned(), fitted(list, bytes, "")];
    lines.extend((!list.plans.is_empty()).then(|| format!("\n{PLANS_HEADING}")));
    lines.extend(list.plans.iter().map(|plan| plan_line(plan, 200)));
    lines.extend(list.warnings.iter().take(10).map(|warning| format!("Warning: {}", excerpt(warning, 300))));
    lines.push(
        match (parent.program, runs.is_empty()) {
            (Program::Pi, true) => "\nYou have started no runs.",
            (Program::Pi, false) => "\nYour latest runs:",
            (Program::Other, true) => "\nThis folder has no runs.",
            (Program::Other, false) => "\nThe latest runs, yours and this folder's:",
        }
        .into(),
    );
    lines.extend(runs.iter().map(|run| {
        let labels: Vec<&str> = run.steps.iter().map(|step| step.label.as_str()).collect();
        format!("{}: {}, {}, {}", run.run_id, run.state, dollars(run.usage.cost), excerpt(&labels.join(", "), 100))
    }));
    lines.join("\n")
}

/// The agents in at most `bytes`. Descriptions are shortened, then left out. After that, names are left out from the
/// end, where the user's own agents are.
fn fitted(list: &AgentList, bytes: usize, where_else: &str) -> String {
    let mut agents: Vec<&AgentSummary> = list.agents.iter().collect();
    agents.sort_by_key(|agent| agent.source != Origin::Builtin);
    let described = |chars| {
        let line = |agent: &&AgentSummary| format!("{}: {}", agent.name, excerpt(&agent.description, chars));
        agents.iter().map(line).collect::<Vec<_>>().join("\n")
    };
    if let Some(text) = [400, 120, 80, 50, 30].into_iter().map(described).find(|text| in_json(text) <= bytes) {
        return text;
    }
    let mut room = bytes.saturating_sub(50);
    let fits = |name: &&str| room.checked_sub(in_json(name)).map(|left| room = left).is_some();
    let names: Vec<&str> = agents.iter().map(|agent| agent.name.as_str()).take_while(fits).collect();
    match agents.len() - names.len() {
        0 => names.join(", "),
        more => format!("{}, and {more} more{where_else}", names.join(", ")),
    }
}
