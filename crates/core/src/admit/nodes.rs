//! The plan's structure: its nodes, and the names that pass between them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::sync::Arc;

use super::Admission;
use super::templates::first_task;
use crate::Refusal;
use crate::config::faults::Faults;
use crate::config::input::Place;
use crate::plan::{self, GroupOptions, Shape};
use crate::workflow::{ChildSpec, FanOut, Member, Mode, Node, NodeKind, Seed, Sharing};

const DEFAULT_CONCURRENCY: u64 = 8;

/// What the nodes so far have made available.
#[derive(Default)]
pub(super) struct Scope {
    outputs: BTreeMap<String, Binding>,
    /// Output files by the name that they were given, for later `reads`.
    pub files: HashMap<PathBuf, PathBuf>,
    /// The task of a step that has none.
    default_task: Option<&'static str>,
    loop_depth: usize,
    pub is_in_chain: bool,
    /// Inside a fan-out: its name for its item.
    pub item: Option<String>,
    /// Whether a fault in the plan may have hidden a name, so that no name can be called unknown.
    may_lack_names: bool,
}

#[derive(Clone, Copy)]
struct Binding {
    structured: bool,
    /// Whether it is an earlier run's, which any node may replace.
    seeded: bool,
}

impl Scope {
    pub fn new(seed: &Seed, faults: &Faults) -> Self {
        let outputs = seed
            .outputs
            .iter()
            .map(|(name, output)| (name.clone(), Binding { structured: output.structured.is_some(), seeded: true }));
        let may_lack_names = faults.doubts_any(&["as", "collect", "chain", "parallel", "repeat", "fromRun"]);
        Self { outputs: outputs.collect(), may_lack_names, ..Self::default() }
    }

    /// `None` once it has been reported as unknown.
    fn find(&self, name: &str, place: &Place) -> Result<Option<Binding>, Refusal> {
        let binding = self.outputs.get(name).copied();
        if binding.is_none() && !self.may_lack_names {
            let mut refusal = Refusal::unknown(place, "output", name, self.outputs.keys().map(String::as_str));
            if self.outputs.is_empty() {
                refusal.hint = "name the answer with `as`, on a step in an earlier node of a `chain`".into();
            }
            place.report(refusal)?;
        }
        Ok(binding)
    }

    pub fn has_output(&self, name: &str) -> bool {
        self.outputs.contains_key(name)
    }

    pub fn check_name(&self, name: &str, place: &Place) -> Result<(), Refusal> {
        self.find(name, place).map(drop)
    }

    /// An answer without a schema is one string, which has no parts.
    pub fn check_output(&self, name: &str, needs_structure: bool, place: &Place) -> Result<(), Refusal> {
        if self.find(name, place)?.is_some_and(|binding| !binding.structured) && needs_structure {
            let message = format!("output `{name}` is plain text");
            place.report(Refusal::new(place, message, "give the step that makes it an `outputSchema`"))?;
        }
        Ok(())
    }

    /// A loop's steps can read what it made in the round before. Whether that has parts shows only when it is bound.
    fn foresee(&mut self, body: &[plan::Node]) {
        for node in body {
            let names: Vec<&String> = match &node.kind {
                plan::NodeKind::Step(step) => step.name.iter().collect(),
                plan::NodeKind::Group { parallel, group, .. } => {
                    parallel.iter().flat_map(|member| &member.step.name).chain(&group.name).collect()
                }
                plan::NodeKind::FanOut(fan_out) => {
                    fan_out.collect.iter().map(|collect| &collect.name).chain(&fan_out.group.name).collect()
                }
                plan::NodeKind::Repeat(repeat) => {
                    self.foresee(&repeat.repeat);
                    continue;
                }
            };
            for name in names {
                self.outputs.entry(name.clone()).or_insert(Binding { structured: true, seeded: false });
            }
        }
    }

