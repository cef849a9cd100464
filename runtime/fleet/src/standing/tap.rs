//! A node's readings, on their way into a part.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use jadeflow_flow::{
    Area, BATCH_ROWS, Batch, Error, Exposure, Timestamp, Zone,
    reading::{self, Conversion, Margin, Meaning},
    standing::Part,
};
use jadeflow_run::{Clock, Intake, JobFeed, Timing};
use jadeflow_store::{Follower, News, Place, Sensor};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Site, spans::Spans};
use crate::{Offer, SensorState, subtask::pour};

/// All that a node lets graphs read, by sensor.
pub(crate) type Shelf = BTreeMap<String, Readable>;

#[derive(Clone)]
pub(crate) struct Readable {
    pub offer: Offer,
    pub readings: Sensor,
    pub state: watch::Receiver<SensorState>,
    /// Whether its rows may go to other hosts as they are.
    pub shares_rows: bool,
    /// Whether it has nothing more to come once it is ready, as a file has not.
    pub ends: bool,
}

/// Feeds one selection from one sensor, and keeps its event time.
pub(super) struct Tap {
    /// The id of its source, and the number of its selection in the part.
    pub source: String,
    selection: usize,
    sensor: Readable,
    meaning: Meaning,
    conversion: Conversion,
    follower: Follower,
    clock: Clock,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedTap {
    place: Place,
    clock: (Timestamp, Timestamp, Duration),
}

/// What a part could not take in its stride.
#[derive(Default)]
pub(super) struct Missed {
    pub corrections: u64,
    /// The times of those, and of late readings.
    pub times: Spans,
}

impl Readable {
    /// Refuses to let out what the sensor's owner has not shared.
    pub fn consents_to(&self, exposure: Exposure) -> Result<(), String> {
        let name = &self.offer.sensor;
        match exposure.missing_consent(self.shares_rows, !self.offer.private_keys) {
            Some(key) => {
                Err(format!("a node's owner has not set `{key} = true` on sensor {name:?}"))
            }
            None => Ok(()),
        }
    }
}

impl Tap {
    /// An idle sensor stays so far behind the time of day, and one interval more.
    const IDLE_LAG: Duration = Duration::from_mins(15);

    /// None if the node has nothing for the selection. It is checked against the node's own settings,
    /// whatever the tiers above have allowed.
    pub fn open(
        site: &Site,
        (part, selection): (&mut Part, usize),
        unit: Option<&str>,
        timing: Timing,
        saved: Option<SavedTap>,
    ) -> Result<Option<Self>, String> {
        let (wanted, exposure) = (part.selections()[selection].clone(), part.exposure(selection));
        let name = &wanted.sensor;
        let Some(sensor) = site.shelf.get(name).filter(|sensor| sensor.offer.is_in(&wanted)) else {
            return Ok(None);
        };
        sensor.consents_to(exposure)?;
        let conversion = sensor.offer.conversion_to(unit);
        let conversion = conversion.ok_or(format!("a node has sensor {name:?} in another unit"))?;
        let meaning = Meaning { unit: unit.map(String::from), ..sensor.offer.meaning_in(&wanted) };
        let (now, place) = (site.clock.now(), saved.as_ref().map(|saved| saved.place));
        let mut clock = Clock::new(timing, true, now);
        saved.iter().for_each(|saved| clock.resume(saved.clock));
        let (source, follower) =
            (part.source_id(selection).into(), Follower::open(&sensor.readings, place));
        let tap = Self {
            source,
            selection,
            sensor: sensor.clone(),
            meaning,
            conversion,
            follower,
            clock,
        };
        tap.introduce(part, selection).map_err(|error| error.to_string())?;
        Ok(Some(tap))
    }

    /// Tells a part what the values of one of its selections are.
    pub fn introduce(&self, part: &mut Part, selection: usize) -> Result<(), Error> {
        part.begin(selection, self.area(), self.meaning.clone())
    }

    pub fn area(&self) -> &Area {
        &self.sensor.offer.area
    }

    pub fn expired_before(&self) -> Timestamp {
        self.sensor.readings.expired_before()
    }

    /// The latest stamp that it has pushed.
    pub fn latest(&self) -> Timestamp {
        self.clock.latest
    }

    /// Pushes some readings, or else lets time pass and returns nothing.
    pub fn feed(&mut self, part: &mut Part, now: Timestamp) -> Result<Option<Missed>, Error> {
        let state = self.sensor.state.borrow().clone();
        // A file may hold one series after another, so its history is in order only once it is whole.
        if state == SensorState::Loading {
            return Ok(None);
        }
        let times = part.selections()[self.selection].times.clone();
        let missed = self.follower.poll()?.map(|news| self.push(part, news, now)).transpose()?;
        let is_spent = self.sensor.ends && state == SensorState::Ready && missed.is_none();
        let interval = self.sensor.offer.interval.map_or(Duration::ZERO, Duration::from);
        let watermark = self.clock.watermark(now, now - Self::IDLE_LAG - interval);
        let watermark = if missed.is_some() { watermark } else { coarse(watermark) };
        let is_over = watermark >= times.end || is_spent && now >= times.end;
        part.advance(self.selection, if is_over { Timestamp::MAX } else { watermark })?;
        Ok(missed)
    }

