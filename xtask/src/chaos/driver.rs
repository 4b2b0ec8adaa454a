//! Plays one case: starts the run, deals the faults, and resumes it until it is complete.

use std::sync::mpsc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use muster_testkit::{Lab, Rpc, Running, Signal, wait_for, wait_until};
use serde_json::{Value, json};

use super::author::REMOTE;
use super::case::Case;
use super::fault::{Disk, Fault, Mode, Strike};
use super::journal::Journal;
use super::oracles::{self, Evidence};
use super::script::{Script, now_ms};
use super::{Tally, approver, subscriber};

pub struct Driver<'a> {
    lab: &'a Lab,
    case: &'a Case,
    disk: Disk,
    rng: Rng,
    script: Script,
    id: String,
    /// The server that supervises the run, in [`Mode::Rpc`].
    server: Option<Rpc>,
    /// The process that exits when the present supervisor is done.
    waiter: Option<Running>,
    /// A server whose client has stopped reading.
    deaf: Option<Deaf>,
    /// The faults dealt to the present supervisor.
    recent: Vec<Fault>,
    /// The run document, once the run is complete.
    result: Option<Value>,
    resumes: usize,
    notes: Vec<(u64, String)>,
}

enum Deaf {
    Supervisor,
    Other(Rpc),
}

impl<'a> Driver<'a> {
    pub fn new(lab: &'a Lab, case: &'a Case, disk: Disk) -> Self {
        Self {
            lab,
            case,
            disk,
            rng: Rng::with_seed(case.seed),
            script: Script::install(lab, case),
            id: String::new(),
            server: None,
            waiter: None,
            deaf: None,
            recent: Vec::new(),
            result: None,
            resumes: 0,
            notes: Vec::new(),
        }
    }

    pub fn play(&mut self) -> Result<Tally> {
        self.lab.sh(super::case::WORKSPACE);
        let checkout = self.lab.checkout();
        let lab = self.lab;
        let document = thread::scope(|scope| {
            let (_playing, done) = mpsc::channel();
            scope.spawn(move || approver::approve_all(lab, &done));
            self.run_to_the_end()
        })?;
        if let Some(mut server) = self.server.take() {
            ensure!(server.wire.close() == Some(0), "the server did not exit well");
        }
        self.lab.wait_until_quiet();

        let (stage, journal) = (self.script.stage(), self.journal());
        let evidence =
            Evidence { lab: self.lab, case: self.case, stage: &stage, journal: &journal, checkout, document };
        let mut tally = oracles::judge(&evidence)?;
        let faults = stage.landed.iter().map(|fault| format!("fault: {fault:?}"));
        let features = self.case.features.iter().map(|feature| format!("plans with {feature}"));
        for name in faults.chain(features).chain([format!("mode: {:?}", self.case.mode)]) {
            *tally.entry(name).or_default() += 1;
        }
        tally.insert("resumes".into(), self.resumes as u64);
        Ok(tally)
    }

    fn run_to_the_end(&mut self) -> Result<Value> {
        self.start()?;
        for strike in &self.case.strikes {
            self.strike(strike)?;
        }
        loop {
            match self.result.take() {
                Some(document) => return Ok(document),
                None => self.see_out()?,
            }
        }
    }

    /// What the driver, the model and the run did, in order.
    pub fn story(&self) -> String {
        let stage = self.script.stage();
        let asked = stage.exchanges.iter().map(|it| (it.at_ms, format!("model: job {}, price {:?}", it.job, it.price)));
        let recorded = self.journal().entries.into_iter();
        let recorded = recorded.map(|it| (it["at"].as_u64().unwrap_or_default(), format!("{:.400}", it.to_string())));
        let mut lines: Vec<_> = self.notes.iter().cloned().chain(asked).chain(recorded).collect();
        lines.sort_by_key(|(at, _)| *at);
        let lines: String = lines.into_iter().map(|(at, text)| format!("{at} {text}\n")).collect();
        format!("{:?}, {:?}\n\n{lines}", self.case.mode, self.case.strikes)
    }

    fn journal(&self) -> Journal {
        Journal::read(&self.lab.state)
    }

    fn landed(&mut self, fault: Fault) {
        self.notes.push((now_ms(), format!("FAULT: {fault:?}")));
        self.script.stage().landed.push(fault);
        self.recent.push(fault);
    }

