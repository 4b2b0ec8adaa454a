//! The test kit itself, against pi alone: if these fail, the other tests prove nothing.

use std::time::Duration;

use muster_testkit::{Api, Gate, Lab, Running, bash, say};

#[test]
fn pi_follows_the_script_and_the_lab_sees_its_processes() {
    let (lab, gate) = (Lab::new(), Gate::new());
    lab.model.on("Look", [bash("cat notes.txt"), say("seen it").chunked(2).held_by(&gate)]);
    let pi = Running::start(&mut lab.pi_command(&["-p", "Look"]), b"");

    gate.wait_for(1);
    assert_eq!(lab.model.last("Look").last_tool_result(), "first line\n");
    assert!(lab.processes().iter().any(|process| process.pid == pi.pid()));

    gate.open();
    assert_eq!(pi.finish().exited(0).stdout, "seen it\n");
    lab.wait_until_quiet();
}

#[test]
fn pi_counts_what_the_model_bills_on_each_api() {
    for api in [Api::Chat, Api::Responses, Api::Messages] {
        let lab = Lab::new().metered(api);
        lab.model.on("Look", [bash("seq 1000"), say("seen it").pinging_for(Duration::from_millis(1))]);
        let events = Running::start(&mut lab.pi_command(&["--mode", "json", "-p", "Look"]), b"").finish().json_lines();

        let replies = events.iter().filter(|event| event["type"] == "message_end");
        let counted: f64 = replies.filter_map(|event| event["message"]["usage"]["cost"]["total"].as_f64()).sum();
        assert!((counted - lab.model.dollars("Look")).abs() < 1e-9, "{api:?}: {counted}");
        let bills: Vec<_> = lab.model.requests().iter().map(|request| request.bill()).collect();
        assert!(bills[1].cache_read + 128 > bills[0].prompt(), "{api:?}: {bills:?}");
        assert!(bills[1].prompt() > bills[0].prompt() + 1000, "{api:?}: {bills:?}");
        assert_eq!(lab.model.most_in_flight(), 1);
    }
}
