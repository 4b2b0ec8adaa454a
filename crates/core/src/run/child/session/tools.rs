//! The tools that a child is running now.

use crate::Timestamp;
use crate::journal::Live;
use crate::run::Effect;
use crate::run::child::context::StepContext;
use crate::text::excerpt;

const MAX_RUNNING: usize = 256;

#[derive(Debug, Default)]
pub(super) struct RunningTools(Vec<RunningTool>);

#[derive(Debug)]
pub(super) struct RunningTool {
    call: String,
    pub name: String,
    summary: String,
    pub since: Timestamp,
}

impl RunningTools {
    pub fn all(&self) -> &[RunningTool] {
        &self.0
    }

    /// The name of the one that started last.
    pub fn current(&self) -> Option<&str> {
        self.0.last().map(|tool| tool.name.as_str())
    }

    pub fn start(&mut self, cx: &mut StepContext, call: String, name: &str, summary: String) {
        if self.0.len() < MAX_RUNNING {
            self.0.push(RunningTool { call, name: excerpt(name, 100), summary, since: cx.now() });
            self.show(cx);
        }
    }

    pub fn end(&mut self, cx: &mut StepContext, call: &str) -> Option<RunningTool> {
        let ended = self.0.extract_if(.., |tool| tool.call == call).next();
        self.show(cx);
        ended
    }

    pub fn postpone(&mut self, ms: u64) {
        for tool in &mut self.0 {
            tool.since = tool.since.plus(ms);
        }
    }

    pub fn clear(&mut self, cx: &mut StepContext) {
        if !self.0.is_empty() {
            self.0.clear();
            self.show(cx);
        }
    }

    fn show(&self, cx: &mut StepContext) {
        let (tool, summary) = self.0.last().map(|tool| (tool.name.clone(), tool.summary.clone())).unzip();
        cx.run.emit(Effect::Show(Live::Tool { step: cx.id(), tool, summary }));
    }
}
