//! `muster schema`: what muster reads and writes, for other programs and for code generation.

use muster_core::plan::Plan;
use muster_core::view::{Action, Document};
use muster_tool::Definition;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::args::SchemaOf;

pub fn schema(of: SchemaOf) -> Value {
    let (read, written) = (SchemaSettings::draft2020_12(), SchemaSettings::draft2020_12().for_serialize());
    match of {
        SchemaOf::Plan => read.into_generator().root_schema_for::<Plan>().to_value(),
        SchemaOf::Document => written.into_generator().root_schema_for::<Document>().to_value(),
        SchemaOf::Event => written.into_generator().root_schema_for::<muster_rpc_server::RunEvent>().to_value(),
        SchemaOf::Rpc => muster_rpc_server::openrpc(),
        SchemaOf::Extension => {
            json!({"constants": {"TOOL": Definition::for_parent(), "OFFERS": Action::ALL.map(Action::offer)}})
        }
        SchemaOf::ChildScripts => {
            let mut interface = muster_runner::child_script_interface();
            interface["constants"]["SUBAGENT_TOOL"] = json!(Definition::for_child());
            interface
        }
    }
}
