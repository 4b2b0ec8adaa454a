//! The user's own extensions, at work inside a child.

use muster_testkit::{Lab, bash, say, structured};
use serde_json::json;

use crate::support::{column, complete};

on_both_hosts!(an_extension_that_compacts_interrupts_nothing_for_good, a_follow_up_leaves_the_answer_standing);

fn an_extension_that_compacts_interrupts_nothing_for_good(lab: Lab) {
    let source = "export default (pi) => {
        if (process.env.PI_SUBAGENT_CHILD !== '1') throw new Error('this is no child');
        pi.on('turn_end', ({ toolResults }, ctx) => {
            const results = JSON.stringify(toolResults);
            if (results.includes('SILENTLY')) ctx.compact();
            if (results.includes('LOUDLY')) ctx.compact({ onComplete: () => pi.sendUserMessage('Carry on.') });
        });
        pi.on('agent_settled', ({ aborted }, ctx) => void (aborted || ctx.compact()));
    };";
    lab.extension("compacts.js", source);
    lab.settings(json!({"compaction": {"keepRecentTokens": 10}}));
    lab.model.rule(|request| request.tools().is_empty().then(|| say("THE SUMMARY")));
    let work = |how: &str| say("Looking.").and_call("bash", json!({"command": format!("seq 200; echo {how}")}));
    let turns =
        [bash("seq 200"), work("SILENTLY"), work("SILENTLY"), work("LOUDLY"), say("no value"), structured(json!(7))];
    let turns = std::sync::Mutex::new(turns.into_iter());
    lab.model.rule(move |_| turns.lock().unwrap().next());

    let run = complete(lab.run(json!({"task": "work", "outputSchema": {"type": "integer"}})));
    assert_eq!(column(&run, "structuredOutput"), [7]);
    assert_has!(lab.model.last("Carry on.").user_text(), "THE SUMMARY");
}

fn a_follow_up_leaves_the_answer_standing(lab: Lab) {
    let source = "export default (pi) => {
        const note = { customType: 'memory', content: 'Save your notes.', display: false };
        const due = [
            () => pi.sendUserMessage('Anything else?', { deliverAs: 'followUp' }),
            () => pi.sendMessage(note, { deliverAs: 'followUp', triggerTurn: true }),
        ];
        pi.on('agent_end', () => void due.shift()?.());
        pi.on('agent_settled', ({ aborted }) => void (aborted || pi.sendMessage(note, { triggerTurn: true })));
    };";
    lab.extension("follows.js", source);
    lab.model.on("", [say("PASS"), say("Nothing else."), bash("touch saved"), say("Saved.")]);
    let run = complete(lab.run(json!({"task": "work"})));
    assert_eq!(run["output"], "PASS");
    assert_has!(run["warnings"].to_string(), "it added: Nothing else.", "it added: Saved.");
    assert!(lab.has("saved"));
}
