//! Feeds a job the readings of one node, sorting them on disk if it needs that.

use std::ops::Range;

use jadeflow_flow::{
    Area, Batch, Error, Job, Timestamp, Zone,
    reading::{self, Condensed, Grouping, Margin, Meaning},
};
use jadeflow_spill::DiskSort;

/// A job on a node in some area.
pub struct JobFeed<'a> {
    job: &'a mut Job,
    area: &'a Area,
}

/// One selection's readings on their way in.
pub struct Intake {
    selection: usize,
    /// The range that is asked about.
    pub times: Range<Timestamp>,
    /// How far outside it the job wants readings.
    pub margin: Margin,
    /// If the job would take summaries in place of readings, which readings each may hold.
    pub grouping: Option<Grouping>,
    /// How many readings in the range it has been given one by one.
    pub read: u64,
    sort: Option<DiskSort>,
}

impl<'a> JobFeed<'a> {
    /// For a job that has had no readings.
    pub fn new(job: &'a mut Job, area: &'a Area) -> Self {
        Self { job, area }
    }

    /// Begins a selection, as [`Job::begin`] does.
    pub fn begin(
        &mut self,
        selection: usize,
        zone: &Zone,
        meaning: Meaning,
        now: Timestamp,
    ) -> Result<Intake, Error> {
        let margin = self.job.begin(selection, (self.area, zone), meaning, now)?;
        let sort = self.job.needs_order().then(|| DiskSort::new(reading::TIME));
        Ok(Intake {
            selection,
            times: self.job.selections()[selection].times.clone(),
            margin,
            grouping: self.job.grouping(selection),
            read: 0,
            sort,
        })
    }

    /// Says that each series will be pushed whole before the next begins.
    pub fn expect_series_in_turn(&mut self, intake: &Intake) {
        if intake.sort.is_none() {
            self.job.expect_series_in_turn(intake.selection);
        }
    }

    /// Takes readings, each series in order of time. It leaves out those that are not wanted.
    pub fn push(&mut self, intake: &mut Intake, readings: Batch) -> Result<(), Error> {
        let within = readings.clone().within(reading::TIME, &intake.times);
        intake.read += within.len() as u64;
        let readings = if intake.margin == Margin::None { within } else { readings };
        match &mut intake.sort {
            Some(sort) => sort.push(readings),
            None => self.job.push(intake.selection, &readings, self.area),
        }
    }

    /// Takes summaries of readings in the range, grouped as the intake says.
    pub fn push_summaries(&mut self, intake: &Intake, summaries: &Condensed) -> Result<(), Error> {
        self.job.push_summaries(intake.selection, summaries, self.area)
    }

    /// Hands over what was held for sorting, for as long as it may `go_on`.
    pub fn finish<E: From<Error>>(
        self,
        intakes: Vec<Intake>,
        go_on: impl Fn() -> Result<(), E>,
    ) -> Result<(), E> {
        let Self { job, area } = self;
        for absent in
            (0..job.selections().len()).filter(|n| intakes.iter().all(|i| i.selection != *n))
        {
            job.advance(absent, Timestamp::MAX)?;
        }
        let mut sorted = Vec::new();
        for Intake { selection, sort, .. } in intakes {
            let rows = sort.map(DiskSort::finish).transpose()?;
            sorted.extend(rows.map(|rows| (Timestamp::MIN, selection, rows)));
        }
        while let Some((watermark, selection, rows)) =
            sorted.iter_mut().filter(|open| open.0 < Timestamp::MAX).min_by_key(|open| open.0)
        {
            go_on()?;
            *watermark = match rows.next_batch()? {
                Some((batch, latest)) => job.push(*selection, &batch, area).map(|()| latest)?,
                None => Timestamp::MAX,
            };
            job.advance(*selection, *watermark)?;
        }
        Ok(())
    }
}
