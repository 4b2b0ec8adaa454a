//! What children cost on a provider with a prompt cache, and how they fare under its rate limit, beside the peers.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muster_testkit::{Api, Bill, Lab, Request, Turn, bash, rate_limited, say};
use serde_json::json;

use super::contender::{Contender, Start, install_peers};
use super::{Subject, Table};

const CONTENDERS: [Contender; 3] = [Contender::Muster, Contender::PiSubagentsInProcess, Contender::Tintinweb];
/// How long each child's request waits for its reply. Until then, nobody can read what it caches.
const REPLY_TIME: Duration = Duration::from_secs(2);
const LONGEST_RUN: Duration = Duration::from_secs(600);

struct Case {
    name: &'static str,
    children: usize,
    start: Start,
    takes_late_changes: bool,
}

const CASES: [Case; 4] = [
    Case { name: "16 siblings", children: 16, start: Start::Fresh, takes_late_changes: false },
    Case { name: "16 siblings in worktrees", children: 16, start: Start::InWorktree, takes_late_changes: false },
    Case { name: "4 forks", children: 4, start: Start::Forked, takes_late_changes: false },
    Case { name: "4 forks, late tool changes", children: 4, start: Start::Forked, takes_late_changes: true },
];

/// Each child answers in one short reply, so its bill is nearly all prompt.
pub fn dollars(subject: &Subject) -> Result<Table> {
    let modules = install_peers()?;
    let columns = &["Children", "Extension", "Prompt (tokens each)", "Cost ($)", "Floor ($)", "Times the floor"];
    let mut table = Table::new("Dollars", columns);
    for case in &CASES {
        for contender in CONTENDERS {
            eprintln!("dollars: {}, {}", case.name, contender.name());
            let bills = case.bills(subject, contender, &modules)?;
            let prompt = bills.iter().map(|bill| bill.prompt()).min().unwrap_or_default();
            let (cost, floor) = (bills.iter().map(|bill| bill.dollars()).sum::<f64>(), case.floor(prompt));
            let figures =
                [prompt.to_string(), format!("{cost:.3}"), format!("{floor:.3}"), format!("{:.2}", cost / floor)];
            table.row([case.name.into(), contender.name().into()].into_iter().chain(figures));
        }
    }
    Ok(table)
}

impl Case {
    fn bills(&self, subject: &Subject, contender: Contender, modules: &Path) -> Result<Vec<Bill>> {
        let late = self.takes_late_changes;
        let compat = json!({"supportsMidConvoSystemMessages": late, "supportsMidConvoToolChanges": late});
        let lab = subject.with_real_pi().metered_with(Api::Messages, compat);
        let mut turns = Vec::new();
        if self.start == Start::Forked {
            turns.extend((0..5).map(|file| bash(&format!("seq -f 'this is line %g of the long file {file}' 1250"))));
        } else {
            lab.write("AGENTS.md", "Keep each change small, and test it too.\n".repeat(1000));
            lab.commit();
        }
        turns.push(contender.delegation(self.children, self.start));
        lab.model.on("CHILD", [say("child done").delayed(REPLY_TIME)]);
        run_parent(&lab, contender, modules, turns)?;

        let bills: Vec<Bill> = lab.model.asked("CHILD").iter().map(Request::bill).collect();
        ensure!(bills.len() == self.children, "{}: {} requests, not {}", contender.name(), bills.len(), self.children);
        Ok(bills)
    }

    /// The prompt is written once, for forks by their parent, and read by everyone else.
    fn floor(&self, prompt: u64) -> f64 {
        let writes = u64::from(self.start != Start::Forked);
        let reads = self.children as u64 - writes;
        Bill { cache_write: writes * prompt, cache_read: reads * prompt, ..Bill::default() }.dollars()
    }
}

/// Each child makes two requests. One too many gets a 429 that asks it to wait as long as a reply takes.
pub fn rate_limit(subject: &Subject) -> Result<Table> {
    const CHILDREN: usize = 32;
    const AT_ONCE: usize = 4;
    let modules = install_peers()?;
    let least = REPLY_TIME.as_secs_f64() * (2 * CHILDREN / AT_ONCE) as f64;
    let title = format!("{CHILDREN} children, {AT_ONCE} requests at once: at least {least:.0} s");
    let mut table =
        Table::new(title, &["Extension", "Failed children", "Refused requests", "Time (s)", "Times the least"]);
    for contender in CONTENDERS {
        eprintln!("rate limit: {}", contender.name());
        let lab = subject.with_real_pi();
        // The lab switches pi's retries off, and a user has them on.
        lab.settings(json!({"retry": {}}));
        lab.model.limit_to(AT_ONCE, rate_limited().header("Retry-After", REPLY_TIME.as_secs()));
        lab.model.on("CHILD", [bash("echo hi"), say("child done")].map(|turn| turn.delayed(REPLY_TIME)));
        run_parent(&lab, contender, &modules, vec![contender.delegation(CHILDREN, Start::Fresh)])?;

        let is_answer = |request: &&Request| request.turn() == 1 && request.bill() != Bill::default();
        let failed = CHILDREN.saturating_sub(lab.model.asked("CHILD").iter().filter(is_answer).count());
        let parents = lab.model.asked("PARENT");
        let time = (parents.get(1).context("the parent got no result")?.at - parents[0].at).as_secs_f64();
        // Children that fail make a run shorter.
        let ratio = if failed == 0 { format!("{:.2}", time / least) } else { "-".into() };
        let figures = [failed.to_string(), lab.model.refusals().to_string(), format!("{time:.1}"), ratio];
        table.row([contender.name().into()].into_iter().chain(figures));
    }
    Ok(table)
}

fn run_parent(lab: &Lab, contender: Contender, modules: &Path, turns: Vec<Turn>) -> Result<()> {
    lab.model.on("PARENT", turns.into_iter().chain([say("done")]));
    let (mut parent, began) = (contender.start_parent(lab, modules, "PARENT"), Instant::now());
    while !parent.has_exited() {
        ensure!(began.elapsed() < LONGEST_RUN, "{}: the parent did not end", contender.name());
        sleep(Duration::from_millis(100));
    }
    parent.finish().exited(0);
    Ok(())
}
