//! What it costs a pi to delegate, with muster and with its peers.
//!
//! Each child makes one bash call and answers. A time runs from the parent's request that delegates to its next one.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_testkit::{Lab, Running, bash, say};

use super::contender::{Contender, Start, install_peers};
use super::{Subject, Table, pss_mb};

/// How long the model takes to write a call's arguments in the "typed" case. It is not counted.
const TYPING: Duration = Duration::from_millis(1500);
const SAMPLE_EVERY: Duration = Duration::from_millis(100);

const CONTENDERS: [Contender; 4] =
    [Contender::Muster, Contender::PiSubagents, Contender::PiSubagentsInProcess, Contender::Tintinweb];

#[derive(Clone, Copy)]
struct Figures {
    /// The first call of a pi, with arguments that arrive at once.
    cold_s: f64,
    /// The first call of a pi, with arguments that take [`TYPING`].
    typed_s: f64,
    /// The second call.
    warm_s: f64,
    /// The peak of all processes together.
    memory_mb: f64,
    /// What the extension adds to each of the parent's requests.
    prompt_chars: f64,
}

/// A table for one child, one for sixteen, and the ratios that muster aims at.
pub fn measure(subject: &Subject, runs: u8) -> Result<Vec<Table>> {
    let modules = install_peers()?;
    let one = medians(subject, &modules, 1, runs)?;
    let sixteen = medians(subject, &modules, 16, runs)?;
    Ok(vec![table("Delegating to 1 child", one), table("Delegating to 16 children", sixteen), targets(sixteen)])
}

/// The contenders take turns, so that a slow minute falls on all of them.
fn medians(subject: &Subject, modules: &Path, children: usize, runs: u8) -> Result<[Figures; 4]> {
    let mut samples = CONTENDERS.map(|_| Vec::new());
    for run in 1..=runs {
        eprintln!("delegation to {children}: run {run} of {runs}");
        for (contender, samples) in CONTENDERS.iter().zip(&mut samples) {
            samples.push(sample(*contender, &subject.with_real_pi(), modules, children)?);
        }
    }
    Ok(samples.map(|samples| {
        let median = |figure: fn(&Figures) -> f64| {
            let mut values: Vec<f64> = samples.iter().map(figure).collect();
            values.sort_by(f64::total_cmp);
            f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
        };
        Figures {
            cold_s: median(|figures| figures.cold_s),
            typed_s: median(|figures| figures.typed_s),
            warm_s: median(|figures| figures.warm_s),
            memory_mb: median(|figures| figures.memory_mb),
            prompt_chars: median(|figures| figures.prompt_chars),
        }
    }))
}

fn sample(contender: Contender, lab: &Lab, modules: &Path, children: usize) -> Result<Figures> {
    let delegate = contender.delegation(children, Start::Fresh);
    lab.model.on("CHILD", [bash("echo hi"), say("child done")]);
    lab.model.on("TWICE", [delegate.clone(), delegate.clone(), say("done")]);
    lab.model.on("TYPED", [delegate.typed_in(TYPING), say("done")]);
    lab.model.on("", [say("done")]);

    let parent = |prompt| contender.start_parent(lab, modules, prompt);
    Running::start(&mut lab.pi_command(&["-p", "BARE"]), b"").finish().exited(0);
    // This also fills the compile caches, as any earlier use would have.
    parent("EXTENDED").finish().exited(0);
    let memory_mb = peak_memory(lab, parent("TWICE"));
    parent("TYPED").finish().exited(0);

    let answered = lab.model.asked("CHILD").iter().filter(|request| request.turn() == 1).count();
    ensure!(answered == 3 * children, "{}: {answered} children answered, not {}", contender.name(), 3 * children);
    let gap = |cue, turn: usize| {
        let requests = lab.model.asked(cue);
        (requests[turn + 1].at - requests[turn].at).as_secs_f64()
    };
    Ok(Figures {
        cold_s: gap("TWICE", 0),
        typed_s: gap("TYPED", 0) - TYPING.as_secs_f64(),
        warm_s: gap("TWICE", 1),
        memory_mb,
        prompt_chars: lab.model.last("EXTENDED").overhead() as f64 - lab.model.last("BARE").overhead() as f64,
    })
}

fn peak_memory(lab: &Lab, mut parent: Running) -> f64 {
    let mut peak: f64 = 0.0;
    while !parent.has_exited() {
        peak = peak.max(pss_mb(&lab.processes()));
        sleep(SAMPLE_EVERY);
    }
    parent.finish().exited(0);
    peak
}

fn table(title: &str, medians: [Figures; 4]) -> Table {
    let columns = &["Extension", "Cold (s)", "While typing (s)", "Warm (s)", "Peak PSS (MB)", "Prompt (characters)"];
    let mut table = Table::new(title, columns);
    for (contender, figures) in CONTENDERS.iter().zip(medians) {
        let times = [figures.cold_s, figures.typed_s, figures.warm_s].map(|time| format!("{time:.2}"));
        let sizes = [figures.memory_mb, figures.prompt_chars].map(|size| format!("{size:.0}"));
        table.row([contender.name().into()].into_iter().chain(times).chain(sizes));
    }
    table
}

fn targets([muster, _, in_process, tintinweb]: [Figures; 4]) -> Table {
    let mut table = Table::new("Ratios at 16 children", &["muster's figure", "Ratio", "Target, at most"]);
    for (name, ratio, target) in [
        ("warm, to @tintinweb/pi-subagents", muster.warm_s / tintinweb.warm_s, 0.8),
        ("while typing, to @tintinweb/pi-subagents", muster.typed_s / tintinweb.typed_s, 1.0),
        ("cold, to pi-subagents in-process", muster.cold_s / in_process.cold_s, 0.5),
        ("memory, to pi-subagents in-process", muster.memory_mb / in_process.memory_mb, 1.2),
    ] {
        table.row([name.into(), format!("{ratio:.2}"), format!("{target:.1}")]);
    }
    table
}
