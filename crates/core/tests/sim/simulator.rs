//! Performs a run's effects on pretend children, and interleaves their events at random.

use std::collections::{BTreeMap, VecDeque};

use muster_core::child::{Answer, ChildCommand, ChildEvent, Exit, Launch, Reply, ReplyEnd, Request};
use muster_core::journal::Entry;
use muster_core::layout::RunDir;
use muster_core::plan::Host;
use muster_core::run::{Effect, Event, Identity, Run, Saved};
use muster_core::view::Document;
use muster_core::workflow::Workflow;
use muster_core::{Ledger, RunId, StepId, Timestamp, Usage};
use serde_json::Value;

use crate::setting::Setting;

pub const REPLY: Usage = Usage { input: 100, output: 10, cache_read: 5, cache_write: 1, cost: 0.1, turns: 1 };
const MAX_EVENTS: usize = 200_000;

/// What a pretend model, or the process around it, does with one request.
#[derive(Clone, Debug)]
pub enum Act {
    Say(String),
    /// Answers, and then never says that it is done.
    SayAndLinger(String),
    Tool {
        name: &'static str,
        ms: u64,
    },
    Submit(Value),
    End(ReplyEnd),
    Overflow,
    CompactThenAbort,
    /// Streams this text, and then nothing.
    Hang(String),
    Exit(Exit),
}

pub fn say(text: &str) -> Act {
    Act::Say(text.into())
}

/// One request to a pretend model.
#[derive(Clone, Debug)]
pub struct Call {
    pub step: StepId,
    pub model: String,
    /// Every message that the child has had, in any of its lives.
    pub heard: Vec<String>,
    /// How many requests it has made before.
    pub turn: usize,
}

impl Call {
    pub fn task(&self) -> &str {
        &self.heard[0]
    }
}

enum Move {
    Emit(ChildEvent),
    Sleep(u64),
    BeginTurn,
    CallModel,
    /// Waits for an answer, and then goes on in one of two ways.
    Ask(Request, Vec<Move>, Vec<Move>),
}

struct Child {
    launch: Launch,
    moves: VecDeque<Move>,
    asleep_until: u64,
    if_answered: Option<(Vec<Move>, Vec<Move>)>,
}

pub struct Sim<'a> {
    pub run: Run,
    pub now: u64,
    pub journal: Vec<Entry>,
    pub calls: Vec<Call>,
    pub launches: Vec<(StepId, Launch)>,
    /// The cost of every reply that reached the run.
    pub served: Usage,
    /// Why tool calls were refused.
    pub denials: Vec<String>,
    script: Box<dyn FnMut(&Call) -> Act + 'a>,
    random: fastrand::Rng,
    children: BTreeMap<StepId, Child>,
    heard: BTreeMap<StepId, Vec<String>>,
    /// Outcomes of effects, and events from outside, each with the time that it is due.
    agenda: Vec<(u64, Event)>,
    wake: Option<u64>,
}

/// Runs a plan to its end.
pub fn play<'a>(plan: &Value, script: impl FnMut(&Call) -> Act + 'a) -> (Document, Sim<'a>) {
    let mut sim = Sim::new(Setting::new().admit(plan).unwrap(), 0, script);
    (sim.finish(), sim)
}

impl<'a> Sim<'a> {
    pub fn new(workflow: Workflow, seed: u64, script: impl FnMut(&Call) -> Act + 'a) -> Self {
        let identity = Identity { run_id: RunId::new("r1"), run_dir: RunDir::new("/runs/r1"), pid: 7 };
        let (run, effects) = Run::start(Timestamp(0), identity, workflow);
        let mut sim = Self {
            run,
            now: 0,
            journal: Vec::new(),
            calls: Vec::new(),
            launches: Vec::new(),
            served: Usage::default(),
            denials: Vec::new(),
            script: Box::new(script),
            random: fastrand::Rng::with_seed(seed),
            children: BTreeMap::new(),
            heard: BTreeMap::new(),
            agenda: Vec::new(),
            wake: None,
        };
        effects.into_iter().for_each(|effect| sim.perform(effect));
        sim
    }

    pub fn at(&mut self, time: u64, event: Event) -> &mut Self {
        self.agenda.push((time, event));
        self
    }

    pub fn finish(&mut self) -> Document {
        for _ in 0..MAX_EVENTS {
            if self.run.is_over() {
                assert!(self.children.is_empty(), "a child has outlived its run");
                return self.run.document();
            }
            self.advance();
        }
        panic!("the run does not end");
    }