    fn serve(&self) -> Rpc {
        Rpc::start_unbuffered(&mut self.lab.muster_command(&["serve"]))
    }

    fn spawn(&self, args: &[&str]) -> Running {
        Running::start(&mut self.lab.muster_command(args), b"")
    }

    fn start(&mut self) -> Result<()> {
        let plan = self.case.plan.clone();
        match self.case.mode {
            Mode::Attached => self.waiter = Some(self.lab.start(plan)),
            Mode::Detached => drop(self.lab.detach(plan)),
            Mode::Rpc => drop(self.server.insert(self.serve()).start_run(plan)),
        }
        wait_until("the run to be on record", || Journal::length(&self.lab.state) > 0);
        self.id = self.journal().entries[0]["runId"].as_str().context("the run has no ID")?.to_owned();
        self.watch();
        Ok(())
    }

    fn resume(&mut self) {
        self.notes.push((now_ms(), "RESUME".into()));
        self.resumes += 1;
        self.script.stage().note_finished_jobs();
        match self.case.mode {
            Mode::Attached => self.waiter = Some(self.spawn(&["resume", &self.id, "--json"])),
            Mode::Detached => drop(self.lab.muster(&["resume", &self.id, "--detach"]).exited(0)),
            Mode::Rpc => {
                let server = self.server.take().unwrap_or_else(|| self.serve());
                self.server.insert(server).call("run.resume", json!({"runId": self.id}));
            }
        }
        self.watch();
    }

    fn watch(&mut self) {
        self.waiter = self.waiter.take().or_else(|| Some(self.spawn(&["wait", &self.id, "--json"])));
    }

    fn has_ended(&mut self) -> bool {
        self.waiter.as_mut().is_none_or(Running::has_exited)
    }

    /// Waits for the supervisor's end, and resumes the run unless it is complete.
    fn see_out(&mut self) -> Result<()> {
        let finished = self.waiter.take().context("no supervisor is being watched")?.finish();
        let recent = std::mem::take(&mut self.recent);
        let was_killed = recent.iter().any(|fault| fault.kills_supervisor());
        if !was_killed {
            ensure!(matches!(finished.code, Some(0 | 1)), "muster ended badly: {finished}");
            // A far machine notices by itself that its connection has gone.
            if self.case.features.contains(&REMOTE) && !recent.is_empty() {
                wait_until("the far machine to end its processes", || self.lab.running("sleep 900").is_empty());
            }
            let left = self.lab.running("sleep 900");
            ensure!(left.is_empty(), "the run has ended, and these processes are left: {left:?}");
        } else if !recent.contains(&Fault::KillShim) && self.rng.bool() {
            // Otherwise it is the resume that has to deal with what is still there.
            let is_ours = |command: &str| command.ends_with(" serve");
            wait_until("a killed supervisor's processes to end", || {
                self.lab.processes().iter().all(|process| is_ours(&process.command))
            });
        }
        if recent.iter().any(|fault| fault.ends_supervisor()) {
            self.server = None;
        }
        self.hear_again()?;
        ensure!(self.script.stage().breaches.is_empty(), "{}", self.script.stage().breaches.join("\n"));

        let document = self.lab.status(&self.id);
        self.notes.push((now_ms(), format!("END: {} {}", document["state"], document["error"])));
        if document["success"] == true {
            self.result = Some(document);
            return Ok(());
        }
        // A busy machine can run a child out of time by itself.
        let journal = self.journal();
        let timeouts = journal.of_type("step.failed").filter(|entry| entry.get("timeoutPhase").is_some()).count();
        if self.resumes >= self.script.stage().landed.iter().map(|it| it.resumes()).sum::<usize>() + timeouts.min(20) {
            bail!("no fault explains why the run is {}: {}", document["state"], document["error"]);
        }
        self.resume();
        Ok(())
    }

    /// Deals a fault once it is due and has something to hit, unless the run is complete first.
    fn strike(&mut self, &Strike { fault, entries, delay_ms }: &Strike) -> Result<()> {
        let lab = self.lab;
        let mut due = Journal::length(&lab.state) + entries;
        while self.result.is_none() {
            let is_ending = self.recent.iter().any(|fault| fault.ends_supervisor());
            if !is_ending && self.await_while_live(|| (Journal::length(&lab.state) >= due).then_some(())).is_some() {
                sleep(Duration::from_millis(delay_ms));
                let landed = match fault.targets(lab) {
                    Some(_) => self.signal(fault),
                    None => self.deal(fault)?,
                };
                if landed {
                    self.landed(fault);
                }
                if landed || fault.targets(lab).is_none() {
                    break;
                }
            }
            self.see_out()?;
            due = due.max(Journal::length(&lab.state) + 1);
        }
        Ok(())
    }

