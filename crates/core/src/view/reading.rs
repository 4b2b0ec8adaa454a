//! Reads the run document out of a ledger, or out of a live run.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::step_rows::Rows;
use super::{Document, Graph, NamedOutput, StepRow};
use crate::journal::FORMAT_VERSION;
use crate::ledger::{Binding, FlowIx, Outputs, Placeholders, Results, Row};
use crate::plan::MaxOutput;
use crate::run::Run;
use crate::script::Note;
use crate::text::fold;
use crate::{Ledger, Status, StepId, Verdict};

const TASK_BYTES: usize = 4000;
const TASKS_NAMED: usize = 5;

impl Run {
    /// The run document, with what each child is doing now.
    pub fn document(&self) -> Document {
        document(Rows { ledger: self.ledger(), live: Some(self) })
    }
}

impl Ledger {
    /// The run document.
    pub fn document(&self) -> Document {
        document(Rows { ledger: self, live: None })
    }

    /// The document of a run whose supervisor has died. What was running is pending again.
    pub fn lost_document(&self) -> Document {
        let mut document = self.document();
        if !self.is_over() {
            document.state = Status::Lost;
            document.waiting_until = None;
            document.error = Some(format!("the supervisor (pid {}) died before the run had ended", self.pid));
            interrupt(&mut document.steps);
            document.workflow_graph = Graph::of(self, &document.steps);
        }
        document
    }

    /// What the run was asked: its plan's `task`, or else those of its first steps.
    #[doc(hidden)]
    pub fn task(&self) -> Option<String> {
        if let Some(task) = self.workflow.task.as_deref().filter(|task| !task.trim().is_empty()) {
            return (!self.workflow.redact_tasks).then(|| fold(task.trim(), TASK_BYTES).into_owned());
        }
        let brief = |row| if let Row::Step(step) = row { Placeholders { ledger: self, step }.brief() } else { None };
        let mut briefs: Vec<_> =
            Row::all_in(self, FlowIx::ROOT).into_iter().take(TASKS_NAMED).filter_map(brief).collect();
        briefs.dedup();
        (!briefs.is_empty()).then(|| briefs.join(" · "))
    }

    /// One step's row of the document.
    pub fn step_row(&self, step: &StepId) -> Option<StepRow> {
        Some(Rows { ledger: self, live: None }.of_step(self.step_named(step)?))
    }
}

fn document(rows: Rows) -> Document {
    let ledger = rows.ledger;
    let (root, limit) = (&ledger[FlowIx::ROOT], ledger.workflow.max_output);
    let verdict = root.verdict().cloned().unwrap_or(Verdict::plain(Status::Running));
    let last_output = Outputs { ledger, flow: FlowIx::ROOT }.last_beyond(limit.max_bytes());
    let output = limit.cut(&last_output);
    let steps = rows.of_flow(FlowIx::ROOT);
    let (mut log, mut emitted) = (Vec::new(), Vec::new());
    for note in ledger.script.iter().flat_map(|script| script.notes.clone()) {
        match note {
            Note::Log(line) => log.push(line),
            Note::Emit(value) => emitted.push(value),
        }
    }
    Document {
        log,
        emitted,
        format_version: FORMAT_VERSION,
        run_id: ledger.run_id.clone(),
        name: ledger.workflow.name.clone(),
        task: ledger.task(),
        mode: ledger.workflow.mode,
        state: verdict.status,
        success: verdict.is_complete(),
        stop_reason: verdict.stop_reason,
        error: verdict.error,
        resume_needs: ledger.resume_needs(),
        output: output.to_owned(),
        truncated: output.len() < last_output.len(),
        outputs: named_outputs(ledger),
        usage: root.usage,
        cache_hit_rate: root.usage.cache_hit_rate(),
        usage_budget: Some(root.budget).filter(|budget| *budget != Default::default()),
        waiting_until: ledger.waiting_until,
        warnings: ledger.warnings.clone(),
        pid: ledger.pid,
        cwd: ledger.workflow.cwd.clone(),
        run_dir: ledger.dir.clone(),
        started_at: ledger.started_at,
        ended_at: root.end.as_ref().map(|(_, at)| *at),
        workflow_graph: Graph::of(ledger, &steps),
        steps,
    }
}

/// The run's named outputs, with every answer in them cut at `maxOutput`.
fn named_outputs(ledger: &Ledger) -> BTreeMap<String, NamedOutput> {
    let (root, limit) = (&ledger[FlowIx::ROOT], ledger.workflow.max_output);
    let outputs = Outputs { ledger, flow: FlowIx::ROOT };
    // The complete members of a group that has not completed are worth having too.
    let unfinished = root.remaining.front().into_iter().flat_map(|&node| Results { ledger, node }.names());
    let shortened = root.outputs.clone().into_iter().chain(unfinished).filter_map(|(name, binding)| {
        let mut output = match binding {
            Binding::Collection(node) => NamedOutput::of_value(Results { ledger, node }.shortened_collection(limit)),
            Binding::Seed | Binding::Step(_) => outputs.bound(&name, binding)?,
        };
        if matches!(binding, Binding::Seed) {
            output.structured = output.structured.map(|value| shortened_seed(value, limit));
        }
        output.text = limit.cut(&output.text).into();
        output.long_reply = output.long_reply.map(|long| limit.cut(&long).into());
        Some((name, output))
    });
    shortened.collect()
}

/// A seed does not say where an output came from, so an earlier run's collection is known by its fields.
fn shortened_seed(value: Arc<Value>, limit: MaxOutput) -> Arc<Value> {
    let shorten = |result: &Value| {
        let fields =
            result.as_object().filter(|it| ["key", "index", "exitCode"].iter().all(|name| it.contains_key(*name)))?;
        let whole = fields.get("text")?.as_str()?;
        let text = limit.cut(whole);
        let copy =
            fields.iter().map(|(name, value)| (name.clone(), if name == "text" { text.into() } else { value.clone() }));
        Some(Value::Object(copy.chain((text.len() < whole.len()).then(|| ("truncated".into(), true.into()))).collect()))
    };
    let list: Option<Value> = value.as_array().and_then(|results| results.iter().map(shorten).collect());
    list.map_or(value, Arc::new)
}

fn interrupt(rows: &mut [StepRow]) {
    let shared = rows.iter_mut().filter_map(|row| row.worktree.as_mut()?.shared_status.as_mut());
    shared.filter(|status| **status == Status::Running).for_each(|status| *status = Status::Lost);
    for row in rows.iter_mut().filter(|row| row.status == Status::Running) {
        row.status = Status::Pending;
        row.question = None;
        row.activity_state = None;
        interrupt(&mut row.children);
    }
}
