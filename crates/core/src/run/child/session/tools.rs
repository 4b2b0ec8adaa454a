//! The tools that a child is running now, and the last few that it has run.

use std::collections::VecDeque;
use std::path::PathBuf;

use crate::Timestamp;
use crate::child::{ToolCall, ToolDetail, holds_tasks};
use crate::journal::Live;
use crate::run::Effect;
use crate::run::child::context::StepContext;
use crate::run::edits;
use crate::text::excerpt;

const MAX_RUNNING: usize = 256;
const CALLS_SHOWN: usize = 5;

#[derive(Debug, Default)]
pub(super) struct RunningTools {
    running: Vec<RunningTool>,
    /// The oldest first.
    ended: VecDeque<ToolCall>,
}

#[derive(Debug)]
pub(super) struct RunningTool {
    call: String,
    pub name: String,
    summary: String,
    pub since: Timestamp,
    /// The files that it changes, if it succeeds.
    edits: Vec<PathBuf>,
}

impl RunningTool {
    fn shown(&self) -> ToolCall {
        ToolCall::running(&self.name, &self.summary, self.since)
    }
}

impl RunningTools {
    pub fn all(&self) -> &[RunningTool] {
        &self.running
    }

    /// The name of the one that started last.
    pub fn current(&self) -> Option<&str> {
        self.running.last().map(|tool| tool.name.as_str())
    }

    /// The latest calls, with those that are running last.
    pub fn latest(&self) -> Vec<ToolCall> {
        let passed_over = (self.ended.len() + self.running.len()).saturating_sub(CALLS_SHOWN);
        self.ended.iter().cloned().chain(self.running.iter().map(RunningTool::shown)).skip(passed_over).collect()
    }

    pub fn start(&mut self, cx: &mut StepContext, call: String, name: &str, summary: String) {
        if self.running.len() < MAX_RUNNING {
            let summary = if cx.ledger().workflow.redact_tasks && holds_tasks(name) { String::new() } else { summary };
            let name = excerpt(name, 100);
            self.running.push(RunningTool { call, name, summary, since: cx.now(), edits: Vec::new() });
            self.show(cx);
        }
    }

    pub fn describe(&mut self, detail: ToolDetail) {
        if let Some(tool) = self.running.iter_mut().find(|tool| tool.call == detail.call && tool.edits.is_empty()) {
            tool.edits = detail.edits;
        }
    }

    pub fn end(&mut self, cx: &mut StepContext, call: &str, failed: bool) -> Option<RunningTool> {
        let ended = self.running.extract_if(.., |tool| tool.call == call).next();
        if let Some(tool) = &ended {
            self.ended.push_back(ToolCall { ended_at: Some(cx.now()), failed, ..tool.shown() });
            self.ended.drain(..self.ended.len().saturating_sub(CALLS_SHOWN));
            edits::note(cx.run, cx.step, tool.edits.iter().filter(|_| !failed).cloned());
        }
        self.show(cx);
        ended
    }

    pub fn postpone(&mut self, ms: u64) {
        for tool in &mut self.running {
            tool.since = tool.since.plus(ms);
        }
    }

    pub fn clear(&mut self, cx: &mut StepContext) {
        if !self.running.is_empty() {
            self.running.clear();
            self.show(cx);
        }
    }

    fn show(&self, cx: &mut StepContext) {
        let (tool, summary) = self.running.last().map(|tool| (tool.name.clone(), tool.summary.clone())).unzip();
        cx.run.emit(Effect::Show(Live::Tool { step: cx.id(), tool, summary }));
    }
}
