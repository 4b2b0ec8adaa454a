//! How many pi processes can start at once before they time out on each other's config locks.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::thread;
use std::time::Instant;

use anyhow::Result;
use muster_testkit::Lab;

use super::Table;

const PER_CORE: [usize; 6] = [1, 2, 4, 8, 16, 32];
const STARTS_PER_CORE: usize = 64;

/// Starts pi alone, so that muster's limit and retries hide nothing. With no input, pi exits once it has started.
pub fn by_width() -> Result<Table> {
    let (lab, cores) = (Lab::new(), thread::available_parallelism().map_or(1, NonZero::get));
    let start = || {
        let began = Instant::now();
        let output = lab.pi_command(&["--mode", "rpc", "--no-session", "--no-themes"]).output()?;
        let met_lock = String::from_utf8_lossy(&output.stderr).contains("Lock file is already being held");
        anyhow::Ok((began.elapsed(), met_lock))
    };
    start()?;
    let columns = &["At once, per core", "Starts", "Timed out on a lock", "Median start (s)", "All (s)"];
    let mut table = Table::new("Starting pi", columns);
    for per_core in PER_CORE {
        let began = Instant::now();
        let in_turn = || (0..STARTS_PER_CORE / per_core).map(|_| start()).collect::<Vec<_>>();
        let mut starts = thread::scope(|scope| {
            let threads: Vec<_> = (0..per_core * cores).map(|_| scope.spawn(in_turn)).collect();
            threads
                .into_iter()
                .flat_map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
                .collect::<Result<Vec<_>>>()
        })?;
        starts.sort();
        let counts = [per_core, starts.len(), starts.iter().filter(|(_, met_lock)| *met_lock).count()];
        let times = [starts[starts.len() / 2].0, began.elapsed()].map(|time| format!("{:.1}", time.as_secs_f64()));
        table.row(counts.map(|count| count.to_string()).into_iter().chain(times));
    }
    Ok(table)
}
