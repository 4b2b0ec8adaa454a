//! A step's `acceptance`, with its reviewers resolved like any other child.

use std::num::NonZeroU64;
use std::sync::Arc;

use serde_json::{Value, json};

use super::Admission;
use super::child::Stack;
use crate::backend::Ability;
use crate::child::Powers;
use crate::config::input::{Place, Read, same_name};
use crate::plan::{self, Acceptance, ChildOptions, Isolation, Level, Names, OutputTarget, Review};
use crate::workflow::{Checks, ChildSpec, ReportTerms, Reviewer, ReviewerKind, Role};
use crate::{OutputSchema, Refusal};

const DEFAULT_REPAIRS: u64 = 2;
const DEFAULT_WATCH_INTERVAL: u64 = 5;

impl Admission<'_> {
    pub(super) fn checks_of(&mut self, stack: &Stack) -> Result<Option<Checks>, Refusal> {
        let Some(setting) = stack.first(|o| &o.acceptance) else { return Ok(None) };
        if !setting.value.verify.is_empty() {
            self.may_run_code(stack, setting.layer, "acceptance.verify")?;
        }
        self.checks(setting.value, &stack.place.key("acceptance"))
    }

    fn checks(&mut self, acceptance: &Acceptance, place: &Place) -> Result<Option<Checks>, Refusal> {
        let level = acceptance.level.unwrap_or(Level::None);
        if level == Level::Verified && acceptance.verify.is_empty() {
            return Err(Refusal::new(place.key("level"), "`verified` needs a command to run", "add `verify`"));
        }
        let review = acceptance.review.clone().or_else(|| (level == Level::Reviewed).then(Review::default));
        let mut reviewers = Vec::new();
        if let Some(watchdog) = &acceptance.watchdog {
            let every_tools = watchdog.every_tools.map_or(DEFAULT_WATCH_INTERVAL, NonZeroU64::get);
            let kind = ReviewerKind::Watchdog { every_tools };
            reviewers.push(Reviewer { kind, ..self.reviewer(watchdog, &place.key("watchdog"))? });
        }
        if let Some(review) = &review {
            reviewers.push(self.reviewer(review, &place.key("review"))?);
        }
        let wants_report = level > Level::None || !acceptance.criteria.is_empty() || !acceptance.evidence.is_empty();
        let checks = Checks {
            verify: acceptance.verify.clone(),
            report: wants_report.then(|| ReportTerms {
                level,
                criteria: acceptance.criteria.clone(),
                evidence: acceptance.evidence.clone(),
                also_asked: Vec::new(),
            }),
            reviewers,
            stop_rules: acceptance.stop_rules.clone(),
            max_repairs: acceptance.max_finalization_turns.unwrap_or(DEFAULT_REPAIRS),
        };
        Ok((checks.can_reject() || !checks.stop_rules.is_empty()).then_some(checks))
    }

    fn reviewer(&mut self, review: &Review, place: &Place) -> Result<Reviewer, Refusal> {
        let verdict = json!({"type": "object", "required": ["verdict"], "properties": {
            "verdict": {"type": "string", "enum": ["no-blockers", "blockers"]},
            "findings": {"type": "array", "items": {"type": "string"}},
        }});
        let spec = self.assessor(review.agent.as_deref(), &verdict, place)?;
        Ok(Reviewer {
            spec: Arc::new(ChildSpec { task: "{task}".into(), ..spec }),
            focus: review.focus.clone(),
            kind: ReviewerKind::Final,
        })
    }

    /// A reviewer or a judge. It only hands in a value, whatever its agent file would have it do besides.
    pub(super) fn assessor(
        &mut self,
        agent: Option<&str>,
        schema: &Value,
        place: &Place,
    ) -> Result<ChildSpec, Refusal> {
        let options = ChildOptions {
            output_schema: Some(OutputSchema::read(schema, place)?),
            output: Some(OutputTarget::None),
            acceptance: Some(Acceptance::default()),
            completion_guard: Some(false),
            worktree: Some(Isolation::Checkout),
            spawns: Some(Names::default()),
            ..ChildOptions::default()
        };
        let agent = Some(agent.unwrap_or("reviewer").into());
        self.child(&plan::Step { agent, options, ..plan::Step::default() }, place)
    }

    /// A fan-out's own acceptance becomes a step that has no child. Each item reports for it.
    pub(super) fn group_check(
        &mut self,
        acceptance: &Acceptance,
        item: &mut ChildSpec,
        place: &Place,
    ) -> Result<Option<ChildSpec>, Refusal> {
        if !acceptance.verify.is_empty() {
            self.may_give_command(&place.key("verify").to_string())?;
        }
        // Its commands run what the items have written.
        let sandbox = item.powers.sandbox.clone();
        let Some(mut checks) = self.within(sandbox.as_ref(), |this| this.checks(acceptance, place))? else {
            return Ok(None);
        };
        if !item.may_use_model() && (checks.report.is_some() || !checks.suit_a_command()) {
            return Err(Refusal::new(place, "a command writes no report", "keep only `verify` and `review`"));
        }
        let max_repairs = if item.can(Ability::Resume) { checks.max_repairs } else { 0 };
        let of_item = item.checks.get_or_insert_with(|| Checks { max_repairs, ..Checks::default() });
        of_item.stop_rules.append(&mut checks.stop_rules);
        of_item.reviewers.extend(checks.reviewers.extract_if(.., |reviewer| reviewer.kind != ReviewerKind::Final));
        if let Some(terms) = &mut checks.report {
            let asked =
                of_item.report.get_or_insert_with(|| ReportTerms { level: Level::Attested, ..ReportTerms::default() });
            // One entry in a report must not answer for two criteria.
            for criterion in &mut terms.criteria {
                if asked.criteria.iter().any(|own| same_name(&own.id, &criterion.id)) {
                    criterion.id.insert_str(0, "group-");
                }
            }
            asked.criteria.extend(terms.criteria.iter().cloned());
            asked.also_asked.extend(&terms.evidence);
        }
        // The caller's checkout has none of what is done in worktrees, so those are checked one by one.
        let shared = item.worktree.clone().filter(|worktree| worktree.is_shared());
        if item.worktree.is_some() && shared.is_none() {
            of_item.verify.append(&mut checks.verify);
            of_item.reviewers.append(&mut checks.reviewers);
        }
        item.baseline |= !checks.reviewers.is_empty() || of_item.needs_changes();
        let checks = Some(Checks { max_repairs: 0, ..checks });
        let (agent, task, cwd) = ("acceptance".into(), item.task.clone(), item.cwd.clone());
        Ok(Some(ChildSpec {
            role: Role::GroupCheck,
            agent,
            task,
            cwd,
            checks,
            worktree: shared,
            powers: Powers { sandbox, ..Powers::default() },
            ..ChildSpec::default()
        }))
    }
}
