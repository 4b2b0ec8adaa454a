//! The test kit itself, against pi alone: if these fail, the other tests prove nothing.

use muster_testkit::{Gate, Lab, Running, bash, say};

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
