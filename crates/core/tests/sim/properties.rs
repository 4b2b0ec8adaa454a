//! What holds for every plan, every model and every order of events.

use std::collections::{BTreeMap, BTreeSet};

use muster_core::control::SteerState;
use muster_core::journal::Fact;
use muster_core::plan::Host;
use muster_core::view::{GraphNode, GraphNodeKind, OutlineNode, StepRow};
use muster_core::{Ledger, Status, Usage};
use serde_json::Value;

use crate::cases::{Case, for_all_runs, for_runs, is_nested, is_under};

fn facts<'a>(case: &'a Case) -> impl Iterator<Item = &'a Fact> {
    case.sim.facts()
}

#[test]
fn the_random_runs_reach_every_kind_of_end() {
    let seen = std::cell::RefCell::new(BTreeSet::new());
    for_runs(400, |case| {
        let reasons = case.document.steps.iter().map(|step| step.stop_reason).chain([case.document.stop_reason]);
        seen.borrow_mut().extend(reasons.flatten().map(|reason| reason.to_string()));
        seen.borrow_mut().insert(case.document.state.to_string());
    });
    let expected = "complete stopped paused timeout tool_timeout stalled crashed provider_error empty_output output_limit \
                    context_overflow max_rounds max_items max_children storage_error max_turns max_tokens max_cost \
                    usage_budget acceptance_rejected no_changes command_failed";
    let missed: Vec<_> = expected.split(' ').filter(|end| !seen.borrow().contains(*end)).collect();
    assert_eq!(missed, [""; 0]);
}

#[test]
fn a_child_starts_once_unless_it_has_died_or_stalled() {
    for_all_runs(|case| {
        let mut hosts = BTreeMap::<_, Vec<Host>>::new();
        case.sim.launches.iter().for_each(|(step, launch)| hosts.entry(step).or_default().push(launch.host));
        for (step, hosts) in &hosts {
            let moved = facts(case).any(|fact| matches!(fact, Fact::StepMoved { step: moved, .. } if moved == *step));
            let stalled = |fact: &&Fact| matches!(fact, Fact::AttemptFailed { step: of, error } if of == *step && error.contains("stallAfterMs"));
            assert!(hosts.len() <= 1 + usize::from(moved) + facts(case).filter(stalled).count(), "{step}: {hosts:?}");
            assert!(hosts.windows(2).all(|pair| *pair != [Host::Process, Host::Pooled]), "{step}: {hosts:?}");
        }
        let children =
            case.document.all_steps().into_iter().filter(|row| row.agent == "delegate" && row.started_at.is_some());
        assert!(children.count() as u64 <= case.plan["maxChildren"].as_u64().unwrap());
    });
}

/// The node of a step, as the outline names it: in round 1 of each loop.
fn node_of(step: &str) -> String {
    let words: Vec<&str> =
        step.split('-').take_while(|word| !["agent", "item", "acceptance", "judge"].contains(word)).collect();
    let first_round = |(index, word)| if index > 0 && words[index - 1] == "round" { "1" } else { word };
    words.iter().copied().enumerate().map(first_round).collect::<Vec<_>>().join("-")
}

fn concurrency(nodes: &[OutlineNode], id: &str) -> Option<u64> {
    nodes.iter().find_map(|node| {
        if node.id.as_str() == id { node.concurrency.or(Some(1)) } else { concurrency(&node.children, id) }
    })
}

#[test]
fn one_node_runs_at_a_time_within_its_concurrency() {
    for_all_runs(|case| {
        let mut running = BTreeSet::new();
        for fact in facts(case) {
            match fact {
                Fact::StepStarted { step, .. } if !is_nested(step.as_str()) => {
                    let node = node_of(step.as_str());
                    assert!(running.insert(step.as_str()) && running.iter().all(|other| node_of(other) == node));
                    assert!(running.len() as u64 <= concurrency(&case.outline.nodes, &node).unwrap_or(1));
                }
                Fact::StepCompleted(end) | Fact::StepFailed(end) => drop(running.remove(end.step.as_str())),
                _ => {}
            }
        }
        assert!(running.is_empty());
    });
}

