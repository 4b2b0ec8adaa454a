//! A pretend child: what it reports, and in which order, for each thing that its model does.

use std::collections::VecDeque;

use muster_core::Usage;
use muster_core::child::model::{ModelRequest, RateLimit, RequestPurpose};
use muster_core::child::{ChildEvent, Exit, Exited, Launch, Reply, ReplyEnd, Request};
use muster_core::plan::Host;
use serde_json::Value;

/// What every reply costs.
pub const REPLY: Usage = Usage { input: 100, output: 10, cache_read: 5, cache_write: 1, cost: 0.1, turns: 1 };

/// What a pretend model, or the process around it, does with one request.
#[derive(Clone, Debug)]
pub enum Act {
    Say(String),
    /// Answers, and then never says that it is done.
    SayAndLinger(String),
    /// Says this in the reply that calls a tool.
    SayAndCallTool(String),
    /// Does this, and is then given another turn by an extension.
    FollowedUp(Box<Act>),
    Tool {
        name: &'static str,
        ms: u64,
    },
    /// Changes this file.
    Edit(&'static str),
    FailedEdit,
    Submit(Value),
    Question(&'static str),
    Progress(&'static str),
    Delegate(Value),
    End(ReplyEnd),
    /// Fails, and tries again after this long.
    Retry(u64),
    Overflow,
    /// Calls a tool, and then compacts for this long.
    Compact(u64),
    CompactThenAbort,
    /// Is silent for this long first.
    After(u64, Box<Act>),
    /// Costs this many times what a usual reply does.
    Dear(u64, Box<Act>),
    /// Sends nothing but this many pings first, a minute apart.
    Pinging(usize, Box<Act>),
    /// Answers, and then wants to compact.
    SayAndCompact(String),
    /// Streams this text, and then nothing.
    Hang(String),
    Exit(Exit),
}

pub fn say(text: &str) -> Act {
    Act::Say(text.into())
}

pub fn tool(name: &'static str, ms: u64) -> Act {
    Act::Tool { name, ms }
}

pub fn after(ms: u64, act: Act) -> Act {
    Act::After(ms, Box::new(act))
}

pub enum Move {
    Emit(ChildEvent),
    Sleep(u64),
    Write(&'static str),
    BeginTurn,
    CallModel,
    /// Goes on if a steer waits, and otherwise settles.
    Finish,
    /// Waits for an answer, and then goes on in one of two ways.
    Ask(Request, Vec<Move>, Vec<Move>),
}

pub struct Child {
    pub launch: Launch,
    pub moves: VecDeque<Move>,
    pub asleep_until: u64,
    pub if_answered: Option<(Vec<Move>, Vec<Move>)>,
    /// Messages that it takes in at its next turn.
    pub inbox: Vec<String>,
    pub state: State,
    /// The last tool that it started.
    pub tool: String,
    /// How it describes its requests, if it can.
    pub request: Option<ModelRequest>,
    /// The run's notes, which stay in its conversation.
    pub notes: Vec<String>,
    /// Its requests that have been refused in a row.
    pub refusals: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Idle,
    Busy,
    Compacting,
    Closed,
}

impl Child {
    pub fn new(launch: Launch, queued_ms: u64, starting_ms: u64) -> Self {
        let moves = [Move::Sleep(queued_ms), Move::Emit(ChildEvent::Spawned), Move::Sleep(starting_ms)].into();
        let mut child = Self {
            launch,
            moves,
            asleep_until: 0,
            if_answered: None,
            inbox: Vec::new(),
            state: State::Idle,
            tool: String::new(),
            request: None,
            notes: Vec::new(),
            refusals: 0,
        };
        child.get_ready();
        child
    }

    pub fn model(&self) -> String {
        self.launch.model.id.clone().unwrap()
    }

    pub fn get_ready(&mut self) {
        let model = self.launch.model.id.clone();
        let priced = model.as_deref() != Some("q/a");
        self.moves.push_back(Move::Emit(ChildEvent::Ready { model, priced }));
    }

    /// A pretend shell knows `cat`, which prints its stdin, `exit CODE`, which first prints that, and `sleep MS`.
    pub fn run(&mut self, command: &str, stdin: &str) {
        let (word, number) = command.split_once(' ').map_or((command, 0), |(word, n)| (word, n.parse().unwrap()));
        let (code, ms, stderr) = if word == "exit" { (number, 0, "oops\n") } else { (0, number, "") };
        let exited = Exited { code: Some(code), stdout: stdin.into(), stderr: stderr.into(), is_cut: false };
        let (printed, ended) = (ChildEvent::Text(stdin.into()), ChildEvent::Exited(exited));
        self.moves.extend([Move::Emit(printed), Move::Sleep(ms as u64), Move::Emit(ended)]);
    }

    pub fn tell(&mut self, text: &str) {
        self.inbox.push(text.to_owned());
        if self.state == State::Idle {
            self.state = State::Busy;
            self.moves.push_back(Move::BeginTurn);
        }
    }

    /// Puts these moves before any that were planned.
    pub fn do_next(&mut self, moves: Vec<Move>) {
        moves.into_iter().rev().for_each(|next| self.moves.push_front(next));
    }

    /// A request to the model. A child that cannot describe it asks for leave only if it has limits.
    pub fn gated(&self, purpose: RequestPurpose, granted: Vec<Move>, denied: Vec<Move>) -> Vec<Move> {
        let request = match self.request.clone() {
            Some(request) => Request::ModelRequest(ModelRequest { purpose, model: self.model(), ..request }),
            None if self.launch.setup.ask_before_model => Request::ModelCall,
            None => return granted,
        };
        vec![Move::Ask(request, granted, denied)]
    }

    /// As pi does, it tries three more times, after 2, 4 and 8 s, whatever the provider has asked.
    pub fn refused(&mut self, limit: RateLimit) -> Vec<Move> {
        self.refusals = (self.refusals + 1) % 4;
        let act = if self.refusals == 0 {
            Act::End(ReplyEnd::Error(limit.message.clone()))
        } else {
            Act::Retry(1000 << self.refusals)
        };
        vec![Move::Ask(Request::RateLimited(limit), self.moves_for(act), vec![])]
    }

    pub fn moves_for(&self, act: Act) -> Vec<Move> {
        use ChildEvent::{Compacting, Gone, Retrying, Spent, Text};
        use Move::{Ask, BeginTurn, Emit, Finish, Sleep};
        let compaction = || Emit(Spent(Usage { turns: 0, ..REPLY }));
        match act {
            Act::Say(text) => vec![Emit(Text(text.clone())), self.reply(&text, ReplyEnd::Done), Finish],
            Act::SayAndLinger(text) => vec![self.reply(&text, ReplyEnd::Done)],
            Act::SayAndCallTool(text) => {
                let after_the_reply = self.tool("ls", vec![tool_ended(false)]).into_iter().skip(1);
                [self.reply(&text, ReplyEnd::ToolUse)].into_iter().chain(after_the_reply).collect()
            }
            Act::FollowedUp(act) => {
                let go_on = |step| if matches!(step, Finish) { BeginTurn } else { step };
                let follow_up = |step| match step {
                    Ask(request, granted, denied) => Ask(request, granted.into_iter().map(go_on).collect(), denied),
                    step => go_on(step),
                };
                self.moves_for(*act).into_iter().map(follow_up).collect()
            }
            Act::Tool { name, ms } => self.tool(name, vec![Sleep(ms), tool_ended(false)]),
            Act::Edit(file) => self.tool("edit", vec![Move::Write(file), tool_ended(false)]),
            Act::FailedEdit => self.tool("edit", vec![tool_ended(true)]),
            Act::Question(text) => self.our_tool("contact_supervisor", Request::Question { text: text.into() }),
            Act::Progress(text) => self.our_tool("contact_supervisor", Request::Progress { text: text.into() }),
            Act::Delegate(plan) => self.our_tool("subagent", Request::Delegate { plan }),
            Act::Submit(value) => {
                vec![
                    self.reply("", ReplyEnd::ToolUse),
                    Ask(Request::StructuredOutput { value }, vec![Finish], vec![BeginTurn]),
                ]
            }
            Act::End(end) => vec![self.reply(if end == ReplyEnd::Length { "cut" } else { "" }, end), Finish],
            Act::Retry(delay_ms) => {
                vec![
                    self.reply("", ReplyEnd::Error("503".into())),
                    Emit(Retrying { delay_ms }),
                    Sleep(delay_ms),
                    BeginTurn,
                ]
            }
            Act::Overflow => {
                vec![Ask(
                    Request::ContextOverflow,
                    self.moves_for(Act::End(ReplyEnd::Error("too long".into()))),
                    vec![],
                )]
            }
            Act::Compact(ms) => {
                let compacting = self.gated(RequestPurpose::Compaction, vec![Sleep(ms), compaction()], vec![]);
                self.tool("ls", [tool_ended(false), Emit(Compacting)].into_iter().chain(compacting).collect())
            }
            Act::CompactThenAbort => vec![Emit(Compacting), compaction(), self.reply("", ReplyEnd::Aborted), Finish],
            Act::After(ms, act) => [Sleep(ms)].into_iter().chain(self.moves_for(*act)).collect(),
            Act::Dear(times, act) => {
                let mut moves = self.moves_for(*act);
                for next in &mut moves {
                    if let Emit(ChildEvent::Reply(reply)) = next {
                        reply.usage = Usage { turns: 1, ..(0..times).map(|_| REPLY).sum() };
                    }
                }
                moves
            }
            Act::Pinging(pings, act) => {
                let ping = |_| [Sleep(60_000), Ask(Request::ModelAlive, vec![], vec![])];
                (0..pings).flat_map(ping).chain(self.moves_for(*act)).collect()
            }
            Act::SayAndCompact(text) => {
                let compacting = self.gated(RequestPurpose::Compaction, vec![Sleep(10), compaction()], vec![]);
                [self.reply(&text, ReplyEnd::Done), Emit(Compacting)]
                    .into_iter()
                    .chain(compacting)
                    .chain([Finish])
                    .collect()
            }
            Act::Hang(text) => vec![Emit(Text(text))],
            Act::Exit(Exit::HostLost(why)) if self.launch.host == Host::Process => vec![Emit(Gone(Exit::Died(why)))],
            Act::Exit(exit) => vec![Emit(Gone(exit))],
        }
    }

    pub fn reply(&self, text: &str, end: ReplyEnd) -> Move {
        let usage = if matches!(end, ReplyEnd::Error(_) | ReplyEnd::Aborted) { Usage::default() } else { REPLY };
        Move::Emit(ChildEvent::Reply(Reply::new(text, end, usage).by(Some(self.model()))))
    }

    fn our_tool(&self, name: &str, request: Request) -> Vec<Move> {
        self.tool(name, vec![Move::Ask(request, vec![tool_ended(false)], vec![tool_ended(true)])])
    }

    fn tool(&self, name: &str, work: Vec<Move>) -> Vec<Move> {
        let started = ChildEvent::ToolStarted { call: "c".into(), tool: name.into(), summary: String::new() };
        let request = Request::ToolCall { tool: name.into(), arguments: "{}".into() };
        let asks = self.launch.setup.ask_before_tools;
        let work = if asks { vec![Move::Ask(request, work, vec![tool_ended(true)])] } else { work };
        [self.reply("working", ReplyEnd::ToolUse), Move::Emit(started)]
            .into_iter()
            .chain(work)
            .chain([Move::BeginTurn])
            .collect()
    }
}

fn tool_ended(failed: bool) -> Move {
    Move::Emit(ChildEvent::ToolEnded { call: "c".into(), failed })
}
