//! Performs a run's effects on pretend children, and interleaves their events at random.

use std::collections::BTreeMap;

use muster_core::acceptance::CommandOutcome;
use muster_core::backend::Recipe;
use muster_core::child::model::RequestPurpose;
use muster_core::child::{Answer, ChildCommand, ChildEvent, Exit, Launch, ReplyEnd};
use muster_core::control::{Control, Resume};
use muster_core::journal::{Entry, Fact};
use muster_core::layout::RunDir;
use muster_core::run::shared::{Balance, Claim, Sharing};
use muster_core::run::{Effect, Event, Identity, MachineEvent, Run};
use muster_core::view::{Document, Recorder};
use muster_core::workflow::Workflow;
use muster_core::{Ledger, Refusal, RunId, StepId, StopReason, Timestamp, Usage};
use muster_script::Interpreter;
use serde_json::Value;

use crate::disk::{Disk, Write};
use crate::pretend::{Act, Child, Move, State};
use crate::provider::Provider;
use crate::setting::Setting;
use crate::views::Transcripts;

const MAX_EVENTS: usize = 200_000;

/// One request to a pretend model.
#[derive(Clone, Debug)]
pub struct Call {
    pub step: StepId,
    pub model: String,
    /// Every message that the child has had, in any of its lives.
    pub heard: Vec<String>,
    /// The tools whose results are in its session.
    pub tools: Vec<String>,
    pub may_delegate: bool,
    /// What the run has added to the conversation.
    pub notes: Vec<String>,
    /// When it left.
    pub at: u64,
    /// How many requests it has made before.
    pub turn: usize,
    /// How long the journal was when it left.
    pub entries: usize,
}

impl Call {
    pub fn task(&self) -> &str {
        &self.heard[0]
    }

    pub fn is_told(&self, words: &str) -> bool {
        self.notes.iter().any(|note| note.contains(words))
    }

    pub fn last_heard(&self) -> &str {
        self.heard.last().unwrap()
    }
}

/// Answers a claim on a shared budget at a time.
type Keeper<'a> = Box<dyn FnMut(&Claim, u64) -> Balance + 'a>;

pub struct Sim<'a> {
    pub run: Run,
    pub now: u64,
    pub journal: Vec<Entry>,
    pub calls: Vec<Call>,
    pub launches: Vec<(StepId, Launch)>,
    /// The cost of every reply that reached the run.
    pub served: Usage,
    /// Why requests were refused.
    pub denials: Vec<String>,
    /// What our own tools returned.
    pub results: Vec<String>,
    /// What nested plans are admitted against.
    pub setting: Setting,
    /// How long a child waits for its place on the machine.
    pub queue_ms: u64,
    /// How long a step waits for another machine.
    pub travel_ms: u64,
    /// How long a `Save` takes, unless it is interrupted.
    pub save_ms: u64,
    /// Why no patch can go into the checkout.
    pub conflict: Option<String>,
    pub disk: Disk,
    /// With none, children only ask for leave to send a request, as other backends do.
    pub provider: Option<Provider>,
    pub transcripts: Transcripts,
    recorder: Recorder,
    script: Box<dyn FnMut(&Call) -> Act + 'a>,
    keeper: Option<Keeper<'a>>,
    interpreter: Option<Interpreter>,
    random: fastrand::Rng,
    children: BTreeMap<StepId, Child>,
    /// Outcomes of effects, and events from outside, each with the time that it is due.
    agenda: Vec<(u64, Event)>,
    wake: Option<u64>,
}

/// Starts a plan.
pub fn start<'a>(plan: &Value, script: impl FnMut(&Call) -> Act + 'a) -> Sim<'a> {
    Sim::new(Setting::new().admit(plan).unwrap(), 0, script)
}

/// Runs a plan to its end.
pub fn play<'a>(plan: &Value, script: impl FnMut(&Call) -> Act + 'a) -> (Document, Sim<'a>) {
    let mut sim = start(plan, script);
    (sim.finish(), sim)
}

/// Runs a plan to its end on this provider.
pub fn play_on<'a>(provider: Provider, plan: &Value, script: impl FnMut(&Call) -> Act + 'a) -> (Document, Sim<'a>) {
    let mut sim = start(plan, script);
    sim.provider = Some(provider);
    (sim.finish(), sim)
}

