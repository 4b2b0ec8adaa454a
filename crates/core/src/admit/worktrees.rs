//! Which worktree each step works in, what that starts from, and whose work a step cannot see.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::Admission;
use super::child::{Setting, Stack};
use crate::Refusal;
use crate::backend::Recipe;
use crate::config::input::Place;
use crate::plan::{self, Isolation, WorktreeStart};
use crate::workflow::{self, ChildSpec, Mode, Node, NodeKind, WorktreeSpec};

impl Admission<'_> {
    /// Only a step's own `worktree: false` takes it out of a shared one.
    pub(super) fn has_worktree(&self, stack: &Stack) -> bool {
        match stack.first(|o| &o.worktree) {
            Some(Setting { value: Isolation::Checkout, layer }) => layer.is_some() && self.shared_worktree.is_some(),
            setting => setting.is_some() || self.shared_worktree.is_some(),
        }
    }

    /// Makes a chain's or a loop's `worktree` that of the steps to come. Returns the one to go back to afterwards.
    pub(super) fn share_worktree(
        &mut self,
        isolation: Option<&Isolation>,
        loop_depth: usize,
        place: &Place,
    ) -> Result<Option<WorktreeSpec>, Refusal> {
        let (outer, place) = (self.shared_worktree.clone(), place.key("worktree"));
        match (isolation, &outer) {
            (None, _) | (Some(Isolation::Worktree), Some(_)) => {}
            (Some(Isolation::Checkout), _) => self.shared_worktree = None,
            (Some(_), Some(_)) => place.report(already_shared(&place))?,
            (Some(_), None) if self.is_appendix && loop_depth == 0 => {
                let message = "appended nodes join the run's own chain, which shares no worktree";
                place.report(Refusal::new(&place, message, "put it on a step or a loop"))?;
            }
            (Some(isolation), None) => {
                let spec = WorktreeSpec { shared_at_depth: Some(loop_depth), ..WorktreeSpec::of(isolation) };
                if spec.setup.is_some() {
                    place.tolerate(self.may_give_command(&place.key("setup").to_string()))?;
                }
                self.shared_worktree = Some(spec);
            }
        }
        Ok(outer)
    }

    /// Members that ask for worktrees want to be kept apart, which a shared one would not do.
    pub(super) fn check_members_worktrees(&self, node: &plan::NodeKind, place: &Place) -> Result<(), Refusal> {
        let (group, members) = match node {
            plan::NodeKind::Group { parallel, group, .. } => (group, parallel.as_slice()),
            plan::NodeKind::FanOut(fan_out) => (&fan_out.group, std::slice::from_ref(&fan_out.parallel)),
            _ => return Ok(()),
        };
        let mut asked = members.iter().map(|member| member.step.options.worktree.as_ref().or(group.worktree.as_ref()));
        if self.shared_worktree.is_some() && asked.any(|asked| asked == Some(&Isolation::Worktree)) {
            place.report(already_shared(&place.key("worktree")))?;
        }
        Ok(())
    }

    pub(super) fn worktree(&mut self, stack: &Stack, cwd: &Path) -> Result<Option<WorktreeSpec>, Refusal> {
        let place = stack.place.key("worktree");
        let spec = match (stack.first(|o| &o.worktree), self.shared_worktree.clone()) {
            _ if !self.has_worktree(stack) => return Ok(None),
            (None, None) => return Ok(None),
            (Some(Setting { value: Isolation::With { .. }, layer: None }), Some(_)) => {
                return Err(already_shared(&place));
            }
            (Some(Setting { value: Isolation::With { .. }, layer }), Some(shared)) => {
                let place = stack.place_of(layer, "worktree");
                self.warn(format!("{place}: it is not used, as the step works in the worktree of its chain or loop"));
                shared
            }
            (_, Some(shared)) => shared,
            (Some(Setting { value, layer }), None) => {
                let spec = WorktreeSpec::of(value);
                if spec.setup.is_some() {
                    self.may_run_code(stack, layer, "worktree.setup")?;
                }
                spec
            }
        };
        let copied = if spec.is_shared() { &self.cwd } else { cwd };
        let Some(root) = copied.ancestors().find(|folder| self.world.surroundings.exists(&folder.join(".git"))) else {
            let message = format!("{} is not in a git repository", copied.display());
            return Err(Refusal::new(place, message, "run `git init` there, or remove `worktree`"));
        };
        if !cwd.starts_with(root) {
            let message = format!("the step shares a worktree of {}, and this is outside that", root.display());
            return Err(Refusal::new(stack.place.key("cwd"), message, "give the step `worktree: false`"));
        }
        Ok(Some(spec))
    }

    /// Checks each `from`, and warns of steps that follow work which they cannot see.
    pub(super) fn check_worktrees(&mut self, mode: Mode, nodes: &[Arc<Node>], root: &Place) -> Result<(), Refusal> {
        let specs = workflow::specs(nodes);
        if specs.iter().all(|spec| spec.worktree.is_none()) {
            return Ok(());
        }
        let names = specs.into_iter().filter_map(|spec| Some((spec.name.as_deref()?, Named::Later)));
        let of_picks = nodes.iter().filter_map(|node| Some((node.pick.as_ref()?.name.as_deref()?, Named::Later)));
        let mut walk = Walk { names: names.chain(of_picks).collect(), last_writer: None };
        match (mode, nodes) {
            (Mode::Single | Mode::Parallel, [node]) => self.walk_node(&mut walk, node, root, ""),
            _ => self.walk_nodes(&mut walk, nodes, &root.key("chain"), ""),
        }
    }

    /// `sharer` is the place of the loop whose worktree the nodes share, and empty for the chain's.
    fn walk_nodes<'n>(
        &mut self,
        walk: &mut Walk<'n>,
        nodes: &'n [Arc<Node>],
        place: &Place,
        sharer: &str,
    ) -> Result<(), Refusal> {
        nodes.iter().enumerate().try_for_each(|(index, node)| self.walk_node(walk, node, &place.index(index), sharer))
    }

    fn walk_node<'n>(
        &mut self,
        walk: &mut Walk<'n>,
        node: &'n Arc<Node>,
        place: &Place,
        sharer: &str,
    ) -> Result<(), Refusal> {
        let (specs, here) = (workflow::specs(std::slice::from_ref(node)), place.to_string());
        if let NodeKind::Repeat { body, .. } = &node.kind {
            // A step in a loop can start from the round before.
            walk.note_names(&specs);
            let depth = here.matches("repeat").count() + 1;
            let shares =
                specs.iter().any(|spec| spec.worktree.as_ref().and_then(|it| it.shared_at_depth) == Some(depth));
            let starts_afresh = |spec: &&ChildSpec| {
                let is_linked = |it: &WorktreeSpec| it.is_shared() || matches!(it.start, Some(WorktreeStart::From(_)));
                spec.worktree.as_ref().is_some_and(|it| !is_linked(it)) && may_write(spec)
            };
            if specs.iter().any(starts_afresh) {
                self.warn(format!(
                    "{here}: each round starts from the checkout, and `apply` takes every round's patch; put `worktree` \
                     on the loop, go on from the last round with `worktree: {{from: NAME}}`, or apply one `step`"
                ));
            }
            return self.walk_nodes(walk, body, &place.key("repeat"), if shares { &here } else { sharer });
        }
        let shared_by =
            |spec: &ChildSpec| spec.worktree.as_ref().filter(|it| it.is_shared()).map(|_| sharer.to_owned());
        for spec in specs.iter().filter(|spec| !spec.is_approval()) {
            match (spec.worktree.as_ref().and_then(|it| it.start.as_ref()), &walk.last_writer) {
                (Some(WorktreeStart::From(name)), _) => self.check_from(name, walk, &place.key("worktree").key("from"))?,
                (_, Some((writer, shared))) if shared.is_none() || *shared != shared_by(spec) => self.warn(format!(
                    "{here} cannot see the changes of {writer}, which stay in a worktree until they are applied; put \
                     `worktree` beside `chain`, or name that step with `as` and give this one `worktree: {{from: NAME}}`"
                )),
                _ => {}
            }
        }
        if let Some(writer) = specs.iter().find(|spec| spec.worktree.is_some() && may_write(spec)) {
            walk.last_writer = Some((here, shared_by(writer)));
        }
        walk.note_names(&specs);
        if let Some(name) = node.pick.as_ref().and_then(|pick| pick.name.as_deref()) {
            let have_worktrees = specs.iter().all(|spec| spec.worktree.is_some());
            walk.names.insert(name, if have_worktrees { Named::InWorktree } else { Named::InCheckout });
        }
        if let NodeKind::FanOut(fan_out) = &node.kind {
            walk.names.extend(fan_out.collect.iter().map(|collect| (collect.name.as_str(), Named::List)));
        }
        Ok(())
    }

    fn check_from(&self, name: &str, walk: &Walk, place: &Place) -> Result<(), Refusal> {
        let is_seeded = self.world.seed.outputs.contains_key(name) && !self.is_appendix;
        let (why, hint) = match walk.names.get(name) {
            Some(Named::InWorktree) => return Ok(()),
            Some(Named::InCheckout) => ("has no worktree", "give it one, or write `worktree: true` here"),
            Some(Named::List) => ("is a list of results", "name one step"),
            _ if is_seeded => ("is of the `fromRun`", "make a branch of it with `apply`, and write `baseRef`"),
            Some(Named::Later) => ("has not ended by then", "name a step of an earlier node"),
            None => return self.scope.check_name(name, place),
        };
        place.report(Refusal::new(place, format!("`{name}` {why}"), hint))
    }
}

/// What the nodes so far have left.
struct Walk<'n> {
    names: HashMap<&'n str, Named>,
    /// The last node that may have changed a worktree, and the chain or loop that shares that.
    last_writer: Option<(String, Option<String>)>,
}

enum Named {
    Later,
    InWorktree,
    InCheckout,
    List,
}

impl<'n> Walk<'n> {
    fn note_names(&mut self, specs: &[&'n ChildSpec]) {
        let place = |spec: &ChildSpec| if spec.worktree.is_some() { Named::InWorktree } else { Named::InCheckout };
        self.names.extend(specs.iter().filter_map(|spec| Some((spec.name.as_deref()?, place(spec)))));
    }
}

pub(super) fn may_write(spec: &ChildSpec) -> bool {
    spec.recipe != Recipe::Pi || ["edit", "write", "bash"].iter().any(|tool| spec.powers.allow(tool))
}

fn already_shared(place: &Place) -> Refusal {
    let hint = "remove it here; or remove the outer `worktree`, and link the steps with `worktree: {from: NAME}`";
    Refusal::new(place, "the chain or loop around this has one worktree for all of its steps", hint)
}
