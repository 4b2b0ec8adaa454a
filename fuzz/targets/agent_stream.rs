//! The lines of Codex, Claude Code and Cursor, to a run that prompts whenever it can and allows everything.

use muster_core::backend::Cli;
use muster_core::child::{Answer, ChildCommand, ChildEvent, Launch};
use muster_protocol::Frame;
use muster_protocol::claude::Claude;
use muster_protocol::codex::Codex;
use muster_protocol::cursor::{Cursor, Prompt};
use muster_protocol::dialect::{Action, Actions, Dialect, Line};

pub fn check(bytes: &[u8]) {
    let mut launch = Launch::default();
    launch.setup.ask_before_model = true;
    play(&mut Codex::new(&launch, &Cli::default(), None), bytes);
    play(&mut Claude::new(&launch, None), bytes);
    play(&mut Cursor::new(&launch, None, Prompt::Text("Go")), bytes);
}

fn play(dialect: &mut dyn Dialect, bytes: &[u8]) {
    let mut out = Actions::default();
    dialect.open(&mut out);
    for line in bytes.split(|byte| *byte == b'\n') {
        out.read(dialect, Line::decode(Frame::Line(line)));
        for action in out.take() {
            match action {
                Action::Emit(ChildEvent::Ready { .. } | ChildEvent::Settled) => {
                    dialect.command(ChildCommand::Prompt("Go".into()), &mut out)
                }
                Action::Emit(ChildEvent::Asked { id, .. }) => {
                    dialect.command(ChildCommand::Answer { id, answer: Answer::Granted { note: None } }, &mut out)
                }
                Action::Emit(ChildEvent::Reply(reply)) => {
                    assert!(reply.usage.cost.is_finite() && reply.usage.cost >= 0.0, "no budget could count {reply:?}")
                }
                _ => {}
            }
        }
    }
    dialect.halt(&mut out);
    dialect.close(&mut out);
}