    /// The journal, read back from its text.
    pub fn replay(&self) -> Ledger {
        let mut entries =
            self.journal.iter().map(|entry| serde_json::from_str(&serde_json::to_string(entry).unwrap()).unwrap());
        let mut ledger = Ledger::open(&entries.next().unwrap()).unwrap();
        entries.for_each(|entry| ledger.apply(&entry).unwrap());
        ledger
    }

    /// Lets one source act, or moves the clock to when one can.
    fn advance(&mut self) {
        let busy = self.children.iter().filter(|(_, child)| !child.moves.is_empty());
        let ready: Vec<&StepId> =
            busy.clone().filter(|(_, child)| child.asleep_until <= self.now).map(|(id, _)| id).collect();
        let due: Vec<usize> = (0..self.agenda.len()).filter(|index| self.agenda[*index].0 <= self.now).collect();
        let choices = ready.len() + due.len() + usize::from(self.wake.is_some_and(|at| at <= self.now));
        if choices == 0 {
            let times = busy.map(|(_, child)| child.asleep_until).chain(self.agenda.iter().map(|(at, _)| *at));
            self.now = times.chain(self.wake).min().unwrap_or_else(|| panic!("the run waits for nothing"));
            return;
        }
        let choice = self.random.usize(..choices);
        let event = match (ready.get(choice), choice.checked_sub(ready.len()).and_then(|index| due.get(index))) {
            (Some(&step), _) => self.make_move(&step.clone()),
            (_, Some(index)) => Some(self.agenda.remove(*index).1),
            _ => self.wake.take().map(|_| Event::Tick),
        };
        for effect in event.map(|event| self.run.handle(Timestamp(self.now), event)).unwrap_or_default() {
            self.perform(effect);
        }
    }

    fn soon(&mut self, event: Event) {
        let time = self.now + self.random.u64(..3);
        self.at(time, event);
    }

    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Record(entry) => self.journal.push(entry),
            Effect::Show(_) => {}
            Effect::Wake(at) => self.wake = at.map(|at| at.0),
            Effect::Prepare(step, _) => self.soon(Event::Prepared(step, Ok(()))),
            Effect::Save(step, _) => {
                assert!(!self.children.contains_key(&step), "{step} ends before its child is gone");
                self.soon(Event::Saved(step, Saved::default()));
            }
            Effect::Launch(step, launch) => {
                self.launches.push((step.clone(), *launch.clone()));
                let start_up = [Move::Emit(ChildEvent::Spawned), Move::Sleep(self.random.u64(5..50)), ready(&launch)];
                let child = Child { launch: *launch, moves: start_up.into(), asleep_until: 0, if_answered: None };
                assert!(self.children.insert(step.clone(), child).is_none(), "{step} has two children at once");
            }
            Effect::Close(step, _) => {
                let child = self.children.get_mut(&step).unwrap();
                // A reply that is already in the pipe still arrives.
                let in_pipe = |next: &mut Move| matches!(next, Move::Emit(ChildEvent::Reply(_)));
                let in_pipe = child.moves.pop_front_if(in_pipe).filter(|_| child.asleep_until <= self.now);
                let gone = [Move::Sleep(self.random.u64(..20)), Move::Emit(ChildEvent::Gone(Exit::Closed))];
                (child.moves, child.asleep_until) = (in_pipe.into_iter().chain(gone).collect(), 0);
            }
            Effect::Send(step, command) => self.command(&step, command),
            other => panic!("unknown effect {other:?}"),
        }
    }

    fn command(&mut self, step: &StepId, command: ChildCommand) {
        let child = self.children.get_mut(step).unwrap();
        match command {
            ChildCommand::Prompt(text) => {
                self.heard.entry(step.clone()).or_default().push(text.to_string());
                child.moves.push_back(Move::BeginTurn);
            }
            ChildCommand::SwitchModel { id, .. } => {
                child.launch.model.id = Some(id);
                child.moves.push_back(ready(&child.launch));
            }
            ChildCommand::Answer { answer, .. } => {
                let (granted, denied) = child.if_answered.take().unwrap();
                match answer {
                    Answer::Granted { note } => {
                        let for_the_model = matches!(granted.first(), Some(Move::CallModel));
                        self.heard.entry(step.clone()).or_default().extend(note.filter(|_| for_the_model));
                        child.moves.extend(granted);
                    }
                    Answer::Denied { reason } => {
                        self.denials.push(reason);
                        child.moves.extend(denied);
                    }
                    other => panic!("unknown answer {other:?}"),
                }
            }
            other => panic!("unknown command {other:?}"),
        }
    }

    fn make_move(&mut self, step: &StepId) -> Option<Event> {
        let child = self.children.get_mut(step)?;
        let event = match child.moves.pop_front()? {
            Move::Emit(event) => event,
            Move::Sleep(ms) => {
                child.asleep_until = self.now + ms;
                return None;
            }
            Move::Ask(request, granted, denied) => {
                child.if_answered = Some((granted, denied));
                ChildEvent::Asked { id: "q".into(), request }
            }
            Move::BeginTurn => {
                let gated = Move::Ask(Request::ModelCall, vec![Move::CallModel], vec![Move::Emit(ChildEvent::Settled)]);
                child.moves.push_back(if child.launch.setup.ask_before_model { gated } else { Move::CallModel });
                ChildEvent::TurnStarted
            }
            Move::CallModel => {
                let turn = self.calls.iter().filter(|call| call.step == *step).count();
                let call =
                    Call { step: step.clone(), model: model(&child.launch), heard: self.heard[step].clone(), turn };
                child.moves.push_back(Move::Sleep(self.random.u64(10..200)));
                child.moves.extend(moves((self.script)(&call), &child.launch));
                self.calls.push(call);
                return None;
            }
        };
        match &event {
            ChildEvent::Reply(reply) => self.served += reply.usage,
            ChildEvent::Spent(usage) => self.served += *usage,
            ChildEvent::Gone(_) => drop(self.children.remove(step)),
            _ => {}
        }
        Some(Event::Child(step.clone(), event))
    }
}

