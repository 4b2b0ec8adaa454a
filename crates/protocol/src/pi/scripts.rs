//! What muster's scripts inside pi must agree on with this crate. `cargo xtask codegen` makes TypeScript of it.

use muster_core::child::{Answer, Request};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::Command;
use super::client::{HALT_COMMAND, IDLE_COMMAND};
use super::decode::ASK_TITLE;
use super::pool::Control;

/// The messages that pass between muster and its scripts.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes the wire")]
struct Messages<'a> {
    request: Request,
    answer: Answer,
    command: Command,
    control: Control<'a>,
    ending: Ending,
}

/// How a child ends. One that is declined or evicted can go on in a process of its own, and an outdated one in a new pi.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only describes the wire")]
enum Ending {
    #[serde(rename = "muster_closed")]
    Closed,
    #[serde(rename = "muster_declined")]
    Declined,
    #[serde(rename = "muster_died")]
    Died,
    #[serde(rename = "muster_evicted")]
    Evicted,
    #[serde(rename = "muster_outdated")]
    Outdated,
}

/// `types` is a JSON Schema of the messages, and `constants` has the agreed words by name.
pub fn interface() -> Value {
    let types = SchemaSettings::draft07().for_serialize().into_generator().root_schema_for::<Messages>();
    let constants = json!({
        "ASK_TITLE": ASK_TITLE,
        "HALT_COMMAND": HALT_COMMAND.trim_start_matches('/'),
        "IDLE_COMMAND": IDLE_COMMAND.trim_start_matches('/'),
    });
    json!({"types": types, "constants": constants})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Frame;
    use crate::pi::{Message, decode};

    #[test]
    fn every_ending_that_the_scripts_may_send_is_understood() {
        for ending in interface()["types"]["definitions"]["Ending"]["enum"].as_array().unwrap() {
            let line = json!({"type": ending, "text": "why"}).to_string();
            assert!(matches!(decode(Frame::Line(line.as_bytes())), Some(Message::Ended(_))), "{ending}");
        }
    }
}
