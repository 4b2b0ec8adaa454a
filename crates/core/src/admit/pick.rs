//! `pick`: its judge, and what it asks of the candidates.

use std::sync::Arc;

use serde_json::json;

use super::Admission;
use super::worktrees::may_write;
use crate::Refusal;
use crate::config::input::Place;
use crate::plan::{self, GroupOptions, Judge};
use crate::workflow::{ChildSpec, NodeKind, Pick, Role};

impl Admission<'_> {
    /// `place` is that of the group or fan-out, which has become `kind`.
    pub(super) fn pick(
        &mut self,
        options: &GroupOptions,
        kind: &mut NodeKind,
        place: &Place,
    ) -> Result<Option<Pick>, Refusal> {
        let Some(pick) = &options.pick else {
            if options.name.is_some() && !place.key("pick").is_doubted() {
                let hint = "put `as` on a member, name a fan-out's results with `collect: {as}`, or add `pick`";
                place.report(Refusal::new(place.key("as"), "a group has no one answer to name", hint))?;
            }
            return Ok(None);
        };
        refuse_conflicts(options, kind, place)?;
        let judge = match pick {
            plan::Pick::First(()) => None,
            plan::Pick::Judge(judge) => {
                // It reads what sandboxed candidates have written, and has nothing to change.
                let is_sandboxed = candidates(kind).iter().any(|spec| spec.powers.sandbox.is_some());
                let sandbox = is_sandboxed.then(|| plan::Sandbox::of(plan::SandboxMode::ReadOnly));
                place.tolerate(self.within(sandbox.as_ref(), |this| this.judge(judge, &place.key("pick"))))?
            }
        };
        let mut are_structured = true;
        for spec in candidates(kind) {
            // A judge is shown each diff. Side by side in one checkout, nobody could tell whose a change is.
            spec.baseline |= judge.is_some() && spec.worktree.is_some();
            are_structured &= spec.has_value();
            let can_edit = spec.may_use_model() && ["edit", "write"].iter().any(|tool| spec.powers.allow(tool));
            if may_write(spec) && spec.worktree.as_ref().is_some_and(|worktree| worktree.is_shared()) {
                let message = "the candidates could all edit the one worktree of their chain or loop";
                let hint = "move `worktree` beside `pick`, and go on from its `as` with `worktree: {from: NAME}`";
                place.report(Refusal::new(place.key("pick"), message, hint))?;
            } else if can_edit && spec.worktree.is_none() {
                let fix = "set `worktree: true` beside `pick`, or give them read-only tools";
                self.warn(format!(
                    "{}: the edits of a candidate that is not picked would stay; {fix}",
                    place.key("pick")
                ));
            }
        }
        options.name.iter().try_for_each(|name| self.scope.bind(name, are_structured, place))?;
        Ok(Some(Pick { judge, name: options.name.clone() }))
    }

    fn judge(&mut self, judge: &Judge, place: &Place) -> Result<Arc<ChildSpec>, Refusal> {
        let text = json!({"type": "string"});
        let schema = json!({"type": "object", "required": ["pick"], "properties": {"pick": text, "reason": text}});
        let mut spec = self.assessor(judge.agent.as_deref(), &schema, place)?;
        if spec.machine.is_none() && self.shared_worktree.is_some() {
            spec.worktree = self.shared_worktree.clone();
            spec.powers.project_trusted =
                spec.powers.project_trusted.or(Some(self.world.surroundings.trusts(&spec.cwd)));
        }
        let caption = plan::Caption { label: Some("judge".into()), phase: None };
        Ok(Arc::new(ChildSpec { role: Role::Judge, task: judge.focus.clone().unwrap_or_default(), caption, ..spec }))
    }
}

fn candidates(kind: &mut NodeKind) -> Vec<&mut ChildSpec> {
    match kind {
        NodeKind::Group { members, .. } => members.iter_mut().map(|member| Arc::make_mut(&mut member.spec)).collect(),
        NodeKind::FanOut(fan_out) => vec![Arc::make_mut(&mut fan_out.spec)],
        NodeKind::Step(_) | NodeKind::Repeat { .. } | NodeKind::Script(_) => Vec::new(),
    }
}

fn refuse_conflicts(options: &GroupOptions, kind: &NodeKind, place: &Place) -> Result<(), Refusal> {
    let fan_out = if let NodeKind::FanOut(fan_out) = kind { Some(fan_out) } else { None };
    let conflicts = [
        ("failFast", options.fail_fast == Some(true), "remove it: a candidate that fails does not end the others"),
        ("collect", fan_out.is_some_and(|it| it.collect.is_some()), "name the picked answer with `as`, beside `pick`"),
        ("acceptance", fan_out.is_some_and(|it| it.check.is_some()), "put it on the step in `parallel`, to check each"),
    ];
    conflicts.into_iter().filter(|(_, is_set, _)| *is_set).try_for_each(|(field, _, hint)| {
        place.report(Refusal::new(place.key(field), format!("`{field}` cannot stand beside `pick`"), hint))
    })
}