#[test]
fn a_halt_only_escalates_and_starts_nothing_in_its_subtree() {
    for_all_runs(|case| {
        let order = [Status::Partial, Status::Paused, Status::Failed, Status::Stopped];
        let mut halts = BTreeMap::new();
        for fact in facts(case) {
            let mut halt = |plan: &str, status| {
                let rank = order.iter().position(|graver| *graver == status);
                assert!(halts.insert(plan.to_owned(), rank).flatten() < rank);
            };
            match fact {
                Fact::RunStopping { verdict } => halt("step", verdict.status),
                Fact::NestedStopping { nested, verdict } => halt(nested.as_str(), verdict.status),
                Fact::StepStarted { step, .. } | Fact::StepMoved { step, .. } => {
                    assert!(!halts.keys().any(|plan| is_under(step.as_str(), plan)), "{step}");
                }
                _ => {}
            }
        }
    });
}

#[test]
fn an_order_to_halt_reaches_its_subtree_and_no_more() {
    for_all_runs(|case| {
        for halt in &case.halts {
            let (before, since) = case.sim.journal.split_at(halt.entries);
            let spends = |entry: &&muster_core::journal::Entry| matches!(&entry.fact, Fact::StepStarted { step, .. } if is_under(step.as_str(), &halt.target));
            assert_eq!(since.iter().find(spends), None);
            let mut later = case.sim.calls.iter().skip(halt.calls);
            assert!(later.all(|call| !is_under(call.step.as_str(), &halt.target)), "{halt:?} of {}", before.len());
        }
        // Otherwise a step is stopped only with the step that it works for, or with its reviewer.
        fn check(rows: &[StepRow], case: &Case, parent_cut_off: bool) {
            for row in rows {
                let is_ordered = case.halts.iter().any(|halt| {
                    is_under(row.id.as_str(), &halt.target) || halt.target.starts_with(&format!("{}-review", row.id))
                });
                let is_halted = matches!(row.status, Status::Stopped | Status::Paused);
                let has_lost = row.picked == Some(false);
                assert!(!is_halted || is_ordered || parent_cut_off || has_lost, "{}", row.id);
                check(&row.children, case, parent_cut_off || row.status != Status::Complete);
            }
        }
        check(&case.document.steps, case, false);
    });
}

#[test]
fn nothing_ends_before_what_runs_for_it() {
    for_all_runs(|case| {
        let mut running = BTreeSet::new();
        for fact in facts(case) {
            match fact {
                Fact::StepStarted { step, .. } => drop(running.insert(step.as_str())),
                Fact::StepCompleted(end) | Fact::StepFailed(end) => {
                    running.remove(end.step.as_str());
                    assert!(!running.iter().any(|other| is_under(other, end.step.as_str())));
                }
                _ => {}
            }
        }
    });
}

#[test]
fn usage_counts_every_reply_once() {
    for_all_runs(|case| {
        assert_eq!(case.document.usage, case.sim.served);
        assert_eq!(case.document.steps.iter().map(|step| step.usage).sum::<Usage>(), case.sim.served);
        for step in case.document.all_steps() {
            let own = step.model_attempts.iter().map(|attempt| attempt.usage);
            assert_eq!(own.chain(step.children.iter().map(|child| child.usage)).sum::<Usage>(), step.usage);
        }
    });
}

/// What the steps that `counts` picks had spent when the journal was this long.
fn spent(case: &Case, entries: usize, counts: impl Fn(&str) -> bool) -> Usage {
    let payment = |fact: &Fact| match fact {
        Fact::StepSpent { step, usage, .. } if counts(step.as_str()) => Some(*usage),
        _ => None,
    };
    facts(case).take(entries).filter_map(payment).sum()
}

