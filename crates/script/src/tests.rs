//! The interpreter alone. Core's simulator has the tests of whole runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use muster_core::script::{End, Moment, Order, Source, Turn, Wanted};
use serde_json::{Value, json};

use crate::{Header, Interpreter, THREAD_STACK_BYTES};

const META: &str = "export const meta = {name: 'n', description: 'd'}\n";

fn start(text: &str) -> Order {
    let source = Source::new(text, Some("a (1).js"));
    Order::Start { source, args: None, task: None, seed: "seed".into(), moment: Moment::default() }
}

fn first_turn(text: &str) -> Turn {
    let order = start(text);
    let thread = std::thread::Builder::new().stack_size(THREAD_STACK_BYTES);
    thread.spawn(move || Interpreter::new(Arc::default()).take(&order)).unwrap().join().unwrap()
}

fn end(text: &str) -> Result<String, String> {
    match first_turn(text).end.unwrap() {
        End::Returned { output, .. } => Ok(output.to_string()),
        End::Failed(error) => Err(error),
    }
}

fn header(text: &str) -> Result<Header, String> {
    Header::of(&Source::new(text, Some("a.js"))).map_err(|refusal| refusal.to_string())
}

#[test]
fn a_result_is_text_or_json() {
    for (text, output) in [
        ("return 'a'", "a"),
        ("", ""),
        ("const late = Promise.reject(1); await 0; try { await late } catch { return 'caught' }", "caught"),
        ("const args = 1, log = 2; return [args, log, undefined, {a: undefined}] // the end", "[1,2,null,{}]"),
        ("return [new Set([1]), new Map([['a', 2]]), '😀'.slice(0, 1)]", "[[1],{\"a\":2},\"\u{fffd}\"]"),
        ("return new URL('HTTPS://u@Example.org:8/a?b#c').host", "example.org:8"),
        ("return [args, budget.total, budget.remaining() === Infinity]", "[{},null,true]"),
    ] {
        assert_eq!(end(text).as_deref(), Ok(output), "{text}");
    }
}

#[test]
fn an_error_has_its_place_and_its_cause() {
    for (text, words) in [
        ("\n\nnull.x", "a (1).js:3: TypeError"),
        ("throw {code: 7}", r#"a (1).js: {"code":7}"#),
        ("\nawait parallel([1])", "a (1).js:2: TypeError: parallel() takes functions"),
        ("const f = () => f() + 1\nf()", "calls itself without end"),
        ("const all = []\nfor (;;) all.push('x'.repeat(1e6) + all.length)", "256 MiB"),
        ("const all = []; for (;;) all.push({all})", "256 MiB"),
        ("await import('node:fs')", "no Node, files, network or modules"),
        ("require('fs')", "no Node, files, network or modules"),
        ("setTimeout(() => {})", "no timers"),
        ("async function main() {\nthrow new Error('bad') }\nmain()", "a (1).js:2: Error: bad"),
        ("return pipeline([1], () => agnet('A'))", "agnet is not defined"),
        ("return [Promise.resolve()]", "put `await` before it"),
        ("const a = []; a.push(a); return a", "circular"),
        ("await runs.host('k', {})", "does not have `runs.host`"),
        ("await state.get('k')", "does not have `state`"),
    ] {
        let error = end(text).unwrap_err();
        assert!(error.contains(words), "{text}: {error}");
    }
}

#[test]
fn no_catch_outlasts_the_time_limit() {
    for text in ["for (;;) try { for (;;) {} } catch {}", "for (;;) try { await 1 } catch {}"] {
        let is_overdue = Arc::new(AtomicBool::new(false));
        let mut interpreter = Interpreter::new(Arc::clone(&is_overdue));
        let request =
            interpreter.take(&start(&format!("await runs.all([{{key: 'k', task: 't'}}])\n{text}"))).requests[0].id;
        is_overdue.store(true, Ordering::Relaxed);
        let value = json!({"value": {"status": "complete"}});
        let turn = interpreter.take(&Order::Answer { request, value, moment: Moment::default() });
        assert!(matches!(&turn.end, Some(End::Failed(error)) if error.contains("over 5 s")), "{turn:?}");
    }
}

#[test]
fn the_clock_and_chance_repeat_or_are_not_there() {
    let text = "return [Date.now(), +new Date(), performance.now(), Math.random(), Math.random()]";
    let values: Vec<f64> = serde_json::from_str(&end(text).unwrap()).unwrap();
    assert!(values[..3] == [0.0; 3] && values[3] != values[4] && end(text) == end(text), "{values:?}");
    for call in ["Date.now()", "new Date()", "Math.random()"] {
        assert!(end(&format!("{META}{call}")).unwrap_err().contains(":2: Error"), "{call}");
    }
    assert_eq!(end(&format!("{META}return new Date(5) instanceof Date && +new Date(5)")).unwrap(), "5");
}

#[test]
fn each_dialects_options_become_step_fields() {
    let fields = |text: &str| -> Value {
        let Wanted::Call(call) = first_turn(text).requests.remove(0).wants else { unreachable!("{text}") };
        json!([call.label, call.phase, call.fields])
    };
    assert_eq!(
        fields(
            "phase('P'); agent('t', {agentType: 'a', effort: 'low', isolation: 'worktree', schema: {}, model: undefined})"
        ),
        json!([null, "P", {"agent": "a", "thinking": "low", "outputSchema": {}, "worktree": true}])
    );
    let acceptance = json!({"verify": [{"command": "make"}], "maxFinalizationTurns": 0});
    assert_eq!(
        fields("runs.run('k', {task: 't', gate: 'make', baseRef: 'v1', timeoutMs: 9, async: false})"),
        json!(["k", null, {"maxExecutionTimeMs": 9, "worktree": {"baseRef": "v1"}, "acceptance": acceptance}])
    );
}

#[test]
fn the_header_is_read_and_nothing_after_it_runs() {
    let text = format!("#!/usr/bin/env x\n// a\n/* b */ 'use strict';\n{META}for (;;) {{}}");
    assert_eq!(header(&text), Ok(Header { name: Some("n".into()), description: Some("d".into()) }));
    assert_eq!(header("for (;;) {}"), Ok(Header::default()));
}

#[test]
fn a_script_that_does_not_parse_is_refused_at_its_line() {
    for (text, words) in [
        (format!("{META}\nconst = 1"), "a.js:3: SyntaxError"),
        ("if (a) {\n  b()\n".into(), "a.js:2: its brackets do not match"),
        ("```js\nreturn 1\n```".into(), "Markdown fence"),
        ("import fs from 'fs'".into(), "has no modules"),
        (format!("let a\n{META}"), "as the first statement"),
        ("export const meta = {name: agent('x')}".into(), "not an object of literals"),
        ("export const meta = (() => { for (;;) {} })()".into(), "not an object of literals"),
        ("[".repeat(100_000), "a.js"),
        (" ".repeat((1 << 20) + 1), "larger than 1 MiB"),
    ] {
        let refusal = header(&text).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}
