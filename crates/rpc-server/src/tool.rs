//! The `tool` methods, for a client that keeps its own account of what its model was told.

use muster_core::admit::Caller;
use muster_runner::{Engine, Error};
use muster_tool::{Called, Heading, OwnRuns, Parent, Report, agent_menu, perform};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolCall {
    /// As the model wrote them.
    #[schemars(with = "serde_json::Value")]
    arguments: Box<RawValue>,
    #[serde(default)]
    own: OwnRuns,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ToolReport {
    /// A run's ID, or a unique prefix of it.
    run_id: String,
    /// Answers only once the run has ended.
    #[serde(default)]
    wait: bool,
    #[serde(default)]
    heading: Heading,
}

/// The agents, for the tool's description.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Menu {
    /// At most 1,000 bytes.
    text: String,
}

pub fn menu(engine: &Engine, caller: &Caller) -> Result<Menu, Error> {
    Ok(Menu { text: agent_menu(&engine.agents(caller)?) })
}

pub async fn call(engine: &Engine, caller: &Caller, ToolCall { arguments, own }: ToolCall) -> Result<Called, Error> {
    perform(engine, &Parent::default(), caller, arguments.get(), &own).await
}

pub async fn report(engine: &Engine, ToolReport { run_id, wait, heading }: ToolReport) -> Result<Report, Error> {
    let run = engine.find(&run_id).await?;
    let document = if wait { run.wait().await? } else { run.document().await? };
    Ok(Report::of(document, heading, &Parent::default()))
}
