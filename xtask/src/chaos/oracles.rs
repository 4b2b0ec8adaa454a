//! The promises, checked once a case's run is complete.
//!
//! Two more are checked as it goes: the driver looks for processes each time a supervisor ends, and the model notices
//! a request for a finished step.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use muster_testkit::{Checkout, Lab};
use serde_json::Value;

use super::Tally;
use super::case::Case;
use super::fault::Fault;
use super::job::{Answer, Job, JobId, Need};
use super::journal::Journal;
use super::script::{Exchange, OUTPUT_TOKENS, RETRY_AFTER_S, Stage};

pub struct Evidence<'a> {
    pub lab: &'a Lab,
    pub case: &'a Case,
    pub stage: &'a Stage,
    pub journal: &'a Journal,
    /// As it was before the run.
    pub checkout: Checkout,
    pub document: Value,
}

pub fn judge(evidence: &Evidence) -> Result<Tally> {
    ensure!(evidence.stage.breaches.is_empty(), "{}", evidence.stage.breaches.join("\n"));
    let counted = evidence.counted_replies()?;
    let mut cut_off = 0;
    for job in &evidence.case.jobs {
        if evidence.needs(job) {
            evidence.check_answer(job).with_context(|| format!("the answer of job {}", job.id))?;
        }
        evidence.check_retry_after(job.id)?;
        cut_off += evidence.replies_cut_off(job.id, &counted)?;
    }
    evidence.check_pick()?;
    evidence.check_approvals()?;
    evidence.check_report()?;
    evidence.check_checkout()?;
    evidence.check_edits()?;
    let failing = evidence.lab.failing_checks(&evidence.document);
    ensure!(failing.is_empty(), "what was verified fails after `apply`: {}", failing.join("\n"));
    let figures =
        [("steps", evidence.rows().len()), ("replies counted", counted.len()), ("replies cut off in flight", cut_off)];
    Ok(figures.into_iter().map(|(name, count)| (name.to_owned(), count as u64)).collect())
}

