//! The file that holds the day's tally. It lies outside the runs' folders, so `gc` leaves it. All of this blocks.

use std::ops::Range;
use std::path::{Path, PathBuf};

use jiff::ZonedDateTime;
use muster_core::run::shared::{Balance, Claim, DailyLimits, Tally};
use muster_core::{RunId, Timestamp, Usage};
use muster_platform::lock::Lock;

use crate::files::{Cannot, FileError, read_json, write_json};
use crate::supervisor::store::{Store, is_live};

#[derive(Clone)]
pub(crate) struct TallyFile {
    path: PathBuf,
    store: Store,
    pub limits: DailyLimits,
}

impl TallyFile {
    pub fn new(home: &Path, limits: DailyLimits) -> Self {
        Self { path: home.join("daily.json"), store: Store::new(home), limits }
    }

    /// The file is replaced whole, so reading it takes no lock.
    fn read(&self) -> Result<Tally, FileError> {
        Ok(read_json(&self.path)?.unwrap_or_default())
    }

    pub fn spent_today(&self) -> Result<Usage, FileError> {
        Ok(self.read()?.spent_in(&day_of(&ZonedDateTime::now())))
    }

    /// Where the limits stand, for a run that has claimed nothing yet.
    pub fn balance(&self) -> Balance {
        let mut balance = Balance::default();
        match self.read() {
            Ok(tally) => balance.limits = tally.limits(&self.limits, &day_of(&ZonedDateTime::now())),
            Err(error) => return self.limits.untallied(&Claim::default(), &error.to_string()),
        }
        balance
    }

    pub fn claim(&self, run: &RunId, claim: &Claim) -> Balance {
        self.update(run, claim).unwrap_or_else(|error| self.limits.untallied(claim, &error.to_string()))
    }

    fn update(&self, run: &RunId, claim: &Claim) -> Result<Balance, FileError> {
        let lock_file = self.path.with_extension("lock");
        let _lock = Lock::acquire(&lock_file).cannot("lock", &lock_file)?;
        let (before, now) = (self.read()?, ZonedDateTime::now());
        let mut tally = before.clone();
        tally.keep_reservations(|other| other == run || is_live(&self.store.dir(other)));
        let balance = tally.take(run, claim, &self.limits, timestamp(&now), &day_of(&now));
        if tally != before {
            write_json(&self.path, &tally).cannot("write", &self.path)?;
        }
        Ok(balance)
    }
}

/// From the local midnight before this time to the one after it.
fn day_of(time: &ZonedDateTime) -> Range<Timestamp> {
    let start = time.start_of_day().map_or(Timestamp(0), |start| timestamp(&start));
    let end = time.tomorrow().and_then(|tomorrow| tomorrow.start_of_day());
    start..end.map_or(Timestamp(u64::MAX), |end| timestamp(&end))
}

fn timestamp(time: &ZonedDateTime) -> Timestamp {
    Timestamp(time.timestamp().as_millisecond().try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;
    use jiff::tz::TimeZone;

    use super::*;

    #[test]
    fn a_day_runs_between_local_midnights_even_when_the_clocks_change() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let at = |day, hour| date(2026, 10, day).at(hour, 0, 0, 0).to_zoned_datetime(zone.clone()).unwrap();
        let day = day_of(&at(25, 23));
        assert_eq!((day.start, day.end.since(day.start)), (timestamp(&at(25, 0)), 25 * 3_600_000));
    }
}
