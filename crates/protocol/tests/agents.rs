//! The dialects of Codex and Claude Code, on streams recorded from them.
//!
//! In each, a child with limits runs a command and answers, is sent back, and its provider then fails.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use muster_core::backend::Cli;
use muster_core::child::{Answer, ChildCommand, ChildEvent, Launch, Request};
use muster_protocol::claude::Claude;
use muster_protocol::codex::Codex;
use muster_protocol::dialect::{Action, Actions, Dialect, Line};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

const STREAMS: [(&str, &str); 2] =
    [("codex", include_str!("streams/codex.jsonl")), ("claude", include_str!("streams/claude.jsonl"))];

/// Plays a run that prompts whenever it can, and allows everything. Returns all but what is sent.
fn replay<'a>(agent: &str, lines: impl Iterator<Item = &'a str>) -> Vec<Action> {
    let mut launch = Launch::default();
    launch.setup.ask_before_model = true;
    let mut dialect: Box<dyn Dialect> = match agent {
        "codex" => Box::new(Codex::new(&launch, &Cli::default(), None)),
        _ => Box::new(Claude::new(&launch, None)),
    };
    let (mut out, mut seen) = (Actions::default(), Vec::new());
    dialect.open(&mut out);
    for line in lines {
        out.read(&mut *dialect, Line::decode(muster_protocol::Frame::Line(line.as_bytes())));
        for action in out.take().into_iter().filter(|action| !matches!(action, Action::Send(_))) {
            match &action {
                Action::Emit(ChildEvent::Ready { .. } | ChildEvent::Settled) => {
                    dialect.command(ChildCommand::Prompt("Go".into()), &mut out)
                }
                Action::Emit(ChildEvent::Asked { id, .. }) => {
                    let answer = Answer::Granted { note: None };
                    dialect.command(ChildCommand::Answer { id: id.clone(), answer }, &mut out);
                }
                _ => {}
            }
            seen.push(action);
        }
    }
    seen
}

#[test]
fn recorded_streams() {
    for (agent, stream) in STREAMS {
        let lines = replay(agent, stream.lines()).into_iter().map(|action| serde_json::to_string(&action).unwrap());
        insta::assert_snapshot!(agent, lines.collect::<Vec<_>>().join("\n"));
    }
}

#[test]
fn a_long_call_reaches_the_run_whole() {
    let arguments = json!({"command": format!("{}; the end", "x".repeat(9000))});
    let input = json!({"tool_name": "Bash", "tool_input": arguments});
    let request = json!({"subtype": "hook_callback", "callback_id": "PreToolUse", "input": input});
    let line = json!({"type": "control_request", "request_id": "1", "request": request}).to_string();
    let request = Request::ToolCall { tool: "bash".into(), arguments: arguments.to_string() };
    let asked = Action::Emit(ChildEvent::Asked { id: "PreToolUse 1".into(), request });
    assert!(replay("claude", [line.as_str()].into_iter()).contains(&asked));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// The scripted model served two replies of 70 new and 30 cached input tokens, or for Claude Code 100 and 30.
    #[test]
    fn a_count_that_comes_twice_is_paid_once(which in 0..2_usize, repeats in prop::collection::vec(1..4_usize, 100)) {
        let (agent, stream) = STREAMS[which];
        let is_count = |line: &str| line.contains("tokenUsage/updated") || line.contains(" totals\"");
        let times = |(line, times)| std::iter::repeat_n(line, if is_count(line) { times } else { 1 });
        let paid = replay(agent, stream.lines().zip(repeats).flat_map(times)).into_iter().map(|action| match action {
            Action::Emit(ChildEvent::Reply(reply)) => reply.usage,
            Action::Emit(ChildEvent::Spent(usage)) => usage,
            _ => Default::default(),
        });
        let paid: muster_core::Usage = paid.sum();
        prop_assert_eq!((paid.input, paid.cache_read, paid.output, paid.turns), ([140, 200][which], 60, 20, 2));
    }
}