impl Evidence<'_> {
    fn rows(&self) -> Vec<&Value> {
        let mut rows: Vec<&Value> = list(&self.document["steps"]).collect();
        let mut next = 0;
        while let Some(&row) = rows.get(next) {
            rows.extend(list(&row["children"]));
            next += 1;
        }
        rows
    }

    fn exchanges(&self, job: JobId) -> Vec<&Exchange> {
        self.stage.exchanges.iter().filter(|exchange| exchange.job == job).collect()
    }

    fn picked(&self) -> Vec<JobId> {
        let picked = self.rows().into_iter().filter(|row| row["picked"] == true);
        picked.filter_map(|row| self.journal.job_of(&row["id"])).collect()
    }

    fn needs(&self, job: &Job) -> bool {
        job.need == Need::Always || job.need == Need::IfPicked && self.picked().contains(&job.id)
    }

    fn check_pick(&self) -> Result<()> {
        let (picked, has_a_pick) = (self.picked(), self.case.jobs.iter().any(|job| job.need == Need::IfPicked));
        ensure!(picked.len() == usize::from(has_a_pick), "these were picked: {picked:?}");
        Ok(())
    }

    /// Each approval has had a yes, and no step but the report has started while it waited.
    fn check_approvals(&self) -> Result<()> {
        let (mut waiting, mut given) = (None, 0);
        for entry in &self.journal.entries {
            if entry["question"]["approval"] == true {
                waiting = Some(&entry["step"]);
            } else if entry["type"] == "question.closed" && entry["reply"] == "yes" {
                given += usize::from(waiting.take().is_some());
            } else if entry["type"] == "step.started" && waiting.is_some_and(|step| *step != entry["step"]) {
                let row = self.rows().into_iter().find(|row| row["id"] == entry["step"]);
                ensure!(row.is_some_and(|row| row["label"] == "report"), "{} has started unapproved", entry["step"]);
            }
        }
        let planned = list(&self.case.plan["chain"]).filter(|node| node.get("approve").is_some()).count();
        ensure!(given >= planned, "of {planned} approvals, {given} had a yes");
        Ok(())
    }

    /// An `always` command that ran after a failure has run again, on the answers that came in the end.
    fn check_report(&self) -> Result<()> {
        let Some(given) = &self.case.report else { return Ok(()) };
        let output = self.document["output"].as_str().unwrap_or_default();
        ensure!(JobId::all_in(output) == [given.clone(), self.picked()].concat(), "the report is {output:?}");
        Ok(())
    }

    /// The job has a complete step, with its whole answer, which the model gave after hearing every delivered steer.
    fn check_answer(&self, job: &Job) -> Result<()> {
        let is_done = |row: &&Value| row["status"] == "complete" && self.journal.job_of(&row["id"]) == Some(job.id);
        let row = self.rows().into_iter().find(is_done).context("no complete step has it")?;
        let step = &row["id"];
        match &job.answer {
            Answer::Value(value) => ensure!(row["structuredOutput"] == *value, "{step} has another value"),
            Answer::Text(text) => {
                ensure!(row["output"] == *text, "{step} has {:.80}", row["output"].to_string());
                let file = row["outputPath"].as_str().and_then(|path| fs::read_to_string(path).ok());
                let was_reported = row.get("outputSaveError").is_some();
                ensure!(file.as_ref() == Some(text) || was_reported, "the output file of {step} does not hold it");
            }
        }
        self.check_paid_once(step)?;
        let last = self.exchanges(job.id).pop().context("the model was never asked")?;
        for steer in list(&row["steers"]) {
            let queued =
                self.journal.of_type("steer.queued").find(|it| it["step"] == *step && it["steer"]["id"] == steer["id"]);
            let text = queued.and_then(|entry| entry["steer"]["text"].as_str()).context("a steer is not on record")?;
            let is_true = steer["state"] == "failed" || steer["state"] == "delivered" && last.request.mentions(text);
            ensure!(is_true, "{step} has not heard {text}, which is {}", steer["state"]);
        }
        Ok(())
    }

    /// A step completes once, and answers again only for a steer or a repair.
    fn check_paid_once(&self, step: &Value) -> Result<()> {
        let count = |kind, fits: fn(&Value) -> bool| {
            self.journal.of_type(kind).filter(|entry| entry["step"] == *step && fits(entry)).count()
        };
        ensure!(count("step.completed", |_| true) == 1, "{step} has completed more than once");
        let answers = count("step.spent", |entry| entry["answer"] == true && entry.get("text").is_some());
        let reasons = count("steer.queued", |_| true) + count("step.checked", |entry| entry["status"] == "rejected");
        ensure!(answers <= 1 + reasons, "{step} has answered {answers} times, with {reasons} steers and rejections");
        Ok(())
    }

    /// A child that is told to retry later waits that long. One that has started anew may never have heard it.
    fn check_retry_after(&self, job: JobId) -> Result<()> {
        let starts = ["step.started", "step.moved", "run.resumed"].map(|kind| self.journal.of_type(kind));
        let starts = starts.into_iter().flatten();
        let own = starts.filter(|entry| self.journal.job_of(&entry["step"]).is_none_or(|other| other == job));
        let starts: Vec<u64> = own.filter_map(|entry| entry["at"].as_u64()).collect();
        for [refused, next] in self.exchanges(job).array_windows() {
            let is_anew = starts.iter().any(|at| (refused.at_ms..=next.at_ms).contains(at));
            let waited = next.at_ms.saturating_sub(refused.at_ms);
            let is_early = refused.fault == Some(Fault::RateLimit) && waited < RETRY_AFTER_S * 1000;
            ensure!(!is_early || is_anew, "job {job} was to wait {RETRY_AFTER_S} s, and asked again after {waited} ms");
        }
        Ok(())
    }

    /// Until `apply`, the checkout has changed only by the files of the children that work in it.
    fn check_checkout(&self) -> Result<()> {
        let mut in_checkout: Vec<&Value> = list(&self.document["steps"]).collect();
        let mut jobs = BTreeSet::new();
        while let Some(row) = in_checkout.pop() {
            if row.get("worktree").is_none() {
                jobs.extend(self.journal.job_of(&row["id"]));
                in_checkout.extend(list(&row["children"]));
            }
        }
        let jobs = self.case.jobs.iter().filter(|job| jobs.contains(&job.id));
        let allowed: BTreeSet<String> = jobs.flat_map(|job| job.files().chain(job.amends.clone())).collect();
        let mut changes = self.checkout.changes();
        changes.retain(|path| !allowed.contains(path.to_string_lossy().as_ref()));
        ensure!(changes.is_empty(), "the checkout has changed before `apply`: {changes:?}");
        Ok(())
    }

    /// Every file that a child has written is in the checkout once the patches are applied, but for a loser's.
    fn check_edits(&self) -> Result<()> {
        if self.rows().iter().any(|row| row.get("worktree").is_some()) {
            let applied = self.lab.muster(&["apply", self.document["runId"].as_str().unwrap_or_default()]);
            ensure!(applied.code == Some(0), "the patches do not apply: {applied}");
        }
        for (job, file) in self.case.jobs.iter().flat_map(|job| job.files().map(move |file| (job, file))) {
            let text = fs::read_to_string(self.lab.repo.join(&file)).unwrap_or_default();
            ensure!(text.trim_end() == file || !self.needs(job), "the edit {file} is lost");
            ensure!(text.is_empty() || self.needs(job), "the edit {file} is a loser's, and was applied");
        }
        Ok(())
    }

    /// The prices of the replies on record. Each was served, each counts once, and the run's usage is their sum.
    fn counted_replies(&self) -> Result<BTreeSet<u64>> {
        let mut counted = BTreeSet::new();
        let prices = self.journal.of_type("step.spent").filter_map(|entry| entry["usage"]["input"].as_u64());
        for price in prices.filter(|price| *price > 0) {
            ensure!(self.stage.exchanges.iter().any(|it| it.price == Some(price)), "no reply cost {price} tokens");
            ensure!(counted.insert(price), "the reply of {price} tokens was counted twice");
        }
        let (input, output) = (counted.iter().sum::<u64>(), counted.len() as u64 * OUTPUT_TOKENS);
        let usage = &self.document["usage"];
        let mills = usage["cost"].as_f64().map(|dollars| (dollars * 1000.0).round() as u64);
        let agrees = usage["input"] == input && usage["output"] == output && mills == Some(input + output);
        ensure!(agrees, "the run's usage is {usage}, but its replies had {input} and {output} tokens");
        Ok(counted)
    }

    /// How many of a job's replies are not on record. An interruption explains one: the reply that was in flight.
    fn replies_cut_off(&self, job: JobId, counted: &BTreeSet<u64>) -> Result<usize> {
        let exchanges = self.exchanges(job);
        let mut cuts = self
            .journal
            .entries
            .iter()
            .filter(|entry| self.interrupts(entry, job))
            .map(|entry| exchanges.iter().filter(|exchange| Some(exchange.at_ms) <= entry["at"].as_u64()).count());
        let mut missing = 0;
        for (index, price) in exchanges.iter().enumerate().filter_map(|(index, it)| Some((index, it.price?))) {
            if !counted.contains(&price) {
                // A busy model may take up a request only after the child that sent it has gone.
                let was_in_flight = cuts.any(|asked_before| asked_before == index + 1 || asked_before == index);
                ensure!(was_in_flight, "the reply of {price} tokens to job {job} was served, and is not counted");
                missing += 1;
            }
        }
        Ok(missing)
    }

    fn interrupts(&self, entry: &Value, job: JobId) -> bool {
        let is_this_job = || self.journal.job_of(&entry["step"]) == Some(job);
        match entry["type"].as_str() {
            Some("step.moved") => is_this_job(),
            Some("step.failed") => entry["stopReason"] != "provider_error" && is_this_job(),
            Some("run.resumed") => {
                let earlier = self.journal.entries.iter().take_while(|earlier| earlier["seq"] != entry["seq"]);
                let before = earlier.filter(|earlier| earlier["type"] != "run.resuming").last();
                before.is_some_and(|before| before["type"] != "run.completed")
            }
            _ => false,
        }
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