    /// A name is made once, except that a loop renews names.
    pub fn bind(&mut self, name: &str, structured: bool, place: &Place) -> Result<(), Refusal> {
        match self.outputs.insert(name.to_owned(), Binding { structured, seeded: false }) {
            Some(earlier) if !earlier.seeded && self.loop_depth == 0 => place.report(taken(name, place)),
            _ => Ok(()),
        }
    }

    fn publish(&mut self, spec: &ChildSpec, place: &Place) -> Result<(), Refusal> {
        let structured = spec.has_value() || ["outputSchema", "run"].iter().any(|field| place.key(field).is_doubted());
        spec.name.as_ref().map_or(Ok(()), |name| self.bind(name, structured, place))
    }
}

fn taken(name: &str, place: &Place) -> Refusal {
    Refusal::new(place.key("as"), format!("the name `{name}` is taken"), "give each output its own name")
}

type Parts = (Mode, Option<Arc<str>>, Vec<Arc<Node>>);

impl Admission<'_> {
    pub(super) fn shape(&mut self, shape: &Shape, root: &Place) -> Result<Parts, Refusal> {
        let only = |kind| vec![Arc::new(Node::plain(kind))];
        let seeded = self.world.seed.previous.is_some().then_some("{previous}");
        self.scope.default_task = seeded;
        Ok(match shape {
            Shape::Single(step) => (Mode::Single, None, only(NodeKind::Step(Arc::new(self.step(step, root)?)))),
            Shape::Script(script) => {
                (Mode::Script, script.task.as_deref().map(Arc::from), only(self.script(script, root)?))
            }
            Shape::Tasks { tasks, group, task, allow_failure } => {
                let mut node = Node::plain(self.group(tasks, group, &root.key("tasks"))?);
                node.pick = self.pick(group, &mut node.kind, root)?;
                node.allow_failure = allow_failure.unwrap_or_default();
                (Mode::Parallel, task.as_deref().map(Arc::from), vec![Arc::new(node)])
            }
            Shape::Chain { chain, task, worktree, acceptance } => {
                self.share_worktree(worktree.as_ref(), 0, root)?;
                let checked = acceptance.as_ref().map(|acceptance| self.with_acceptance(chain, acceptance));
                let chain = checked.as_ref().unwrap_or(chain);
                self.scope.is_in_chain = true;
                self.scope.default_task = task.as_ref().map(|_| "{task}").or(seeded);
                let task = task.as_deref().or_else(|| first_task(chain)).map(Arc::from);
                (Mode::Chain, task, self.nodes(chain, &root.key("chain"))?)
            }
        })
    }

    fn nodes(&mut self, nodes: &[plan::Node], place: &Place) -> Result<Vec<Arc<Node>>, Refusal> {
        nodes.iter().enumerate().map(|(index, node)| self.node(node, &place.index(index)).map(Arc::new)).collect()
    }

    fn node(&mut self, node: &plan::Node, place: &Place) -> Result<Node, Refusal> {
        if let Some(when) = &node.when {
            self.check_source(&when.source, &place.key("when"))?;
        }
        self.check_members_worktrees(&node.kind, place)?;
        let (mut kind, caption) = match &node.kind {
            plan::NodeKind::Step(step) => {
                let spec = self.step(step, place)?;
                self.scope.publish(&spec, place)?;
                (NodeKind::Step(Arc::new(spec)), &step.caption)
            }
            plan::NodeKind::Group { parallel, group, caption } => {
                (self.group(parallel, group, &place.key("parallel"))?, caption)
            }
            plan::NodeKind::FanOut(fan_out) => (self.fan_out(fan_out, place)?, &fan_out.caption),
            plan::NodeKind::Repeat(repeat) => (self.repeat(repeat, place)?, &repeat.caption),
        };
        if !kind.is_approval() {
            self.scope.default_task = Some("{previous}");
        }
        let pick = match &node.kind {
            plan::NodeKind::Group { group, .. } => self.pick(group, &mut kind, place)?,
            plan::NodeKind::FanOut(fan_out) => self.pick(&fan_out.group, &mut kind, place)?,
            plan::NodeKind::Step(_) | plan::NodeKind::Repeat(_) => None,
        };
        let [allow_failure, always] = [node.allow_failure, node.always].map(Option::unwrap_or_default);
        Ok(Node { when: node.when.clone(), caption: caption.clone(), kind, allow_failure, always, pick })
    }

    fn step(&mut self, step: &plan::Step, place: &Place) -> Result<ChildSpec, Refusal> {
        let written = step.task.as_deref().filter(|task| !task.trim().is_empty());
        let any_is_doubted = |fields: &[&str]| fields.iter().any(|field| place.key(field).is_doubted());
        let default = self.scope.default_task.filter(|_| step.action.is_none());
        let task = step.action.approve.as_deref().or(written).or(default).unwrap_or_default();
        if task.is_empty()
            && step.action.is_none()
            && !any_is_doubted(&["chain", "tasks", "parallel", "run", "approve"])
        {
            let hint = "add `task`, saying what the child should do";
            place.report(Refusal::new(place.key("task"), "the step has no task", hint))?;
        }
        self.check_template(task, &place.key(if step.action.approve.is_some() { "approve" } else { "task" }))?;
        for (name, value) in step.action.env.iter().flatten() {
            self.check_template(value, &place.key("env").key(name))?;
        }
        self.check_template(step.caption.label.as_deref().unwrap_or_default(), &place.key("label"))?;
        self.warn_of_unfilled(step, place);
        // What a step's other settings mean depends on its program.
        let is_program_known = !any_is_doubted(&["backend", "command", "job", "run", "approve"]);
        let spec = if is_program_known { place.tolerate(self.child(step, place))? } else { None };
        let spec = spec.unwrap_or_else(|| ChildSpec {
            name: step.name.clone(),
            output_schema: step.options.output_schema.clone(),
            ..ChildSpec::default()
        });
        Ok(ChildSpec { task: task.to_owned(), ..spec })
    }

    fn group(&mut self, members: &[plan::Member], options: &GroupOptions, place: &Place) -> Result<NodeKind, Refusal> {
        let (mut specs, mut names) = (Vec::new(), HashSet::new());
        let mut writers = HashMap::<String, u64>::new();
        // Some file systems ignore letter case.
        let file = |spec: &ChildSpec| spec.output.as_ref().map(|output| output.path.to_string_lossy().to_lowercase());
        for (index, member) in members.iter().enumerate() {
            let (spec, count) = (
                self.step(&in_group(&member.step, options), &place.index(index))?,
                member.count.map_or(1, NonZeroU64::get),
            );
            refuse_approval(&spec, &place.index(index))?;
            if count > 1 && spec.name.is_some() {
                let hint = "remove `as` and use `{previous}`, or write the copies out, each with its own name";
                place.report(Refusal::new(place.index(index).key("as"), "copies cannot share one name", hint))?;
            }
            if let Some(name) = spec.name.as_ref().filter(|name| !names.insert(name.to_string())) {
                place.report(taken(name, &place.index(index)))?;
            }
            if let Some(file) = file(&spec) {
                *writers.entry(file).or_default() += count.min(2);
            }
            specs.push((ChildSpec { allow_failure: member.allow_failure.unwrap_or_default(), ..spec }, count));
        }
        self.check_group_size(specs.iter().map(|(_, count)| *count).fold(0, u64::saturating_add), place)?;
        // Names appear only after the group, so no member can depend on a sibling.
        let mut members = Vec::new();
        for (index, (mut spec, count)) in specs.into_iter().enumerate() {
            self.scope.publish(&spec, &place.index(index))?;
            let contested = file(&spec).is_some_and(|file| writers.get(&file) > Some(&1));
            spec.output.iter_mut().for_each(|output| output.contested = contested);
            members.push(Member { spec: Arc::new(spec), count });
        }
        Ok(NodeKind::Group { members, sharing: self.sharing(options) })
    }

    fn fan_out(&mut self, fan_out: &plan::FanOut, place: &Place) -> Result<NodeKind, Refusal> {
        let plan::FanOut { expand, parallel, collect, acceptance, group, .. } = fan_out;
        let plan::Member { step: parallel, count, allow_failure } = parallel;
        if expand.items.is_none() && expand.from.arg.is_none() {
            self.scope.check_output(&expand.from.output, true, &place.key("expand").key("from").key("output"))?;
        }
        if let Some(item @ ("task" | "previous" | "outputs" | "chain_dir")) = expand.item.as_deref() {
            let message = format!("`{{{item}}}` already has a meaning");
            place.report(Refusal::new(place.key("expand").key("item"), message, "give the item another name"))?;
        }
        if parallel.name.is_some() {
            let hint = "name the list of results with `collect: {as}`";
            place.report(Refusal::new(place.key("parallel").key("as"), "items cannot share one name", hint))?;
        }
        self.scope.default_task = Some("{item}");
        self.scope.item = Some(expand.item.clone().unwrap_or_else(|| "item".into()));
        let mut spec = self.step(&in_group(parallel, group), &place.key("parallel"))?;
        refuse_approval(&spec, &place.key("parallel"))?;
        self.scope.item = None;
        spec.allow_failure = allow_failure.unwrap_or_default();
        let check =
            acceptance.as_ref().map(|acceptance| self.group_check(acceptance, &mut spec, &place.key("acceptance")));
        let check = place.or_default(check.transpose())?.flatten().map(Arc::new);
        spec.output.iter_mut().for_each(|output| output.contested = true);
        if let Some(collect) = collect {
            self.scope.bind(&collect.name, true, &place.key("collect"))?;
        }
        let (expand, collect) = (self.with_known_list(expand, &place.key("expand"))?, collect.clone());
        if expand.items.is_some() || expand.from.arg.is_some() {
            self.check_group_size(expand.max_items.saturating_mul(count.map_or(1, NonZeroU64::get)), place)?;
        }
        Ok(NodeKind::FanOut(Box::new(FanOut {
            expand,
            spec: Arc::new(spec),
            count: count.map(NonZeroU64::get).filter(|count| *count > 1),
            collect,
            check,
            sharing: self.sharing(group),
        })))
    }

    pub(super) fn sharing(&self, options: &GroupOptions) -> Sharing {
        let concurrency = options.concurrency.or_else(|| self.standing.first(|defaults| defaults.concurrency));
        let fail_fast = options.fail_fast.or_else(|| self.standing.first(|defaults| defaults.fail_fast));
        let most = self.cap(|caps| caps.concurrency).map_or(u64::MAX, NonZeroU64::get);
        Sharing {
            concurrency: concurrency.map_or(DEFAULT_CONCURRENCY, NonZeroU64::get).min(most),
            fail_fast: fail_fast.unwrap_or_default(),
        }
    }

    fn repeat(&mut self, repeat: &plan::Repeat, place: &Place) -> Result<NodeKind, Refusal> {
        self.scope.loop_depth += 1;
        self.scope.foresee(&repeat.repeat);
        let outer_worktree = self.share_worktree(repeat.worktree.as_ref(), self.scope.loop_depth, place)?;
        let body = self.nodes(&repeat.repeat, &place.key("repeat"))?;
        self.shared_worktree = outer_worktree;
        self.scope.loop_depth -= 1;
        self.check_source(&repeat.until.source, &place.key("until"))?;
        Ok(NodeKind::Repeat { body, until: Box::new(repeat.until.clone()), max_rounds: repeat.max_rounds })
    }
}

/// An approval holds up the whole run, and passes `{previous}` on. Neither has a meaning beside other steps.
fn refuse_approval(member: &ChildSpec, place: &Place) -> Result<(), Refusal> {
    if member.is_approval() {
        let hint = "make it a node of its own in the chain";
        place.report(Refusal::new(place.key("approve"), "an approval cannot run beside other steps", hint))?;
    }
    Ok(())
}

fn in_group(step: &plan::Step, group: &GroupOptions) -> plan::Step {
    let mut step = step.clone();
    step.options.worktree = step.options.worktree.or_else(|| group.worktree.clone());
    step
}