fn model(launch: &Launch) -> String {
    launch.model.id.clone().unwrap()
}

fn ready(launch: &Launch) -> Move {
    Move::Emit(ChildEvent::Ready { model: Some(model(launch)), priced: model(launch) != "q/a" })
}

fn moves(act: Act, launch: &Launch) -> Vec<Move> {
    use ChildEvent::{Compacting, Gone, Settled, Spent, Text, ToolEnded, ToolStarted};
    use Move::{Ask, BeginTurn, Emit, Sleep};
    let reply = |text: &str, end: ReplyEnd| {
        let usage = if matches!(end, ReplyEnd::Error(_) | ReplyEnd::Aborted) { Usage::default() } else { REPLY };
        Emit(ChildEvent::Reply(Reply { text: text.into(), end, model: Some(model(launch)), usage }))
    };
    match act {
        Act::Say(text) => vec![Emit(Text(text.clone())), reply(&text, ReplyEnd::Done), Emit(Settled)],
        Act::SayAndLinger(text) => vec![reply(&text, ReplyEnd::Done)],
        Act::Tool { name, ms } => {
            let started = Emit(ToolStarted { call: "c".into(), tool: name.into(), summary: String::new() });
            let ended = |failed, ms| vec![Sleep(ms), Emit(ToolEnded { call: "c".into(), failed }), BeginTurn];
            let asking =
                Ask(Request::ToolCall { tool: name.into(), arguments: "{}".into() }, ended(false, ms), ended(true, 0));
            let rest = if launch.setup.ask_before_tools { vec![asking] } else { ended(false, ms) };
            [reply("working", ReplyEnd::ToolUse), started].into_iter().chain(rest).collect()
        }
        Act::Submit(value) => {
            vec![
                reply("", ReplyEnd::ToolUse),
                Ask(Request::StructuredOutput { value }, vec![Emit(Settled)], vec![BeginTurn]),
            ]
        }
        Act::End(end) => vec![reply(if end == ReplyEnd::Length { "cut" } else { "" }, end), Emit(Settled)],
        Act::Overflow => {
            vec![Ask(Request::ContextOverflow, moves(Act::End(ReplyEnd::Error("too long".into())), launch), vec![])]
        }
        Act::CompactThenAbort => {
            vec![
                Emit(Compacting),
                Emit(Spent(Usage { turns: 0, ..REPLY })),
                reply("", ReplyEnd::Aborted),
                Emit(Settled),
            ]
        }
        Act::Hang(text) => vec![Emit(Text(text))],
        Act::Exit(Exit::HostLost(why)) if launch.host == Host::Process => vec![Emit(Gone(Exit::Died(why)))],
        Act::Exit(exit) => vec![Emit(Gone(exit))],
    }
}