#[test]
fn no_request_leaves_once_the_hard_budget_is_spent() {
    for_all_runs(|case| {
        let Some(budget) = case.document.usage_budget else { return };
        for call in &case.sim.calls {
            let spent = spent(case, call.entries, |_| true);
            assert!(budget.cost_usd.hard.is_none_or(|hard| spent.cost < hard.0));
            assert!(budget.tokens.hard.is_none_or(|hard| (spent.tokens() as f64) < hard.0));
            assert!(budget.cost_usd.soft.is_none_or(|soft| spent.cost < soft.0) || call.is_told("Wrap up"));
        }
    });
}

#[test]
fn no_request_leaves_once_a_childs_grace_is_used_up() {
    for_all_runs(|case| {
        let first_node = |plan| ["/tasks/0", "/chain/1", ""].into_iter().find_map(|at| Value::pointer(plan, at));
        let Some(step) = first_node(&case.plan).filter(|step| step["task"].is_string()) else { return };
        let ids = [("tasks", "step-1-agent-1"), ("chain", "step-2"), ("task", "step-1")];
        let (_, id) = ids.into_iter().find(|(shape, _)| case.plan.get(shape).is_some()).unwrap();
        if id == "step-2" && case.plan["chain"][1].is_null() {
            return;
        }
        let reached = |field: &str, used: f64| step[field].as_f64().is_some_and(|limit| used >= limit);
        let mut turns_at_limit = None;
        for call in case.sim.calls.iter().filter(|call| call.step.as_str() == id) {
            let (own, all) =
                (spent(case, call.entries, |step| step == id), spent(case, call.entries, |step| is_under(step, id)));
            if reached("maxTurns", own.turns as f64)
                || reached("maxTokens", all.tokens() as f64)
                || reached("maxCost", all.cost)
            {
                let since = own.turns - *turns_at_limit.get_or_insert(own.turns);
                assert!(since < step["graceTurns"].as_u64().unwrap_or(2));
                assert!(call.is_told("Wrap up"));
            }
        }
    });
}

#[test]
fn a_steer_is_delivered_once_heard_and_otherwise_fails() {
    for_all_runs(|case| {
        let rows = case.document.all_steps();
        for (row, steer) in rows.iter().flat_map(|row| row.steers.iter().map(move |steer| (row, steer))) {
            let times_heard =
                |entries| case.sim.disk.as_of(entries).heard(&row.id).concat().matches(&*steer.text).count();
            let delivery =
                facts(case).position(|fact| matches!(fact, Fact::SteerDelivered { id, .. } if *id == steer.id));
            assert_eq!(steer.state == SteerState::Delivered, delivery.is_some());
            assert!(steer.state != SteerState::Queued || case.document.state == Status::Paused);
            // A watchdog may say the same thing again.
            if steer.text.starts_with("STEER") {
                assert_eq!(times_heard(delivery.unwrap_or(usize::MAX)), usize::from(delivery.is_some()), "{steer:?}");
                assert!(times_heard(usize::MAX) <= 1);
            }
        }
    });
}

#[test]
fn an_ended_run_leaves_nothing_open() {
    for_all_runs(|case| {
        for row in case.document.all_steps() {
            assert!(row.question.is_none() && row.activity_state.is_none() && row.current_tool.is_none());
            assert!(row.status.is_over() || (row.status, case.document.state) == (Status::Pending, Status::Paused));
            assert!(
                row.status != Status::Paused
                    || matches!(case.document.state, Status::Paused | Status::Failed | Status::Partial)
            );
            assert!(
                row.worktree.as_ref().is_none_or(|worktree| worktree.patch_path.is_some() || worktree.shared.is_some())
            );
        }
    });
}