/// Plays these acts in turn; the last repeats.
pub fn in_turn(acts: Vec<Act>) -> impl FnMut(&Call) -> Act {
    move |call| acts[call.turn.min(acts.len() - 1)].clone()
}

pub fn fold(journal: &[Entry]) -> Ledger {
    let mut ledger = Ledger::open(&journal[0]).unwrap();
    journal[1..].iter().for_each(|entry| ledger.apply(entry).unwrap());
    ledger
}

impl<'a> Sim<'a> {
    pub fn new(workflow: Workflow, seed: u64, script: impl FnMut(&Call) -> Act + 'a) -> Self {
        let identity = Identity::new(RunId::new("r1"), RunDir::new("/runs/r1"), 7);
        let (run, effects) = Run::start(Timestamp(0), identity, workflow);
        let mut sim = Self::around(run, seed, script);
        sim.perform_all(effects);
        sim
    }

    /// A run that shares budgets, which `keeper` keeps.
    pub fn sharing(
        workflow: Workflow,
        seed: u64,
        sharing: Sharing,
        keeper: impl FnMut(&Claim, u64) -> Balance + 'a,
        script: impl FnMut(&Call) -> Act + 'a,
    ) -> Self {
        let identity = Identity::new(RunId::new("r2"), RunDir::new("/runs/r2"), 7);
        let (run, effects) = Run::start_sharing(Timestamp(0), identity, workflow, Some(sharing));
        let mut sim = Self { keeper: Some(Box::new(keeper)), ..Self::around(run, seed, script) };
        sim.perform_all(effects);
        sim
    }

    /// Takes the claim of a run that this step's child has started.
    pub fn answer_claim(&mut self, step: &str, claim: &Claim) -> Balance {
        let (balance, effects) =
            self.run.answer_claim(Timestamp(self.now), &StepId::new(step), &RunId::new("r2"), Some(claim));
        self.perform_all(effects);
        balance
    }

    fn around(run: Run, seed: u64, script: impl FnMut(&Call) -> Act + 'a) -> Self {
        Self {
            run,
            now: 0,
            journal: Vec::new(),
            calls: Vec::new(),
            launches: Vec::new(),
            served: Usage::default(),
            denials: Vec::new(),
            results: Vec::new(),
            setting: Setting::new(),
            queue_ms: 0,
            travel_ms: 0,
            save_ms: 0,
            conflict: None,
            disk: Disk::default(),
            provider: None,
            transcripts: Transcripts::default(),
            recorder: Recorder::default(),
            script: Box::new(script),
            keeper: None,
            interpreter: None,
            random: fastrand::Rng::with_seed(seed),
            children: BTreeMap::new(),
            agenda: Vec::new(),
            wake: None,
        }
    }