    pub fn save(&self) -> SavedTap {
        SavedTap { place: self.follower.place(), clock: self.clock.save() }
    }

    /// Says that what it saved last is durable.
    pub fn release(&self) {
        self.follower.release();
    }

    /// Gives a job the stored readings for one of its selections.
    pub fn feed_job(
        &self,
        feed: &mut JobFeed<'_>,
        selection: usize,
        now: Timestamp,
    ) -> Result<Intake, Error> {
        let intake = feed.begin(selection, &Zone::UTC, self.meaning.clone(), now)?;
        pour(&self.sensor.readings, self.conversion, (feed, intake), || Ok(()))
    }

    /// A span, widened to take in the nearest readings of each series that has some in it.
    pub fn neighbourhood(&self, span: &Range<Timestamp>) -> Result<Range<Timestamp>, Error> {
        let (mut wider, mut series) = (span.clone(), Neighbours::default());
        self.sensor.readings.scan_around::<Error>(span, Margin::Near, |batch| {
            let (keys, mut times, _) = reading::columns(&batch);
            for run in keys.ids().chunk_by(u32::eq) {
                if series.key != run[0] {
                    let next = Neighbours { key: run[0], ..Neighbours::default() };
                    std::mem::replace(&mut series, next).widen(span, &mut wider);
                }
                series.take(times.split_off(..run.len()).unwrap_or_default(), span);
            }
            Ok(())
        })?;
        series.widen(span, &mut wider);
        Ok(wider)
    }

    fn push(&mut self, part: &mut Part, news: News, now: Timestamp) -> Result<Missed, Error> {
        let News { readings, corrections, is_overtaken } = news;
        let (times, late_before) = (part.selections()[self.selection].times.clone(), part.late());
        if !readings.is_empty() {
            self.clock.observe(reading::columns(&readings).1, now);
        }
        let [readings, corrections] =
            [readings, corrections].map(|it| it.within(reading::TIME, &times));
        for start in (0..readings.len()).step_by(BATCH_ROWS) {
            let batch = readings.clone().slice(start..readings.len().min(start + BATCH_ROWS));
            part.push(
                self.selection,
                &self.conversion.apply_to(batch, reading::VALUE),
                self.area(),
            )?;
        }
        let mut missed = Missed { corrections: corrections.len() as u64, ..Missed::default() };
        let watermark = part.watermark_of(self.selection);
        let stamps = |batch: &Batch| reading::columns(batch).1.to_vec();
        let late = if part.late() > late_before { stamps(&readings) } else { Vec::new() };
        for time in late.into_iter().filter(|time| *time <= watermark).chain(stamps(&corrections)) {
            missed.times.add(time..time.shifted(1));
        }
        if is_overtaken {
            let sensor = &self.sensor.offer.sensor;
            tracing::warn!(
                "a graph has fallen behind the log of {sensor}, and missed its late readings"
            );
            missed.times.add(times.start..self.latest().shifted(1).max(times.start));
        }
        Ok(missed)
    }
}

/// The times of one series around a span.
#[derive(Default)]
struct Neighbours {
    key: u32,
    before: Vec<Timestamp>,
    is_inside: bool,
    after: Vec<Timestamp>,
}

impl Neighbours {
    /// A counter's reading is judged by the two that follow it.
    const COUNT: usize = 3;

    fn take(&mut self, times: &[Timestamp], span: &Range<Timestamp>) {
        let [start, end] =
            [span.start, span.end].map(|edge| times.partition_point(|it| *it < edge));
        self.before.extend(&times[start.saturating_sub(Self::COUNT)..start]);
        self.is_inside |= start < end;
        self.after.extend(times[end..].iter().take(Self::COUNT - self.after.len()));
    }

    fn widen(self, span: &Range<Timestamp>, wider: &mut Range<Timestamp>) {
        let start = *self.before.iter().rev().take(Self::COUNT).next_back().unwrap_or(&span.start);
        // Readings that have yet to come are expected as far apart as the last ones.
        let expected = span.end.shifted(span.start.nanos_since(start));
        let end = self.after.last().map_or(expected, |last| last.shifted(1));
        let end = if self.after.len() < Self::COUNT { end.max(expected) } else { end };
        if self.is_inside {
            *wider = wider.start.min(start)..wider.end.max(end);
        }
    }
}

/// Stands in for a sensor that its node lacks. It holds no window open, and may yet be added.
pub(super) fn advance_absent(
    part: &mut Part,
    selection: usize,
    now: Timestamp,
) -> Result<(), Error> {
    let now = coarse(now - Duration::from_mins(1));
    let is_over = now >= part.selections()[selection].times.end;
    part.advance(selection, if is_over { Timestamp::MAX } else { now })
}

/// A watermark that only the time of day moves goes in steps, since each may cost a commit.
fn coarse(watermark: Timestamp) -> Timestamp {
    const STEP_NANOS: i64 = 10_000_000_000;
    watermark.shifted(-watermark.0.rem_euclid(STEP_NANOS))
}
