//! The two jobs of a fleet's forecast.
//!
//! Nodes' forecasts add up only if they are for the same times. So a [`Survey`] first settles each
//! area's step and start, and an [`Outlook`] then forecasts on those.

mod outlook;
mod survey;

use std::collections::BTreeSet;

use jadeflow_flow::{
    Batch, Error, Length, Needs, Registry,
    reading::{self, Site},
};

use super::Readings;
pub use outlook::Outlook;
pub use survey::Survey;

/// Adds the operators of both jobs.
pub fn register(registry: Registry) -> Registry {
    registry.operator::<Survey>().operator::<Outlook>()
}

/// A node's readings, which its store gives one series after another. Only one is held at a time.
#[derive(Default)]
struct Scan {
    site: Option<Site>,
    keys_seen: BTreeSet<String>,
    key: Option<String>,
    readings: Readings,
}

impl Scan {
    /// Keys only keep series apart, so private ones will do.
    fn needs() -> Needs {
        Needs::NONE.and([reading::VALUE])
    }

    /// Takes readings, and hands each series that they complete to `take`, with its interval.
    fn push(
        &mut self,
        batch: &Batch,
        mut take: impl FnMut(&Site, Readings, Length),
    ) -> Result<(), Error> {
        let misplaced =
            || Error::Input("it must be the only step that reads a job's sensor".into());
        self.site.as_ref().ok_or_else(misplaced)?;
        let (keys, times, values) = reading::columns(batch);
        for ((key, time), value) in keys.iter().zip(times).zip(values) {
            if self.key.as_deref() != Some(key) {
                self.end_series(&mut take);
                self.keys_seen.insert(key.to_owned()).ok_or_else(misplaced)?;
                self.key = Some(key.to_owned());
            }
            self.readings.push(*time, *value);
        }
        Ok(())
    }

    fn end_series(&mut self, mut take: impl FnMut(&Site, Readings, Length)) {
        let readings = std::mem::take(&mut self.readings);
        if let Some(site) = &self.site
            && let Some(interval) = site.meaning.interval.or_else(|| readings.recent_interval())
        {
            take(site, readings, interval);
        }
    }
}