    /// A new supervisor, an hour after this one wrote that many entries. `None` if there is nothing to do.
    pub fn resume_at<'b>(
        &self,
        entries: usize,
        resume: &Resume,
        script: impl FnMut(&Call) -> Act + 'b,
    ) -> Result<Option<Sim<'b>>, Refusal> {
        let journal = self.journal[..entries].to_vec();
        let now = self.now + 3_600_000;
        let Some((run, effects)) = Run::resume(Timestamp(now), 8, fold(&journal), resume)? else { return Ok(None) };
        let (disk, setting) = (self.disk.as_of(entries), self.setting.clone());
        let mut sim = Sim { now, journal, disk, setting, ..Sim::around(run, entries as u64, script) };
        sim.perform_all(effects);
        Ok(Some(sim))
    }

    /// A new supervisor for the whole journal.
    pub fn resume<'b>(&self, resume: Value, script: impl FnMut(&Call) -> Act + 'b) -> Sim<'b> {
        self.resume_at(self.journal.len(), &serde_json::from_value(resume).unwrap(), script).unwrap().unwrap()
    }

    pub fn at(&mut self, time: u64, event: Event) -> &mut Self {
        self.agenda.push((time, event));
        self
    }

    /// An event that comes now, before any other.
    pub fn hear(&mut self, event: Event) {
        self.transcripts.store(self.recorder.event(Timestamp(self.now), &event));
        let effects = self.run.handle(Timestamp(self.now), event);
        self.perform_all(effects);
    }

    pub fn control(&mut self, order: Control) -> Result<&mut Self, Refusal> {
        let effects = self.run.control(Timestamp(self.now), order)?;
        self.perform_all(effects);
        Ok(self)
    }

    /// An order that must be taken.
    pub fn order(&mut self, order: Value) -> &mut Self {
        self.control(serde_json::from_value(order).unwrap()).unwrap()
    }

    /// Runs until this holds, or the run is over.
    pub fn until(&mut self, holds: impl Fn(&Self) -> bool) -> &mut Self {
        for _ in 0..MAX_EVENTS {
            if self.run.is_over() || holds(self) {
                return self;
            }
            self.advance();
        }
        panic!("the run does not end");
    }

    pub fn until_time(&mut self, time: u64) -> &mut Self {
        self.at(time, Event::Tick).until(|sim| sim.now >= time)
    }

    pub fn finish(&mut self) -> Document {
        self.until(|_| false);
        assert!(self.children.is_empty(), "a child has outlived its run");
        assert!(!self.agenda.iter().any(|(_, event)| matches!(event, Event::Verified(..))), "so has a command");
        self.transcripts.assert_closed();
        self.run.document()
    }

    pub fn facts(&self) -> impl Iterator<Item = &Fact> {
        self.journal.iter().map(|entry| &entry.fact)
    }

    /// The journal, read back from its text.
    pub fn replay(&self) -> Ledger {
        let read_back = |entry| serde_json::from_str(&serde_json::to_string(entry).unwrap()).unwrap();
        fold(&self.journal.iter().map(read_back).collect::<Vec<_>>())
    }

    /// Lets one source act, or moves the clock to when one can.
    fn advance(&mut self) {
        let busy = self.children.iter().filter(|(_, child)| !child.moves.is_empty() && child.if_answered.is_none());
        let ready: Vec<&StepId> =
            busy.clone().filter(|(_, child)| child.asleep_until <= self.now).map(|(id, _)| id).collect();
        let due: Vec<usize> = (0..self.agenda.len()).filter(|index| self.agenda[*index].0 <= self.now).collect();
        let choices = ready.len() + due.len() + usize::from(self.wake.is_some_and(|at| at <= self.now));
        if choices == 0 {
            let times = busy.map(|(_, child)| child.asleep_until).chain(self.agenda.iter().map(|(at, _)| *at));
            match times.chain(self.wake).min() {
                Some(time) => self.now = time,
                None => self.approve(),
            }
            return;
        }
        let choice = self.random.usize(..choices);
        let event = match (ready.get(choice), choice.checked_sub(ready.len()).and_then(|index| due.get(index))) {
            (Some(&step), _) => self.make_move(&step.clone()),
            (_, Some(index)) => Some(self.agenda.remove(*index).1),
            _ => self.wake.take().map(|_| Event::Tick),
        };
        event.into_iter().for_each(|event| self.hear(event));
    }

    /// Once nothing else can happen, a person says yes.
    fn approve(&mut self) {
        let is_asked = self.run.document().steps.iter().flat_map(|step| &step.question).any(|asked| asked.approval);
        assert!(is_asked, "the run waits for nothing");
        self.control(Control::Reply { step: None, text: "yes".into() }).unwrap();
    }

    fn soon(&mut self, event: Event) {
        let time = self.now + self.random.u64(..3);
        self.at(time, event);
    }

    fn write(&mut self, write: Write) {
        self.disk.0.push((self.journal.len(), write));
    }

    fn perform_all(&mut self, effects: Vec<Effect>) {
        self.transcripts.store(self.recorder.waits(Timestamp(self.now), &self.run));
        for effect in effects {
            self.transcripts.store(self.recorder.effect(Timestamp(self.now), self.run.ledger(), &effect));
            self.perform(effect);
        }
    }

    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Record(entry) => {
                if let Fact::RunStopping { verdict } | Fact::RunCompleted { verdict, .. } = &entry.fact {
                    assert_ne!(verdict.stop_reason, Some(StopReason::InternalError), "{verdict:?}");
                }
                self.journal.push(entry);
            }
            Effect::Show(_) => {}
            Effect::Claim(claim) => {
                let balance = self.keeper.as_mut().unwrap()(&claim, self.now);
                self.soon(Event::Balance(balance));
            }
            Effect::Script(order) => {
                let turn = self.interpreter.get_or_insert_with(|| Interpreter::new(Default::default())).take(&order);
                self.soon(Event::Script(turn));
            }
            Effect::Wake(at) => self.wake = at.map(|at| at.0),
            Effect::Prepare(step, order) if order.machine.is_some() => {
                let (reached, workplace) = (self.now + self.travel_ms, self.disk.prepare(&step, &order));
                self.at(reached, Event::Machine(step.clone(), MachineEvent::Reached));
                self.at(reached + 100, Event::Prepared(step, Ok(workplace)));
            }
            Effect::Prepare(step, order) => {
                self.soon(Event::Prepared(step.clone(), Ok(self.disk.prepare(&step, &order))))
            }
            Effect::Inspect(step, cwd, since) => self.soon(Event::Inspected(step, Ok(self.disk.inspect(&cwd, &since)))),
            Effect::Verify(step, shell) => {
                let outcome = self.disk.verify(&shell);
                self.at(self.now + outcome.duration_ms, Event::Verified(step, outcome));
            }
            Effect::Interrupt(step) => {
                if self
                    .agenda
                    .iter()
                    .any(|(_, event)| matches!(event, Event::Machine(of, MachineEvent::Reached) if *of == step))
                {
                    self.agenda.retain(
                        |(_, event)| !matches!(event, Event::Machine(of, _) | Event::Prepared(of, _) if *of == step),
                    );
                    self.soon(Event::Prepared(step.clone(), Err("it left the queue".into())));
                }
                for (due, _) in
                    self.agenda.iter_mut().filter(|(_, event)| matches!(event, Event::Saved(of, _) if *of == step))
                {
                    *due = self.now;
                }
                let running = |(_, event): &mut (u64, Event)| matches!(event, Event::Verified(of, _) if *of == step);
                if self.agenda.extract_if(.., running).count() > 0 {
                    self.soon(Event::Verified(step, CommandOutcome::default()));
                }
            }
            Effect::Admit(step, delegation) => {
                let mut setting = self.setting.clone();
                setting.caller = delegation.caller;
                let admitted = setting.admit(&delegation.plan).map(Box::new).map_err(|refusal| refusal.to_string());
                self.soon(Event::Admitted(step, delegation.request, admitted));
            }
            Effect::Save(step, save) => {
                assert!(!self.children.contains_key(&step), "{step} ends before its child is gone");
                let stranded = self.conflict.clone().filter(|_| save.applies_patch && save.worktree.is_some());
                let mut saved = self.disk.save(self.journal.len(), &save);
                saved.stranded = stranded;
                let done = self.now + self.save_ms + self.random.u64(..3);
                self.at(done, Event::Saved(step, saved));
            }
            Effect::Launch(step, launch) => {
                self.launches.push((step.clone(), *launch.clone()));
                let mut child = Child::new(*launch, self.queue_ms, self.random.u64(5..50));
                let provider = self.provider.as_ref().filter(|_| child.launch.model.id.is_some());
                child.request = provider.map(|provider| provider.request(child.model()));
                assert!(self.children.insert(step.clone(), child).is_none(), "{step} has two children at once");
            }
            Effect::Close(step, _) => {
                let child = self.children.get_mut(&step).unwrap();
                // A reply that is already in the pipe still arrives.
                let in_pipe = |next: &mut Move| matches!(next, Move::Emit(ChildEvent::Reply(_)));
                let in_pipe = child.moves.pop_front_if(in_pipe).filter(|_| child.asleep_until <= self.now);
                let gone = [Move::Sleep(self.random.u64(..20)), Move::Emit(ChildEvent::Gone(Exit::Closed))];
                child.moves = in_pipe.into_iter().chain(gone).collect();
                child.asleep_until = 0;
                child.state = State::Closed;
                child.if_answered = None;
            }
            Effect::Send(step, command) => self.command(&step, command),
            other => panic!("unknown effect {other:?}"),
        }
    }

    fn command(&mut self, step: &StepId, command: ChildCommand) {
        let child = self.children.get_mut(step).unwrap();
        assert!(child.state != State::Closed, "{step} is closed, and gets {command:?}");
        match command {
            ChildCommand::Steer(_) if child.state == State::Compacting => {
                self.soon(Event::Child(step.clone(), ChildEvent::SteerRefused));
            }
            ChildCommand::Steer(text) => child.tell(&text),
            ChildCommand::Prompt(text) => {
                if let Recipe::Shell(script) = child.launch.recipe.clone() {
                    return child.run(&script.command, &text);
                }
                assert!(!text.trim().is_empty(), "{step} gets an empty prompt");
                child.state = if child.moves.is_empty() { State::Idle } else { child.state };
                child.tell(&text);
            }
            ChildCommand::SwitchModel { id, .. } => {
                child.launch.model.id = Some(id);
                child.get_ready();
            }
            ChildCommand::Answer { answer, .. } => match (child.if_answered.take().unwrap(), answer) {
                ((granted, _), Answer::Granted { note }) if matches!(granted[..], [Move::CallModel]) => {
                    self.call_model(step, note);
                }
                ((granted, _), Answer::Granted { note }) => {
                    self.results.extend(note);
                    child.do_next(granted);
                }
                ((_, denied), Answer::Denied { reason }) => {
                    self.denials.push(reason);
                    child.do_next(denied);
                }
                (_, other) => panic!("unknown answer {other:?}"),
            },
            other => panic!("unknown command {other:?}"),
        }
    }

    fn call_model(&mut self, step: &StepId, note: Option<String>) {
        let child = self.children.get_mut(step).unwrap();
        child.notes.extend(note);
        if let Some(Err(limit)) = self.provider.as_mut().map(|provider| provider.take(step, &child.model(), self.now)) {
            let moves = child.refused(limit);
            return child.do_next(moves);
        }
        child.refusals = 0;
        let call = Call {
            step: step.clone(),
            model: child.model(),
            heard: self.disk.heard(step),
            tools: self.disk.tools(step),
            may_delegate: child.launch.setup.subagent.is_some(),
            notes: child.notes.clone(),
            at: self.now,
            turn: self.disk.requests(step),
            entries: self.journal.len(),
        };
        child.do_next(child.moves_for(Act::After(self.random.u64(10..200), Box::new((self.script)(&call)))));
        self.calls.push(call);
        self.write(Write::Requested(step.clone()));
    }

    fn make_move(&mut self, step: &StepId) -> Option<Event> {
        let child = self.children.get_mut(step)?;
        let mut event = None;
        match child.moves.pop_front()? {
            Move::Emit(emitted) => event = Some(emitted),
            Move::Sleep(ms) => child.asleep_until = self.now + ms,
            Move::Write(file) => self.disk.0.push((self.journal.len(), Write::File(child.launch.cwd.clone(), file))),
            Move::Ask(request, granted, denied) => {
                child.if_answered = Some((granted, denied));
                event = Some(ChildEvent::Asked { id: "q".into(), request });
            }
            Move::BeginTurn => {
                let refused = vec![child.reply("", ReplyEnd::Aborted), Move::Emit(ChildEvent::Settled)];
                child.do_next(child.gated(RequestPurpose::Turn, vec![Move::CallModel], refused));
                let heard = std::mem::take(&mut child.inbox).into_iter().map(ChildEvent::Heard).map(Move::Emit);
                child.do_next(heard.collect());
                child.state = State::Busy;
                event = Some(ChildEvent::TurnStarted);
            }
            Move::Finish if child.inbox.is_empty() => {
                child.state = State::Idle;
                child.do_next(vec![Move::Emit(ChildEvent::Settled)]);
            }
            Move::Finish => child.do_next(vec![Move::BeginTurn]),
            Move::CallModel => self.call_model(step, None),
        }
        if let (Some(provider), Some(ChildEvent::Reply(_) | ChildEvent::Gone(_))) = (&mut self.provider, &event) {
            provider.in_flight.remove(step);
        }
        match event.as_ref()? {
            ChildEvent::Reply(reply) => self.served += reply.usage,
            ChildEvent::Spent(usage) => self.served += *usage,
            ChildEvent::Heard(text) => self.write(Write::Heard(step.clone(), text.clone())),
            ChildEvent::ToolStarted { tool, .. } => self.children.get_mut(step)?.tool.clone_from(tool),
            ChildEvent::ToolEnded { .. } => self.write(Write::UsedTool(step.clone(), self.children[step].tool.clone())),
            ChildEvent::Compacting => self.children.get_mut(step)?.state = State::Compacting,
            ChildEvent::Gone(_) => drop(self.children.remove(step)),
            _ => {}
        }
        Some(Event::Child(step.clone(), event?))
    }
}