#[test]
fn a_run_is_as_bad_as_its_worst_step() {
    for_all_runs(|case| {
        let rank = |status| {
            [Status::Partial, Status::Paused, Status::Failed, Status::Stopped].iter().position(|of| *of == status)
        };
        // A pause comes first while the run may yet go on without a failed step, or has `always` nodes to finish.
        let may_go_on = ["allowFailure", "always", "pick"].iter().any(|field| case.plan.to_string().contains(field));
        if !(may_go_on && case.document.state == Status::Paused) {
            assert!(
                case.document.steps.iter().all(|step| step.excused || rank(step.status) <= rank(case.document.state))
            );
        }
    });
}

#[test]
fn replaying_the_journal_gives_the_same_document() {
    for_all_runs(|case| {
        assert_eq!(case.sim.replay().document(), case.document);
        assert!(matches!(facts(case).last(), Some(Fact::RunCompleted { .. })));
    });
}

#[test]
fn success_means_that_every_step_is_complete_or_was_not_wanted() {
    for_all_runs(|case| {
        let steps = &case.document.steps;
        let bypassed = |id: &str| {
            let covers = |node: &str| id == node || id.starts_with(&format!("{node}-"));
            facts(case).any(|fact| matches!(fact, Fact::NodeSkipped { node } if covers(node.as_str())))
        };
        let all_well =
            steps.iter().all(|step| step.status == Status::Complete || step.excused || bypassed(step.id.as_str()));
        let is_tolerated = |failed: &str| {
            facts(case).any(|fact| matches!(fact, Fact::NodeTolerated { node, .. } if is_under(failed, node.as_str())))
        };
        let node_failed = facts(case).any(|fact| {
            matches!(fact, Fact::NodeFailed { node, .. } if !is_nested(node.as_str()) && !is_tolerated(node.as_str()))
        });
        for step in steps.iter().filter(|step| step.excused && step.status != Status::Skipped) {
            assert!(
                step.picked == Some(false) || step.label == "judge" || is_tolerated(step.id.as_str()),
                "{}",
                step.id
            );
        }
        assert_eq!(case.document.success, all_well && !node_failed);
        for step in case.document.all_steps().into_iter().filter(|step| step.status == Status::Complete) {
            assert!(!step.output.is_empty() || ["acceptance", "approval"].contains(&step.agent.as_str()));
            assert!(step.acceptance.as_ref().is_none_or(|checks| checks.rounds.last().unwrap().failures.is_empty()));
        }
    });
}

fn leaves<'a>(nodes: &'a [GraphNode], ids: &mut Vec<&'a str>) {
    for node in nodes {
        let placeholder = node.kind == GraphNodeKind::DynamicParallelGroup && node.status != Status::Complete;
        match node.kind {
            GraphNodeKind::Step | GraphNodeKind::Agent => ids.push(node.id.as_str()),
            _ if placeholder && node.children.is_empty() => ids.push(node.id.as_str()),
            _ => leaves(&node.children, ids),
        }
    }
}

#[test]
fn ids_are_stable_and_the_graph_matches_the_rows_throughout() {
    for_all_runs(|case| {
        let mut ledger = Ledger::open(&case.sim.journal[0]).unwrap();
        let mut before: Vec<String> = Vec::new();
        for entry in case.sim.journal[1..].iter() {
            ledger.apply(entry).unwrap();
            if let Fact::NodeExpanded { node, .. } = &entry.fact {
                before.retain(|id| id != node.as_str());
            }
            if !matches!(entry.fact, Fact::NodeCompleted { .. } | Fact::RoundStarted { .. } | Fact::RunCompleted { .. })
            {
                continue;
            }
            let document = ledger.document();
            let ids: Vec<String> = document.steps.iter().map(|step| step.id.to_string()).collect();
            assert_eq!(ids.iter().collect::<BTreeSet<_>>().len(), ids.len());
            assert_eq!(ids.iter().filter(|id| before.contains(id)).cloned().collect::<Vec<_>>(), before);
            let mut in_graph = Vec::new();
            leaves(&document.workflow_graph.nodes, &mut in_graph);
            assert_eq!(in_graph, ids);
            before = ids;
        }
    });
}