    /// What `probe` finds, unless the supervisor ends first.
    fn await_while_live<T>(&mut self, probe: impl Fn() -> Option<T>) -> Option<T> {
        wait_for("the run to go on", || if self.has_ended() { Some(None) } else { probe().map(Some) })
    }

    /// Returns whether there was a process to hit.
    fn signal(&mut self, fault: Fault) -> bool {
        let lab = self.lab;
        let targets = self.await_while_live(|| fault.targets(lab).filter(|targets| !targets.is_empty()));
        let Some(target) = targets.and_then(|targets| self.rng.choice(targets)) else { return false };
        if fault == Fault::KillSlowSupervisor {
            target.signal(Signal::STOP);
            sleep(Duration::from_millis(self.rng.u64(200..1000)));
        }
        target.signal(match fault {
            Fault::TerminateSupervisor => Signal::TERM,
            Fault::FreezeHost => Signal::STOP,
            _ => Signal::KILL,
        });
        true
    }

    /// Returns whether the fault has landed. Those that wait for a request or a full pipe are counted then.
    fn deal(&mut self, fault: Fault) -> Result<bool> {
        Ok(match fault {
            Fault::Pause => self.order(&["pause"])?.is_some_and(|run| run["state"] == "paused"),
            Fault::Stop => self.order(&["stop"])?.is_some_and(|run| run["state"] == "stopped"),
            Fault::PauseStep => {
                let journal = self.journal();
                let step = journal.of_type("step.started").last().and_then(|entry| entry["step"].as_str());
                self.order(&["pause", "--step", step.unwrap_or("step-1")])?.is_some()
            }
            Fault::Steer => {
                let text = format!("STEER-{}.", self.notes.len());
                let follow_up = self.rng.bool().then_some("--follow-up");
                self.order(&Vec::from_iter(["steer", &text].into_iter().chain(follow_up)))?.is_some()
            }
            Fault::FullDisk => self.fill_disk()?,
            Fault::DeafSubscriber => {
                self.stop_reading();
                false
            }
            _ => {
                self.script.stage().armed.push_back(fault);
                false
            }
        })
    }

    /// The document, unless the order was refused because it came too late.
    fn order(&self, args: &[&str]) -> Result<Option<Value>> {
        let finished = self.lab.muster(&[&args[..1], &[&self.id, "--json"], &args[1..]].concat());
        ensure!(matches!(finished.code, Some(0 | 2)), "`muster {}` failed: {finished}", args[0]);
        Ok((finished.code == Some(0)).then(|| finished.json()))
    }

    /// For a moment, or until the run has given up.
    fn fill_disk(&mut self) -> Result<bool> {
        let room = [0, 0, 4096, 16_384][self.rng.usize(..4)];
        let Some(_ballast) = self.disk.fill(&self.lab.state, room)? else { return Ok(false) };
        self.notes.push((now_ms(), format!("the disk has {room} bytes left")));
        let (landed, until) = (!self.has_ended(), Instant::now() + Duration::from_millis(self.rng.u64(50..3000)));
        wait_until("the disk to be freed", || self.has_ended() || Instant::now() > until);
        Ok(landed)
    }

    fn stop_reading(&mut self) {
        if self.deaf.is_some() {
            return;
        }
        self.deaf = Some(match self.server.as_mut() {
            Some(server) => {
                subscriber::subscribe(server, &self.id);
                Deaf::Supervisor
            }
            None => {
                let mut server = self.serve();
                subscriber::subscribe(&mut server, &self.id);
                Deaf::Other(server)
            }
        });
    }

    fn hear_again(&mut self) -> Result<()> {
        let entries = Journal::length(&self.lab.state) as u64;
        let was_blocked = match (self.deaf.take(), self.server.as_mut()) {
            (Some(Deaf::Supervisor), Some(server)) => subscriber::catch_up(server, entries)?,
            (Some(Deaf::Other(mut server)), _) => subscriber::catch_up(&mut server, entries)?,
            _ => false,
        };
        self.script.stage().landed.extend(was_blocked.then_some(Fault::DeafSubscriber));
        Ok(())
    }
}
